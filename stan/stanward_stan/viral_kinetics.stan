/**
 * Ct falls in a line from the limit of detection to a peak, then climbs in a line.
 *
 * Each person has four nearly standard normal coordinates, which map to a curve. A person whose posterior
 * has several modes has a map to each, and the sampler sees the sum of their densities, so it never has to
 * cross from one to another. The maps change the speed, never the posterior. See docs/viral-kinetics.md.
 *
 * A person's time counts from their first positive swab, and a depth is the curve's limit minus a Ct.
 * --O1 keeps each vector below as one autodiff node, but only while no function of ours takes it and no
 * loop reads x[i]: hence `sum(x[i : i])`. Check with stanc's --debug-mem-patterns.
 */
functions {
  #include functions/priors.stan
  #include functions/borrowing.stan
  #include functions/viral_kinetics.stan
}
data {
  // The people with one mode come first. The others' modes follow in order of time, person by person.
  int<lower=0> n_people;
  int<lower=0> n_modes;
  int<lower=0> n_lone;
  array[n_modes] int mode_person;
  array[n_people - n_lone + 1] int first_mode;
  array[n_modes] real mode_end;
  array[n_modes] real mode_blur;

  real lod;
  vector[n_modes] onset_mean;
  real<lower=0> onset_sd;
  int<lower=0, upper=1> correlated;
  array[3] int<lower=1> n_terms;
  matrix[n_modes, n_terms[1]] rise_terms;
  matrix[n_modes, n_terms[2]] decline_terms;
  matrix[n_modes, n_terms[3]] peak_terms;

  // A split is a gap between a person's positives that the peak may lie in. It has the sums of 1, time,
  // time², depth and time × depth over the positives before it, and over those after.
  int<lower=0> n_positives;
  array[n_modes] int first_split;
  array[n_positives + n_people] real split_end;
  array[5] vector[n_positives + n_people] before;
  array[5] vector[n_positives + n_people] after;
  real depth_squares;

  // Each mode has a copy of its person's negatives.
  int<lower=0> n_negatives;
  array[n_modes + 1] int first_negative;
  array[n_negatives] int negative_mode;
  vector[n_negatives] negative_time;
  vector[n_negatives] negative_depth;

  int<lower=8> n_population;
  array[n_population] int prior_kind;
  array[n_population, 3] real prior_arguments;
  int<lower=0> n_borrowed;
  array[n_borrowed] int borrowed;
  vector[n_borrowed] borrowed_centre;
  matrix[n_borrowed, n_borrowed] borrowed_whiten;
  vector[n_borrowed] borrowed_width;
  int<lower=0> n_shares;
  vector[n_shares] borrowed_share;
  vector[n_shares] borrowed_chance;

  // The maps, from stanward_core.families.viral_kinetics.coordinates.
  vector[n_population] population_centre;
  matrix[n_population, n_population] population_spread;
  array[2] vector[n_modes] swab_precision;
  array[2] vector[n_modes] swab_pull;
  array[5] vector[n_modes] timing_map;
  array[2] vector[n_modes] timing_spread;
  array[3] vector[n_modes] depth_map;
  vector[n_modes] early_scale;
  real late_scale;
  real pilot_variance;
}
transformed data {
  int n_unit = 1 + 3 * correlated;
  int rise_at = n_unit + 5;
  int decline_at = rise_at + n_terms[1];
  int peak_at = decline_at + n_terms[2];
}
parameters {
  vector[n_population] population_z;
  vector[n_people] rise_z;
  vector[n_people] decline_z;
  vector[n_people] timing_z;
  vector[n_people] depth_z;
}
transformed parameters {
  // False negative rate and any partial correlations (logits); sigma and three SDs (logs); coefficients.
  vector[n_population] population = population_centre + population_spread * population_z;
  vector[n_modes] rise;
  vector[n_modes] decline;
  vector[n_modes] peak_time;
  vector[n_modes] depth;
  array[n_modes - n_lone] real mode_log_weight;
  real log_density;
  {
    array[n_population] real values;
    for (k in 1 : n_population) {
      values[k] = sum(population[k : k]);
    }
    real log_sigma = values[n_unit + 1];
    real noise_precision = exp(-2 * log_sigma);
    array[3, 3] real factor = effects_factor(values[2 : n_unit], values[n_unit + 2 : n_unit + 4]);

    // Weighing the population against what the swabs say centres each effect as far as it should be.
    vector[n_modes] rise_mean = rise_terms * population[rise_at : decline_at - 1];
    real rise_precision = inv_square(factor[1, 1]);
    vector[n_modes] rise_scale = inv_sqrt(swab_precision[1] + rep_vector(rise_precision, n_modes));
    vector[n_modes] rise_pull = fma(rise_precision, rise_mean, swab_pull[1]);
    vector[n_modes] log_rise = rise_scale .* fma(rise_scale, rise_pull, rise_z[mode_person]);
    vector[n_modes] rise_effect = log_rise - rise_mean;
    rise = exp(log_rise);

    vector[n_modes] decline_mean = decline_terms * population[decline_at : peak_at - 1];
    if (correlated) {
      decline_mean = fma(factor[2, 1] / factor[1, 1], rise_effect, decline_mean);
    }
    real decline_precision = inv_square(factor[2, 2]);
    vector[n_modes] decline_scale = inv_sqrt(swab_precision[2] + rep_vector(decline_precision, n_modes));
    vector[n_modes] decline_pull = fma(decline_precision, decline_mean, swab_pull[2]);
    vector[n_modes] log_decline = decline_scale .* fma(decline_scale, decline_pull, decline_z[mode_person]);
    vector[n_modes] decline_effect = log_decline - decline_mean;
    decline = exp(log_decline);

    vector[n_modes] depth_mean = lod - peak_terms * population[peak_at : n_population];
    if (correlated) {
      depth_mean = fma(-factor[3, 1] / factor[1, 1], rise_effect,
                       fma(-factor[3, 2] / factor[2, 2], decline_effect, depth_mean));
    }
    real depth_precision = inv_square(factor[3, 3]);

    // An unseen peak is timed by where the decline meets the usual depth, so it follows that depth's spread.
    vector[n_modes] widening = rep_vector(tanh(log(square(factor[3, 3]) / pilot_variance / 2 + 0.5) / 2), n_modes);
    vector[n_modes] own_timing_z = timing_z[mode_person];
    vector[n_modes] timing_mean = fma(timing_map[5], widening, fma(timing_map[4], depth_mean, timing_map[1]));
    vector[n_modes] timing_sd = fma(timing_spread[2], widening, timing_spread[1]);
    vector[n_modes] timing = fma(timing_sd, own_timing_z,
                                 fma(timing_map[3], log_decline, fma(timing_map[2], log_rise, timing_mean)));
    // A peak after the first positive puts that swab on the rise, so there time moves in steps of the rise.
    vector[n_modes] bend = late_scale * rise - early_scale;
    vector[n_modes] late = log1p_exp(timing);
    vector[n_modes] timing_scale = timing_sd .* fma(bend, exp(timing - late), early_scale);
    peak_time = fma(bend, late, early_scale .* timing);

    array[n_modes] real peak_times;
    for (m in 1 : n_modes) {
      peak_times[m] = sum(peak_time[m : m]);
    }
    array[n_modes] int split = find_splits(peak_times, first_split, split_end);
    array[n_negatives] int line = find_lines(peak_times, negative_mode, negative_time);

    // The positives' squared error is weight × depth² - 2 × total × depth + squares + depth_squares.
    vector[n_modes] pace = inv(rise);
    vector[n_modes] risen = 1 - peak_time .* pace;
    vector[n_modes] lag = decline .* peak_time;
    vector[n_modes] level = fma(decline, after[2][split], after[4][split]);
    vector[n_modes] declining = fma(lag, -after[1][split], level);
    vector[n_modes] weight = fma(risen, fma(risen, before[1][split], pace .* (2 * before[2][split])),
                                 fma(square(pace), before[3][split], after[1][split]));
    vector[n_modes] total = fma(risen, before[4][split], fma(pace, before[5][split], declining));
    vector[n_modes] squares = decline .* fma(decline, after[3][split], 2 * after[5][split])
                              - lag .* (level + declining);

    // So the depth is drawn about its conditional normal, bent near 0 to keep the peak below the limit.
    vector[n_modes] precision = fma(noise_precision, weight, depth_precision);
    vector[n_modes] prior_pull = depth_precision * depth_mean;
    vector[n_modes] pull = fma(noise_precision, total, prior_pull);
    vector[n_modes] depth_scale = inv_sqrt(precision);
    vector[n_modes] offset_z = fma(depth_map[3], own_timing_z, fma(depth_map[2], log_decline, depth_map[1]));
    vector[n_modes] unbent = depth_scale .* fma(depth_scale, pull, depth_z[mode_person] + offset_z);
    depth = log1p_exp(unbent);

    vector[n_modes] log_jacobian = log(rise_scale .* decline_scale .* timing_scale .* depth_scale) + unbent;
    vector[n_modes] misfit = fma(noise_precision, squares, prior_pull .* depth_mean);
    misfit = fma(rise_precision, square(rise_effect), fma(decline_precision, square(decline_effect), misfit));
    misfit = fma(inv_square(onset_sd), square(peak_time - rise - onset_mean), misfit);
    vector[n_modes] mode_log_density = fma(depth, pull - 1, log_jacobian)
                                       - 0.5 * fma(square(depth), precision, misfit);
    // The peak's normal is cut off at the limit, which matters only within 7 SDs of it.
    if (-log_sum_exp(-4 * depth_mean) / 4 < 7 * factor[3, 3]) {
      mode_log_density -= log(0.5 * erfc(depth_mean * (-1 / sqrt2() / factor[3, 3])) + 1e-300);
    }

    // Each negative lies on one of its mode's two lines.
    vector[2 * n_modes] slope;
    vector[2 * n_modes] start;
    slope[1 : n_modes] = depth .* pace;
    start[1 : n_modes] = depth .* risen;
    slope[n_modes + 1 : 2 * n_modes] = -decline;
    start[n_modes + 1 : 2 * n_modes] = depth + lag;
    vector[n_negatives] shortfall = negative_depth - fma(slope[line], negative_time, start[line]);
    vector[n_negatives] twice_below = erfc(shortfall * (exp(-log_sigma) / sqrt2()));
    vector[n_negatives] log_negative = log(fma(-0.5 * inv_logit(-values[1]), twice_below, 1));

    log_density = sum(mode_log_density[1 : n_lone]) + sum(log_negative[1 : first_negative[n_lone + 1] - 1]);
    for (i in 1 : n_people - n_lone) {
      for (m in first_mode[i] : first_mode[i + 1] - 1) {
        mode_log_weight[m - n_lone] = sum(mode_log_density[m : m])
                                      + sum(log_negative[first_negative[m] : first_negative[m + 1] - 1])
                                      + log_mode_share(peak_times[m], m, first_mode[i], mode_end, mode_blur);
      }
      log_density += log_sum_exp(mode_log_weight[first_mode[i] - n_lone : first_mode[i + 1] - 1 - n_lone]);
    }
    log_density += n_positives * (log1m_inv_logit(values[1]) - log_sigma) - noise_precision * depth_squares / 2
                   - n_people * log(factor[1, 1] * factor[2, 2] * factor[3, 3])
                   + population_prior_lpdf(values | n_unit, prior_kind, prior_arguments)
                   + borrowed_lpdf(to_vector(values[borrowed]) | borrowed_centre, borrowed_whiten,
                                   borrowed_width, borrowed_share, borrowed_chance);
  }
}
model {
  target += log_density;
}
