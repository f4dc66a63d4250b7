import csv
import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stanward_core.errors import InputError
from stanward_core.tables import category_key, dump_table, load_table, read_table, table_from_rows, to_csv
from stanward_core.tables.cells import FEW


def one_column(cells):
    return table_from_rows([{"x": cell, "other": 1} for cell in cells])


@pytest.fixture
def table():
    return read_table(b"id,Visit  Day,site\nA,1,x\n\nB,2,y\nC,oops,y\n")


def test_names(table):
    assert table.name(" visit day") == "Visit Day"
    assert not table.has("day")
    with pytest.raises(InputError, match="Did you mean 'Visit Day'") as refusal:
        table.numbers("visit_day")
    assert refusal.value.column == "visit_day"


def test_row_numbers_and_the_account_follow_the_rows(table):
    kept = table.take([2, 1, 0]).drop(np.array([True, False, False]), "withdrew")
    assert kept.numbers("visit day").tolist() == [2, 1]
    report = kept.report(2)
    assert (report.rows_read, report.rows_used) == (4, 2)
    assert [(entry.reason, entry.rows) for entry in report.dropped] == [("empty row", 1), ("withdrew", 1)]
    assert (table.part([1]).rows_read, table.part([1]).rows.tolist()) == (1, [4])
    with pytest.raises(InputError, match=r"Column 'site', row 2 \(and 1 more\): no\."):
        kept.refuse(np.array([True, True]), "SITE", "no.")


def test_blanking_leaves_the_original(table):
    blanked = table.blank(["visit day", "site"], np.array([False, False, True])).take([2, 0])
    np.testing.assert_array_equal(blanked.numbers("visit day"), [np.nan, 1])
    assert blanked.categories("site").to_list() == blanked.frame["site"].to_list() == [None, "x"]
    assert table.categories("site").to_list() == ["x", "y", "y"]


@pytest.mark.parametrize("times", [1, FEW])
def test_categories(times):
    cells = ["Limb", "limb ", "Limb", "LIMB.", "NA", "None", "-", 1, "1,0", "1.00", "e\u0301", "é"]
    expected = ["Limb"] * 4 + [None, "None", "-", "1", "1", "1", "é", "é"]
    assert one_column(cells * times).categories("x").to_list() == expected * times
    assert one_column([10, 2.0, None] * times).categories("x").to_list() == ["10", "2", None] * times
    assert len({category_key(value) for value in (1, 1.0, "1", " 1,0", "+1")}) == 1
    assert len({category_key(value) for value in (1, 10, "100", 2**64, 2**64 + 1)}) == 5


def test_na_is_an_id_only_among_initials():
    assert one_column(["NA", "JB"]).ids("x")[0] == ["JB", "NA"]
    for cells, cause in ((["12", "NA"], "mark for a missing value"), (["JB", None], "empty")):
        with pytest.raises(InputError, match=f"row 2: .*{cause}"):
            one_column(cells).ids("x")


def test_the_first_stored_form_still_opens():
    table = load_table((Path(__file__).parent / "stored_v1.parquet").read_bytes())
    assert table.text("id").to_list() == ["007", "7"]
    assert table.numbers("x").tolist() == [1.234, 1234]
    assert (table.rows.tolist(), table.rows_read) == ([3, 5], 4)


def test_exported_text_cannot_run_as_a_formula():
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-5", "007", "a;=1", 'say "x"']
    content = to_csv(pl.DataFrame({"=name": texts, "mean": [-1.5] * len(texts)}))
    header, *rows = csv.reader(io.StringIO(content.decode("ascii")))
    assert header == ["'=name", "mean"]
    assert rows == [[text, "-1.5"] for text in [f"'{text}" for text in texts[:6]] + texts[6:]]
    assert b'"a;=1"' in content


def test_exported_accents_are_marked_as_utf8():
    assert to_csv(pl.DataFrame({"âge": [1]})) == "âge\n1\n".encode("utf-8-sig")


@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize(
    ("most", "last", "kind", "is_missing"),
    [
        ("2026-01-09", "pending", "text", False),
        ("2026-01-09", "40", "text", False),
        ("2026-01-09T23:59:30+02:00", "9 March 2026, 8:30 pm", "date", False),
        ("20/01/26", "unknown", "date", False),
        ("NA", "2026-01-09", "date", True),
        ("40", "2026-01-09", "text", False),
    ],
)
def test_a_columns_type_does_not_depend_on_its_length(most, last, kind, is_missing, rows):
    table = table_from_rows([{"seen": cell} for cell in [*[most] * rows, last]])
    assert table.describe() == [{"name": "seen", "type": kind, "missing": rows * is_missing}]


def test_a_dataset_from_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("stanward_core.tables.stored._VERSION", 2)
        content = dump_table(table_from_rows([{"a": 1}]))
    with pytest.raises(RuntimeError, match="later release"):
        load_table(content)
