"""A table's stored form: Parquet, with the rest of what it knows in the metadata.

The last column is each row's number less its position, which seldom changes and so packs to nothing.
"""

import io
import json

import numpy as np
import polars as pl

from stanward_core.results import Dropped
from stanward_core.tables.source import Source
from stanward_core.tables.table import Table

_KEY = "stanward.table"
_VERSION = 1


def dump_table(table: Table) -> bytes:
    about = {
        "version": _VERSION,
        "columns": table.columns,
        "dropped": [entry.model_dump() for entry in table.dropped],
        "separator": table.source.separator,
        "decimal_marks": table.source.marks(),
        "pointed": table.source.pointed,
    }
    columns = [*map(table.cells, table.columns), pl.Series(table.rows - np.arange(table.height))]
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    output = io.BytesIO()
    frame.write_parquet(output, compression="lz4", statistics=False, metadata={_KEY: json.dumps(about)})
    return output.getvalue()


def load_table(content: bytes) -> Table:
    about = json.loads(pl.read_parquet_metadata(io.BytesIO(content))[_KEY])
    if about["version"] > _VERSION:
        raise RuntimeError("This dataset was stored by a later release of Stanward.")
    *columns, offsets = pl.read_parquet(io.BytesIO(content)).rechunk().iter_columns()
    cells = dict(zip(about["columns"], columns, strict=True))
    rows = offsets.to_numpy() + np.arange(len(offsets))
    source = Source(cells, rows, about["separator"], about["decimal_marks"], about["pointed"])
    return Table.of(source, (Dropped(**entry) for entry in about["dropped"]))
