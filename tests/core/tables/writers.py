"""Saving rows as other programs do, with none of the code under test."""

import csv
import io
import json

import pyarrow
import pyarrow.parquet
import xlsxwriter


def as_csv(
    rows, *, separator=",", decimal=".", encoding="utf-8", newline="\n", quote_all=False, missing="", pad="",
    above=(), below=(),
):  # fmt: skip
    def cell(value):
        if value is None:
            return missing
        text = repr(value).replace(".", decimal) if isinstance(value, float) else str(value)
        return f"{pad}{text}{pad}"

    output = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    writer = csv.writer(output, delimiter=separator, lineterminator=newline, quoting=quoting)
    writer.writerows([*above, map(cell, rows[0]), *(map(cell, row.values()) for row in rows), *below])
    return output.getvalue().encode(encoding)


def as_xlsx(rows, *, above=(), below=()):
    return workbook(data=[*above, list(rows[0]), *(list(row.values()) for row in rows), *below])


def workbook(edit=None, **sheets):
    output = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False, "default_date_format": "dd/mm/yy"}
    with xlsxwriter.Workbook(output, options | {"in_memory": True}) as book:
        for name, grid in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(grid):
                sheet.write_row(index, 0, row)
        if edit:
            edit(book, sheet)
    return output.getvalue()


def as_parquet(rows):
    output = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), output)
    return output.getvalue()


def as_json(rows):
    return json.dumps(rows, default=str).encode()


def as_json_lines(rows):
    return b"\n".join(map(as_json, rows))
