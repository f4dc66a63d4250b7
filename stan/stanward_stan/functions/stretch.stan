/**
 * Leaves the line as it is near 0, and stretches it by `factor` further out.
 *
 * A robust prior is a narrow peak at the source on a wide base. Stretched so, one step size suits both.
 */
vector stretched_jacobian(vector x, real factor) {
  vector[rows(x)] bent = tanh(x / 3);
  jacobian += sum(log1p((factor - 1) * square(bent)));
  return x + (factor - 1) * (x - 3 * bent);
}
