"""Finding an owner's datasets and jobs, one at a time or in pages."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, Select, tuple_

from stanward_core.errors import StanwardError
from stanward_core.store.models import Dataset, Job

Record = Row[*tuple[Any, ...]]
_Query = Select[*tuple[Any, ...]]

CURSOR_PATTERN = r"^[0-9]{1,17}-[0-9a-f]{32}$"
_ID = re.compile(r"[0-9a-f]{32}")
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


class NotFoundError(StanwardError):
    """There is no such thing, or it is another owner's. The two must look the same."""

    def __init__(self, what: str, names: list[str] | None = None) -> None:
        known = "" if names is None else f" This job has: {', '.join(names) or 'none'}."
        super().__init__(f"There is no such {what}.{known}")


def find(connection: Connection, query: _Query, owner: str, item_id: str, what: str) -> Record:
    """The one row of a query that has the parameters `owner` and `id`."""
    row = (
        connection.execute(query, {"owner": owner, "id": item_id}).first() if _ID.fullmatch(item_id) else None
    )
    if row is None:
        raise NotFoundError(what)
    return row


def newest_first(
    connection: Connection, model: type[Dataset | Job], query: _Query, cursor: str | None, limit: int
) -> tuple[list[Record], str | None]:
    """A page and the next one's cursor. A cursor stays good while rows are added and erased."""
    if cursor:
        microseconds, _, last_id = cursor.partition("-")
        query = query.where(
            tuple_(model.created_at, model.id) < (_EPOCH + int(microseconds) * _MICROSECOND, last_id)
        )
    rows = list(connection.execute(query.order_by(model.created_at.desc(), model.id.desc()).limit(limit + 1)))
    if len(rows) <= limit:
        return rows, None
    last = rows[limit - 1]
    return rows[:limit], f"{(last.created_at - _EPOCH) // _MICROSECOND}-{last.id}"
