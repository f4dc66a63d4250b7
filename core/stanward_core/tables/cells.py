"""What a single cell or column name means."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

import numpy as np
import polars as pl

from stanward_core.arrays import Ints

SPACES = " \t\r\n\x0b\x0c\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
EXCEL_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv")
MISSING = frozenset({"na", "n/a", "n.a.", "<na>", ".", "nan", "nat", "null", "\\n", *EXCEL_ERRORS})
# Among numbers these mean no value. Among categories they may be real: a negative test, no treatment.
MISSING_NUMBER = frozenset({"-", "--", "\u2013", "\u2014", "?", "none", "missing", "unknown"})
NO_NUMBER = MISSING | MISSING_NUMBER

# Up to this many cells, Python is quicker than the fixed cost of a polars query.
FEW = 256

_PLAIN_NUMBER = re.compile(r"[+-]?(\d{1,40}([.,]\d{0,40})?|[.,]\d{1,40})", re.ASCII)


def name_key(name: str) -> str:
    """Equal for spellings that differ only by letter case, spacing or the encoding of accents."""
    return " ".join(unicodedata.normalize("NFKC", name).strip(SPACES).casefold().split())


def category_key(value: str | float) -> str:
    """Like `name_key`, and equal for every spelling of one number, and with or without a full stop."""
    key = name_key(cell_text(value) or "")
    signed = key.replace("\u2212", "-")
    if _PLAIN_NUMBER.fullmatch(signed):
        digits = f"{Decimal(signed.replace(',', '.')):f}"
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


def is_missing(cell: str | None) -> bool:
    return cell is None or cell.casefold() in MISSING


def cell_text(value: object) -> str | None:
    """A typed value as a person would have typed it. None where it is empty."""
    if isinstance(value, str):
        return value.strip(SPACES) or None
    if value is None:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if value != value:
            return None
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else repr(float(value))
    return value.isoformat() if isinstance(value, date) else str(value)


def has_fraction(values: Iterable[object]) -> bool:
    return any(isinstance(value, float) and value % 1 > 0 for value in values)


def trim(frame: pl.DataFrame) -> pl.DataFrame:
    """Columns of text without spaces around their cells, and null where nothing is left."""
    stripped = frame.select(pl.all().str.strip_chars(SPACES))
    has_empty = stripped.select((pl.all() == "").any()).row(0)
    empty = [pl.nth(position) for position, found in enumerate(has_empty) if found]
    return stripped.with_columns(pl.when(cells != "").then(cells) for cells in empty)


def factorise(cells: pl.Series) -> tuple[list[str], Ints]:
    """The distinct texts, sorted, and each cell's index into them (-1 where it is empty)."""
    if len(cells) <= FEW:
        texts = [cell_text(value) for value in cells.to_list()]
        return _index(texts)
    if cells.dtype == pl.String:
        distinct = cells.drop_nulls().unique().sort()
        codes = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
        return distinct.to_list(), codes.to_numpy()
    values = cells.drop_nulls().unique().sort()
    labels, order = _index([cell_text(value) for value in values.to_list()])
    position = cells.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    return labels, np.append(order, -1)[position]


def _index(texts: list[str | None]) -> tuple[list[str], Ints]:
    labels = sorted({text for text in texts if text is not None})
    codes: dict[str | None, int] = {label: code for code, label in enumerate(labels)}
    return labels, np.array([codes.get(text, -1) for text in texts], dtype=np.int64)


def spell_out(labels: Iterable[str | None], codes: Ints) -> pl.Series:
    """The reverse of `factorise`."""
    choices = [*labels, None]
    if len(codes) <= FEW:
        return pl.Series("cell", [choices[code] for code in codes.tolist()], pl.String)
    return pl.Series("cell", choices, pl.String).gather(codes % len(choices))
