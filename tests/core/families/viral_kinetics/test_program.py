"""The Stan program's density against the NumPy model."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import stats
from scipy.special import log_expit, logsumexp

from stanward_core.cards.borrowing import Borrowing
from stanward_core.families.viral_kinetics.curves import Curves
from stanward_core.families.viral_kinetics.parameters import CORRELATIONS, SDS
from stanward_core.families.viral_kinetics.pilot import run_pilot
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.families.viral_kinetics.program import NAME, prepare
from stanward_core.families.viral_kinetics.schema import ViralModel
from stanward_core.families.viral_kinetics.simulate import PUBLISHED, simulate
from stanward_core.families.viral_kinetics.study import read_study
from stanward_core.options import Sampler
from validation.viral_studies import MODEL, study


def log_prior(layout, population):
    """As a density of the unbounded vector."""
    rate, (first, second, third) = population["false_negative_rate"], map(population.get, CORRELATIONS)
    total = stats.beta.logpdf(rate, 0.95, 9) + np.log(rate * (1 - rate))
    # LKJ(2) is the determinant itself. The last terms are the Jacobian of the partial correlations' logits.
    determinant = 1 - first**2 - second**2 - third**2 + 2 * first * second * third
    total += 2 * np.log(determinant) + 0.5 * np.log((1 - first**2) * (1 - second**2))
    for name, scale in zip(("sigma", *SDS), (0.67, 0.67, 0.67, 4), strict=True):
        total += stats.cauchy.logpdf(population[name], 0, scale) + np.log(population[name])
    for name in layout.names[layout.units + 4 :]:
        total += stats.norm.logpdf(population[name], *layout.default_priors()[name].parameters)
    return total


def log_person(curves, prior, swabs, data, mode, timing_z):
    """The model's density of one mode's curve and its swabs, times the Jacobian of the mode's map."""
    (a, _, _), (b, c, _), (d, e, peak_sd) = prior.factor
    rise_z = (np.log(curves.rise) - prior.mean[0]) / a
    decline_z = (np.log(curves.decline) - prior.mean[1] - b * rise_z) / c
    peak_mean = prior.mean[2] + d * rise_z + e * decline_z
    total = stats.norm.logpdf(rise_z) + stats.norm.logpdf(decline_z) - np.log(a * c)
    total += stats.truncnorm.logpdf(curves.peak, -np.inf, (40 - peak_mean) / peak_sd, peak_mean, peak_sd)
    total += stats.norm.logpdf(curves.onset, 0, 5)
    total += prior.assay.log_likelihood(swabs[:, None], curves.expected(swabs.time[:, None])).sum(axis=0)

    # The map is triangular, so its Jacobian is the product of each step's own slope.
    widening = np.tanh(np.log(peak_sd**2 / data["pilot_variance"] / 2 + 0.5) / 2)
    timing_sd = data["timing_spread"][0, mode] + data["timing_spread"][1, mode] * widening
    terms = [np.ones_like(a), np.log(curves.rise), np.log(curves.decline), 40 - peak_mean, widening]
    timing = data["timing_map"][:, mode] @ terms + timing_sd * timing_z
    early, late = data["early_scale"][mode], data["late_scale"] * curves.rise
    risen = np.minimum(1 + (swabs.time[swabs.positive, None] - curves.peak_day) / curves.rise, 1)
    slopes = [
        (data["swab_precision"][0, mode] + a**-2) ** -0.5,
        (data["swab_precision"][1, mode] + c**-2) ** -0.5,
        timing_sd * (early + (late - early) / (1 + np.exp(-timing))),
        ((risen**2).sum(axis=0) / prior.assay.sigma**2 + peak_sd**-2) ** -0.5 * -np.expm1(curves.peak - 40),
    ]
    return total + np.log(slopes).sum(axis=0)


def test_stan_and_numpy_agree_with_covariates_correlations_two_assays_and_several_modes(engine):
    limits = np.resize([40.0, 37.0], 14)
    truth = PUBLISHED | {"peak_mean": 28, "peak_sd": 5}
    rows = simulate(np.random.default_rng(2), 14, truth, lod=limits, onset=(1, 3))
    rows = rows.with_columns(limit=np.repeat(limits, 21), age=pl.col("person").rle_id() * 3)
    model = ViralModel(**MODEL | {"lod": "limit", "covariates": ["age"], "correlated": True})
    found = read_study(model, study(rows))
    layout, cohort = found.layout, found.cohort
    data, nuts, modes = prepare(
        Problem(layout, cohort, {}, Borrowing.none()), run_pilot(layout, cohort, 1), Sampler(seed=1)
    )
    draws = engine.sample(NAME, data, replace(nuts, chains=1, warmup=40, draws=40, windows=None)).variables
    drawn = {name: values[0].T for name, values in draws.items()}
    population = layout.named(drawn["population"].T)
    assert modes.lone < len(cohort)

    expected = log_prior(layout, population)
    for person in range(len(cohort)):
        prior, each = layout.person_prior(population, cohort.covariates[person]), []
        own = np.flatnonzero(modes.person == person)
        for mode in own:
            peak_time, rise = drawn["peak_time"][mode], drawn["rise"][mode]
            onset = cohort.first_positive[person] + peak_time - rise
            curves = Curves(onset, rise, 40 - drawn["depth"][mode], drawn["decline"][mode], 40)
            past_end = (peak_time - modes.end[own, None]) / modes.blur[own, None]
            share = log_expit(past_end[own < mode]).sum(axis=0) + log_expit(-past_end[own == mode][0])
            each.append(
                share + log_person(curves, prior, cohort.of(person), data, mode, drawn["timing_z"][person])
            )
        expected += logsumexp(each, axis=0)
    assert expected.std() > 1
    assert np.ptp(drawn["log_density"] - expected) < 0.01
