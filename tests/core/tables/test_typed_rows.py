"""JSON rows, data frames and Parquet."""

from datetime import timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from stanward_core.errors import InputError
from stanward_core.tables import read_table, table_from_rows, to_parquet


def test_an_id_is_the_same_as_a_number_and_as_text():
    ids = [7, "7", 7.0, "007", "07", 2**70 + 1]
    table = table_from_rows([{"id": each} for each in ids])
    assert table.text("id").to_list() == ["7", "7", "7", "007", "07", str(2**70 + 1)]
    assert table_from_rows([{"id": 7.0}, {"id": 7.5}]).text("id").to_list() == ["7", "7.5"]


def test_rows_may_lack_keys_and_mix_types():
    table = table_from_rows(
        [{"y": 1, "Sex": True}, {}, {"Y ": "2,5", "sex": "TRUE"}, {"y": None, "sex": "NA"}]
    )
    np.testing.assert_array_equal(table.numbers("y"), [1, 2.5, np.nan])
    assert table.categories("sex").to_list() == ["true", "true", None]
    assert (table.rows.tolist(), table.rows_read) == ([1, 3, 4], 4)


@pytest.mark.parametrize("text", ['{"rows": [{"a": 1}]}', '{"a": 1}', '\ufeff [\n{"a": 1.0}\n]\n'])
def test_json_wrappings(text):
    assert read_table(text.encode()).numbers("a").tolist() == [1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"a": 1, "a": 2}]', "two fields named 'a'"),
        ('[{"a": 1, "A": 2}]', "same name"),
        ('[{"a": 1}, {"a": [1]}]', "row 2: a cell holds a list"),
        ("[[1, 2]]", "list of rows"),
        ("[]", "no rows"),
        ('[{"a": 1},\n]', "not JSON.*: line"),
        ('[{"a": "\\ud800"}]', "Unicode"),
        ('[{"\\ud800": 1, "\\ud800": 2}]', r"named '\\ud800'"),
        ('[{"a": "\\u0000"}]', "NUL"),
        ("[" * 100_000, "nested"),
    ],
    ids=range(10),
)
def test_bad_json(text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(text.encode())


def test_parquet_types():
    frame = pl.DataFrame(
        {
            "single": pl.Series([0.1, float("nan")], dtype=pl.Float32),
            "decimal": [Decimal("1.10"), None],
            "factor": pl.Series([" a", ""], dtype=pl.Categorical),
            "elapsed": [timedelta(hours=36), None],
            "^id.*$": pl.Series([2**64 - 1, 1], dtype=pl.UInt64),
        }
    )
    table = read_table(to_parquet(frame))
    assert table.frame.rows() == [(0.1, 1.1, "a", 1.5, str(2**64 - 1)), (None, None, None, None, "1")]
    assert [entry["missing"] for entry in table.describe()] == [1, 1, 1, 1, 0]
    with pytest.raises(InputError, match="'visits' holds lists"):
        read_table(to_parquet(pl.DataFrame({"visits": [[1, 2]]})))
