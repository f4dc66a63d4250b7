from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from stanward_core import operations
from stanward_core.errors import InputError, LimitError
from stanward_core.families.progression.crossing import trend
from stanward_core.families.progression.schema import Curve
from stanward_core.family import PlotSource
from tests.core.families.progression.support import (
    dense_conditional,
    dense_covariance,
    dense_mean,
    each_draw,
    forecasts,
    history,
    predict,
)

VISITS = [(0, 41), (60, 38), (130, 37)]
TIMES = [30, 180, 365]


def fixed_at(fitted, **values):
    """The fit with every draw at the posterior mean, apart from the given values."""
    means = {name: values.get(name, draws.mean()) for name, draws in fitted.population.items()}
    return replace(fitted, population={name: np.full((1, 4), mean) for name, mean in means.items()}), means


@pytest.mark.parametrize("visits", [VISITS, VISITS[1:2], []])
def test_a_forecast_is_the_mixture_of_dense_conditionals(fitted, visits):
    unbounded = replace(fitted, model=fitted.model.model_copy(update={"bounds": None}))
    tables = predict(unbounded, history("A", *visits), times=TIMES, thresholds=[30], level=0.8).tables
    day, observed = np.array([day for day, _ in visits] + TIMES, float), np.array([y for _, y in visits])
    means, sds = np.transpose(
        [
            dense_conditional(dense_mean(values, day, 1, 400), dense_covariance(values, day), observed)
            for values in each_draw(fitted.draws(1000))
        ],
        (1, 0, 2),
    )
    table, dense = tables["predictions"], stats.norm(means, sds)
    np.testing.assert_allclose(table["mean"], means.mean(axis=0))
    for column, probability in {"lower": 0.1, "median": 0.5, "upper": 0.9}.items():
        np.testing.assert_allclose(dense.cdf(table[column].to_numpy()).mean(axis=0), probability, atol=1e-6)
    np.testing.assert_allclose(tables["thresholds"]["probability"], dense.cdf(30).mean(axis=0), atol=1e-9)


def test_a_patients_slope_is_the_dense_conditional(fitted):
    fixed, values = fixed_at(fitted)
    day, observed = np.array(VISITS, float).T
    covariance = np.full((4, 4), values["slope_sd"] ** 2)
    covariance[:3, :3] = dense_covariance(values, day)
    link = values["slope_sd"] * (values["correlation"] * values["level_sd"] + values["slope_sd"] * day)
    covariance[3, :3] = covariance[:3, 3] = link
    slope = np.diff(dense_mean(values, np.array([0, 1]), 1, 400))
    mean, sd = dense_conditional(np.r_[dense_mean(values, day, 1, 400), slope], covariance, observed)
    own = predict(fixed, history("A", *VISITS), times=[1]).tables["patients"]
    np.testing.assert_allclose(
        own["slope", "slope_upper"].row(0), [mean[0], stats.norm.ppf(0.975, mean, sd)[0]]
    )


def test_a_forecast_does_not_depend_on_other_patients_or_on_row_order(fitted):
    options = {"times": TIMES, "thresholds": [30]}
    alone = predict(fitted, history("007", *VISITS), **options).tables
    others = history("07", (0, 20), (50, 12), (99, 9), onset_site="bulbar") + history("7")
    together = predict(fitted, (others + history("007", *VISITS))[::-1], **options).tables
    assert together["patients"]["patient"].to_list() == ["007", "07", "7"]
    for name, table in alone.items():
        assert_frame_equal(together[name].filter(patient="007"), table, rel_tol=1e-10, abs_tol=1e-12)


def test_patients_with_equal_covariates_share_no_effects(fitted):
    table = forecasts(fitted, history("A") + history("B") + history("C", (0, 25)), times=[100])
    assert table.row(0)[1:] == table.row(1)[1:] == forecasts(fitted, history("D"), times=[100]).row(0)[1:]
    assert table["mean"][2] < table["mean"][0] - 8


def test_a_known_patient_is_a_new_one_with_their_stored_visits(fitted, trial):
    own = trial.filter(patient="P00003")
    later = {"patient": "P00003", "day": 700, "alsfrs_r": 15}
    known = forecasts(fitted, [later], known=True, times=[800])
    assert_frame_equal(known, forecasts(fitted, [*own.to_dicts(), later], times=[800]))
    with pytest.raises(InputError, match="already has"):
        predict(fitted, own[:1], known=True, times=[800])
    with pytest.raises(InputError, match="does not hold"):
        predict(fitted, history("stranger"), known=True, times=[800])


def test_rows_without_an_outcome_are_forecast_once_with_their_own_covariates(fitted):
    rows = history("A", *VISITS)
    asked = [{"patient": "A", "day": 200}, {"patient": "A", "day": 300, "onset_site": "bulbar"}]
    table = forecasts(fitted, rows + asked, times=[200, 400, 400])
    changed = {"name": "bulbar", "set": {"onset_site": "bulbar"}}
    tables = predict(fitted, rows, times=[200, 300, 400], scenarios=[changed]).tables
    plain, scenario = tables["predictions"], tables["scenarios"]
    assert table["time"].to_list() == [200, 300, 400]
    np.testing.assert_allclose(table["mean"], [plain["mean"][0], scenario["mean"][1], plain["mean"][2]])
    draws = fitted.draws(1000)
    effect = draws["onset_site[limb]"].mean() + 200 * draws["onset_site[limb]:time"].mean()
    assert scenario["change"][0] == pytest.approx(-effect, abs=1e-3)


def test_forecasts_stay_within_the_bounds_and_say_when_they_extrapolate(fitted):
    result = predict(fitted, history("A", (0, 8), (60, 3)), times=[900], thresholds=[0, 48])
    row = result.tables["predictions"].row(0, named=True)
    assert row["lower"] == row["median"] == 0 < row["mean"] < 1
    assert result.tables["thresholds"]["probability"].to_list() == [pytest.approx(1, abs=0.1), 1]
    assert "extrapolate" in result.diagnostics.warnings[-1]


def test_a_covariate_in_another_unit_and_a_missing_outcome_column_are_reported(fitted):
    rows = [{"patient": "A", "day": 0, "score": 41, "onset_site": "limb", "onset_days": 1.1}]
    misspelt, unusual = predict(fitted, rows, times=[100]).diagnostics.warnings[-2:]
    assert "no column 'alsfrs_r'" in misspelt
    assert "'onset_days' is over 6 SDs" in unusual


def test_a_history_pasted_twice_counts_once(fitted):
    rows, other = history("A", *VISITS), history("B", (0, 30), (0, 31))
    once, twice = (predict(fitted, each + other, times=[200]) for each in (rows, rows * 2))
    assert_frame_equal(once.tables["predictions"], twice.tables["predictions"])
    assert [each.rows for each in twice.data.dropped] == [3]


def test_crossing_times_of_a_known_line_with_drift_are_inverse_gaussian(fitted):
    fixed, values = fixed_at(fitted, sigma=1e-4, slope_sd=1e-7, drift=0.2, centred_time=-0.05)
    slope = values["centred_time"] + sum(
        values[f"{term.name}:time"] * (value - term.centre)
        for term, value in zip(fitted.design.covariates.terms, [1, np.log(400)], strict=True)
    )
    table = predict(fixed, history("A", (100, 40)), thresholds=[32, 45, 0]).tables["crossings"]
    shape = (8 / 0.2) ** 2
    exact = stats.invgauss(8 / -slope / shape, loc=100, scale=shape)
    np.testing.assert_allclose(
        exact.cdf(table["lower", "median", "upper"].row(0)), [0.025, 0.5, 0.975], atol=0.025
    )
    assert table["probability", "median", "upper"].row(1) == (1, 100, 100)
    assert table["median"][2] is None


@pytest.mark.parametrize("slope", [-1e-5, 1e-5])
def test_without_a_trend_past_is_away_from_where_each_patient_began(fitted, slope):
    flat, _ = fixed_at(fitted, centred_time=slope, slope_sd=0.03)
    rows = history("A", (0, 41), (90, 37), (180, 33)) + history("B", (0, 20), (90, 25), (180, 31))
    result = predict(flat, rows + history("C"), times=[365], thresholds=[28])
    crossings, thresholds = result.tables["crossings"], result.tables["thresholds"]
    assert (
        crossings["direction"].to_list() == thresholds["direction"].to_list() == ["below", "above", "below"]
    )
    assert crossings["median"][0] > 250
    assert crossings["median"][1] == 180
    assert thresholds["probability"][1] == thresholds["probability_above"][1]
    assert any('give "direction"' in warning for warning in result.diagnostics.warnings)


def test_the_trend_is_over_the_whole_follow_up_and_must_be_sure(fitted):
    assert trend(fitted) == "below"
    slope = fitted.population["centred_time"]
    unsure = fitted.population | {"centred_time": slope.mean() + 30 * (slope - slope.mean())}
    assert trend(replace(fitted, population=unsure)) is None
    # It is back at its start at 1.1 times the time scale, and rises from there.
    bend = {"time^2": -slope / (1.1 * fitted.design.time_scale)}
    model = fitted.model.model_copy(update={"curve": Curve(type="quadratic")})
    assert trend(replace(fitted, model=model, population=fitted.population | bend)) == "above"


def test_a_request_chooses_the_direction(fitted):
    tables = predict(fitted, history("A", *VISITS), times=[200], thresholds=[46], direction="above").tables
    assert tables["crossings"]["direction", "median"].row(0) == ("above", None)
    assert tables["thresholds"]["probability"][0] < 0.01


def test_crossings_follow_the_covariates_of_forecast_rows(fitted):
    fixed, _ = fixed_at(fitted, sigma=1e-3, slope_sd=1e-7, drift=1e-4, **{"onset_site[limb]:time": 0.02})
    rows = history("A", (0, 40)) + history("B", (0, 40))
    rows += [{"patient": "B", "day": day, "onset_site": "bulbar"} for day in (100, 500)]
    limb, bulbar = predict(fixed, rows, thresholds=[30]).tables["crossings"]["median"]
    assert 100 < bulbar < limb - 50
    there = [*history("B", (0, 40)), {"patient": "B", "day": bulbar, "onset_site": "bulbar"}]
    assert forecasts(fixed, there)["mean"][0] == pytest.approx(30, abs=0.01)


def test_crossings_past_the_follow_up_say_so(fitted):
    end = fitted.design.end
    rows = history("A", (0, 31), (60, 25)) + history("B", (end - 60, 37), (end, 35))
    result = predict(fitted, rows, times=[100], thresholds=[30])
    assert result.tables["crossings"]["extrapolated"].to_list() == [False, True]
    assert result.diagnostics.warnings[-1].startswith("1 of the crossings extrapolate")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (history("A", onset_site="spinal"), {}, "never saw"),
        (history("A", (0, 49)), {}, "outside the bounds"),
        (history("A", (0, "high")), {}, "alsfrs_r"),
        ([{"patient": "A", "onset_site": "limb"}], {}, "onset_days"),
        (history("A"), {"thresholds": [50]}, "outside the bounds"),
        (history("A"), {"times": [1e200]}, "too far"),
        (history("A"), {"scenarios": [{"name": "older", "set": {"age": 70}}]}, "age"),
    ],
)
def test_bad_requests_are_refused(fitted, rows, options, message):
    with pytest.raises(InputError, match=message):
        predict(fitted, rows, **{"times": [1]} | options)


def test_requests_past_the_limits_are_refused(fitted):
    with pytest.raises(LimitError, match="1,000 visits"):
        predict(fitted, history("A", *[(day, 30) for day in range(1001)]))
    with pytest.raises(LimitError, match="rows"):
        predict(fitted, [row for id in range(1001) for row in history(str(id))], times=list(range(1000)))


def test_plots_show_the_visits_and_the_forecast(fit_and_result, trial):
    fitted, result = fit_and_result
    prediction = predict(fitted, history("A", *VISITS) + history("B"), times=TIMES, thresholds=[30])
    plots = operations.family_of(fitted).plots

    def lines(name, job, patients):
        axes = plots[name](PlotSource(fitted, job.tables.__getitem__, patients)).axes[0]
        return {line.get_label(): line.get_xydata() for line in axes.lines}

    own = trial.filter(patient="P00002")["day", "alsfrs_r"].to_numpy()
    np.testing.assert_array_equal(lines("trajectories", result, ["P00002"])["Visit"], own)
    fan, expected = (
        lines("forecast", prediction, []),
        prediction.tables["predictions"].filter(pl.col("patient") == "A"),
    )
    np.testing.assert_allclose(np.interp(TIMES, *fan["Median"].T), expected["median"])
    assert fan["Threshold"][0, 1] == 30
    assert b"alsfrs_r" in operations.draw_plot(
        "population", PlotSource(fitted, result.tables.__getitem__), "svg"
    )
