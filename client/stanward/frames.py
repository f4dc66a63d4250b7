"""Data frames to and from the bytes that travel. pandas and polars load only if they are used."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

Library = Literal["pandas", "polars"]
Frame = Any
"""A pandas or polars DataFrame."""


def library_of(data: object) -> Library | None:
    for library in ("pandas", "polars"):
        if library in sys.modules and isinstance(data, sys.modules[library].DataFrame):
            return library
    return None


def to_bytes(data: object) -> bytes:
    """A file is sent as it is, for the service to read: no id loses a leading zero on the way."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser().read_bytes()
    if isinstance(data, bytes):
        return data
    frame: Frame = data
    content = io.BytesIO()
    if library_of(frame) == "polars":
        frame.write_parquet(content)
    elif library_of(frame) == "pandas":
        _write_pandas(frame, content)
    else:
        raise TypeError(
            f"Data is a pandas or polars DataFrame, a path or a list of rows, not a {type(data).__name__}."
        )
    return content.getvalue()


def _write_pandas(frame: Frame, content: io.BytesIO) -> None:
    """Column by column, as `to_parquet` refuses one that holds both numbers and words."""
    import pandas as pd
    import pyarrow
    import pyarrow.parquet

    def column(cells: Any) -> Any:
        if pd.api.types.infer_dtype(cells) != "integer":  # Long ids would be rounded on the way.
            cells = cells.convert_dtypes()
        if cells.dtype.kind in "iufmM":  # Booleans go as text, to name categories as pandas spells them.
            with suppress(TypeError):  # Such as a sparse one.
                return pyarrow.array(cells)
        return pyarrow.array(cells.astype("string"))

    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    table = pyarrow.table([column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))
    pyarrow.parquet.write_table(table, content)


def from_parquet(content: bytes, library: Library) -> Frame:
    import polars as pl

    return _convert(pl.read_parquet(content), library)


def from_rows(rows: Sequence[Mapping[str, Any]], library: Library) -> Frame:
    import polars as pl

    return _convert(pl.DataFrame(rows, infer_schema_length=None), library)


def _convert(frame: Frame, library: Library) -> Frame:
    if library == "polars":
        return frame
    import pandas as pd

    # `to_pandas` would import pyarrow.
    return pd.DataFrame({column.name: column.to_numpy() for column in frame})
