/**
 * The Cholesky factor of the covariance of log rise, log decline and peak.
 *
 * @param logits the three partial correlations on the logit scale, or none for independent effects
 * @param log_sds the effects' log SDs
 */
array[,] real effects_factor(array[] real logits, array[] real log_sds) {
  array[3] real sds = exp(log_sds);
  array[3, 3] real factor = rep_array(0.0, 3, 3);
  for (i in 1 : 3) {
    factor[i, i] = sds[i];
  }
  if (size(logits) > 0) {
    for (i in 2 : 3) {
      for (j in 1 : i - 1) {
        factor[i, j] = factor[i, i] * tanh(logits[i + j - 2] / 2);
        factor[i, i] /= cosh(logits[i + j - 2] / 2);
      }
    }
  }
  return factor;
}

/**
 * The named priors, as a density of the unbounded population vector: `n_unit` logits, four logs, the rest.
 * A parameter of kind 0 is borrowed on this very scale, and so needs no Jacobian.
 */
real population_prior_lpdf(array[] real population, int n_unit, array[] int kind, array[,] real arguments) {
  array[size(population)] real natural = population;
  real log_jacobian = 0;
  for (i in 1 : n_unit) {
    natural[i] = inv_logit(population[i]);
    log_jacobian += (kind[i] > 0) * (population[i] - 2 * log1p_exp(population[i]));
  }
  for (i in n_unit + 1 : n_unit + 4) {
    natural[i] = exp(population[i]);
    log_jacobian += (kind[i] > 0) * population[i];
  }
  return named_priors_lpdf(to_vector(natural) | kind, arguments) + log_jacobian;
}

/** For each mode, the split that its peak lies in. A person's last split ends at infinity. */
array[] int find_splits(array[] real peak_time, array[] int first_split, data array[] real split_end) {
  array[size(first_split)] int split = first_split;
  for (i in 1 : size(split)) {
    while (peak_time[i] > split_end[split[i]]) {
      split[i] += 1;
    }
  }
  return split;
}

/** For each swab, the line that it lies on: all modes' rises come first, then their declines. */
array[] int find_lines(array[] real peak_time, array[] int mode, data vector time) {
  array[size(mode)] int line = mode;
  for (j in 1 : size(line)) {
    if (time[j] > peak_time[mode[j]]) {
      line[j] += size(peak_time);
    }
  }
  return line;
}

/**
 * The log of the share of a curve's density that falls to one mode. Each of a person's modes in turn takes
 * what peaks before its blurred end, and the last takes the rest, so the shares add up to 1.
 *
 * @param first the person's first mode
 */
real log_mode_share(real peak_time, int mode, int first, data array[] real end, data array[] real blur) {
  real total = 0;
  for (earlier in first : mode - 1) {
    total += log_inv_logit((peak_time - end[earlier]) / blur[earlier]);
  }
  if (!is_inf(end[mode])) {
    total += log_inv_logit((end[mode] - peak_time) / blur[mode]);
  }
  return total;
}
