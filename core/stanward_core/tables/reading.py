"""From a file's bytes to a table. The content tells the format: names and media types are unreliable."""

import re

from bs4.dammit import UnicodeDammit

from stanward_core.errors import InputError
from stanward_core.tables.delimited import read_delimited
from stanward_core.tables.records import read_json
from stanward_core.tables.table import Table
from stanward_core.tables.typed import parquet_size, read_parquet
from stanward_core.tables.workbook import read_workbook

_FORMATS = "CSV, TSV, XLSX, Parquet or JSON"
_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook",
    b"\x1f\x8b": "compressed with gzip, or an R data file",
    b"%PDF": "a PDF",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
}
_JSON = re.compile(r'\s*((//|```).*\s+)?(\{\s*["}]|\[\s*([{\[\]]|$))')


def read_table(content: bytes, *, sheet: str | None = None) -> Table:
    if not content:
        raise InputError("The file is empty.")
    if content.startswith(_ZIP):
        table = read_workbook(content, sheet)
    elif sheet is not None:
        raise InputError("`sheet` was given, but the file is not an XLSX workbook.")
    elif _is_parquet(content):
        table = read_parquet(content)
    else:
        text = _text(content)
        table = read_json(text) if _JSON.match(text[:1000]) else read_delimited(text)
    if not table.height:
        raise InputError("The file has no rows of data below its header.")
    return table


def unpacks_within(content: bytes, size: int) -> bool:
    """Whether a file is sure to hold about `size` bytes at most. A small workbook may span many cells."""
    if content.startswith(_ZIP):
        return False
    return (parquet_size(content) if _is_parquet(content) else len(content)) <= size


def _is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\x00" in content)


def _text(content: bytes) -> str:
    for start, what in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(f"The file is {what}. Save it as {_FORMATS}.")
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\x00" in text:
        raise InputError(
            f"The file holds NUL bytes, so it is not {_FORMATS}. If it is text, save it as UTF-8."
        )
    return text
