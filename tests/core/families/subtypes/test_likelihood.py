import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from benchmarks.subtypes_studies import ORGANS, published
from stanward_core.families.subtypes.density import gradient
from stanward_core.families.subtypes.fitting import plan_fit
from stanward_core.families.subtypes.labels import relabel
from stanward_core.families.subtypes.mixture import Mixture, log_likelihoods, tally
from stanward_core.families.subtypes.patterns import Layout, Patterns
from stanward_core.families.subtypes.schema import SubtypesModel
from stanward_core.families.subtypes.source import published_source
from stanward_core.families.subtypes.stan_data import Coordinates, stan_data
from stanward_core.family import StudyData
from stanward_core.options import Sampler
from stanward_core.tables import table_from_frame


@given(st.lists(st.integers(2, 5), min_size=1, max_size=45), st.integers(1, 4), st.integers(1, 3))
def test_collapsed_likelihood_is_the_sum_over_patients(sizes, classes, terms):
    rng, layout = np.random.default_rng(len(sizes)), Layout(sizes)
    codes = rng.integers(-1, sizes, (8, len(sizes)))[rng.integers(0, 8, 30)]
    covariates = np.column_stack([np.ones(30), rng.integers(0, 2, (30, terms - 1))])
    weights = rng.integers(1, 4, 30) / 2
    probabilities = layout.normalise(rng.random((1, classes, layout.width)))
    mixture = Mixture(probabilities, rng.normal(size=(1, classes, terms)))

    plain = []
    for answers, row in zip(codes, covariates, strict=True):
        given = (layout.first + answers)[answers >= 0]
        plain.append(np.log(softmax(mixture.coefficients[0] @ row) @ probabilities[0][:, given].prod(axis=1)))
    patterns, pattern = Patterns(layout, codes, covariates, weights).collapse()
    assert len(patterns) == len(np.unique(np.hstack([codes, covariates]), axis=0))
    assert log_likelihoods(mixture, patterns)[0, pattern] == pytest.approx(plain)
    assert tally(mixture, patterns).log_likelihood[0] == pytest.approx(weights @ plain)


@pytest.fixture(scope="module")
def problem(small, mode):
    """With gaps, a covariate, a named prior, and a source for all items but one of three categories."""
    rng = np.random.default_rng(0)
    rows = small.with_columns(
        pl.when(pl.Series(rng.random(200) > 0.2)).then("gut"),
        age=rng.normal(9, 3, 200),
        grade=rng.integers(0, 3, 200),
    )
    model = SubtypesModel(
        family="subtypes",
        columns={"items": ["grade", *ORGANS]},
        covariates=["age"],
        source=published(mode[1]),
        priors={"age:class[2]": "normal(0.1, 0.2)", "grade[1]:class[3]": "beta(3, 4)"},
    )
    data = StudyData(table_from_frame(rows))
    return plan_fit(model, data, Sampler(), published_source(model.source)).problems[3]


def log_posterior(vectors, patterns, counts):
    mixture = Mixture.from_vectors(vectors, patterns.layout, 3, patterns.terms)
    return tally(mixture, patterns).log_likelihood + counts.log_density(mixture)


def test_stan_and_numpy_agree_on_the_posterior(problem, engine):
    rng, patterns, transfer = np.random.default_rng(1), problem.patterns, problem.prior.transfer
    size = 3 * 10 + 2 * 2
    coordinates = Coordinates(rng.normal(size=size), rng.normal(0, 0.1, (size, size)), transfer.index, 3)
    start = Mixture.from_vectors(coordinates.centre[None], patterns.layout, 3, 2)
    data = stan_data(patterns, problem.prior, start, coordinates)

    gaps = []
    for point in rng.normal(size=(3, size)):
        vector = coordinates.vectors(point[None])
        assert coordinates.standard(vector)[0] == pytest.approx(point)
        ours = problem.log_posterior(Mixture.from_vectors(vector, patterns.layout, 3, 2))[0]
        gaps.append(engine.log_density("subtypes", data, {"standard": point}) - ours)
    assert np.ptp(gaps) < 1e-5


def test_gradient_matches_differences(problem):
    patterns, counts = problem.patterns, problem.prior.counts
    point, nudges = np.random.default_rng(2).normal(size=(1, 34)), 1e-5 * np.eye(34)
    rises = log_posterior(point + nudges, patterns, counts) - log_posterior(point - nudges, patterns, counts)
    slopes = gradient(Mixture.from_vectors(point, patterns.layout, 3, 2), patterns, counts)[0]
    assert slopes == pytest.approx(rises / 2e-5, abs=1e-4)


def test_relabelling_undoes_switching_within_groups_only():
    rng, layout = np.random.default_rng(3), Layout([2, 3, 2, 4])
    centre = rng.normal(0, 1.5, 3 * 7 + 2)
    draws = Mixture.from_vectors(centre + rng.normal(0, 0.1, (50, 23)), layout, 3, 1)
    switched = draws.reorder(rng.permuted(np.tile(np.arange(3), (50, 1)), axis=1))
    assert np.array_equal(relabel(switched, draws[:1], np.zeros(3)).probabilities, draws.probabilities)
    assert np.array_equal(relabel(switched, draws[:1], np.arange(3)).probabilities, switched.probabilities)
