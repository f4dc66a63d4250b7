/**
 * Coefficients from near-independent standard normals, given their prior precisions.
 *
 * If their likelihood were the Gaussian exp(pull' b - b' information b / 2), this would be their exact
 * conditional posterior, so neither a strong nor a null effect makes a funnel with its scale. It is only
 * a change of variables: a poor approximation costs speed, never accuracy.
 */
vector conditional_coefficients_jacobian(vector standard, vector precision, matrix information, vector pull) {
  matrix[rows(pull), rows(pull)] root = cholesky_decompose(add_diag(information, precision));
  jacobian += -sum(log(diagonal(root)));
  return mdivide_right_tri_low((mdivide_left_tri_low(root, pull) + standard)', root)';
}
