"""What kind of values a column holds, and how many are missing."""

import re

import polars as pl

from stanward_core.tables.cells import FEW, MISSING, NO_NUMBER, is_missing
from stanward_core.tables.dates import looks_like_date

_GROUPED = r"[0-9]{1,3}([.,\s'\u2019][0-9]{2,3})*[.,\s'\u2019][0-9]{3}"
NUMBER = rf"^[+\-\u2212\u2013]?(({_GROUPED}|[0-9]+)([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
_NUMBER = re.compile(NUMBER)
_MISSING = f"^(?i-u:{'|'.join(pl.escape_regex(mark) for mark in sorted(MISSING))})$"
_LONGEST_NUMBER = 60


def looks_like_number(cell: str) -> bool:
    return len(cell) <= _LONGEST_NUMBER and _NUMBER.match(cell) is not None


def mostly_numbers(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return True
    if len(cells) <= FEW:
        filled = [cell for cell in cells.to_list() if cell and cell.casefold() not in NO_NUMBER]
        return 2 * sum(map(looks_like_number, filled)) >= len(filled)
    rest = _not_plain_numbers(cells)
    absent = int(rest.str.to_lowercase().is_in(list(NO_NUMBER)).sum())
    words = len(rest) - absent - int(rest.str.contains(NUMBER).sum())
    return 2 * words <= cells.count() - absent


def describe(named: dict[str, pl.Series]) -> list[dict[str, str | int]]:
    """Each column's `name`, `type` (number, date or text) and count of `missing` cells."""
    texts = {name: cells for name, cells in named.items() if cells.dtype == pl.String}
    if any(len(cells) > FEW for cells in texts.values()):
        found = dict(zip(texts, _inspect_many(list(texts.values())), strict=True))
    else:
        found = {name: _inspect(cells.to_list()) for name, cells in texts.items()}
    described: list[dict[str, str | int]] = []
    for name, cells in named.items():
        kind, marked = found.get(name, ("number", 0))
        described.append({"name": name, "type": kind, "missing": marked + cells.null_count()})
    return described


def _inspect(cells: list[str | None]) -> tuple[str, int]:
    """The type, and how many cells hold a mark for a missing value."""
    filled = [cell for cell in cells if cell]
    values = [cell for cell in filled if cell.casefold() not in NO_NUMBER]
    if all(map(looks_like_number, values)):
        return "number", len(filled) - len(values)
    return "date" if all(map(looks_like_date, values)) else "text", sum(map(is_missing, filled))


def _inspect_many(columns: list[pl.Series]) -> list[tuple[str, int]]:
    kinds = [_inspect(cells.drop_nulls().head(20).to_list())[0] for cells in columns]
    frame = pl.DataFrame({str(position): cells for position, cells in enumerate(columns)})
    # One query, so that the columns are checked in parallel.
    counts = frame.select(_count(pl.nth(position), kind) for position, kind in enumerate(kinds)).row(0)
    return [_confirm(*guess) for guess in zip(columns, kinds, counts, strict=True)]


def _count(cells: pl.Expr, kind: str) -> pl.Expr:
    """Among numbers, the cells that are not plain ones. Among text, the marks for a missing value."""
    if kind == "number":
        return cells.count() - cells.cast(pl.Float64, strict=False).is_finite().sum()
    return cells.str.contains(_MISSING).sum()


def _confirm(cells: pl.Series, kind: str, count: int) -> tuple[str, int]:
    """Holds the whole column to the type that its first cells have."""
    if kind == "number" and count:
        rest = cells.filter(~cells.str.contains(NUMBER))
        if rest.str.to_lowercase().is_in(list(NO_NUMBER)).all():
            return "number", len(rest)
        count = int(rest.str.contains(_MISSING).sum())
    elif kind != "date":
        return kind, count
    return "date" if _all_dates(cells) else "text", count


def _all_dates(cells: pl.Series) -> bool:
    if _inspect(cells.drop_nulls().head(FEW).to_list())[0] == "text":
        return False
    # Dates of one spelling differ only in their digits, so one stands for them all.
    spellings = cells.unique().str.replace_many(list("023456789"), ["1"] * 9).unique()
    return _inspect(spellings.to_list())[0] == "date"


def _not_plain_numbers(cells: pl.Series) -> pl.Series:
    values = cells.cast(pl.Float64, strict=False)
    return cells.filter(cells.is_not_null() & ~values.is_finite().fill_null(False))
