"""What kind of values a column holds, and how many are missing."""

import re

import polars as pl

from stanward_core.tables.cells import FEW, MISSING, MISSING_NUMBER, is_missing
from stanward_core.tables.dates import looks_like_date

NUMBER = (
    r"^[+\-\u2212\u2013]?([0-9]+([.,\s'\u2019][0-9]{2,3})*[.,\s'\u2019][0-9]{3}|[0-9]+)?"
    r"([0-9][.,]|[.,][0-9]+|[0-9])([eE][+-]?[0-9]+)?$"
)
_NUMBER = re.compile(NUMBER)
_NO_NUMBER = MISSING | MISSING_NUMBER
_LONGEST_NUMBER = 60


def looks_like_number(cell: str) -> bool:
    return len(cell) <= _LONGEST_NUMBER and _NUMBER.match(cell) is not None


def mostly_numbers(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return True
    if len(cells) <= FEW:
        filled = [cell for cell in cells.to_list() if cell and cell.casefold() not in _NO_NUMBER]
        return 2 * sum(map(looks_like_number, filled)) >= len(filled)
    rest = _not_plain_numbers(cells)
    absent = int(rest.str.to_lowercase().is_in(list(_NO_NUMBER)).sum())
    words = len(rest) - absent - int(rest.str.contains(NUMBER).sum())
    return 2 * words <= cells.count() - absent


def describe_column(cells: pl.Series) -> dict[str, str | int]:
    kind, missing = _kind(cells)
    return {"name": cells.name, "type": kind, "missing": missing + cells.null_count()}


def _kind(cells: pl.Series) -> tuple[str, int]:
    """The column's type, and how many of its cells hold a mark for a missing value."""
    if cells.dtype != pl.String:
        return "number", 0
    first = [cell for cell in cells.drop_nulls().head(20).to_list() if cell.casefold() not in _NO_NUMBER]
    if all(map(looks_like_number, first)):
        rest = _not_plain_numbers(cells)
        rest = rest.filter(~rest.str.contains(NUMBER)) if len(rest) else rest
        if not len(rest) or rest.str.to_lowercase().is_in(list(_NO_NUMBER)).all():
            return "number", len(rest)
    short = cells.filter(cells.str.len_bytes() <= max(map(len, MISSING))).alias("cell").value_counts()
    missing = sum(count for cell, count in short.iter_rows() if is_missing(cell))
    return "date" if first and all(map(looks_like_date, first)) else "text", missing


def _not_plain_numbers(cells: pl.Series) -> pl.Series:
    values = cells.cast(pl.Float64, strict=False)
    return cells.filter(cells.is_not_null() & ~values.is_finite().fill_null(False))
