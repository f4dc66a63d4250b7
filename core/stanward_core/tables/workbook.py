"""Excel workbooks."""

import io
import zipfile
import zlib

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stanward_core.errors import InputError
from stanward_core.tables.cells import cell_text, has_fraction, name_key
from stanward_core.tables.layout import SAMPLE_ROWS, find_header, table_from_grid
from stanward_core.tables.table import Table
from stanward_core.tables.workbook_size import check_package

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
        check_package(content)
        chosen = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), sheet)
        values = chosen.to_python(skip_empty_area=False)
        merged = chosen.merged_cell_ranges or []
    except _DAMAGE:
        raise InputError("The file is a damaged workbook, or a ZIP archive that is no workbook.") from None
    fractions = [at for at, column in enumerate(zip(*values, strict=True)) if has_fraction(column)]
    grid = [[cell_text(value) for value in row] for row in values]
    above = find_header(grid[:SAMPLE_ROWS])
    # A cell merged down over several rows, often a patient's id, is shown on each of them.
    for (top, left), (bottom, _) in merged:
        if above < top < len(grid) and left < len(grid[top]):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    schema = {str(position): pl.String for position in range(len(grid[above]))}
    body = pl.DataFrame(grid[above + 1 :], schema, orient="row")
    return table_from_grid(grid[above], body, above, fractions=fractions)


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=True)


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        for sheet in sheets:
            if name_key(sheet.name) == name_key(wanted):
                return _load(workbook, sheet.name)
        names = ", ".join(f"'{sheet.name}'" for sheet in sheets)
        raise InputError(f"The workbook has no sheet '{wanted}'. Its sheets are {names}.")
    shown = [_load(workbook, sheet.name) for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in shown if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if not tables:
        raise InputError("The workbook is empty.")
    if len(tables) > 1:
        names = ", ".join(f"'{sheet.name}'" for sheet in tables)
        raise InputError(f"The workbook has tables on several sheets: {names}. Choose one with `sheet`.")
    return tables[0]
