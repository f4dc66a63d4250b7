functions {
  #include functions/priors.stan
  #include functions/borrowing.stan
}
data {
  int n;
  array[n] int prior_kind;
  array[n, 3] real prior_arguments;
  int n_borrowed;
  vector[n_borrowed] borrowed_centre;
  matrix[n_borrowed, n_borrowed] borrowed_whiten;
  vector[n_borrowed] borrowed_width;
  int n_shares;
  vector[n_shares] borrowed_share;
  vector[n_shares] borrowed_chance;
}
parameters {
  vector[n] x;
}
model {
  target += named_priors_lpdf(x | prior_kind, prior_arguments);
  target += borrowed_lpdf(x | borrowed_centre, borrowed_whiten, borrowed_width, borrowed_share, borrowed_chance);
}
