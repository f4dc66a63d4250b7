"""Measuring a workbook before it is read.

The reader allocates a sheet's whole rectangle and copies a shared text into each cell, so a small file
with one stray cell in a far corner could take all memory.
"""

import io
import re
import zipfile
from collections.abc import Iterator

import numpy as np

from stanward_core import limits
from stanward_core.errors import InputError, LimitError
from stanward_core.tables.source import check_size, check_unpacked

# A cell that is only formatted closes its own tag, and takes no room.
_COLUMN = re.compile(rb""" r=["']([A-Za-z]+)[^<>/]*>""")
_ROW = re.compile(rb""" r=["'][A-Za-z]+([0-9]{1,12})[^<>/]*>""")
_SHARED_TEXT = re.compile(rb""" t=["']s["'][^<>]*>\s*<[\w:]+>([0-9]{1,9})<""")
_BLOCK = 2**22


def check_package(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        names = package.namelist()
        if "xl/workbook.xml" not in names:
            raise InputError("The file is a ZIP archive but no XLSX workbook. Unpack it, or save it as XLSX.")
        check_unpacked(sum(part.file_size for part in package.infolist()))
        shared = package.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in names else b""
        lengths = np.diff([0, *(end.end() for end in re.finditer(rb"</(\w+:)?si>", shared)), len(shared)])
        del shared

        cells = text = 0
        for name in (name for name in names if "worksheets/" in name):
            rows = columns = 0
            for block in _blocks(package, name):
                rows = max([rows, *map(int, set(_ROW.findall(block)))])
                columns = max([columns, *map(_column_number, set(_COLUMN.findall(block)))])
                text += int(lengths.take(list(map(int, _SHARED_TEXT.findall(block))), mode="clip").sum())
                check_size(rows, columns)
                check_unpacked(text)
                _check_cells(cells + rows * columns)
            cells += rows * columns


def _check_cells(cells: int) -> None:
    if cells > limits.WORKBOOK_CELLS:
        raise LimitError(
            f"The workbook's sheets span more than {limits.WORKBOOK_CELLS:,} cells, which is the limit. "
            "Delete any stray cells far from the table, or save the table as CSV."
        )


def _blocks(package: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """They overlap, so that no cell is cut in two."""
    block = b""
    with package.open(name) as part:
        while more := part.read(_BLOCK):
            block = block[-256:] + more
            yield block


def _column_number(letters: bytes) -> int:
    places = enumerate(reversed(letters[:8].upper()))
    return sum((letter - ord("A") + 1) * 26**place for place, letter in places)
