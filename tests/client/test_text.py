from hypothesis import given
from hypothesis import strategies as st

from stanward.text import format_table, printable


def test_escape_codes_are_shown_and_not_obeyed():
    assert printable("\x1b[2Jâge\n[bold]") == "\\x1b[2Jâge\\n[bold]"


@given(st.lists(st.fixed_dictionaries({"id": st.text(), "x": st.floats() | st.none()}), min_size=1))
def test_a_table_has_one_printable_line_for_each_row(rows):
    lines = format_table(rows).split("\n")
    assert len(lines) == len(rows) + 1
    assert all(line.isprintable() for line in lines)


def test_numbers_are_rounded_and_aligned_but_ids_are_left_alone():
    rows = [{"patient": "007", "mean": 1.23456, "rhat": 1.0}, {"patient": "7", "mean": 12345.0, "rhat": None}]
    assert format_table(rows).split("\n") == [
        "patient   mean   rhat",
        "007      1.235  1.000",
        "7        12345",
    ]
