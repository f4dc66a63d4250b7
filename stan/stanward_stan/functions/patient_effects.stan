/**
 * Gaussian likelihoods with each patient's effects integrated out.
 *
 * All work is on vectors across patients. Stan is several times faster when it may store such a vector as
 * one block, which it does only if nothing it is computed from is indexed element by element. So parameters
 * arrive here as arrays, and vectors are stacked, not kept in arrays. `stanc --O1 --debug-mem-patterns` shows
 * what is stored as a block ("SoA").
 */

/** The values as a vector that is stored as one block. */
vector as_block(array[] real values) {
  vector[size(values)] block;
  for (i in 1 : size(values)) {
    block[i : i] = rep_vector(values[i], 1);
  }
  return block;
}

/** The pairs (i, j) with i >= j, in the order (1, 1), (2, 1), (2, 2), (3, 1), ... */
int pair(int i, int j) {
  return (i * (i - 1)) %/% 2 + j;
}

/**
 * What the effects add to the log density of independent errors: -(log|M| - v' M^-1 v) / 2 over patients,
 * where M = I + L' Z'WZ L and v = L' Z'Wr. L is diagonal, apart from L[2, 1].
 *
 * @param cross Z'WZ, a vector across patients for each pair of effects
 * @param pull Z'Wr, a vector across patients for each effect
 * @param own the diagonal of L
 * @param shear L[2, 1] / L[1, 1]
 */
real effects_gain(vector cross, vector pull, array[] real own, real shear) {
  int q = size(own);
  int n = rows(pull) %/% q;
  vector[rows(cross)] m = cross;
  vector[rows(pull)] v = pull;
  array[q, q] int at;
  for (i in 1 : q) {
    for (j in 1 : i) {
      at[i, j] = (pair(i, j) - 1) * n + 1;
    }
  }
  v[1 : n] = segment(v, 1, n) + shear * segment(v, n + 1, n);
  m[1 : n] = segment(m, 1, n) + shear * (2 * segment(m, n + 1, n) + shear * segment(m, at[2, 2], n));
  for (i in 2 : q) {
    m[at[i, 1] : at[i, 1] + n - 1] = segment(m, at[i, 1], n) + shear * segment(m, at[i, 2], n);
  }

  // Gaussian elimination, with the diagonal of L moved from Z'WZ to the identity.
  real gain = 0;
  for (j in 1 : q) {
    vector[n] inverse = inv(segment(m, at[j, j], n) + inv_square(own[j]));
    vector[n] solved = segment(v, (j - 1) * n + 1, n) .* inverse;
    gain += dot_product(segment(v, (j - 1) * n + 1, n), solved) + sum(log(inverse)) - 2 * n * log(own[j]);
    for (i in j + 1 : q) {
      vector[n] ratio = segment(m, at[i, j], n) .* inverse;
      v[(i - 1) * n + 1 : i * n] = segment(v, (i - 1) * n + 1, n) - segment(m, at[i, j], n) .* solved;
      for (k in j + 1 : i) {
        m[at[i, k] : at[i, k] + n - 1] = segment(m, at[i, k], n) - segment(m, at[k, j], n) .* ratio;
      }
    }
  }
  return 0.5 * gain;
}
