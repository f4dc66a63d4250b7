"""The rows below a delimited file's header, as trimmed text."""

import csv
import io
from collections.abc import Iterator

import numpy as np
import polars as pl

from stanward_core.errors import InputError
from stanward_core.tables.cells import SPACES, cell_text, trim
from stanward_core.tables.source import check_size

_BLOCK = 2**18
_LAST_LINE = "\x00"


def records(lines: Iterator[str], separator: str, first_row: int = 1) -> Iterator[list[str]]:
    row = first_row
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            yield record
            row += 1
    except csv.Error:
        raise _unclosed_quote(row) from None


def read_body(text: str, start: int, separator: str, width: int, first_row: int) -> pl.DataFrame:
    """The rows from character `start` on. polars reads regular ones; `csv` first rewrites the others."""
    end = len(text)
    while end > start and text[end - 1] in "\r\n":
        end -= 1
    if end == start:
        return pl.DataFrame(schema=_schema(width))
    content = text.encode()
    head, tail = text[:start].encode(), len(text) - end
    lines, is_padded = _survey(np.frombuffer(content, np.uint8)[len(head) : len(content) - tail], separator)
    check_size(lines, width)

    frame = None
    if head.endswith(b"\n"):
        frame = _read_regular(content, separator, width, head.count(b"\n"), lines, text[end:].count("\n"))
    if frame is None:
        regular = _regularise(text[start:end], separator, width, first_row)
        return trim(_parse(regular, separator, width))
    rare_spaces = set(SPACES) - {" ", "\r", "\n", separator}
    return trim(frame) if is_padded or any(space in text for space in rare_spaces) else frame


def _survey(octets: np.ndarray, separator: str) -> tuple[int, bool]:
    """The number of lines, and whether any cell is padded: trimming costs more than parsing."""
    is_edge = np.zeros(256, dtype=bool)
    is_edge[list(f'{separator}"\r\n'.encode())] = True
    lines, is_padded = 1, ord(" ") in (octets[0], octets[-1])
    for at in range(0, len(octets), _BLOCK):
        block = octets[at : at + _BLOCK]
        lines += int(np.count_nonzero(block == ord("\n")))
        if not is_padded:
            spaces = np.flatnonzero(block == ord(" ")) + at
            is_padded = bool(is_edge[octets[spaces - 1]].any() or is_edge[octets[spaces + 1]].any())
    return lines, is_padded


def _read_regular(
    content: bytes, separator: str, width: int, skip: int, lines: int, line_ends_after: int
) -> pl.DataFrame | None:
    """None unless each line is one row that fits under the header, with quotes only around cells."""
    if line_ends_after > lines:
        content, line_ends_after = content.rstrip(b"\r\n"), 0
    try:
        frame = _parse(content, separator, width, skip)
    except pl.exceptions.PolarsError:
        return None
    if frame.height != lines + max(line_ends_after - 1, 0):
        return None
    odd = [mark for mark in ('"', "\r") if mark.encode() in content]
    if '"' in odd and content.count(b'"') % 2:
        return None
    if odd and any(frame.select(pl.all().str.contains_any(odd).any()).row(0)):
        return None
    return frame.head(lines)


def _regularise(text: str, separator: str, width: int, first_row: int) -> bytes:
    """Reads stray quotes, line breaks in cells and spare separators as spreadsheets do."""
    # An unclosed quote swallows the added line, and so gives itself away.
    lines = io.StringIO(f"{text}\n{_LAST_LINE}", newline="")
    output = io.StringIO()
    writer = csv.writer(output, delimiter=separator, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row, record in enumerate(records(lines, separator, first_row), first_row):
        if record == [_LAST_LINE]:
            break
        if record and record[-1].endswith(_LAST_LINE):
            raise _unclosed_quote(row)
        if any(map(cell_text, record[width:])):
            raise InputError(
                f"Row {row} has more cells than the header has names. Give each column a name, and put "
                "quotation marks around any value that holds the separator, such as a decimal comma.",
                row=row,
            )
        if row % 4096 == 0:
            check_size(row - first_row, width)
        writer.writerow(record[:width] + [""] * (width - len(record)))
    return output.getvalue().encode()


def _unclosed_quote(row: int) -> InputError:
    return InputError(
        f"Row {row} has a quotation mark that is never closed, or a cell too long to be data.", row=row
    )


def _schema(width: int) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(width)}


def _parse(content: bytes, separator: str, width: int, skip: int = 0) -> pl.DataFrame:
    return pl.read_csv(
        content, has_header=False, separator=separator, schema=_schema(width), skip_lines=skip, null_values=""
    )
