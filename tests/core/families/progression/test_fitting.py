from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pydantic import ValidationError
from scipy import stats

from stanward_core.errors import InputError
from stanward_core.families.progression.sampling import PROGRAM, stan_data
from stanward_core.families.progression.schema import ProgressionModel
from stanward_core.families.progression.simulate import Truth, simulate_trial
from stanward_core.families.progression.study import read_study
from tests.core.families.progression.support import (
    MODEL,
    PLAIN,
    QUICK,
    check,
    fit,
    forecasts,
    history,
    predict,
    study,
)
from validation.progression_awkward import outcome, studies

DAY, SCORE, PATIENT = pl.col("day"), pl.col("alsfrs_r"), pl.col("patient")
SMALL = simulate_trial(30, seed=2)


def follows(draws, distribution):
    """Whether the deciles are within Monte Carlo error."""
    shares = np.linspace(0.1, 0.9, 9)
    return np.abs(distribution.cdf(np.quantile(draws, shares)) - shares).max() < 0.05


def test_the_truth_is_recovered_in_the_users_units(fit_and_result):
    fitted, result = fit_and_result
    truth, year = Truth(), 365.25
    expected = {
        "intercept": truth.intercept - truth.log_onset * np.log(550),
        "onset_site[limb]:time": truth.limb_slope / year,
        "onset_days:time": truth.log_onset_slope / year,
        "level_sd": truth.level_sd,
        "slope_sd": truth.slope_sd / year,
        "drift": truth.drift / np.sqrt(year),
        "sigma": truth.sigma,
    }
    assert result.diagnostics.converged
    for name, value in expected.items():
        assert abs(fitted.population[name].mean() - value) < 3 * fitted.population[name].std(), name


def test_shuffled_rows_and_other_column_names_give_the_same_fit(engine):
    plain = fit(engine, SMALL, QUICK | {"covariates": ["age"]})[1].tables
    names = {"day": "visit.day", "alsfrs_r": "ALSFRS-R total", "age": "âge"}
    columns = {"patient": "patient", "time": "visit.day", "outcome": "ALSFRS-R total"}
    rows = SMALL.sample(fraction=1, shuffle=True, seed=1).rename(names)
    other = fit(engine, rows, QUICK | {"columns": columns, "covariates": ["âge"]})[1].tables
    assert "âge:time" in other["parameters"]["name"]
    assert_frame_equal(other["parameters"].drop("name"), plain["parameters"].drop("name"), check_exact=True)
    assert_frame_equal(other["patients"], plain["patients"], check_exact=True)


@pytest.mark.parametrize("start", [0, 2019])
def test_days_and_years_give_the_same_forecasts(engine, fitted, trial, start):
    in_years, result = fit(engine, trial.with_columns(day=start + DAY / 365.25), MODEL)
    rows = pl.DataFrame(history("A", (0, 41), (60, 38)))
    expected = forecasts(fitted, rows, times=[365.25])
    found = forecasts(in_years, rows.with_columns(day=start + DAY / 365.25), times=[start + 1])
    assert_frame_equal(found.drop("time"), expected.drop("time"), abs_tol=0.1)
    assert result.statistics["reference_time"] == start


def test_a_known_patients_later_dates_count_from_their_stored_origin(engine):
    dated = SMALL.with_columns(day=pl.lit(date(2024, 1, 1)) + pl.duration(days=DAY))
    fitted, _ = fit(engine, dated, QUICK)
    table = forecasts(fitted, [{"patient": "P00001", "day": "2026-01-01"}], known=True)
    assert table["time"].to_list() == [731]


def test_every_row_is_accounted_for(engine):
    rows = SMALL.filter((PATIENT != "P00001") | (DAY == 0)).with_columns(
        site=PATIENT.str.tail(1).cast(int) % 3
    )
    extra = [rows[-1].with_columns(SCORE + 1), rows[-3:].with_columns(DAY + 1, alsfrs_r=pl.lit(None, int))]
    model = QUICK | {"covariates": [{"column": "site", "type": "categorical", "on": ["slope"]}]}
    fitted, result = fit(engine, pl.concat([rows, *extra]), model)
    report = result.data
    assert (report.rows_read, report.rows_used) == (rows.height + 4, rows.height + 1)
    assert [(each.reason, each.rows) for each in report.dropped] == [("empty outcome", 3)]
    assert [change.count for change in report.changes if "kept" in change.change] == [1, 1]
    assert [name for name in fitted.population if "site" in name] == ["site[1]:time", "site[2]:time"]


def test_a_prior_only_fit_returns_the_users_priors_in_their_units(engine):
    priors = {
        "intercept": ("normal(50, 4)", stats.norm(50, 4)),
        "time": ("student_t(5, -0.1, 0.02)", stats.t(5, -0.1, 0.02)),
        "onset_days:time": ("normal(0.01, 0.003)", stats.norm(0.01, 0.003)),
        "level_sd": ("inverse_gamma(4, 12)", stats.invgamma(4, scale=12)),
        "slope_sd": ("lognormal(-4, 0.3)", stats.lognorm(0.3, scale=np.exp(-4))),
        "drift": ("half_normal(0.3)", stats.halfnorm(scale=0.3)),
        "correlation": ("beta(6, 3)", stats.beta(6, 3, loc=-1, scale=2)),
    }
    given = {name: text for name, (text, _) in priors.items()}
    given |= {"coefficients": "normal(0, 2)", "sds": "exponential(2)"}
    fitted, result = fit(engine, SMALL, MODEL | {"priors": given}, prior_only=True, draws=2000)
    expected = {name: law for name, (_, law) in priors.items()}
    expected |= {"onset_days": stats.norm(0, 2), "sigma": stats.expon(scale=0.5)}
    assert [name for name, law in expected.items() if not follows(fitted.population[name], law)] == []
    assert "patients" not in result.tables


def test_the_horseshoes_change_of_variables_leaves_its_prior_intact(engine):
    shrinkage = {"type": "horseshoe", "global_scale": 0.5, "slab_scale": 3}
    model = QUICK | {"covariates": ["age"], "shrinkage": shrinkage}
    fitted, _ = fit(engine, SMALL, model, prior_only=True, draws=2000)
    rng, count = np.random.default_rng(1), 100_000
    precision = (0.5 * rng.standard_cauchy((2, count)).prod(axis=0)) ** -2 + rng.gamma(2, 1 / 2, count) / 9
    simulated = stats.ecdf(np.abs(rng.normal(size=count)) / np.sqrt(precision)).cdf
    size = np.abs(fitted.population["age"]) * fitted.design.covariates.terms[0].scale
    assert np.abs(simulated.evaluate(np.quantile(size, [0.1, 0.5, 0.9])) - [0.1, 0.5, 0.9]).max() < 0.05
    assert follows(fitted.population["shrinkage_scale"], stats.halfcauchy(scale=0.5))


def test_the_horseshoe_selects_and_a_refit_says_so(engine):
    rows = simulate_trial(120, seed=4, truth=Truth(limb=0, limb_slope=0, log_onset_slope=9, drift=0))
    covariates = [*MODEL["covariates"], {"column": "age", "shrink": False}]
    model = QUICK | {"covariates": covariates, "shrinkage": {"type": "horseshoe", "refit": True}}
    fitted, result = fit(engine, rows, model)
    assert set(result.tables["covariates"].filter("selected")["column"]) == {"onset_days", "age"}
    assert [term.name for term in fitted.design.covariates.terms] == ["onset_days", "age"]
    assert result.statistics["after_selection"]
    after = predict(fitted, [{"patient": "A", "onset_days": 300, "age": 60}], times=[1])
    assert "ignore that selection" in after.diagnostics.warnings[0]


def test_outlying_patients_and_visits_are_flagged(engine):
    rows = simulate_trial(60, seed=5, scored=False)
    slip = (PATIENT == "P00002") & (pl.int_range(pl.len()).over("patient") == 2)
    rows = rows.with_columns(SCORE + 15 * slip + 0.12 * DAY * (PATIENT == "P00001"))
    tables = fit(engine, rows, MODEL | {"bounds": None})[1].tables
    assert tables["patients"].sort("outlier_p").filter("outlier")["patient"][0] == "P00001"
    worst = tables["fitted"].sort(pl.col("surprise").abs())[-1]
    assert worst["patient", "time", "outlier"].row(0) == ("P00002", rows.filter(slip)["day"].item(), True)
    assert tables["patients"]["outlier"].sum() <= 3


def test_the_older_scale_fills_empty_outcomes(engine):
    old = PATIENT < "P00010"
    rows = SMALL.with_columns(SCORE.clip(8, 47)).with_columns(total=SCORE - 7, breathing=3.5)
    model = QUICK | {"alsfrs": {"total": "total", "respiratory": "breathing"}}
    result = fit(engine, rows.with_columns(pl.when(~old).then(SCORE)), model)[1]
    assert result.tables["fitted"]["observed"].to_list() == rows["alsfrs_r"].to_list()
    assert result.data.changes[-1].count == rows.filter(old).height


def test_each_patient_may_have_their_own_cosine_window(engine):
    rows = simulate_trial(30, seed=6, truth=Truth(drift=0), scored=False)
    rows = rows.with_columns(planned=DAY.max().over("patient"))
    rows = rows.with_columns(SCORE + 5 * (2 * np.pi * DAY / pl.col("planned")).cos())
    fitted, _ = fit(engine, rows, QUICK | {"curve": {"type": "cosine", "terms": 2, "end": "planned"}})
    assert fitted.population["cosine[2]"].mean() == pytest.approx(5, abs=0.4)
    table = forecasts(
        fitted, [{"patient": "A", "planned": 200}, {"patient": "B", "planned": 100}], times=[100]
    )
    assert table["mean"][1] - table["mean"][0] == pytest.approx(10, abs=1.5)
    with pytest.raises(InputError, match="planned"):
        predict(fitted, [{"patient": "A"}], times=[100])


@pytest.mark.parametrize(("asked", "used"), [("laplace", "laplace"), (None, "metropolis")])
def test_quicker_methods_agree_with_nuts_on_a_large_study_and_give_way_on_a_small_one(engine, asked, used):
    rows = simulate_trial(900, seed=7)
    exact, approximate = (fit(engine, rows, QUICK, method=method)[0] for method in ("nuts", asked))
    assert (exact.diagnostics.method, approximate.diagnostics.method) == ("nuts", used)
    for name, draws in exact.population.items():
        assert approximate.population[name].mean() == pytest.approx(draws.mean(), abs=0.1 * draws.std())
        assert approximate.population[name].std() == pytest.approx(draws.std(), rel=0.1)
    assert fit(engine, simulate_trial(5, seed=7), PLAIN, method=asked)[0].diagnostics.method == "nuts"


def test_the_mode_of_a_very_large_study_is_found(engine):
    rows = simulate_trial(50_000, seed=7, truth=Truth(limb_slope=0, log_onset_slope=0), scored=False)
    found = read_study(ProgressionModel(**PLAIN), study(rows), None, prior_only=False)
    data = stan_data(found.terms, found.cohort)
    pilot = engine.laplace(PROGRAM, data, {"standard": np.zeros(data["n_free"])}, draws=20, seed=1)
    assert pilot.log_ratios.std() < 0.25


def test_a_large_study_whose_posterior_is_skewed_gets_nuts(engine):
    rows = simulate_trial(
        400, seed=7, truth=Truth(slope_sd=0, limb_slope=0, log_onset_slope=0, drift=0), scored=False
    )
    assert fit(engine, rows, QUICK)[0].diagnostics.method == "nuts"


@pytest.mark.parametrize(
    "name", ["8 patients", "no variation in slope", "every row twice", "outcomes near 1e-6"]
)
def test_awkward_studies_reach_their_truth(engine, name):
    found = outcome(studies(1)[name], engine, seed=1)
    assert found["result"] == "converged"
    assert found["worst"] < 3


@pytest.mark.parametrize(
    ("rows", "model", "message", "column"),
    [
        (SMALL.drop("day"), {}, "day", "day"),
        (SMALL.with_columns(SCORE + 20), {"bounds": [0, 48]}, "outside the bounds", "alsfrs_r"),
        (SMALL.filter(PATIENT < "P00004"), {}, "Too few patients", "patient"),
        (SMALL.filter(DAY == 0), {}, "two different times", "day"),
        (SMALL.with_columns(alsfrs_r=48), {}, "same on every row", "alsfrs_r"),
        (SMALL.with_columns(alsfrs_r=pl.col("age") - DAY / 7), {}, "no measurement noise", "alsfrs_r"),
        (SMALL.with_columns(age=60), {"covariates": ["age"]}, "constant", "age"),
        (
            SMALL.with_columns(months=12 * pl.col("age")),
            {"covariates": ["age", "months"]},
            "collinear",
            "months",
        ),
        (
            SMALL.with_columns(week=(DAY / 7).round(1)),
            {"covariates": ["week"]},
            "collinear with time",
            "week",
        ),
        (SMALL.rename({"age": "sigma"}), {"covariates": ["sigma"]}, "Rename", "sigma"),
        (
            SMALL.with_columns(day=DAY > 0).cast({"day": int}),
            {"curve": "quadratic"},
            "3 different times",
            "day",
        ),
        (SMALL, {"priors": {"drift": "normal(0, 1)"}, "serial": "none"}, "no parameter 'drift'", None),
        (SMALL, {"shrinkage": "horseshoe"}, "needs covariates", None),
    ],
)
def test_bad_studies_are_refused_before_fitting(rows, model, message, column):
    with pytest.raises(InputError, match=message) as refusal:
        check(rows, PLAIN | model)
    assert refusal.value.column == column


@pytest.mark.parametrize(
    "model",
    [
        {"bounds": [48, 0]},
        {"curve": {"type": "linear", "terms": 2}},
        {"curve": {"type": "spline", "knots": [0, 9, 5]}},
        {"shrinkage": {"refit": True}},
        {"alsfrs": {"total": "total", "respiratory": "breathing"}, "covariates": ["Breathing"]},
    ],
)
def test_contradictory_options_are_refused(model):
    with pytest.raises(ValidationError):
        check(SMALL, PLAIN | model)
