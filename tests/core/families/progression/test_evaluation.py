import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import logsumexp

from stanward_core.evaluation.loo import leave_one_out
from stanward_core.families.progression.family import FAMILY
from stanward_core.families.progression.simulate import simulate_trial
from tests.core.families.progression.support import MODEL, QUICK, fit, forecasts, score

DAY = pl.col("day")
FORECAST = ["patient", "time", "mean", "median", "lower", "upper"]


def test_scores_are_those_of_the_prediction_and_are_calibrated(fitted):
    new = simulate_trial(100, seed=2)
    result = score(fitted, new, history_until=92)
    hidden = new.with_columns(pl.when(DAY <= 92).then("alsfrs_r"))
    assert_frame_equal(result.tables["scores"][FORECAST], forecasts(fitted, hidden))
    assert 0.9 < result.statistics["coverage"] < 0.99
    assert result.tables["scores"]["pit"].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("options", [{"history_until": 92}, {}, {"known": True}])
def test_nothing_after_the_origin_reaches_a_forecast(fitted, options):
    rows = simulate_trial(15, seed=1 if options.get("known") else 2)
    rows = rows.with_columns(DAY + 600) if options.get("known") else rows
    origin = options.get("history_until", 0)
    # The gap would tempt interpolation or imputation to look ahead.
    rows = rows.with_columns(pl.when((origin < DAY) | (pl.col("patient") > "P00005")).then("onset_days"))
    later = origin < DAY
    changed = rows.with_columns(
        alsfrs_r=pl.when(later).then(1).otherwise("alsfrs_r"),
        onset_days=pl.when(later).then(9000).otherwise("onset_days"),
        onset_site=pl.when(later).then(pl.lit("bulbar")).otherwise("onset_site"),
    )
    before, after = (score(fitted, each, **options).tables["scores"] for each in (rows, changed))
    assert_frame_equal(before[FORECAST], after[FORECAST], check_exact=True)
    assert not before["crps"].equals(after["crps"])


@pytest.mark.parametrize("unit", ["visit", "patient"])
def test_loo_agrees_with_real_refits(engine, unit):
    fitted, _ = fit(engine, simulate_trial(15, seed=3), QUICK)
    pointwise = FAMILY.pointwise(fitted)[unit]
    table = leave_one_out(pointwise, engine, refit=False).table.with_row_index()
    for row in table.filter(pl.col("pareto_k") < 0.6).top_k(3, by="p_loo").iter_rows(named=True):
        refitted = pointwise.refit_without(np.array([row["index"]]), engine)
        assert logsumexp(refitted) - np.log(len(refitted)) == pytest.approx(row["elpd_loo"], abs=0.15)
        assert row["p_loo"] > 0.15


def test_predictive_checks_pass_the_true_model_and_catch_missing_drift(engine, fitted, trial):
    def tail_shares(each):
        checks = FAMILY.predictive_checks(each, np.random.default_rng(1))
        return {check.statistic: np.mean(check.replicated > check.observed) for check in checks}

    assert all(0 < share < 1 for share in tail_shares(fitted).values())
    without = fit(engine, trial, MODEL | {"serial": "none"})[0]
    assert tail_shares(without)["correlation of successive steps"] == 0


def test_outcomes_at_a_bound_spread_over_its_mass_whoever_else_is_scored(fitted):
    rows = simulate_trial(40, seed=2).with_columns(alsfrs_r=pl.when(DAY > 0).then(0).otherwise(1))
    scores = score(fitted, rows, history_until=0).tables["scores"]
    pit = scores.filter(pl.col("median") == 0)["pit"]
    assert pit.min() < 0.1 < 0.6 < pit.max()
    alone = score(fitted, rows.filter(patient="P00007"), history_until=0).tables["scores"]
    assert_frame_equal(alone, scores.filter(patient="P00007"))
