"""Data frames to and from the bytes that travel. pandas and polars load only if they are used."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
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
    if library_of(frame) == "polars":
        content = io.BytesIO()
        frame.write_parquet(content)
        return content.getvalue()
    if library_of(frame) == "pandas":
        # Parquet would need pyarrow, and refuses a column of both numbers and words.
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(named) if named else frame.copy(deep=False)
        for position, kind in enumerate(frame.dtypes):
            if kind.kind == "m":  # Durations become days, as they do from polars.
                frame.isetitem(position, frame.iloc[:, position].dt.total_seconds() / 86_400)
        # One empty cell makes pandas hold whole numbers as floats, which would send the id 7 as 7.0.
        return frame.convert_dtypes().to_csv(index=False).encode()
    raise TypeError(
        f"Data is a pandas or polars DataFrame, a path or a list of rows, not a {type(data).__name__}."
    )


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

    # `to_pandas` would need pyarrow.
    return pd.DataFrame({column.name: column.to_numpy() for column in frame})
