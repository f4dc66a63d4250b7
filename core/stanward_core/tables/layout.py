"""Finding the table on a sheet: its header, and which rows below it are not data."""

import re
from collections.abc import Container, Sequence
from statistics import median_high

import numpy as np
import polars as pl

from stanward_core.arrays import Flags
from stanward_core.errors import InputError
from stanward_core.tables.cells import is_missing, name_key
from stanward_core.tables.dates import looks_like_date
from stanward_core.tables.describe import looks_like_number
from stanward_core.tables.source import Source, check_names
from stanward_core.tables.table import Table

Row = Sequence[str | None]

SAMPLE_ROWS = 200
_FOOTER_ROWS = 30
_SUMMARY = re.compile(
    r"(grand |sub ?)?(totals?|totale|sum|summe|gesamt|mean|average|avg|median|moyenne|mittelwert)"
    r"( ?\(.*\))? ?:?"
)
# Alone these could be initials or categories, so they count only in a block with one of the above.
_FURTHER_SUMMARY = re.compile(r"(sd|se|sem|std|stdev|min|max|minimum|maximum|n|count) ?:?")
_NOTE = re.compile(r"[#*\u2020(]\s*[^\W\d].*|.*\w: .*|\S+( \S+){2,}|notes?:?|end|[-=_`]{3,}")


def find_header(sample: Sequence[Row]) -> int:
    """The index of the header among a file's first rows."""
    filled = {index: count for index, row in enumerate(sample) if (count := sum(map(bool, row)))}
    if not filled:
        raise InputError("The file is empty.")
    uncommented = {index: count for index, count in filled.items() if not _is_comment(sample[index])}
    comments = {index: count for index, count in filled.items() if index not in uncommented}
    filled = uncommented or filled
    typical = median_high([count for count in filled.values() if count > 1] or [1])
    header = next(iter(filled))
    for index, count in filled.items():
        named = filled[header]
        is_title = named < min(2, typical) or named < 0.6 * typical
        if count > named and (is_title or _is_labels(sample, index)):
            header = index
        elif index != header and named >= max(typical, 3) and not _is_labels(sample, index):
            # The data has begun. Rows of two cells may still be a list of settings above it.
            break
    # `# patient,day,score` is the header if it spans the table and data follows it.
    last = max((index for index in comments if index < header), default=None)
    if last is not None and max(typical, 2) <= comments[last] <= max(map(len, sample[header:])):
        return last if _starts_with_an_id(sample, header) and not _is_labels(sample, header) else header
    return header


def _starts_with_an_id(sample: Sequence[Row], index: int) -> bool:
    """A first cell with a digit, or one that comes again, is no column's name."""
    first = sample[index][0] or ""
    return bool(re.search(r"\d", first)) or any(row and row[0] == first for row in sample[index + 1 :])


def _is_comment(row: Row) -> bool:
    """`# Exported on ...`, but not a first column named `#`."""
    return bool(row and row[0] and re.match(r"#+ +\S", row[0]))


def _is_labels(sample: Sequence[Row], index: int) -> bool:
    """Whether a row holds only words, none of which comes again in its column."""
    row = sample[index]
    if any(map(_is_figure, row)):
        return False
    below = [other for other in sample[index + 1 :] if other != row]
    return not any(cell and cell == same for other in below for cell, same in zip(row, other, strict=False))


def table_from_grid(
    header: Row, body: pl.DataFrame, above: int, separator: str | None = None, fractions: Container[int] = ()
) -> Table:
    """`body` is the trimmed text below the header, and `above` counts the rows above it.

    `fractions` are the positions of the columns in which some text stands for a true number with decimals.
    """
    cells = {}
    names, pointed = [], []
    for position, column in enumerate(body.iter_columns()):
        label = header[position] if position < len(header) else None
        if label or column.count():
            names.append(" ".join(label.split()) if label else f"column {position + 1}")
            cells[names[-1]] = column
            if position in fractions:
                pointed.append(names[-1])
    check_names(names)
    table = Table.of(Source(cells, np.arange(body.height) + above + 2, separator, pointed=pointed))
    empty = _rows_equal_to(body, [None] * body.width)
    repeated = _rows_equal_to(body, [*header, *[None] * body.width][: body.width]) & ~empty
    notes, summaries = _footer(body, empty)
    reasons = {
        "empty row": empty,
        "repeated header": repeated,
        "units below the header": _units(body),
        "note": notes,
        "summary row": summaries,
    }
    for reason, mask in reasons.items():
        table = table.drop(mask[table.index], reason)
    return table.count_dropped(above, "above the header")


def without_empty_rows(table: Table) -> Table:
    if any(cells.null_count() == 0 for cells in table.source.cells.values()):
        return table
    return table.drop(_rows_equal_to(table.frame, [None] * len(table.columns)), "empty row")


def _rows_equal_to(body: pl.DataFrame, row: Row) -> Flags:
    """Narrows column by column, so that a large table costs one comparison."""
    matches = np.ones(body.height, dtype=bool)
    for cells, wanted in zip(body.iter_columns(), row, strict=True):
        if wanted is None and not cells.null_count():
            return np.zeros(body.height, dtype=bool)
        matches &= (cells.is_null() if wanted is None else cells.eq_missing(wanted)).to_numpy()
        if not matches.any():
            break
    return matches


def _units(body: pl.DataFrame) -> Flags:
    """Marks the first row if it holds nothing but words, each on top of a column of numbers or dates."""
    units = np.zeros(body.height, dtype=bool)
    if body.height > 2:
        first, *below = body.head(20).rows()
        words = [at for at, cell in enumerate(first) if not is_missing(cell)]
        units[0] = bool(words) and all(
            not _is_figure(first[at]) and _holds_figures([row[at] for row in below]) for at in words
        )
    return units


def _holds_figures(cells: Row) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return len(filled) > 1 and all(map(_is_figure, filled))


def _is_figure(cell: str | None) -> bool:
    return cell is not None and (looks_like_number(cell) or looks_like_date(cell))


def _footer(body: pl.DataFrame, empty: Flags) -> tuple[Flags, Flags]:
    """The notes and the summary rows that follow the last row of data."""
    notes, summaries = np.zeros((2, body.height), dtype=bool)
    last = np.flatnonzero(~empty)[-_FOOTER_ROWS:]
    further: list[int] = []
    for index in last[:0:-1].tolist():
        filled = [(position, cell) for position, cell in enumerate(body.row(index)) if cell]
        position, label = filled[0][0], name_key(filled[0][1])
        is_figures = all(looks_like_number(cell) or cell[0] in "#=" for _, cell in filled[1:])
        # A word that the column also holds further up is one of its values.
        if _SUMMARY.fullmatch(label) and is_figures and _is_alone(body, position, filled[0][1]):
            summaries[[index, *further]] = True
        elif _FURTHER_SUMMARY.fullmatch(label) and is_figures:
            further.append(index)
        elif body.width > 1 and _is_note(filled, body.head(index)):
            notes[index] = True
        else:
            break
    return notes, summaries


def _is_alone(body: pl.DataFrame, position: int, cell: str) -> bool:
    return (body.to_series(position) == cell).sum() == 1


def _is_note(filled: list[tuple[int, str]], above: pl.DataFrame) -> bool:
    """A sentence, perhaps cut in two at a comma, with no cell that could be a value of its column."""
    (position, text), *others = filled
    if position > 1 or len(filled) > max(1, above.width // 2) or not _NOTE.fullmatch(name_key(text)):
        return False
    column = above.to_series(position)
    if any(_NOTE.fullmatch(name_key(first)) for first in column.drop_nulls().head(1)):
        return False
    same = above.filter(column == text)
    if sum(same.count().row(0)) > same.height:  # It stands beside other cells further up.
        return False
    if text.endswith(":") or (others and looks_like_date(" ".join([*text.split()[-2:], others[0][1]]))):
        return True  # `Rows in all:,25` or `Exported on March 3, 2026`
    # Under one-word ids, a figure belongs to the sentence: `Number of patients,4`.
    fuller = above.head(SAMPLE_ROWS).filter(pl.sum_horizontal(pl.all().is_not_null()) > len(filled))
    has_phrases = fuller.to_series(position).str.contains(" ", literal=True).any()
    return not any(
        _is_value(cell, above.to_series(at), is_apart=at != unbroken)
        for unbroken, (at, cell) in enumerate(others, position + 1)
        if has_phrases or not _is_figure(cell)
    )


def _is_value(cell: str, column: pl.Series, *, is_apart: bool) -> bool:
    """A new word counts only if it `is_apart` from the row's first cell, so is not the rest of a sentence."""
    if (column == cell).any():
        return True
    kinds = {_kind(other) for other in column.drop_nulls().head(SAMPLE_ROWS) if not is_missing(other)}
    return (not kinds or _kind(cell) in kinds) and (is_apart or _is_figure(cell))


def _kind(cell: str) -> tuple[bool, bool]:
    return looks_like_number(cell), looks_like_date(cell)
