// Latent classes, on distinct response patterns. stanward_core.families.subtypes.stan_data writes the data.
functions {
  #include functions/borrowing.stan
  #include functions/stretch.stan
}
data {
  int<lower=1> n_classes;
  int<lower=1> n_items;
  int<lower=1> n_free; // categories other than each item's first
  int<lower=1> n_terms; // the intercept and the covariates
  int<lower=1> n_blocks; // sets of items that are always answered together
  int<lower=1> n_patterns;
  int<lower=1> n_profiles; // distinct rows of covariates
  matrix[n_items, n_free] in_item;
  matrix[n_blocks, n_items] in_block;

  // Each pattern's answers, minus its answered blocks, its terms, and an offset that keeps exp() in range.
  matrix[n_patterns, n_free + n_blocks + n_terms + 1] features;
  vector[n_patterns] counts;
  matrix[n_profiles, n_terms] profiles;
  vector[n_profiles] profile_counts;

  // Dirichlet priors, as pseudo-patients; `profile_counts` holds theirs too.
  matrix[n_free, n_classes] prior_answers;
  matrix[n_items, n_classes] prior_answered;
  row_vector[n_classes] prior_members;
  vector[(n_classes - 1) * n_terms] coefficient_centre;
  matrix[(n_classes - 1) * n_terms, (n_classes - 1) * n_terms] coefficient_precision;

  int<lower=0> n_borrowed;
  array[n_borrowed] int borrowed_index;
  vector[n_borrowed] borrowed_centre;
  matrix[n_borrowed, n_borrowed] borrowed_whiten;
  vector[n_borrowed] borrowed_width;
  int<lower=1> n_shares;
  vector[n_shares] borrowed_share;
  vector[n_shares] borrowed_chance;

  // A change of variables that leaves the posterior near a standard normal.
  int<lower=1> n_parameters;
  vector[n_parameters] centre;
  matrix[n_parameters, n_parameters] root;
  int<lower=0> n_stretched;
  array[n_stretched] int stretched_index;
  real<lower=1> stretch;
}
transformed data {
  // The parameters are each class's log-odds, then each later class's coefficients. These constant
  // matrices arrange them, since to_matrix and append_row would give every cell its own autodiff node.
  int n_log_odds = n_free * n_classes;
  int n_features = cols(features);
  matrix[n_features, n_features] slots = identity_matrix(n_features);
  matrix[n_features, n_free] log_odds_slots = slots[ : , 1 : n_free];
  matrix[n_features, n_items] total_slots = slots[ : , n_free + 1 : n_free + n_blocks] * in_block;
  matrix[n_features, n_terms] coefficient_slots = slots[ : , n_features - n_terms : n_features - 1];
  vector[n_features] offset_slot = slots[ : , n_features];
  matrix[n_parameters, n_classes] in_class = rep_matrix(0, n_parameters, n_classes);
  matrix[n_free, n_parameters] is_log_odds = rep_matrix(0, n_free, n_parameters);
  matrix[n_terms, n_parameters] is_coefficient = rep_matrix(0, n_terms, n_parameters);
  for (i in 0 : n_log_odds - 1) {
    in_class[i + 1, i %/% n_free + 1] = 1;
    is_log_odds[i % n_free + 1, i + 1] = 1;
  }
  for (i in 0 : n_parameters - n_log_odds - 1) {
    in_class[n_log_odds + i + 1, i %/% n_terms + 2] = 1;
    is_coefficient[i % n_terms + 1, n_log_odds + i + 1] = 1;
  }
  vector[n_classes] add_classes = rep_vector(1, n_classes);
  matrix[n_parameters, n_stretched] stretched_root = root[ : , stretched_index];

  // The first class's part of the likelihood is linear in the weights, so it needs no pass over the patterns.
  array[n_classes] vector[n_classes] pick;
  for (k in 1 : n_classes) {
    pick[k] = one_hot_vector(n_classes, k);
  }
  row_vector[n_features] feature_totals = counts' * features;
  vector[n_patterns] first_odds = exp(features[ : , n_features]);
}
parameters {
  vector[n_parameters] standard;
}
transformed parameters {
  vector[n_stretched] stretched;
  if (n_stretched > 0) {
    stretched = stretched_jacobian(standard[stretched_index], stretch);
  }
}
model {
  vector[n_parameters] x = centre + root * standard;
  if (n_stretched > 0) {
    x += stretched_root * (stretched - standard[stretched_index]);
  }
  matrix[n_parameters, n_classes] by_class = diag_pre_multiply(x, in_class);
  matrix[n_free, n_classes] log_odds = is_log_odds * by_class;
  matrix[n_terms, n_classes] coefficients = is_coefficient * by_class;
  matrix[n_items, n_classes] log_total = log1p(in_item * exp(log_odds));
  matrix[n_features, n_classes] weights = log_odds_slots * log_odds + total_slots * log_total
                                          + coefficient_slots * coefficients;

  target += feature_totals * (weights * pick[1]);
  if (n_classes > 1) {
    // A product for each class, since Eigen's matrix product is slow on so few columns.
    vector[n_patterns] odds = first_odds + exp(features * (weights * (pick[2] - pick[1]) + offset_slot));
    for (k in 3 : n_classes) {
      odds += exp(features * (weights * (pick[k] - pick[1]) + offset_slot));
    }
    target += dot_product(counts, log(odds));
  }
  target += -dot_product(profile_counts, log(exp(profiles * coefficients) * add_classes));

  target += sum(prior_answers .* log_odds) - sum(prior_answered .* log_total);
  target += dot_product(prior_members, coefficients[1]);
  if (n_terms > 1 && n_classes > 1) {
    vector[n_parameters - n_log_odds] distance = x[n_log_odds + 1 : n_parameters] - coefficient_centre;
    target += -0.5 * dot_product(distance, coefficient_precision * distance);
  }
  if (n_borrowed > 0) {
    vector[n_borrowed] borrowed = x[borrowed_index];
    target += borrowed_lpdf(borrowed | borrowed_centre, borrowed_whiten, borrowed_width, borrowed_share,
                            borrowed_chance);
  }
}
