"""Data frames and Parquet, whose columns come with types."""

import io

import numpy as np
import polars as pl

from stanward_core.errors import InputError
from stanward_core.tables.cells import trim
from stanward_core.tables.layout import without_empty_rows
from stanward_core.tables.source import BYTES_PER_CELL, Source, check_names, check_size, check_unpacked
from stanward_core.tables.table import Table

_TEXT_TYPES = (pl.String, pl.Binary, pl.Categorical, pl.Enum)


def read_parquet(content: bytes) -> Table:
    # Slow to import, and only needed here: polars does not show a file's unpacked size.
    import pyarrow
    import pyarrow.parquet

    try:
        about = pyarrow.parquet.read_metadata(io.BytesIO(content))
        groups = [about.row_group(group) for group in range(about.num_row_groups)]
        check_size(max(about.num_rows, sum(group.num_rows for group in groups)), about.num_columns)
        check_unpacked(sum(group.total_byte_size for group in groups))
        check_names(about.schema.to_arrow_schema().names)
        for name, kind in pl.read_parquet_schema(io.BytesIO(content)).items():
            _check_flat(name, kind)
        frame = pl.read_parquet(io.BytesIO(content))
        # Parquet stores a repeated text once.
        texts = [column.alias("cell") for column in frame.iter_columns() if column.dtype in _TEXT_TYPES]
        check_unpacked(sum(int(_byte_lengths(column).cast(pl.Int64).sum()) for column in texts))
        return table_from_frame(frame)
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        pyarrow.ArrowException,
        OSError,
        ValueError,
    ):
        raise InputError("The Parquet file is damaged or cut short.") from None


def parquet_size(content: bytes) -> int:
    """About how many bytes the file unpacks to, by its footer."""
    import pyarrow.parquet

    try:
        about = pyarrow.parquet.read_metadata(io.BytesIO(content))
    except (pyarrow.ArrowException, OSError, ValueError):
        return len(content)  # `read_parquet` refuses it as quickly.
    groups = map(about.row_group, range(about.num_row_groups))
    return sum(each.total_byte_size + BYTES_PER_CELL * each.num_rows * about.num_columns for each in groups)


def _byte_lengths(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.len_bytes()
    return column.bin.size() if column.dtype == pl.Binary else column.cat.len_bytes()


def _check_flat(name: str, kind: pl.DataType) -> None:
    if kind.is_nested() or kind == pl.Object:
        raise InputError(f"Column '{name}' holds lists or objects, not values.", column=name)


def table_from_frame(frame: pl.DataFrame) -> Table:
    check_size(frame.height, frame.width)
    names = [" ".join(name.split()) or f"column {at}" for at, name in enumerate(frame.columns, 1)]
    check_names(names)
    cells = {name: _plain(name, cells.alias("cell")) for name, cells in zip(names, frame, strict=True)}
    return without_empty_rows(Table.of(Source(cells, np.arange(1, frame.height + 1))))


def _plain(name: str, column: pl.Series) -> pl.Series:
    kind = column.dtype
    _check_flat(name, kind)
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
        text = trim(column.cast(pl.String).to_frame()).to_series()
    except pl.exceptions.PolarsError:
        text = None
    if text is None or text.str.contains("\x00", literal=True).any():
        raise InputError(f"Column '{name}' holds bytes that are not text.", column=name)
    return text
