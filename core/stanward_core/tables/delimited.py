"""CSV and its relatives."""

import io
import re
from itertools import islice

from stanward_core.tables.cells import SPACES, cell_text
from stanward_core.tables.delimited_body import read_body, records
from stanward_core.tables.describe import looks_like_number
from stanward_core.tables.layout import SAMPLE_ROWS, Row, find_header, table_from_grid
from stanward_core.tables.source import check_size
from stanward_core.tables.table import Table

_SEPARATORS = ",;\t|"
_ANY_SEPARATOR = re.compile(r"[,;\t|]")
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*\r?\n', re.IGNORECASE)
_SAMPLE_CHARACTERS = 2**20


def read_delimited(text: str) -> Table:
    if "\n" not in text[:_SAMPLE_CHARACTERS]:
        text = text.replace("\r", "\n")
    declared = _DECLARATION.match(text)
    if declared and declared[1] in _SEPARATORS:
        # Spreadsheets hide this line, so it does not count as a row.
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _find_separator(text[: _SAMPLE_CHARACTERS // 16])

    lines = io.StringIO(text[:_SAMPLE_CHARACTERS], newline="")
    sample, ends = [], []
    for record in islice(records(lines, separator), SAMPLE_ROWS):
        check_size(1, len(record))
        sample.append([cell_text(cell) for cell in record])
        ends.append(lines.tell())
    above = find_header(sample)
    header: Row = sample[above]
    if text.startswith('"') and _has_row_names(header, sample[above + 1 :]):
        header = [None, *header]

    body = read_body(text, ends[above], separator, len(header), above + 2)
    return table_from_grid(header, body, above, separator)


def _find_separator(text: str) -> str:
    """The one that yields the most cells with no other separator left in them."""

    def clean_cells(separator: str) -> int:
        sample = islice(records(io.StringIO(text, newline=""), separator), SAMPLE_ROWS)
        return sum(
            not _ANY_SEPARATOR.search(cell) or looks_like_number(cell.strip(SPACES))
            for record in sample
            if len(record) > 1
            for cell in record
        )

    present = [separator for separator in _SEPARATORS if separator in text]
    if not present:
        return " " if '" "' in text.partition("\n")[0] else ","
    return max(present, key=clean_cells) if len(present) > 1 else present[0]


def _has_row_names(header: Row, below: list[list[str | None]]) -> bool:
    """R's write.table numbers the rows in a first column that the header leaves out."""
    rows = [row for row in below[:-1] or below if row]
    numbers = {row[0] for row in rows if len(row) == len(header) + 1 and row[-1] and (row[0] or "").isdigit()}
    return bool(rows) and len(numbers) == len(rows)
