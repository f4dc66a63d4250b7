"""Data frames and Parquet, whose columns come with types."""

import io

import numpy as np
import polars as pl

from stanward_core.errors import InputError
from stanward_core.tables.cells import trimmed
from stanward_core.tables.layout import without_empty_rows
from stanward_core.tables.source import Source, check_names, check_size
from stanward_core.tables.table import Table


def read_parquet(content: bytes) -> Table:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError("The Parquet file is damaged, or has two columns of one name.") from None
    return table_from_frame(frame)


def table_from_frame(frame: pl.DataFrame) -> Table:
    check_size(frame.height, frame.width)
    names = [" ".join(name.split()) or f"column {at}" for at, name in enumerate(frame.columns, 1)]
    check_names(names)
    cells = {
        name: _plain(column.alias(name)).alias(name)
        for name, column in zip(names, frame.iter_columns(), strict=True)
    }
    return without_empty_rows(Table.of(Source(cells, np.arange(1, frame.height + 1))))


def _plain(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if kind.is_nested() or kind == pl.Object:
        raise InputError(f"Column '{column.name}' holds lists or objects, not values.", column=column.name)
    if kind == pl.Float64:
        return column.fill_nan(None)
    if kind.is_float() or kind.is_decimal():
        # By way of text, so that a 32-bit 0.1 is 0.1.
        return column.cast(pl.String).cast(pl.Float64).fill_nan(None)
    if kind.is_integer() and (whole := column.cast(pl.Int64, strict=False)).count() == column.count():
        return whole
    if kind == pl.Duration:
        return column.dt.total_milliseconds() / 86_400_000
    try:
        text = column.cast(pl.String).to_frame("cell").select(trimmed(pl.col("cell"))).to_series()
    except pl.exceptions.PolarsError:
        text = None
    if text is None or text.str.contains("\x00", literal=True).any():
        raise InputError(f"Column '{column.name}' holds bytes that are not text.", column=column.name)
    return text
