import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from stanward_core.errors import InputError
from stanward_core.tables import read_table, table_from_rows
from stanward_core.visits import VisitModel, read_visits
from tests.core.tables.writers import as_csv

COLUMNS = {"patient": "id", "time": "day", "outcome": "y"}
MODEL = VisitModel(family="any", columns=COLUMNS)
WIDE = VisitModel(family="any", columns=COLUMNS, wide={"week 1": 7, "baseline": 0})

ROW = st.tuples(
    st.sampled_from(["007", "07", "7"]),
    st.integers(0, 2),
    st.sampled_from([2.5, 10.0]),
    st.sampled_from("aB"),
)


@given(st.lists(ROW, min_size=1, max_size=12), st.sampled_from([{}, {"separator": ";", "decimal": ","}]))
def test_rows_come_in_one_order_however_they_were_saved(rows, dialect):
    content = as_csv([dict(zip(["id", "day", "y", "site"], row, strict=True)) for row in rows], **dialect)
    visits = read_visits(read_table(content), MODEL)
    ids = [visits.ids[patient] for patient in visits.patient]
    read = zip(ids, visits.time, visits.table.numbers("y"), visits.table.text("site"), strict=True)
    assert list(read) == sorted(rows, key=lambda row: (*row[:3], row[3].lower()))
    assert [rows[row - 2][0] for row in visits.table.rows] == ids


def test_the_report_counts_what_was_dropped_and_noticed():
    visits = read_visits(read_table(b"id,day,y\nA,0,1\nA,0,2\nB,,1\nC,3,NA\nD,1,1\nd,1,1\n"), MODEL)
    visits = visits.drop(np.isnan(visits.table.numbers("y")), "empty outcome")
    assert (visits.ids, visits.starts.tolist()) == (["A", "D", "d"], [0, 2, 3, 4])
    report = visits.report()
    assert (report.rows_read, report.rows_used, report.patients) == (6, 4, 3)
    assert [(entry.reason, entry.rows) for entry in report.dropped] == [
        ("empty time", 1),
        ("empty outcome", 1),
    ]
    assert [(change.change[:12], change.count) for change in report.changes] == [
        ("patients wit", 2),
        ("further rows", 1),
        ("ids that dif", 1),
    ]


def test_a_prediction_row_needs_a_time_only_with_an_outcome():
    assert np.isnan(read_visits(table_from_rows([{"id": 1}]), MODEL, for_prediction=True).time).all()
    table = table_from_rows([{"id": 1, "y": "NA"}, {"id": 1, "day": 3}, {"id": 1, "y": 2}])
    with pytest.raises(InputError, match="row 3: the row has an outcome but no time"):
        read_visits(table, MODEL, for_prediction=True)
    second = read_visits(table, MODEL, for_prediction=True, timed_rows=False)
    np.testing.assert_array_equal(second.time, [3, np.nan, np.nan])


def test_a_second_table_cannot_start_a_clock_of_its_own():
    with pytest.raises(InputError, match="holds dates"):
        read_visits(
            table_from_rows([{"id": 1, "day": "2026-01-01"}]), MODEL, for_prediction=True, timed_rows=False
        )


def test_a_wide_table():
    visits = read_visits(read_table(b"id;Baseline;Week 1;site\nB;1,5;;x\n\nA;3;1,234;y\n"), WIDE)
    assert visits.time.tolist() == [0, 7, 0, 7]
    np.testing.assert_array_equal(visits.table.numbers("y"), [3, 1.234, 1.5, np.nan])
    assert visits.table.categories("site").to_list() == ["y", "y", "x", "x"]
    report = visits.report()
    assert (report.rows_read, report.rows_used, report.changes[0].count) == (5, 4, 2)


def test_a_refusal_names_the_wide_column():
    table = table_from_rows([{"id": 1, "baseline": 1, "week 1": 2}, {"id": 2, "baseline": "x", "week 1": 2}])
    with pytest.raises(InputError) as refusal:
        read_visits(table, WIDE).table.numbers("y")
    assert (refusal.value.column, refusal.value.row) == ("baseline", 2)


def test_a_wide_model_predicts_from_some_visits_or_from_long_rows():
    early = table_from_rows([{"id": 1, "baseline": 4}])
    assert read_visits(early, WIDE, for_prediction=True).time.tolist() == [0]
    long = table_from_rows([{"id": 1, "day": 3, "y": 4}])
    assert read_visits(long, WIDE, for_prediction=True).time.tolist() == [3]
    with pytest.raises(InputError, match="no column 'week 1'"):
        read_visits(early, WIDE)
    with pytest.raises(InputError, match="has one already"):
        read_visits(table_from_rows([{"id": 1, "baseline": 4, "week 1": 1, "day": 3}]), WIDE)


@pytest.mark.parametrize(
    "fields",
    [
        {"columns": COLUMNS | {"outcome": "Day"}},
        {"columns": COLUMNS, "wide": {"a": 0, "A": 1}},
        {"columns": COLUMNS | {"origin": "start"}, "wide": {"a": 0}},
    ],
)
def test_models_that_contradict_themselves(fields):
    with pytest.raises(ValidationError):
        VisitModel(family="any", **fields)
