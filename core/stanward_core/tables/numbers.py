"""Numbers written with a decimal point or a decimal comma, with or without thousands separators.

`1,234` and `1.234` each have two meanings. The other cells of the column decide, then the other
columns of the file. Where they do not, the cell is marked as ambiguous, never guessed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from stanward_core.arrays import Flags, Floats
from stanward_core.tables.cells import FEW

_GROUPING_SPACE = r"^[+-]?[0-9]{1,3}([\s'\u2019][0-9]{3})+([.,][0-9]*)?$"
_HUNDREDS = r"^[+-]?[1-9][0-9]{2}$"
_TWO_CODES = r"^([1-9][0-9]?),([1-9][0-9]?)$"
_MORE_CODES = r"^([0-9]{1,2},){2,}[0-9]{1,2}$"
_OTHER = {".": ",", ",": "."}
_SAMPLE = 2_000


def _either(mark: str) -> str:
    return rf"^[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"


def _fraction(mark: str) -> str:
    return rf"^[+-]?([0-9]+[{mark}][0-9]*|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"


def _grouped(mark: str) -> str:
    return rf"^[+-]?[1-9][0-9]{{0,2}}(([{mark}][0-9]{{2}})*[{mark}][0-9]{{3}})+([{_OTHER[mark]}][0-9]*)?$"


@dataclass(frozen=True)
class Numbers:
    values: Floats
    unread: Flags
    """Cells that hold something, but no finite number. Their values are NaN."""
    ambiguous: Flags
    """Those of them that could be either of two numbers."""

    def take(self, indices: np.ndarray) -> "Numbers":
        return Numbers(self.values[indices], self.unread[indices], self.ambiguous[indices])


def read_numbers(
    cells: pl.Series, separator: str | None, file_marks: Callable[[], str], is_pointed: bool
) -> Numbers:
    """`separator` is None unless the cells come from delimited text. `file_marks` is asked only in doubt."""
    nowhere = np.zeros(len(cells), dtype=bool)
    if cells.dtype != pl.String:
        values = cells.to_numpy().astype(np.float64)
        infinite = np.isinf(values)
        values[infinite] = np.nan
        return Numbers(values, infinite, nowhere)

    values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    filled = cells.is_not_null().to_numpy() if cells.null_count() else ~nowhere
    unread = filled & ~np.isfinite(values)
    ambiguous = nowhere
    if _has_digits(cells, unread) or (not is_pointed and _points_in_doubt(cells)):
        values, ambiguous = _read_marked(cells, separator, file_marks, "." if is_pointed else "")
        unread = filled & ~np.isfinite(values)
    values[unread] = np.nan
    return Numbers(values, unread, ambiguous)


def decimal_marks(columns: Iterable[pl.Series]) -> str:
    """The marks that some column of numbers uses, beyond doubt, before decimals."""
    texts = [cells for cells in columns if cells.dtype == pl.String and _may_have_marks(cells)]
    if not texts:
        return ""
    frame = pl.DataFrame({str(position): cells for position, cells in enumerate(texts)})
    sample = frame.gather_every(frame.height // _SAMPLE + 1)
    cells = pl.all()
    numeric = cells.str.contains(r"^[+\-\u2212]?[0-9.,\s]*[0-9]$").sum() * 2 > cells.count()
    return "".join(mark for mark in ".," if any(sample.select(numeric & _shows(cells, mark)).row(0)))


def _may_have_marks(cells: pl.Series) -> bool:
    return len(cells) > FEW or any("." in cell or "," in cell for cell in cells.to_list() if cell)


def _shows(cells: pl.Expr, mark: str) -> pl.Expr:
    """Whether some cell can only be read with `mark` as the decimal mark."""
    fits = cells.str.contains(_fraction(mark)) | cells.str.contains(_grouped(_OTHER[mark]))
    shows = (fits & ~cells.str.contains(_either(".,"))).any()
    return shows & ~_could_list_answers(cells) if mark == "," else shows


def _could_list_answers(cells: pl.Expr) -> pl.Expr:
    """`1,2` may be two answers to one question. Those come in rising order, or now and then in threes.

    A column whose pairs all end in 5, 25 or 75 holds halves and quarters.
    """
    first, second = (cells.str.extract(_TWO_CODES, group).cast(pl.Int8) for group in (1, 2))
    has_other_marks = (cells.str.contains("[,.]") & ~(first < second).fill_null(False)).any()
    return (~has_other_marks & ~second.is_in([5, 25, 75]).all()) | cells.str.contains(_MORE_CODES).any()


def _has_digits(cells: pl.Series, where: Flags) -> bool:
    return bool(where.any() and cells.filter(where).str.contains("[0-9]").any())


def _points_in_doubt(cells: pl.Series) -> bool:
    """Whether the column has points, and every one of them could separate thousands."""
    for part in (cells.head(_SAMPLE), cells):
        pointed = part.filter(part.str.contains(".", literal=True))
        if len(pointed) and not (pointed.str.contains(_either(".")) | (pointed == ".")).all():
            return False
    return bool((pointed != ".").any())


def _read_marked(
    cells: pl.Series, separator: str | None, file_marks: Callable[[], str], shown: str
) -> tuple[Floats, Flags]:
    """The values, and which are ambiguous. `shown` holds marks already known to come before decimals."""
    cell = pl.col("cell")
    frame = cells.to_frame("cell")
    if cells.str.contains(r"[^0-9.,+\-A-Za-z/]").any():
        frame = frame.select(cell.str.replace("^[\u2212\u2013]", "-")).select(
            pl.when(cell.str.contains(_GROUPING_SPACE))
            .then(cell.str.replace_all(r"[\s'\u2019]", ""))
            .otherwise(cell)
        )
    text = frame.to_series()
    values = text.cast(pl.Float64, strict=False).to_numpy(writable=True)
    commas = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    has = {mark: _flags(text.str.contains(mark, literal=True)) for mark in ".,"}
    values[has[","]] = commas[has[","]]

    either, groups = {}, ""
    for mark in ".,":
        either[mark] = _flags(text.str.contains(_either(mark))) if has[mark].any() else has[mark]
        if (has[mark] & ~either[mark] & np.isfinite(values)).any():
            shown += mark
    for mark in ".,":
        rest = np.flatnonzero(has[mark] & np.isnan(values))
        grouped = rest[_flags(text.gather(rest).str.contains(_grouped(mark)))] if len(rest) else rest
        if len(grouped):
            groups += mark
            values[grouped] = _ungroup(text.gather(grouped), mark)

    ambiguous = np.zeros(len(text), dtype=bool)
    for mark in ".,":
        doubtful = either[mark]
        if not doubtful.any():
            continue
        if shown or groups:
            is_decimal = _by_column(mark, shown, groups)
        else:
            is_decimal = _by_file(mark, separator, file_marks(), bool(text.str.contains(_HUNDREDS).any()))
        if is_decimal is None:
            values[doubtful] = np.nan
            ambiguous |= doubtful
        elif not is_decimal:
            values[doubtful] = _ungroup(text.filter(doubtful), mark)
    return values, ambiguous


def _by_column(mark: str, shown: str, groups: str) -> bool | None:
    """Whether `mark` is the decimal mark, given those that the column shows before decimals and in groups."""
    if mark in groups:
        return None if mark in shown else False
    return True if mark in shown or _OTHER[mark] in groups else None


def _by_file(mark: str, separator: str | None, marks: str, has_hundreds: bool) -> bool | None:
    """Whether `mark` is the decimal mark. Counts in the thousands nearly always come with some hundreds."""
    if marks == "," and has_hundreds and separator != ";" and "," in (mark, separator):
        return None  # The other column's commas may still join codes, and the signs disagree.
    if marks == mark:
        return True
    if marks == _OTHER[mark]:
        return False if has_hundreds or (mark == "," == separator) else None
    if mark == "." and (separator in (",", None) or (separator != ";" and not has_hundreds)):
        return True
    return None


def _ungroup(text: pl.Series, mark: str) -> Floats:
    bare = text.str.replace_all(mark, "", literal=True).str.replace(",", ".", literal=True)
    return bare.cast(pl.Float64).to_numpy()


def _flags(matches: pl.Series) -> Flags:
    return (matches.fill_null(False) if matches.null_count() else matches).to_numpy()
