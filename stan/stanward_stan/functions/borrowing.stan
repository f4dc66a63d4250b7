/**
 * Log density of the prior that another study's posterior gives. See stanward_core.cards.borrowing.
 *
 * Each decorrelated distance from the source is standard normal where the studies agree, and a wide
 * Student t where they do not. The share that agrees is itself unknown, and is summed out.
 *
 * @param x the borrowed parameters, on unbounded scales
 * @param centre the source's means
 * @param whiten turns differences from the source into independent standard normals
 * @param width the scale of a disagreement, in those standard units
 * @param share the possible shares that agree; a single 1 borrows in full
 * @param chance each share's prior probability
 */
real borrowed_lpdf(vector x, vector centre, matrix whiten, vector width, vector share, vector chance) {
  if (rows(centre) == 0) {
    return 0;
  }
  vector[rows(x)] z = whiten * (x - centre);
  if (min(share) == 1) {
    return -0.5 * dot_self(z);
  }
  vector[rows(x)] log_conflict = log(0.375 ./ width) - 2.5 * log1p(square(z ./ width) / 4);
  vector[rows(x)] odds = exp(-0.5 * (square(z) + log(2 * pi())) - log_conflict);
  vector[rows(share)] given_share;
  for (s in 1 : rows(share)) {
    given_share[s] = sum(log(share[s] * odds + (1 - share[s])));
  }
  return sum(log_conflict) + log_sum_exp(given_share + log(chance));
}
