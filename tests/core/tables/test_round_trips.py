"""Random tables, saved in each format and dialect, read back as the same values."""

import contextlib
import csv
import io
from datetime import date
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stanward_core.errors import InputError
from stanward_core.tables import delimited_body, dump_table, load_table, read_table
from stanward_core.tables.cells import FEW
from tests.core.tables.writers import as_csv, as_json, as_json_lines, as_parquet, as_xlsx

IDS = st.sampled_from(["007", "07", "7", "7.10", "1e3", "P-1", "Zoë", "a b", "12345678901234567890", "=1+1"])
NOTES = st.text("ab é€,;\t|\"'\n#", max_size=8).map(lambda text: f"x{text}y")
FLOATS = (
    st.floats(-1e9, 1e9).map(lambda value: float(f"{value:.12g}")).filter(lambda x: not 0 < abs(x) < 1e-99)
)
ROW = st.fixed_dictionaries(
    {
        "patient": IDS,
        "visit.day": st.integers(-5000, 5000),
        "ALSFRS-R total": st.none() | FLOATS,
        "âge": st.none() | st.integers(0, 9999).map(lambda value: value / 100),
        "seen": st.dates(date(1950, 1, 1), date(2100, 1, 1)),
        "note": st.none() | NOTES,
    }
)
# The fixed row shows the decimal mark. Repeating the rows takes the paths for large tables.
FIRST = {
    "patient": "A",
    "visit.day": 0,
    "ALSFRS-R total": 0.5,
    "âge": 1.5,
    "seen": date(2026, 1, 2),
    "note": "z",
}
ROWS = st.builds(
    lambda rows, times: [FIRST, *({name: row[name] for name in FIRST} for row in rows)] * times,
    st.lists(ROW, max_size=6),
    st.sampled_from([1, 1, 1, FEW + 1]),
)
SURROUNDINGS = {
    "above": st.sampled_from(
        [[], [["Trial 7, export"], []], [[], ["Site", "Leeds"], ["Made", "2026-01-05"]]]
    ),
    "below": st.sampled_from([[], [[], []], [[], ["Source: the trial's database"]], [["Total", "", "12"]]]),
}
DIALECTS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n"]),
        "quote_all": st.booleans(),
        "missing": st.sampled_from(["", " ", "NA", "N/A", ".", "#N/A"]),
        "pad": st.sampled_from(["", "", " ", "\u00a0"]),
        **SURROUNDINGS,
    }
)


def assert_holds(table, rows):
    def column(name):
        return [row[name] for row in rows]

    table = load_table(dump_table(table))
    assert table.columns == list(FIRST)
    assert table.text("patient").to_list() == column("patient")
    assert table.text("seen").to_list() == list(map(str, column("seen")))
    assert table.categories("note").is_null().to_list() == [note is None for note in column("note")]
    assert all(note in (None, read) for note, read in zip(column("note"), table.text("note"), strict=True))
    for name in ("visit.day", "ALSFRS-R total", "âge"):
        assert table.is_numeric(name)
        np.testing.assert_array_equal(table.numbers(name), np.array(column(name), dtype=float))
    described = table.describe()
    assert [entry["missing"] for entry in described] == [column(name).count(None) for name in FIRST]
    assert [entry["type"] for entry in described] == ["text", "number", "number", "number", "date", "text"]


@settings(max_examples=60)
@given(ROWS, DIALECTS)
def test_delimited_text(rows, dialect):
    table = read_table(as_csv(rows, **dialect))
    assert_holds(table, rows)
    assert table.rows[0] == len(dialect["above"]) + 2
    below = len(dialect["below"]) if any(dialect["below"]) else 0
    assert table.rows_read == len(dialect["above"]) + len(rows) + below


@settings(max_examples=20)
@given(ROWS, st.fixed_dictionaries(SURROUNDINGS))
def test_workbooks(rows, surroundings):
    assert_holds(read_table(as_xlsx(rows, **surroundings)), rows)


@pytest.mark.parametrize("save", [as_parquet, as_json, as_json_lines])
@settings(max_examples=15)
@given(rows=ROWS)
def test_typed_formats(save, rows):
    assert_holds(read_table(save(rows)), rows)


@pytest.mark.parametrize("save", [as_csv, as_xlsx, as_parquet, as_json])
def test_damaged_files_are_read_or_refused_as_bad_input(save):
    content, random, refused = save([FIRST] * 5), np.random.default_rng(0), 0
    for attempt in range(120):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(len(content), size=2)] = random.integers(256, size=2)
        try:
            read_table(damaged[: random.integers(len(content)) if attempt % 4 == 0 else None].tobytes())
        except InputError:
            refused += 1
    assert refused


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(["a", ",", ",", '"', '""', " ", "\n", "\r\n", "\r", '"a,\nb"']), max_size=9),
    st.sampled_from([1, 3, 1000]),
)
def test_odd_quotes_and_line_ends_are_read_as_the_csv_module_does(pieces, block):
    text = f"1,2,3\n{''.join(pieces)}\n4,5,6"
    records = list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))
    expected = [tuple(cell.strip() or None for cell in [*row, "", "", ""][:3]) for row in records]
    with patch.object(delimited_body, "_BLOCK", block):
        if records[-1] != ["4", "5", "6"] or any("".join(row[3:]).strip() for row in records):
            with pytest.raises(InputError):
                delimited_body.read_body(f"x,y,z\n{text}", 6, ",", 3, 2)
        else:
            assert delimited_body.read_body(f"x,y,z\n{text}", 6, ",", 3, 2).rows() == expected


@settings(max_examples=100)
@given(st.text('ab1,,;"" \t\n\n\r#.', max_size=30))
@example("\ufeff")
def test_any_text_is_read_or_refused_as_bad_input(text):
    with contextlib.suppress(InputError):
        table = load_table(dump_table(read_table(text.encode())))
        assert len(table.describe()) == len(table.columns)
