"""Posteriors that are hard to sample: with two modes, or with a class to spare."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest

from stanward_core.families.subtypes import gibbs
from stanward_core.families.subtypes.fitting import plan_fit
from stanward_core.families.subtypes.mixture import Mixture, tally
from stanward_core.families.subtypes.schema import SubtypesModel
from stanward_core.families.subtypes.simulate import simulate_study
from stanward_core.family import StudyData
from stanward_core.options import Sampler
from stanward_core.tables import table_from_frame

ITEMS = list("abcdef")


def two_traits(seed):
    """Two classes can follow either trait, but not both."""
    present = [[one] * 3 + [other] * 3 for one, other in product((0.15, 0.85), repeat=2)]
    return simulate_study(np.random.default_rng(seed), 400, [0.25] * 4, present, ITEMS)


@pytest.mark.parametrize("chains", [4, 1])
def test_two_equally_good_modes_do_not_converge_and_are_not_retried(fit, chains):
    diagnostics = fit(two_traits(3), items=ITEMS, classes=2, sampler={"chains": chains})[1].diagnostics
    assert (diagnostics.converged, diagnostics.attempts) == (False, 1)
    assert diagnostics.max_rhat > 1.3
    assert any("Different ways to divide the patients" in each for each in diagnostics.warnings)


def test_a_mode_names_its_rival(fit):
    diagnostics = fit(two_traits(3), items=ITEMS, classes=2, method="map")[1].diagnostics
    assert any("Another way to divide the patients" in each for each in diagnostics.warnings)


def test_a_second_mode_of_no_weight_is_no_obstacle(fit):
    assert fit(two_traits(2), items=ITEMS, classes=2)[1].diagnostics.converged


def test_a_class_to_spare_is_sampled_by_gibbs_unless_nuts_is_asked_for(fit):
    rows = simulate_study(np.random.default_rng(0), 60, [1.0], [[0.3] * 6], ITEMS)
    default, nuts = (fit(rows, items=ITEMS, classes=2, method=method)[1] for method in (None, "nuts"))
    assert (default.diagnostics.method, nuts.diagnostics.method) == ("gibbs", "nuts")
    assert default.diagnostics.converged
    ours, theirs = default.tables["parameters"], nuts.tables["parameters"]
    assert ((ours["mean"] - theirs["mean"]).abs() / theirs["sd"]).max() < 0.2


@pytest.fixture(scope="module")
def tiny():
    """A problem with priors of its own, and draws from them."""
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({name: np.arange(10) % size for name, size in zip("abc", (2, 3, 4), strict=True)})
    priors = {"share[1]": "beta(2, 0.8)", "a[1]:class[2]": "beta(3, 1)"}
    model = SubtypesModel(family="subtypes", columns={"items": list("abc")}, classes=2, priors=priors)
    problem = plan_fit(model, StudyData(table_from_frame(rows)), Sampler(), None).problems[2]
    counts = problem.prior.counts
    return problem, Mixture(
        problem.patterns.layout.normalise(rng.gamma(counts.answers, size=(500_000, 2, 9))),
        np.log(rng.gamma(counts.members, size=(500_000, 2)))[..., None],
    )


def moments(shares, probabilities, weights=None):
    values = np.hstack([shares, probabilities.reshape(len(shares), -1)])
    return np.average(np.hstack([values, values**2]), 0, weights)


def test_gibbs_matches_prior_draws_weighted_by_their_likelihood(tiny):
    problem, prior = tiny
    weights = np.exp(tally(prior, problem.patterns).log_likelihood)
    draws = next(gibbs.longer_runs(problem, prior[:1], Sampler(seed=1, chains=16), lambda *_: None))
    assert moments(draws.typical_shares, draws.probabilities) == pytest.approx(
        moments(prior.typical_shares, prior.probabilities, weights), abs=0.015
    )


def test_dividing_two_classes_anew_leaves_the_prior_as_it_is(tiny):
    problem, prior = tiny
    unseen = replace(problem, patterns=replace(problem.patterns, counts=0 * problem.patterns.counts))
    chains = gibbs.Chains(unseen, prior, Sampler.model_construct(seed=1, chains=10_000))
    for _ in range(30):
        chains.resplit()
    assert (chains.shares != prior[:10_000].typical_shares).mean() > 0.9
    assert moments(chains.shares, chains.probabilities) == pytest.approx(
        moments(prior.typical_shares, prior.probabilities), abs=0.01
    )
