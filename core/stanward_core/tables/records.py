"""JSON rows."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import polars as pl

from stanward_core import limits
from stanward_core.errors import InputError
from stanward_core.json_text import parse_documents
from stanward_core.tables.cells import cell_text, has_fraction, name_key
from stanward_core.tables.layout import without_empty_rows
from stanward_core.tables.source import Source, check_names, check_size
from stanward_core.tables.table import Table

_EXACT_INTEGERS = 2**53
_NOT_ROWS = 'JSON data must be a list of rows such as [{"patient": "A", "day": 0}], or {"rows": [...]}.'


def read_json(text: str) -> Table:
    """A list of rows, an object that holds one, or one row on each line."""
    documents = parse_documents(text, limits.JSON_FILE_VALUES)
    rows = documents[0] if len(documents) == 1 else documents
    if isinstance(rows, dict):
        lists = [value for value in rows.values() if isinstance(value, list)]
        rows = lists[0] if len(lists) == 1 else [rows]
    return table_from_rows(rows)


def table_from_rows(rows: Sequence[Mapping[str, object]]) -> Table:
    """Rows may lack keys, spell them in another letter case, and mix text with numbers in a column."""
    if not isinstance(rows, list | tuple) or not all(isinstance(row, dict) for row in rows):
        raise InputError(_NOT_ROWS)
    keys = dict.fromkeys(chain.from_iterable(rows))
    if not keys:
        raise InputError("The data has no rows.")
    check_size(len(rows), len(keys))
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(name_key(key), []).append(key)
    names = [" ".join(same[0].split()) or f"column {at}" for at, same in enumerate(spellings.values(), 1)]
    check_names(names)
    values = {name: _values(rows, same) for name, same in zip(names, spellings.values(), strict=True)}
    cells = {name: _column(name, column) for name, column in values.items()}
    pointed = [name for name in names if cells[name].dtype == pl.String and has_fraction(values[name])]
    return without_empty_rows(Table.of(Source(cells, np.arange(1, len(rows) + 1), pointed=pointed)))


def _values(rows: Sequence[Mapping[str, object]], spellings: list[str]) -> list[object]:
    if len(spellings) == 1:
        key = spellings[0]
        return [row.get(key) for row in rows]
    values = []
    for row in rows:
        present = [key for key in spellings if key in row]
        if len(present) > 1:
            check_names(row)
        values.append(row[present[0]] if present else None)
    return values


def _column(name: str, values: list) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} and not (
        int in kinds and any(value is not None and abs(value) > _EXACT_INTEGERS for value in values)
    ):
        if kinds == {int}:
            return pl.Series(name, values, pl.Int64)
        return pl.Series(name, np.array(values, dtype=np.float64), nan_to_null=True)
    if kinds & {list, dict}:
        row = next(row for row, value in enumerate(values, 1) if isinstance(value, list | dict))
        raise InputError(
            f"Column '{name}', row {row}: a cell holds a list or an object. {_NOT_ROWS}", column=name, row=row
        )
    texts = [cell_text(value) for value in values]
    if "\x00" in "".join(filter(None, texts)):
        raise InputError(f"Column '{name}' holds a NUL character, which is not text.", column=name)
    return pl.Series(name, texts, pl.String)
