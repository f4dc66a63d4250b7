"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from typing import IO

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stanward_core import limits
from stanward_core.errors import InputError, LimitError
from stanward_core.tables.cells import cell_text, name_key
from stanward_core.tables.layout import SAMPLE_ROWS, find_header, table_from_grid
from stanward_core.tables.source import check_size
from stanward_core.tables.table import Table

_COLUMN = re.compile(rb' r=["\']([A-Za-z]+)')
_ROW = re.compile(rb' r=["\'][A-Za-z]*([0-9]{1,12})')
_BLOCK = 2**22
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


def read_workbook(content: bytes, sheet: str | None) -> Table:
    try:
        _check_package(content)
        chosen = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), sheet)
        grid = [[cell_text(value) for value in row] for row in chosen.to_python(skip_empty_area=False)]
        merged = chosen.merged_cell_ranges or []
    except _DAMAGE:
        raise InputError("The file is a damaged workbook, or a ZIP archive that is no workbook.") from None
    above = find_header(grid[:SAMPLE_ROWS])
    # A cell merged down over several rows, often a patient's id, is shown on each of them.
    for (top, left), (bottom, _) in merged:
        if above < top < len(grid) and left < len(grid[top]):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    schema = {str(position): pl.String for position in range(len(grid[above]))}
    return table_from_grid(grid[above], pl.DataFrame(grid[above + 1 :], schema, orient="row"), above)


def _check_package(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        if "xl/workbook.xml" not in package.namelist():
            raise InputError("The file is a ZIP archive but no XLSX workbook. Unpack it, or save it as XLSX.")
        if sum(part.file_size for part in package.infolist()) > limits.UNPACKED_BYTES:
            raise LimitError(f"The workbook unpacks to more than {limits.UNPACKED_BYTES:,} bytes, the limit.")
        for part in package.infolist():
            if "worksheets/" in part.filename:
                with package.open(part) as sheet:
                    check_size(*_extent(sheet))


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """The reader allocates the whole rectangle, so one stray cell in a far corner could take all memory."""
    rows = columns = 0
    block = b""
    while more := sheet.read(_BLOCK):
        block = block[-32:] + more
        rows = max(rows, *map(int, set(_ROW.findall(block))), 0)
        for letters in set(_COLUMN.findall(block)):
            places = enumerate(reversed(letters[:8].upper()))
            columns = max(columns, sum((letter - ord("A") + 1) * 26**place for place, letter in places))
    return rows, columns


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        for sheet in sheets:
            if name_key(sheet.name) == name_key(wanted):
                return workbook.get_sheet_by_name(sheet.name)
        names = ", ".join(f"'{sheet.name}'" for sheet in sheets)
        raise InputError(f"The workbook has no sheet '{wanted}'. Its sheets are {names}.")
    shown = [workbook.get_sheet_by_name(s.name) for s in sheets if s.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in shown if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if not tables:
        raise InputError("The workbook is empty.")
    if len(tables) > 1:
        names = ", ".join(f"'{sheet.name}'" for sheet in tables)
        raise InputError(f"The workbook has tables on several sheets: {names}. Choose one with `sheet`.")
    return tables[0]
