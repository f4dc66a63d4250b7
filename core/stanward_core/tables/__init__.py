"""Study files in, one kind of table out, whatever saved them."""

from stanward_core.tables.cells import category_key, name_key
from stanward_core.tables.export import to_csv, to_parquet
from stanward_core.tables.reading import read_table
from stanward_core.tables.records import table_from_rows
from stanward_core.tables.stored import dump_table, load_table
from stanward_core.tables.table import Table
from stanward_core.tables.typed import table_from_frame

__all__ = [
    "Table",
    "category_key",
    "dump_table",
    "load_table",
    "name_key",
    "read_table",
    "table_from_frame",
    "table_from_rows",
    "to_csv",
    "to_parquet",
]
