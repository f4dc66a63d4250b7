"""The Gibbs sampler against SciPy's densities, and against NUTS."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stanward_core.cards.borrowing import Borrowing
from stanward_core.families.viral_kinetics import gibbs, sampling
from stanward_core.families.viral_kinetics.pilot import run_pilot
from stanward_core.families.viral_kinetics.population import Population
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.families.viral_kinetics.schema import ViralModel
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from stanward_core.families.viral_kinetics.study import read_study
from stanward_core.options import Sampler
from stanward_core.priors import prior
from tests.core.families.viral_kinetics.test_program import log_prior
from validation.viral_studies import MODEL, by_name, fit, infected, study

CLEAR = PUBLISHED | {"sigma": 1.5, "peak_sd": 4, "rise_log_sd": 0.5}


def problem_of(rows, priors=None, **model):
    found = read_study(ViralModel(**MODEL | model), study(rows.with_columns(age=pl.col("person").rle_id())))
    return Problem(found.layout, found.cohort, priors or {}, Borrowing.none())


def test_the_populations_prior_is_the_documented_one():
    problem = problem_of(infected(np.random.default_rng(1), 10), covariates=["age"], correlated=True)
    vectors = np.random.default_rng(2).normal(size=(20, len(problem.layout.names)))
    ours = Population(problem, run_pilot(problem.layout, problem.cohort, 1)).log_prior(vectors)
    assert np.ptp(ours - log_prior(problem.layout, problem.layout.named(vectors))) < 1e-6


def test_gibbs_and_nuts_agree_with_a_covariate_correlations_a_firm_prior_and_peaks_near_the_limit(engine):
    rows = infected(
        np.random.default_rng(3), 60, CLEAR | {"peak_mean": 29}, onset=(2, 1), days=np.arange(14.0)
    )
    priors = {"decline_log_mean": prior("normal", 0.7, 0.04), "onset": prior("normal", 2, 1)}
    problem = problem_of(rows, priors, covariates=["age"], correlated=True)
    pilot = run_pilot(problem.layout, problem.cohort, 1)
    ours = next(gibbs.longer_runs(problem, pilot, Sampler(seed=1), engine.progress))
    theirs, _ = sampling.sample(problem, Sampler(seed=1, method="nuts"), engine)
    for name, draws in theirs.population.items():
        assert ours.population[name].mean() == pytest.approx(draws.mean(), abs=0.25 * draws.std()), name
        assert ours.population[name].std() == pytest.approx(draws.std(), rel=0.2), name
    for name, draws in theirs.patients.items():
        gaps = np.median(ours.patients[name], axis=(0, 1)) - np.median(draws, axis=(0, 1))
        assert np.abs(gaps / draws.std(axis=(0, 1))).mean() < 0.08, name


def test_a_large_cohort_gets_gibbs_and_recovers_its_truth(engine):
    rows = infected(np.random.default_rng(4), 150, CLEAR, onset=(3, 1))
    fitted, result = fit(rows, engine=engine, priors={"onset": "normal(3, 1)"})
    found = by_name(result)
    assert (fitted.diagnostics.method, fitted.diagnostics.converged) == ("gibbs", True)
    assert all(abs(found[name]["mean"] - value) < 3 * found[name]["sd"] for name, value in CLEAR.items())
    assert "trace" in result.plots


def test_a_longer_run_keeps_every_other_draw_of_the_last_even_where_no_swab_is_negative():
    rows = infected(np.random.default_rng(5), 30, CLEAR).filter(pl.col("ct") < 40)
    problem = problem_of(rows)
    pilot = run_pilot(problem.layout, problem.cohort, 1)
    runs = gibbs.longer_runs(problem, pilot, Sampler(seed=1, draws=11, warmup=4, chains=3), lambda *_: None)
    first, second = (next(runs).population["peak_mean"] for _ in range(2))
    assert (second[:, :5] == first[:, 1::2]).all()
    assert second.shape == (3, 11)
    assert second.mean() == pytest.approx(CLEAR["peak_mean"], abs=3)


def test_a_robust_card_gets_nuts_and_a_full_one_gibbs():
    problem = problem_of(infected(np.random.default_rng(4), 150, CLEAR, onset=(3, 1)))
    pilot, names = run_pilot(problem.layout, problem.cohort, 1), problem.layout.names
    for robust in (True, False):
        card = Borrowing.from_moments(names, pilot.centre, pilot.spread @ pilot.spread.T, np.ones(8), robust)
        assert sampling._suits_gibbs(replace(problem, borrowing=card), pilot) != robust


@pytest.mark.parametrize("asked", [{"method": "nuts"}, {"adapt_delta": 0.9}])
def test_a_setting_of_nuts_gets_nuts(asked):
    assert Sampler().is_open
    assert not Sampler(**asked).is_open
