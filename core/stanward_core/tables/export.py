"""Result tables as files."""

import codecs
import io
import re

import polars as pl

_FORMULA = r"^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"
_SIGNED_NUMBER = r"^-[0-9]+([.,][0-9]+)?$"


def to_csv(frame: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    columns = [
        _as_text(pl.nth(position).cast(pl.String))
        if kind in (pl.String, pl.Categorical, pl.Enum)
        else pl.nth(position)
        for position, kind in enumerate(frame.dtypes)
    ]
    safe = frame.select(column.alias(str(position)) for position, column in enumerate(columns))
    names = ["'" + name if re.match(_FORMULA, name) else name for name in frame.columns]
    header = ",".join(_quoted(name) if re.search(r'[,;"\t\r\n]', name) else name for name in names)
    # Text is always quoted: a spreadsheet that splits on semicolons would else find new cells in it.
    content = f"{header}\n{safe.write_csv(include_header=False, quote_style='non_numeric')}".encode()
    # Excel needs the mark to read accents, but it gets in the way of programs, so plain files have none.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def _as_text(cells: pl.Expr) -> pl.Expr:
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return pl.when(is_formula).then("'" + cells).otherwise(cells)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def to_parquet(frame: pl.DataFrame) -> bytes:
    output = io.BytesIO()
    frame.write_parquet(output)
    return output.getvalue()
