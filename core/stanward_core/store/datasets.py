"""Storing and describing datasets."""

from typing import Any, Literal

from sqlalchemy import Connection, bindparam, insert, select

from stanward_core.store.listing import Record, find, newest_first
from stanward_core.store.models import Dataset, new_id
from stanward_core.tables import Table, dump_table

Source = Literal["upload", "inline", "split"]

_SUMMARY = select(
    Dataset.id, Dataset.name, Dataset.source, Dataset.parent_id, Dataset.created_at, Dataset.description
)
_ONE = _SUMMARY.where(Dataset.id == bindparam("id"), Dataset.owner == bindparam("owner"))
_INSERT = insert(Dataset)


def new_dataset(
    owner: str, table: Table, source: Source, name: str | None = None, parent_id: str | None = None
) -> dict[str, Any]:
    """The row to store. It is made apart from `add_datasets`, so that no transaction waits for it."""
    description = {
        "rows": table.height,
        "rows_read": table.rows_read,
        "dropped": [dropped.model_dump() for dropped in table.dropped],
        "columns": table.describe(),
    }
    return {
        "id": new_id(),
        "owner": owner,
        "name": name,
        "source": source,
        "parent_id": parent_id,
        "description": description,
        "content": dump_table(table),
    }


def add_datasets(connection: Connection, datasets: list[dict[str, Any]]) -> None:
    for dataset in datasets:
        connection.execute(_INSERT, dataset)


def find_dataset(connection: Connection, owner: str, dataset_id: str) -> Record:
    return find(connection, _ONE, owner, dataset_id, "dataset")


def list_datasets(
    connection: Connection, owner: str, source: Source | None, cursor: str | None, limit: int
) -> tuple[list[Record], str | None]:
    query = _SUMMARY.where(Dataset.owner == owner)
    if source:
        query = query.where(Dataset.source == source)
    return newest_first(connection, Dataset, query, cursor, limit)
