"""Delimited text and workbooks, with what people put around and inside the table."""

import codecs
from datetime import date, datetime
from itertools import permutations

import pytest

from stanward_core.errors import InputError
from stanward_core.tables import read_table
from tests.core.tables.writers import workbook


def dropped(table):
    return {entry.reason: entry.rows for entry in table.dropped}


@pytest.mark.parametrize(
    ("text", "rows", "left_out"),
    [
        ("id,day,y\nA,0,1.5\nB,7,2", [2, 3], {}),
        ("id,day,y\rA,0,1.5\rB,7,2\r", [2, 3], {}),
        ("id,day,y\r\nA,0,1.5\nB,7,2\r\n\r\n\r\n", [2, 3], {}),
        ("id,day,y\r\r\nA,0,1.5\r\r\nB,7,2\r\r\n", [3, 5], {"empty row": 2}),
        ("sep=;\nid;day;y\nA;0;1,5\nB;7;2\n", [2, 3], {}),
        ("id,day,y,\nA,0,1.5,\nB,7,2,\n", [2, 3], {}),
        ("id,day,y\nA,0,1.5,,\nB,7,2\n", [2, 3], {}),
        (' ID , Day,"Y"\n "A", 0 , 1.5\nB,7,2\n', [2, 3], {}),
        (",id,day,y\n1,A,0,1.5\n2,B,7,2\n", [2, 3], {}),
        ('"id"\t"day"\t"y"\n"1"\t"A"\t0\t1.5\n"2"\t"B"\t7\t2\n', [2, 3], {}),
        ('"id" "day" "y"\n"A" 0 1.5\n"B" 7 2\n', [2, 3], {}),
        ("id,day,y,note\nA,0,1.5,5'10\"\nB,7,2,6'1\"\n", [2, 3], {}),
        ('id,day,y,note\nA,0,1.5,"two\nlines"\nB,7,2\n', [2, 3], {}),
        (
            "Trial 7, site 2\nBy J, on a Monday\n\nid;day;y\nA;0;1,5\nB;7;2,0\n",
            [5, 6],
            {"above the header": 3},
        ),
        ("# made by a, b, c, d\nid,day,y\nA,0,1.5\nB,7,2\n", [3, 4], {"above the header": 1}),
        ("Run,12\nPlate,3\nUser,J\nid,day,y\nA,0,1.5\nB,7,2\n", [5, 6], {"above the header": 3}),
        (",,,\n,id,day,y\n,A,0,1.5\n,B,7,2\n", [3, 4], {"above the header": 1}),
        ("id,day,y\n,days,mg/l\nA,0,1.5\nB,7,2\n", [3, 4], {"units below the header": 1}),
        ("id,day,y\n\nA,0,1.5\n,,\n  \nB,7,2\n", [3, 6], {"empty row": 3}),
        ("id,day,y\nA,0,1.5\nid,day,y\nB,7,2\n", [2, 4], {"repeated header": 1}),
        ("id,day,y\nA,0,1.5\nB,7,2\nMean,3.5,1.75\nSD,4.9,0.4\n", [2, 3], {"summary row": 2}),
        ("id,day,y\nA,0,1.5\nB,7,2\nTOTAL:,,3.5\n* withdrew\n", [2, 3], {"note": 1, "summary row": 1}),
    ],
)
def test_the_same_table(text, rows, left_out):
    table = read_table(text.encode())
    assert table.text("id").to_list() == ["A", "B"]
    assert table.numbers("day").tolist() == [0, 7]
    assert table.numbers("y").tolist() == [1.5, 2]
    assert (table.rows.tolist(), dropped(table)) == (rows, left_out)


@pytest.mark.parametrize(
    "text",
    [
        "id,day,y\nA,0,1\nSD,7,2\n",
        "id,day,y\nA,0,1\nB,,\n",
        "quality,cost\nAverage,1\nAverage,2\n",
        "answer,other\nnot at all,yes\nvery much so,\n",
        "a,b\n-,-\n+,-\n",
    ],
)
def test_data_that_resembles_a_footer_or_units_is_kept(text):
    assert read_table(text.encode()).rows.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("content", "cause", "row"),
    [
        (b"id,day,y\nA,0,1\nB,7,2,5\n", "more cells than the header", 3),
        (b"id,day,y\n1,0,1,5\n2,7,2,5\n", "more cells than the header", 2),
        (b'id,day,y\nA,0,1\nB,"7,2\nC,1,1\n', "never closed", 3),
        (b'id,day,y\nA,0,1\nB,7,"123', "never closed", 3),
        (b"id,day,Day \nA,0,1\n", "Columns 2 and 3 have the same name", None),
        (b"id,day\n", "no rows", None),
        (b"", "empty", None),
        (b"\n \n", "empty", None),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not CSV", None),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "xls", None),
        (b"PK\x03\x04 cut short", "damaged", None),
    ],
)
def test_refusals_name_the_cause(content, cause, row):
    with pytest.raises(InputError, match=cause) as refusal:
        read_table(content)
    assert refusal.value.row == row


def test_big_endian_text():
    assert read_table(codecs.BOM_UTF16_BE + "âge\tx\n1\t2".encode("utf-16-be")).columns == ["âge", "x"]


def test_workbook_cells():
    def edit(book, sheet):
        sheet.merge_range(1, 0, 2, 0, "", book.add_format())
        sheet.write_number(1, 0, 7.0)
        sheet.write_formula(2, 2, "=1/0", None, "#DIV/0!")
        sheet.write_formula(3, 2, "=1+1", None, 2)
        sheet.write_blank(20_000, 900, None, book.add_format({"bold": True}))

    grid = [
        ["id", "seen", 14],
        [None, date(2026, 3, 4), 0.123456789012],
        [None, datetime(2026, 3, 5, 6, 30), None],
        ["007", None, None],
    ]
    table = read_table(workbook(edit, data=grid))
    assert table.text("id").to_list() == ["7", "7", "007"]
    assert table.text("seen").to_list() == ["2026-03-04", "2026-03-05T06:30:00", None]
    assert table.numbers("14")[[0, 2]].tolist() == [0.123456789012, 2]
    assert table.describe()[2] == {"name": "14", "type": "number", "missing": 1}


def test_choice_of_sheet():
    first, second = [["a", "b"], [1, 2]], [["c", "d"], [3, 4]]
    assert read_table(workbook(Cover=[["Trial 7"]], Visits=first, Blank=[])).columns == ["a", "b"]
    both = workbook(Visits=first, Labs=second)
    assert read_table(both, sheet="labs").columns == ["c", "d"]
    with pytest.raises(InputError, match=r"'Visits', 'Labs'.*`sheet`"):
        read_table(both)
    with pytest.raises(InputError, match="no sheet 'Other'"):
        read_table(both, sheet="Other")


@pytest.mark.parametrize("patient", ["Jan de Vries", "Site B: 12", "(unnamed)"])
def test_a_last_patient_whose_id_reads_like_a_note_is_kept(patient):
    rows = ["id,day,score,age,sex,site", "Ann,0,41,60,f,x", f"{patient},0,38,,,", f"{patient},30,36,,,"]
    table = read_table("\n".join([*rows, "Exported on March 3, 2026"]).encode())
    assert table.numbers("score").tolist() == [41, 38, 36]
    assert [(entry.reason, entry.rows) for entry in table.dropped] == [("note", 1)]


@pytest.mark.parametrize(
    "rows",
    [
        ["Ann Lee,0,41,limb", "Jan de Vries,0,40,bulbar", "Jan de Vries,180,,", "Jan de Vries,365,,"],
        ["Ann Lee,0,41,limb", "Jan de Vries,180,,"],
        ["Ann Lee,2026-01-05,41,limb", "Jan de Vries,2026-07-01,,"],
        ["Ann Lee,0,41,limb", "Ann Lee,60,38,limb", "Jan de Vries,,,bulbar"],
        ["Never,Often,Often,Never", "Not at all,Never,Often,Often", "Not at all,,,"],
        ["Never,Several days,Often,Never", "Not at all,Several days,,"],
    ],
)
def test_a_sparse_row_of_data_is_kept_wherever_it_stands(rows):
    for order in permutations(rows):
        table = read_table("\n".join(["a,b,c,d", *order]).encode())
        assert (table.height, table.dropped) == (len(rows), [])


@pytest.mark.parametrize(
    "notes",
    [
        ["Exported by: J Smith, 2026-03-03"],
        ["Rows in all:,2"],
        ["Number of patients,2,,", "Data cut in March,2024"],
        ["Scores are totals, not means"],
        ["-----", "For the study only", "-----"],
    ],
)
def test_notes_with_further_cells_or_repeats_are_still_notes(notes):
    table = read_table("\n".join(["id,day,y,site", "A,0,41,x", "B,7,38,y", *notes]).encode())
    assert (table.height, dropped(table)) == (2, {"note": len(notes)})


@pytest.mark.parametrize("above", [[], ["# made by a, b, c"]])
@pytest.mark.parametrize("first", ["# patient", "# of visits"])
def test_a_header_may_start_like_a_comment(first, above):
    lines = [*above, f"{first},day,score", "1,0,41", "1,30,38", "2,0,44"]
    for content in ("\n".join(lines).encode(), workbook(data=[line.split(",") for line in lines])):
        table = read_table(content)
        assert (table.columns, table.numbers("score").tolist()) == ([first, "day", "score"], [41, 38, 44])


@pytest.mark.parametrize(
    "lines", [["id,day,y", "A,0,1"], ["id,0,3", "A,40,38"], ["id,fever,rash", "A,fever,no"]]
)
def test_a_comment_as_wide_as_the_header_is_still_a_comment(lines):
    assert read_table("\n".join(["# made by a, b, c", *lines]).encode()).columns == lines[0].split(",")


def test_a_file_with_no_header_is_refused_without_quoting_its_first_row():
    with pytest.raises(InputError, match="Columns 2 and 3") as refusal:
        read_table(b"Ann Lee,1961-03-04,1961-03-04,41\nBo,1950-01-01,1950-01-02,3\n")
    assert "1961" not in str(vars(refusal.value))
