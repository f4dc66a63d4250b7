from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest

from stanward.frames import to_bytes
from stanward_core.errors import InputError
from stanward_core.tables import read_table


def test_pandas_durations_become_days_and_the_frame_is_left_as_it_was():
    frame = pd.DataFrame({"patient": ["A", "A", "B"], "since": pd.to_timedelta([0, 36, 720], unit="h")})
    assert read_table(to_bytes(frame)).numbers("since").tolist() == [0, 1.5, 30]
    assert frame["since"].dtype.kind == "m"


@pytest.mark.parametrize(
    "columns",
    [
        {"patient": ["Ann", "Bo", "Total"], "score": [41, 40, 38]},
        {"patient": ["Ann", "Bo", "Jan de Vries"], "score": [41, 40, None]},
        {"# visits": [2, None, 2**53], "ct": [1.5, 2.0, None]},
        {"seen": [datetime(2026, 3, 4, 6, 30), None], "born": [date(1960, 1, 2), date(1961, 3, 4)]},
    ],
)
def test_pandas_and_polars_frames_give_the_same_table(columns):
    ours, theirs = (read_table(to_bytes(library.DataFrame(columns))) for library in (pd, pl))
    assert (ours.rows.tolist(), ours.dropped) == (theirs.rows.tolist(), [])
    assert all(ours.text(name).equals(theirs.text(name)) for name in columns)


def test_pandas_columns_that_parquet_lacks_are_sent_too():
    frame = pd.DataFrame(
        {
            "ct": [21.125, "ND", None],
            0: pd.Categorical(["b", None, "a"]),
            "treated": [True, None, False],
            "sparse": pd.arrays.SparseArray([0, 1, 0]),
            "band": pd.cut([1, 1, 3], [0, 2, 4]),
            "id": pd.Series([2**60 + 1, None, 7], dtype=object),
        }
    )
    table = read_table(to_bytes(frame))
    assert {name: table.text(name).to_list() for name in table.columns} == {
        "ct": ["21.125", "ND", None],
        "0": ["b", None, "a"],
        "treated": ["True", None, "False"],
        "sparse": ["0", "1", "0"],
        "band": ["(0, 2]", "(0, 2]", "(2, 4]"],
        "id": [str(2**60 + 1), None, "7"],
    }
    with pytest.raises(InputError, match="Columns 1 and 2 have the same name"):
        read_table(to_bytes(frame[["ct", "ct"]]))
