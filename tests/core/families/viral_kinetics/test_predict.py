from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stanward_core.errors import InputError
from validation.viral_forecasts import refit_gaps
from validation.viral_studies import fit, infected, predict


def history(person, *cts, vaccinated="yes", first=0):
    return [
        {"person": person, "day": day, "ct": ct, "vaccinated": vaccinated}
        for day, ct in enumerate(cts, first)
    ]


def forecasts(fitted, rows, **options):
    return predict(fitted, rows, **{"times": [4, 9]} | options).tables["predictions"]


def test_a_history_pasted_twice_counts_once(ct_fit):
    rows = history("A", 40, 29.5, 21.2)
    assert_frame_equal(forecasts(ct_fit, rows * 2), forecasts(ct_fit, rows))


def test_a_forecast_depends_on_neither_row_order_nor_company(ct_fit):
    own = history("007", "ND", "30", "21")
    alone = forecasts(ct_fit, own)
    together = forecasts(
        ct_fit, (history("7", "18", "25", vaccinated="no") + own + history("07", "33"))[::-1]
    )
    assert together["patient"].unique().sort().to_list() == ["007", "07", "7"]
    assert_frame_equal(together.filter(patient="007"), alone)


def test_default_times_are_each_persons_own_and_a_missing_outcome_column_is_named(ct_fit):
    rows = forecasts(ct_fit, history("A", 30) + history("B", 30, None), times=[])
    assert dict(rows["patient"].value_counts().iter_rows()) == {"A": 29, "B": 1}
    misnamed = predict(ct_fit, [{"person": "A", "day": 0, "ct_value": 30, "vaccinated": "no"}])
    assert any("no column 'ct'" in warning for warning in misnamed.diagnostics.warnings)


def test_people_with_no_swabs_share_a_forecast_but_not_their_effects(ct_fit):
    nobody = [{"person": name, "vaccinated": "no"} for name in "AB"]
    first, second = forecasts(ct_fit, nobody).partition_by("patient", include_key=False)
    assert_frame_equal(first, second)
    assert_frame_equal(
        forecasts(ct_fit, nobody + history("B", 15, vaccinated="no")).filter(patient="A").drop("patient"),
        first,
    )
    assert len(predict(ct_fit, nobody).tables["predictions"]) == 2 * 29


def test_the_tables_tell_a_rise_from_a_decline(ct_fit):
    rows = history("declining", 19, 22, 25, 27) + history("rising", 40, 40, 38, 33)
    tables = predict(ct_fit, rows, times=[3, 5, 60], thresholds=[30, 40]).tables
    declining, rising = tables["patients"].to_dicts()
    assert declining["probability_past_peak"] > 0.95
    assert rising["probability_past_peak"] < 0.1
    crossing = tables["crossings"].filter(patient="declining")
    assert crossing["median"][1] == pytest.approx(declining["clearance_day"])
    assert crossing["days_left_median"][0] == pytest.approx(crossing["median"][0] - 3)
    at_crossing = predict(ct_fit, rows[:4], times=[crossing["median"][0]], thresholds=[30]).tables
    assert at_crossing["thresholds"]["probability"][0] == pytest.approx(0.5, abs=0.01)
    assert at_crossing["predictions"]["curve_median"][0] == pytest.approx(30, abs=0.1)
    late = tables["predictions"].filter(patient="declining", time=60).row(0, named=True)
    assert (late["median"], late["extrapolated"]) == (40, True)
    assert late["probability_positive"] < 0.01


def test_a_scenario_moves_the_persons_own_curve_by_the_covariates_effect(ct_fit):
    rows = history("A", 19, 22, 25)
    scenarios = [{"name": name, "set": {"vaccinated": name}} for name in ("yes", "no")]
    tables = predict(ct_fit, rows, times=[6], scenarios=scenarios).tables
    same, slower = tables["scenarios"].drop("scenario", "change").iter_slices(1)
    assert_frame_equal(same, tables["predictions"])
    assert slower["curve_median"][0] < same["curve_median"][0] - 2
    on_a_row = forecasts(ct_fit, rows + history("A", None, vaccinated="no", first=6), times=[])
    assert_frame_equal(on_a_row, slower)


def test_empty_cells_are_forecast_unless_the_lab_means_negative_by_them(ct_fit):
    rows = history("A", None, 25, None)
    assert forecasts(ct_fit, rows, times=[])["time"].to_list() == [0, 2]
    result = predict(replace(ct_fit, model=ct_fit.model.model_copy(update={"empty": "negative"})), rows)
    assert result.tables["swabs"]["positive"].to_list() == [False, True]
    assert result.tables["predictions"]["time"].to_list() == [2]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (history("stranger", 30), {"known": True}, "does not hold"),
        (history("P01", 30), {"known": True}, "already has"),
        (history("A", 30, vaccinated="twice"), {}, "never saw this category"),
        (history("A", 30, first=400), {}, "first positive swab is over 30 days"),
        (history("A", 0), {}, "Ct of 0"),
        (history("A", 30), {"thresholds": [45]}, "up to the limit of detection"),
        (history("A", 30), {"direction": "below"}, "climbing back above"),
        (history("A", 30) + history("B", *[1, 39] * 100), {}, "row 2: this person's swabs are too unlike"),
    ],
)
def test_refusals(ct_fit, rows, options, message):
    with pytest.raises(InputError, match=message):
        predict(ct_fit, rows, **options)


def test_forecasts_of_new_and_of_known_people_agree_with_refits(engine):
    rng, start = np.random.default_rng(4), date(2021, 12, 20)
    training, new = infected(rng, 16), infected(rng, 3, days=np.arange(6.0), onset=(-1, 1), prefix="new")
    early = new.filter(pl.col("day") < 3)

    def dated(rows):
        return rows.with_columns(day=pl.Series([start + timedelta(days=day) for day in rows["day"]]))

    without, with_early, with_all = (
        fit(rows, engine=engine)[0]
        for rows in (training, dated(pl.concat([training, early])), pl.concat([training, new]))
    )
    assert refit_gaps(without, with_early, early).max() < 0.2
    # Later swabs of known people count from the origins that the fit stored.
    updated = forecasts(with_early, dated(new.filter(pl.col("day") >= 3)), known=True)
    refitted = forecasts(with_all, new.select("person").unique(), known=True)
    assert updated["mean"].to_numpy() == pytest.approx(refitted["mean"].to_numpy(), abs=0.4)
