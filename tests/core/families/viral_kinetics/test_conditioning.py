"""The importance sampler against brute force."""

import numpy as np
import polars as pl
import pytest
from scipy.special import logsumexp, softmax

from stanward_core.families.viral_kinetics.conditioning import ENOUGH, Person
from stanward_core.families.viral_kinetics.curves import Swabs
from stanward_core.families.viral_kinetics.noise import DRAWS
from stanward_core.families.viral_kinetics.parameters import CORRELATIONS, Layout, typical_values
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from validation.viral_reference import log_joint

HISTORIES = {
    "one swab, on the rise or the decline": [29],
    "a clear rise": [40, 33, 20],
    "only negatives": [40, 40, 40],
    "a false negative": [19, 22, 40, 27, 31],
    "two far-apart modes": [*[40] * 10, 33.3, 39.9, 40, 40],
}


def prior_at(values, draws=DRAWS, **layout):
    return Layout(40, **layout).person_prior(
        {name: np.resize(value, draws) for name, value in values.items()}
    )


def as_swabs(cts):
    return Swabs(np.arange(len(cts), dtype=float), np.array(cts, dtype=float), np.full(len(cts), 40.0))


def brute_force(cts, population):
    """Curves from a box, with the log of each one's share of the swabs' marginal density."""
    low, high = np.array([-22, -2.2, 10, -1.4]), np.array([16, 3.8, 26, 2.6])
    curves = np.random.default_rng(0).uniform(low, high, (600_000, 4)).T
    swabs = pl.DataFrame({"day": range(len(cts)), "ct": np.array(cts, dtype=float)})
    return curves, log_joint(swabs, population, *curves) + np.log(np.prod(high - low) / 600_000)


@pytest.mark.parametrize("cts", HISTORIES.values(), ids=HISTORIES)
def test_posterior_and_marginal_match_brute_force(cts):
    prior = prior_at(PUBLISHED)
    particles = Person(as_swabs(cts), prior).condition(prior, seed=3)
    curves, log_weight = brute_force(cts, PUBLISHED)
    weight, found = softmax(log_weight), particles.curves
    ours = np.stack([found.onset, np.log(found.rise), found.peak, np.log(found.decline)])
    sd = np.sqrt(np.diag(np.cov(curves, aweights=weight)))

    assert particles.effective >= ENOUGH
    assert np.all(abs(ours @ particles.weight - curves @ weight) < 0.13 * sd)
    assert np.sqrt(np.diag(np.cov(ours, aweights=particles.weight))) == pytest.approx(sd, rel=0.13)
    log_marginal = logsumexp(particles.log_weight) - np.log(len(particles.weight))
    assert log_marginal == pytest.approx(logsumexp(log_weight), abs=0.1)


def test_the_marginal_follows_the_population_draw():
    cts, other = (
        HISTORIES["a false negative"],
        PUBLISHED | {"peak_mean": 19, "decline_log_mean": 1, "sigma": 2},
    )
    prior = prior_at({name: [PUBLISHED[name], other[name]] for name in PUBLISHED})
    expected = [logsumexp(brute_force(cts, each)[1]) for each in (PUBLISHED, other)]
    assert Person(as_swabs(cts), prior).log_marginal(prior, 0)[:2] == pytest.approx(expected, abs=0.25)


def test_typical_values_match_a_simulation_with_correlations():
    correlations = dict(zip(CORRELATIONS, (0.4, -0.3, -0.5), strict=True))
    matrix = np.array([[1, 0.4, -0.3], [0.4, 1, -0.5], [-0.3, -0.5, 1]]) * np.outer(
        [0.69, 0.5, 2.2], [0.69, 0.5, 2.2]
    )
    means = [np.log(2.4), np.log(1.6), 17.8]
    log_rise, log_decline, peak = np.random.default_rng(0).multivariate_normal(means, matrix, 400_000).T
    each = {"rise": np.exp(log_rise), "decline": np.exp(log_decline)}
    each["duration"] = each["rise"] + (40 - peak) / each["decline"]
    for name, value in typical_values(prior_at(PUBLISHED | correlations, 1, correlated=True)).items():
        quantity, summary = name.split("_")
        assert value[0] == pytest.approx(getattr(np, summary)(each[quantity]), rel=0.012)
