import numpy as np
import polars as pl
import pytest
from scipy.special import logsumexp

from stanward_core import operations
from stanward_core.evaluation.loo import leave_one_out
from stanward_core.families.viral_kinetics.family import FAMILY
from stanward_core.families.viral_kinetics.simulate import PUBLISHED, simulate
from stanward_core.requests import EvaluationRequest
from validation.viral_studies import score


@pytest.fixture(scope="module")
def held_out():
    rows = simulate(np.random.default_rng(8), 80, PUBLISHED | {"sigma": 2.5}, days=np.arange(15.0))
    return rows.with_columns(vaccinated=pl.Series(np.resize(["no", "yes"], 80).repeat(15)))


def test_held_out_forecasts_are_calibrated_and_gain_from_a_history(ct_fit, held_out):
    informed = score(ct_fit, held_out, history_until=4)
    blind = score(ct_fit, held_out.filter(pl.col("day") > 4))
    scores = informed.tables["scores"]
    assert 0.92 < informed.statistics["coverage"] < 0.995
    assert scores["pit"].mean() == pytest.approx(0.5, abs=0.05)
    assert scores["probability_positive"].mean() == pytest.approx(scores["positive"].mean(), abs=0.06)
    assert informed.statistics["crps"] < 0.9 * blind.statistics["crps"]


def test_nothing_after_the_origin_reaches_a_forecast(ct_fit, held_out):
    rows, later = held_out.head(45), pl.col("day") > 4
    changed = rows.with_columns(
        ct=pl.when(later).then(21.0).otherwise("ct"),
        vaccinated=pl.when(later).then(pl.lit("yes")).otherwise("vaccinated"),
    )
    before, after = (score(ct_fit, each, history_until=4).tables["scores"] for each in (rows, changed))
    assert before.select("mean", "median", "lower").equals(after.select("mean", "median", "lower"))
    assert not before["crps"].equals(after["crps"])


@pytest.mark.parametrize(("unit", "left_out"), [("patient", [5]), ("visit", [24, 25, 100, 205])])
def test_loo_agrees_with_leaving_out(ct_fit, engine, unit, left_out):
    pointwise = FAMILY.pointwise(ct_fit)[unit]
    approximate = leave_one_out(pointwise, engine, refit=False).table["elpd_loo"].to_numpy()[left_out]
    refitted = pointwise.refit_without(np.array(left_out), engine)
    assert logsumexp(refitted, axis=0) - np.log(len(refitted)) == pytest.approx(approximate, abs=0.12)


def test_the_true_model_passes_its_predictive_checks(ct_fit, engine):
    result = operations.run_evaluation(ct_fit, EvaluationRequest(refit=False), None, engine)
    assert result.tables["checks"]["p_value"].is_between(0.02, 0.98).all()
    assert result.statistics["elpd_loo_patient"] < result.statistics["elpd_loo_visit"]


def test_rows_pasted_twice_are_scored_once(ct_fit, held_out):
    rows = held_out.head(15)
    once, twice = (score(ct_fit, each, history_until=4) for each in (rows, pl.concat([rows, rows])))
    assert once.tables["scores"].equals(twice.tables["scores"])


def test_scores_warn_of_people_never_positive_and_of_few_draws(ct_fit, monkeypatch):
    people = {"never": [40, 40, 40], "later": [40, 40, 25]}
    rows = [
        {"person": person, "day": day, "ct": ct, "vaccinated": "no"}
        for person, cts in people.items()
        for day, ct in enumerate(cts)
    ]
    monkeypatch.setattr("stanward_core.families.viral_kinetics.history.ENOUGH", 10**6)
    negative, few = score(ct_fit, rows, history_until=1).diagnostics.warnings[-2:]
    assert negative.startswith("1 people have only negative swabs")
    assert few.startswith("2 people have unusual swabs")
