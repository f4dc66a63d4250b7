// The viral kinetics model as a study team would write it: a loop over swabs, with non-centred effects.
data {
  int<lower=1> n_people;
  int<lower=1> n_swabs;
  array[n_swabs] int person;
  vector[n_swabs] day;
  vector[n_swabs] ct;
  real lod;
}
parameters {
  real<lower=0, upper=1> false_negative_rate;
  real<lower=0> sigma;
  real rise_log_mean;
  real<lower=0> rise_log_sd;
  real peak_mean;
  real<lower=0> peak_sd;
  real decline_log_mean;
  real<lower=0> decline_log_sd;
  vector[n_people] peak_day;
  vector[n_people] rise_z;
  vector[n_people] peak_z;
  vector[n_people] decline_z;
}
model {
  vector[n_people] rise = exp(rise_log_mean + rise_log_sd * rise_z);
  vector[n_people] peak = peak_mean + peak_sd * peak_z;
  vector[n_people] decline = exp(decline_log_mean + decline_log_sd * decline_z);
  false_negative_rate ~ beta(0.95, 9);
  sigma ~ cauchy(0, 0.67);
  rise_log_mean ~ normal(log(3), log(2.5));
  rise_log_sd ~ cauchy(0, 0.67);
  peak_mean ~ normal(17, 5);
  peak_sd ~ cauchy(0, 4);
  decline_log_mean ~ normal(log(3.5), log(1.4));
  decline_log_sd ~ cauchy(0, 0.67);
  rise_z ~ std_normal();
  peak_z ~ std_normal();
  decline_z ~ std_normal();
  target += normal_lpdf(peak_day - rise | 0, 5);
  for (j in 1 : n_swabs) {
    int i = person[j];
    real since_peak = day[j] - peak_day[i];
    real expected = peak[i] + since_peak * (since_peak < 0 ? (peak[i] - lod) / rise[i] : decline[i]);
    if (ct[j] < lod) {
      target += log1m(false_negative_rate) + normal_lpdf(ct[j] | expected, sigma);
    } else {
      target += log1m((1 - false_negative_rate) * Phi((lod - expected) / sigma));
    }
  }
}
