import numpy as np
import pytest

from stanward_core.errors import InputError
from stanward_core.tables import dump_table, load_table, read_table, table_from_rows
from stanward_core.tables.cells import FEW
from tests.core.tables.writers import as_csv, as_xlsx


def column(cells, separator=";", beside="1"):
    return read_table(as_csv([{"x": cell, "other": beside} for cell in cells], separator=separator))


@pytest.mark.parametrize(
    ("cells", "separator", "beside", "expected"),
    [
        (["1,5", "1,234"], ";", "1", [1.5, 1.234]),
        (["0,123", "1,234"], ",", "1", [0.123, 1.234]),
        (["1.234,5", "1.234", "7"], ";", "1", [1234.5, 1234, 7]),
        (["1,234.5", "1,234"], ",", "1", [1234.5, 1234]),
        (["1,234,567", "1,234"], "\t", "1", [1234567, 1234]),
        (["1,23,456", "2"], ",", "1", [123456, 2]),
        (["1 234,5", "1\u202f234", "1'234.5"], ";", "1", [1234.5, 1234, 1234.5]),
        (["1,234"], ";", "0,5", [1.234]),
        (["1,234"], ",", "0.5", [1234]),
        (["1,234"], ",", "41,5", [1.234]),
        (["98,125", "101"], ";", "0,5", [98.125, 101]),
        (["192", "1.234"], ";", "0,5", [192, 1234]),
        (["23.456", "40"], "\t", "1", [23.456, 40]),
        (["1.234", "192"], ",", "1", [1.234, 192]),
        (["1.5", "2,5"], ";", "1", [1.5, 2.5]),
        (["\u22121,5", "+2", "1,5E-3", ",5"], ";", "1", [-1.5, 2, 0.0015, 0.5]),
        (["1", "NA", "n/a", ".", "NaN", "#DIV/0!", "-", "NULL", ""], ",", "1", [1] + [np.nan] * 8),
    ],
)
def test_spellings(cells, separator, beside, expected):
    table = column(cells, separator, beside)
    np.testing.assert_array_equal(table.numbers("x"), expected)
    assert table.is_numeric("x")
    assert table.describe()[0]["type"] == "number"


@pytest.mark.parametrize(
    ("cells", "separator", "beside"),
    [
        (["7", "1,234"], ",", "1"),
        (["7", "1,234"], ";", "1"),
        (["7", "1.234"], ";", "1"),
        (["192", "1.234"], "\t", "1"),
        (["7", "23.456"], ";", "0,5"),
        (["1,5", "1.234"], ";", "1"),
        (["950", "1,200"], ",", "3,1"),
        (["950", "1,200"], "\t", "3,1"),
        (["101", "98.125"], ",", "3,1"),
    ],
)
def test_a_number_with_two_meanings_is_refused(cells, separator, beside):
    with pytest.raises(InputError, match="decimals or thousands") as refusal:
        column(cells, separator, beside).numbers("x")
    assert (refusal.value.column, refusal.value.row) == ("x", 3)


@pytest.mark.parametrize(
    "cell", ["inf", "-Infinity", "1e999", "12 kg", "<5", "1.2.3", "1,2,3", "5%", "1_0", "ND"]
)
@pytest.mark.parametrize("rows", [3, FEW + 1])
def test_a_slip_among_numbers_is_refused_without_quoting_it(cell, rows):
    table = column(["8"] * rows + [cell])
    assert table.is_numeric("x")
    with pytest.raises(InputError, match="finite number") as refusal:
        table.numbers("x")
    assert refusal.value.row == rows + 2
    assert cell not in refusal.value.detail


def test_words_are_told_from_missing_cells():
    table = column(["21,5", "ND", "", "N/A", "-", "?", "nd"])
    read = table.numbers("x", words=lambda word: 40 if word.lower() in ("nd", "-") else None)
    np.testing.assert_array_equal(read, [21.5, 40, np.nan, np.nan, 40, np.nan, 40])


def test_a_part_reads_numbers_as_the_whole_file_does():
    part = column(["1,234", "1,5"]).part([0])
    assert part.numbers("x") == [1.234]
    assert load_table(dump_table(part)).numbers("x") == [1.234]


def test_numbers_typed_as_text_in_a_workbook():
    rows = [{"day": "192", "y": "0,5"}, {"day": "1.234", "y": "1,5"}]
    assert read_table(as_xlsx(rows)).numbers("day").tolist() == [192, 1234]


def test_a_true_number_is_never_in_doubt():
    rows = [{"x": 1.234, "y": "0,5"}, {"x": 192, "y": "1,5"}, {"x": "NA", "y": "2"}]
    for table in (table_from_rows(rows), read_table(as_xlsx(rows))):
        assert table.numbers("x")[:2].tolist() == [1.234, 192]


@pytest.mark.parametrize("separator", [",", ";", "\t", None])
@pytest.mark.parametrize("codes", [["1,2", "3", "2,11"], ["3,1", "2,1,4", "2"]])
@pytest.mark.parametrize("cells", [["1,200", "950", "1,050"], ["98.125", "101", "99.375"], ["1,200"] * 3])
def test_a_column_of_several_answers_changes_no_other_column(cells, codes, separator):
    def read(beside):
        rows = [{"x": cell, "answers": other} for cell, other in zip(cells, beside, strict=True)]
        table = read_table(as_csv(rows, separator=separator)) if separator else table_from_rows(rows)
        try:
            return table.numbers("x").tolist()
        except InputError as refusal:
            return refusal.detail

    assert read(codes) == read(["1"] * 3)
    assert read(codes) == [98.125, 101, 99.375] or "decimals or thousands" in read(codes)


def test_half_steps_show_decimal_commas_though_they_look_like_pairs_of_answers():
    assert read_table(b"id;dose;y\nA;1,5;1,234\nB;2,5;1,456\n").numbers("y").tolist() == [1.234, 1.456]
