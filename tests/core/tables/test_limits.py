import polars as pl
import pytest

from stanward_core import limits
from stanward_core.errors import LimitError
from stanward_core.tables import read_table, to_parquet
from tests.core.tables.writers import as_csv, as_json, as_parquet, as_xlsx, workbook

FORMATS = [as_csv, as_xlsx, as_parquet, as_json]


@pytest.mark.parametrize("save", FORMATS)
@pytest.mark.parametrize(("limit", "most"), [("ROWS", 15), ("COLUMNS", 2), ("CELLS", 45)])
def test_sizes(monkeypatch, save, limit, most):
    monkeypatch.setattr(limits, limit, most)
    assert read_table(save([{"a": 1, "b": 2}] * 10)).height == 10
    with pytest.raises(LimitError, match=limit.lower()):
        read_table(save([{"a": 1, "b": 2, "c": 3}] * 20))


def test_a_stray_cell_far_from_the_table():
    content = workbook(lambda book, sheet: sheet.write(20_000, 900, "x"), data=[["a", "b"], [1, 2]])
    with pytest.raises(LimitError, match="stray cells"):
        read_table(content)


@pytest.mark.parametrize("save", [as_xlsx, as_parquet])
@pytest.mark.parametrize(
    "texts", [["x" * 1000] * 200, [f"{row:01000}" for row in range(200)]], ids=["same", "all"]
)
def test_unpacked_size(monkeypatch, save, texts):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    with pytest.raises(LimitError, match="unpacks"):
        read_table(save([{"a": text, "b": 1} for text in texts]))


def test_rows_of_a_parquet_file_that_packs_to_almost_nothing():
    with pytest.raises(LimitError, match="rows"):
        read_table(to_parquet(pl.select(a=pl.repeat(True, limits.ROWS + 1))))
