/**
 * Log density of independent priors that the data choose, so that a new prior needs no compile.
 * The kinds are numbered as in stanward_core.priors.KINDS; kind 0 adds nothing.
 *
 * @param x the parameters
 * @param kind each one's distribution
 * @param arguments each one's three numbers, in Stan's order, padded with zeros
 */
real named_priors_lpdf(vector x, array[] int kind, array[,] real arguments) {
  real total = 0;
  for (i in 1 : size(kind)) {
    if (kind[i] == 1) {
      total += normal_lupdf(x[i] | arguments[i, 1], arguments[i, 2]);
    } else if (kind[i] == 2) {
      total += student_t_lupdf(x[i] | arguments[i, 1], arguments[i, 2], arguments[i, 3]);
    } else if (kind[i] == 3) {
      total += cauchy_lupdf(x[i] | arguments[i, 1], arguments[i, 2]);
    } else if (kind[i] == 4) {
      total += double_exponential_lupdf(x[i] | arguments[i, 1], arguments[i, 2]);
    } else if (kind[i] == 5) {
      total += lognormal_lupdf(x[i] | arguments[i, 1], arguments[i, 2]);
    } else if (kind[i] == 6) {
      total += exponential_lupdf(x[i] | arguments[i, 1]);
    } else if (kind[i] == 7) {
      total += gamma_lupdf(x[i] | arguments[i, 1], arguments[i, 2]);
    } else if (kind[i] == 8) {
      total += inv_gamma_lupdf(x[i] | arguments[i, 1], arguments[i, 2]);
    } else if (kind[i] == 9) {
      total += beta_lupdf(x[i] | arguments[i, 1], arguments[i, 2]);
    }
  }
  return total;
}
