"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from stanward_core.errors import InputError
from stanward_core.tables.cells import SPACES, cell_text, trimmed
from stanward_core.tables.describe import looks_like_number
from stanward_core.tables.layout import SAMPLE_ROWS, Row, find_header, table_from_grid
from stanward_core.tables.source import check_size
from stanward_core.tables.table import Table

_SEPARATORS = ",;\t|"
_ANY_SEPARATOR = re.compile(r"[,;\t|]")
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*\r?\n', re.IGNORECASE)
_SAMPLE_CHARACTERS = 2**20
_BLOCK = 2**18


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
    for record in islice(_records(lines, separator), SAMPLE_ROWS):
        check_size(1, len(record))
        sample.append([cell_text(cell) for cell in record])
        ends.append(lines.tell())
    above = find_header(sample)
    header: Row = sample[above]
    if text.startswith('"') and _has_row_names(header, sample[above + 1 :]):
        header = [None, *header]

    body = _Body(text, ends[above], separator, len(header), above + 2)
    return table_from_grid(header, body.read(), above, separator)


def _records(lines: Iterator[str], separator: str, first_row: int = 1) -> Iterator[list[str]]:
    row = first_row
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            yield record
            row += 1
    except csv.Error:
        raise _unclosed_quote(row) from None


def _unclosed_quote(row: int) -> InputError:
    return InputError(
        f"Row {row} has a quotation mark that is never closed, or a cell too long to be data.", row=row
    )


def _find_separator(text: str) -> str:
    """The one that yields the most cells with no other separator left in them."""

    def clean_cells(separator: str) -> int:
        records = islice(_records(io.StringIO(text, newline=""), separator), SAMPLE_ROWS)
        return sum(
            not _ANY_SEPARATOR.search(cell) or looks_like_number(cell.strip(SPACES))
            for record in records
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


class _Body:
    """The rows below the header."""

    def __init__(self, text: str, start: int, separator: str, width: int, first_row: int) -> None:
        self.text, self.start, self.separator = text, start, separator
        self.width, self.first_row = width, first_row

    def read(self) -> pl.DataFrame:
        content = self.text[self.start :].rstrip("\r\n\x1a").encode()
        frame = self._read_regular(content)
        if frame is None:
            frame = self._parse(self._regularise())
        return frame.select(trimmed(pl.all()).name.keep())

    def _read_regular(self, content: bytes) -> pl.DataFrame | None:
        """None unless each line is one row that fits under the header, which is all that polars is sure of."""
        if not content:
            return pl.DataFrame(schema=self._schema())
        octets = np.frombuffer(content, dtype=np.uint8)
        blocks = range(0, len(octets), _BLOCK)
        lines = 1 + sum(np.count_nonzero(octets[at : at + _BLOCK] == ord("\n")) for at in blocks)
        check_size(int(lines), self.width)
        try:
            frame = self._parse(content)
        except pl.exceptions.PolarsError:
            return None
        has_stray_quotes = b'"' in content and any(
            frame.select(pl.all().str.contains('"', literal=True).any()).row(0)
        )
        return frame if frame.height == lines and not has_stray_quotes else None

    def _regularise(self) -> bytes:
        """Rewrites rows with stray quotes, line breaks in cells or spare separators, as spreadsheets read them."""
        # An unclosed quote swallows this last line, and so gives itself away.
        lines = io.StringIO(self.text[self.start :].rstrip("\r\n\x1a") + "\n\x00", newline="")
        output = io.StringIO()
        writer = csv.writer(output, delimiter=self.separator, quoting=csv.QUOTE_ALL, lineterminator="\n")
        overfull: list[int] = []
        for row, record in enumerate(_records(lines, self.separator, self.first_row), self.first_row):
            if record == ["\x00"]:
                break
            if record and record[-1].endswith("\x00"):
                raise _unclosed_quote(row)
            if len(record) > self.width and any(map(cell_text, record[self.width :])):
                overfull.append(row)
            writer.writerow(record[: self.width] + [""] * (self.width - len(record)))
        if overfull:
            raise InputError(
                f"Row {overfull[0]} has more cells than the header has names. Give each column a name, and "
                "put quotation marks around any value that holds the separator, such as a decimal comma.",
                row=overfull[0],
            )
        return output.getvalue().encode()

    def _schema(self) -> dict[str, type[pl.String]]:
        return {str(position): pl.String for position in range(self.width)}

    def _parse(self, content: bytes) -> pl.DataFrame:
        return pl.read_csv(content, has_header=False, separator=self.separator, schema=self._schema())
