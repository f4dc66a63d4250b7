// A linear mixed model with or without Brownian drift, in standard units. Patient effects are integrated out.
functions {
  #include functions/priors.stan
  #include functions/borrowing.stan
  #include functions/horseshoe.stan
  #include functions/stretch.stan
  #include functions/patient_effects.stan
}
data {
  int<lower=2> n_coefficients;
  int<lower=2> n_effects;
  int<lower=0, upper=1> correlated;
  int<lower=0, upper=1> drifts;
  int<lower=0> n_patients;
  int<lower=0> n_visits;

  // With drift: each patient's visits, rotated so that the drift's covariance is diagonal.
  // Without: any rows with the visits' cross-products, and each patient's Z'Z and Z'[y X].
  int<lower=0> n_rows;
  matrix[n_rows, 1 + n_coefficients] yX;
  matrix[drifts * n_rows, n_effects] Z;
  vector[drifts * n_rows] eigenvalue;
  array[drifts * n_patients] int visits;
  matrix[(1 - drifts) * n_patients * pair(n_effects, n_effects), 1] ZZ;
  matrix[(1 - drifts) * n_patients * n_effects, 1 + n_coefficients] ZyX;

  // The sampler sees the parameters whitened by a pilot fit.
  int n_free;
  vector[n_free] free_centre;
  matrix[n_free, n_free] free_root;

  // Each prior is on a linear function of the coefficients, the SDs and the correlation.
  matrix[n_free, n_free] prior_map;
  vector[n_free] prior_shift;
  array[n_free] int prior_kind;
  array[n_free, 3] real prior_arguments;

  int<lower=0> n_shrunk;
  array[n_shrunk] int shrunk;
  real<lower=0> global_scale;
  real<lower=0> slab_scale;
  matrix[n_shrunk ? n_coefficients : 0, n_shrunk ? n_coefficients : 0] information;
  vector[n_shrunk ? n_coefficients : 0] information_pull;

  int<lower=0> n_borrowed;
  vector[n_borrowed] borrowed_centre;
  matrix[n_borrowed, n_borrowed] borrowed_whiten;
  vector[n_borrowed] borrowed_width;
  int<lower=0> n_shares;
  vector[n_shares] borrowed_share;
  vector[n_shares] borrowed_chance;
  real<lower=1> borrowed_stretch;
}
transformed data {
  int n_sds = n_effects + drifts + 1;
  int n_pairs = pair(n_effects, n_effects);
  matrix[n_borrowed, n_borrowed] borrowed_colour = inverse(borrowed_whiten);
  matrix[rows(Z), 2] variance_map = append_col(ones_vector(rows(Z)), eigenvalue);

  // Sparse matrices that turn the visits' weights into Z'WZ, and their weighted residuals into Z'Wr.
  vector[n_pairs * rows(Z)] cross_values;
  array[n_pairs * rows(Z)] int cross_columns;
  array[n_pairs * size(visits) + 1] int cross_starts = ones_int_array(n_pairs * size(visits) + 1);
  if (rows(Z) > 0) {
    for (i in 1 : n_effects) {
      for (j in 1 : i) {
        int before = pair(i, j) - 1;
        cross_values[before * n_rows + 1 : (before + 1) * n_rows] = Z[ : , i] .* Z[ : , j];
        cross_columns[before * n_rows + 1 : (before + 1) * n_rows] = linspaced_int_array(n_rows, 1, n_rows);
        for (patient in 1 : n_patients) {
          int row = before * n_patients + patient;
          cross_starts[row + 1] = cross_starts[row] + visits[patient];
        }
      }
    }
  }
  vector[num_elements(Z)] pull_values = to_vector(Z);
  array[num_elements(Z)] int pull_columns = head(cross_columns, num_elements(Z));
  array[n_effects * size(visits) + 1] int pull_starts = head(cross_starts, n_effects * size(visits) + 1);
}
parameters {
  vector[n_free] standard;
  vector<lower=0>[n_shrunk] local;
  array[n_shrunk > 0] real<lower=0> global;
  array[n_shrunk > 0] real<lower=0> slab;
}
transformed parameters {
  // The coefficients; the SDs of level, slope, curve effects, drift and noise; the correlation.
  vector[n_free] natural = free_centre + free_root * standard;
  vector[n_shrunk] shrunk_variance;
  if (n_borrowed) {
    natural = borrowed_centre + borrowed_colour * stretched_jacobian(natural, borrowed_stretch);
  }
  jacobian += sum(segment(natural, n_coefficients + 1, n_sds));
  natural[n_coefficients + 1 : n_coefficients + n_sds] = exp(segment(natural, n_coefficients + 1, n_sds));
  if (correlated && n_borrowed) {
    natural[n_free] = tanh(natural[n_free]);
    jacobian += log1m(square(natural[n_free]));
  } else if (correlated) {
    // The sampler moves the raw Cholesky factor: without a card, an SD and a correlation would make a funnel.
    real slope_sd = hypot(natural[n_coefficients + 2], natural[n_free]);
    jacobian += log(natural[n_coefficients + 2]) - 2 * log(slope_sd);
    natural[n_free] /= slope_sd;
    natural[n_coefficients + 2] = slope_sd;
  }
  if (n_shrunk) {
    vector[n_coefficients] precision = zeros_vector(n_coefficients);
    precision[shrunk] = inv_square(global_scale * global[1] * local) + inv(square(slab_scale) * slab[1]);
    shrunk_variance = inv(precision[shrunk]);
    natural[1 : n_coefficients] = conditional_coefficients_jacobian(head(standard, n_coefficients), precision,
                                                                    information, information_pull);
  }
}
model {
  vector[n_sds] sds = segment(natural, n_coefficients + 1, n_sds);
  real correlation = correlated ? natural[n_free] : 0;

  prior_map * natural + prior_shift ~ named_priors(prior_kind, prior_arguments);
  if (n_shrunk) {
    natural[shrunk] ~ normal(0, sqrt(shrunk_variance));
    local ~ cauchy(0, 1);
    global ~ cauchy(0, 1);
    slab ~ inv_gamma(2, 2);
  }
  if (n_borrowed) {
    vector[n_free] unbounded = append_row(append_row(head(natural, n_coefficients), log(sds)),
                                          rep_vector(atanh(correlation), correlated));
    unbounded ~ borrowed(borrowed_centre, borrowed_whiten, borrowed_width, borrowed_share, borrowed_chance);
    target += -sum(log(sds)) - log1m(square(correlation));
  }

  if (n_patients) {
    real noise = square(sds[n_sds]);
    array[n_effects] real own = to_array_1d(head(sds, n_effects));
    real shear = correlation * own[2] / own[1];
    own[2] *= sqrt(1 - square(correlation));
    array[1 + n_coefficients] real contrast = to_array_1d(append_row(1, -head(natural, n_coefficients)));
    vector[1 + n_coefficients] to_residual = as_block(contrast);
    vector[n_rows] residual = yX * to_residual;
    target += -0.5 * n_visits * log(2 * pi());
    if (drifts) {
      array[2] real variances = {noise, square(sds[n_sds - 1])};
      vector[n_rows] weight = inv(variance_map * as_block(variances));
      vector[n_rows] weighted = weight .* residual;
      vector[n_pairs * n_patients] cross = csr_matrix_times_vector(n_pairs * n_patients, n_rows, cross_values,
                                                                   cross_columns, cross_starts, weight);
      vector[n_effects * n_patients] pull = csr_matrix_times_vector(n_effects * n_patients, n_rows, pull_values,
                                                                    pull_columns, pull_starts, weighted);
      target += 0.5 * (sum(log(weight)) - dot_product(weighted, residual));
      target += effects_gain(cross, pull, own, shear);
    } else {
      vector[rows(ZZ)] cross = ZZ * rep_vector(1 / noise, 1);
      vector[rows(ZyX)] pull = ZyX * (to_residual / noise);
      target += -0.5 * (n_visits * log(noise) + dot_self(residual) / noise);
      target += effects_gain(cross, pull, own, shear);
    }
  }
}
