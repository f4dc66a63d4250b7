from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core.errors import InputError
from stanward_core.tables import read_table, table_from_rows, to_parquet
from stanward_core.visits import VisitModel, read_visits

COLUMNS = {"patient": "id", "time": "seen", "outcome": "y"}
MODEL = VisitModel(family="any", columns=COLUMNS)
WITH_ORIGIN = VisitModel(family="any", columns=COLUMNS | {"origin": "start"})


def visits_on(*cells, patient="A", model=MODEL, start=None, **options):
    extra = {} if start is None else {"start": start}
    return read_visits(
        table_from_rows([{"id": patient, "seen": c, "y": 1} | extra for c in cells]), model, **options
    )


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-24", "2026/3/24", "2026.03.24", "20260324", 20260324, 46105, "2026-Mar-24"),
        *("24/03/2026", "3/24/2026", "24.03.2026", "24. 3. 2026", "24-03-2026", "3/24/26"),
        *("24 March 2026", "24-Mar-26", "24MAR2026", "24MAR2026:00:00:00", "March 24th, 2026", "Mar 24 2026"),
        *("Tuesday, 24 March 2026", "24. März 2026", "24 de marzo de 2026", "24 mars 2026"),
        *("2026-03-24 00:00:00", "2026-03-24T01:00:00+01:00", "2026-03-24T00:00Z", "3/24/2026 12:00 AM"),
    ],
)
def test_spellings(cell):
    assert visits_on(cell).origins.rows() == [("A", datetime(2026, 3, 24))]


@given(
    st.lists(st.dates(date(1970, 1, 1), date(2035, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%d.%m.%y", "%m/%d/%Y", "%m-%d-%y", "%Y-%m-%d", "%d %b %Y", "%B %d, %Y"]),
)
def test_dates_are_read_right_or_refused_until_the_order_is_given(dates, spelling):
    cells = [day.strftime(spelling) for day in dates]
    expected = sorted((day - min(dates)).days for day in dates)
    order = "month_first" if spelling.startswith("%m") else "day_first"
    assert visits_on(*cells, date_order=order).time.tolist() == expected
    try:
        unaided = visits_on(*cells)
    except InputError as refusal:
        assert "date_order" in refusal.detail  # noqa: PT017
    else:
        assert unaided.time.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "order", "cause"),
    [
        (["01/01/2026", "03/04/2026"], None, "row 2: the dates could be day first or month first"),
        (["13/01/2026", "14/01/2026", "01/15/2026"], None, "row 3: .* as the other dates are"),
        (["01/02/2026", "01/15/2026"], "day_first", "row 2: .* as `date_order` says"),
        (["2026-02-01", "2026-02-30"], None, "row 2: expected a real date"),
        (["2026-02-01", "14", "2026-02-03"], None, "row 2: expected a real date"),
        (["2026-02-01", "March 2026"], None, "row 2: expected a real date"),
        (["2026-02-01", "0226-02-03"], None, "row 2: expected a real date"),
        (["24/03/55"], None, "century"),
        (["26-03-14", "26-03-28"], None, "first or last"),
    ],
)
def test_refusals(cells, order, cause):
    with pytest.raises(InputError, match=cause):
        visits_on(*cells, date_order=order)


def test_the_origin_column_can_settle_the_order():
    assert visits_on("03/04/2026", start="31/03/2026", model=WITH_ORIGIN).time.tolist() == [3]


def test_times_of_day_count():
    visits = visits_on("2026-03-24 06:00", "24/03/2026 6:00 pm", "46106.5")
    assert visits.time.tolist() == [0, 0.5, 1.25]
    assert [change.count for change in visits.report().changes] == [1]


@pytest.mark.parametrize("odd", [None, "NA"])
def test_many_time_stamps(odd):
    cells = [str(datetime(2026, 3, 24) + timedelta(hours=6 * step)) for step in range(300)]
    visits = visits_on(*cells, odd)
    assert visits.time.tolist() == [step / 4 for step in range(300)]
    with pytest.raises(InputError, match="row 301: expected a real date"):
        visits_on(*cells, "2026-02-30 00:00:00")


def test_typed_moments():
    moments = pl.Series([datetime(2026, 3, 24, 12), datetime(2026, 3, 26)]).dt.replace_time_zone("Asia/Tokyo")
    table = read_table(to_parquet(pl.DataFrame({"id": [1, 1], "seen": moments, "y": [1, 2]})))
    assert read_visits(table, MODEL).time.tolist() == [0, 1.5]


def test_known_patients_keep_their_origin_and_new_ones_get_their_own():
    fitted = visits_on("2026-01-01", "2026-01-11")
    later = {"origins": fitted.origins, "dated": fitted.dated, "for_prediction": True}
    assert visits_on("2026-02-01", **later).time.tolist() == [31]
    assert visits_on("2026-02-01", patient="B", **later).time.tolist() == [0]
    assert visits_on(31, **later).time.tolist() == [31]
    assert "first date in column 'seen'" in fitted.time_origin
    assert "2026" not in fitted.time_origin


def test_dates_and_numbers_are_not_mixed_up_between_fit_and_request():
    with pytest.raises(InputError, match="fit's times were numbers"):
        visits_on("2026-02-01", dated=False)
    assert visits_on(46105, dated=False).time.tolist() == [46105]
    with pytest.raises(InputError, match=r"row 2: .*code for a date"):
        visits_on(0, 46105, dated=True)
    with pytest.raises(InputError, match="origin 'start' holds dates"):
        visits_on(5, start="2026-01-01", model=WITH_ORIGIN)


@pytest.mark.parametrize("at", [lambda day: str(date(2026, 1, 1) + timedelta(day)), lambda day: day + 100])
def test_an_origin_column(at):
    rows = [
        {"id": "A", "seen": at(3), "start": None, "y": 1},
        {"id": "A", "seen": at(9), "start": at(5), "y": 1},
        {"id": "B", "seen": at(9), "start": at(0), "y": 1},
    ]
    fitted = read_visits(table_from_rows(rows), WITH_ORIGIN)
    np.testing.assert_array_equal(fitted.time, [-2, 4, 9])
    assert "'start'" in fitted.time_origin

    later = {"model": WITH_ORIGIN, "dated": fitted.dated, "for_prediction": True}
    assert visits_on(at(20), origins=fitted.origins, **later).time.tolist() == [15]
    with pytest.raises(InputError, match="not the one this patient already has"):
        visits_on(at(20), start=at(6), origins=fitted.origins, **later)
    with pytest.raises(InputError, match="no column 'start'"):
        visits_on(at(20), **later)
    for change, cause in (({"start": at(6)}, "row 1: .*another origin"), ({"id": "C"}, "row 1: .*no origin")):
        with pytest.raises(InputError, match=cause):
            read_visits(table_from_rows([rows[0] | change, *rows[1:]]), WITH_ORIGIN)
