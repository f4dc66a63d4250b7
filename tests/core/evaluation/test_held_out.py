import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core.errors import InputError
from stanward_core.evaluation.holdout import hold_out
from stanward_core.evaluation.scores import score_result
from stanward_core.evaluation.split import SplitRequest, split_table
from stanward_core.options import EvaluationOptions
from stanward_core.results import DataReport
from stanward_core.tables import table_from_frame
from stanward_core.visits import VisitModel, read_visits

MODEL = VisitModel(family="any", columns={"patient": "id", "time": "day", "outcome": "y"})
STUDY = pl.DataFrame(
    {"id": list("aaaab"), "day": [0, 50, 100, 150, 120], "y": [9, 8, None, 6, 5], "fvc": [1, 2, 3, 4, 5]}
)
GAP = pytest.approx(np.nan, nan_ok=True)


def held_out(last_fitted=None, **options):
    visits = read_visits(table_from_frame(STUDY), MODEL)
    has_outcome = ~np.isnan(visits.table.numbers("y"))
    return hold_out(visits, has_outcome, EvaluationOptions(**options), MODEL, last_fitted=last_fitted)


def test_history_ends_at_the_origin_and_later_covariates_are_hidden():
    held = held_out(history_until=92)
    assert (held.is_history.tolist(), held.horizon[held.is_scored].tolist()) == ([True, True, False], [100])
    assert held.visits.table.numbers("fvc").tolist() == [1, 2, GAP]
    assert sum(dropped.rows for dropped in held.visits.report().dropped) == 2


def test_without_history_only_the_first_visits_covariates_are_known():
    held = held_out()
    assert held.is_scored.all()
    assert held.visits.table.numbers("fvc").tolist() == [1, GAP, GAP, 5]


def test_known_patients_are_forecast_from_their_last_fitted_visit():
    held = held_out(np.array([-10.0, 20.0]), known=True)
    assert held.horizon.tolist() == [10, 60, 160, 100]
    assert np.isnan(held.visits.table.numbers("fvc")).all()


def test_scores_match_a_worked_example():
    forecasts = pl.DataFrame(
        {"horizon": [1.0, 2.0], "observed": [1.0, 7.0], "crps": [0.5, 1.5]}
    ).with_columns(mean=pl.lit(3.0), median=pl.lit(2.0), lower=pl.lit(0.0), upper=pl.lit(5.0))
    result = score_result(forecasts, 0.8, DataReport(rows_read=2, rows_used=2, patients=1))
    expected = {
        "mae": 3,
        "rmse": 10**0.5,
        "crps": 1,
        "coverage": 0.5,
        "interval_score": 15,
        "mae_plus_width": 8,
    }
    assert {name: result.statistics[name] for name in expected} == pytest.approx(expected)
    assert result.tables["calibration"]["coverage"].to_list() == [1, 0]


@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.integers(0, 9)), min_size=1), st.integers(0, 99))
def test_a_split_keeps_every_row_and_never_trains_on_the_future(rows, seed):
    def parts(rows):
        table = table_from_frame(pl.DataFrame(rows, ["id", "day"], orient="row"))
        split = split_table(table, SplitRequest(patient="id", time="day", seed=seed))
        return {
            name: sorted(zip(part.text("id"), part.numbers("day"), strict=True))
            for name, part in split.items()
        }

    split = parts(rows)
    last_trained = dict(split["train"])
    assert sorted(row for part in split.values() for row in part) == sorted(rows)
    assert all(day > last_trained[id] for id, day in split.get("later", []))
    assert not any(id in last_trained for id, _ in split.get("new", []))
    assert parts(rows[::-1]) == split


def test_a_visit_that_the_fit_has_seen_beyond_is_not_scored():
    held = held_out(np.array([75.0, 20.0]), known=True)
    assert held.horizon[held.is_scored].tolist() == [75, 100]
    dropped = {each.reason: each.rows for each in held.visits.report().dropped}
    assert dropped["visit before the patient's last one in the fit"] == 2


@pytest.mark.parametrize("name", ["id", "Patient", "USUBJID", "person_id", "Subject No"])
def test_a_split_by_row_is_refused_where_ids_repeat(name):
    rows = STUDY.rename({"id": name})
    with pytest.raises(InputError, match="a row is not a patient"):
        split_table(table_from_frame(rows), SplitRequest())
    parts = split_table(table_from_frame(rows.unique(name)), SplitRequest(new_share=0.5))
    assert {part: table.height for part, table in parts.items()} == {"new": 1, "train": 1}
