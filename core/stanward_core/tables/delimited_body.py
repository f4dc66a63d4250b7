"""The rows below a delimited file's header, as trimmed text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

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
    survey = _survey(np.frombuffer(content, np.uint8)[len(head) : len(content) - tail], separator)
    check_size(survey.rows, width)
    if survey.is_regular and head.endswith(b"\n"):
        if tail > 2:
            content = content[:-tail]
        # polars refuses a row that is longer than the header.
        with suppress(pl.exceptions.PolarsError):
            frame = _parse(content, separator, width, skip=head.count(b"\n")).head(survey.rows)
            rare_spaces = set(SPACES) - {" ", "\r", "\n", separator}
            return trim(frame) if survey.is_padded or any(space in text for space in rare_spaces) else frame
    return trim(_parse(_regularise(text[start:end], separator, width, first_row), separator, width))


@dataclass
class _Survey:
    rows: int = 1
    is_regular: bool = True
    """Quotes stand only around cells, and each carriage return before a line feed."""
    is_padded: bool = False
    """Some cell may need trimming, which costs more than parsing."""


def _survey(octets: np.ndarray, separator: str) -> _Survey:
    is_edge = np.zeros(256, dtype=bool)
    is_edge[list(f'{separator}"\r\n'.encode())] = True
    survey, in_quotes = _Survey(), 0
    for at in range(0, len(octets), _BLOCK):
        block = octets[at : at + _BLOCK]
        # With the byte before and the byte after. The text's own ends count as line feeds.
        around = octets[max(at - 1, 0) : at + _BLOCK + 1]
        around = np.pad(around, (int(at == 0), int(at + _BLOCK >= len(octets))), constant_values=ord("\n"))
        before, after = around[:-2], around[2:]
        quotes, spaces, returns, feeds = (np.flatnonzero(block == mark) for mark in b'" \r\n')

        opening, closing = quotes[in_quotes::2], quotes[1 - in_quotes :: 2]
        survey.is_regular &= bool(
            is_edge[before[opening]].all()
            and is_edge[after[closing]].all()
            and (after[returns] == ord("\n")).all()
        )
        in_cells = np.count_nonzero((np.searchsorted(quotes, feeds) + in_quotes) % 2) * survey.is_regular
        survey.rows += len(feeds) - int(in_cells)
        survey.is_padded |= bool(in_cells or is_edge[before[spaces]].any() or is_edge[after[spaces]].any())
        in_quotes = (in_quotes + len(quotes)) % 2
    survey.is_regular &= not in_quotes
    return survey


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
