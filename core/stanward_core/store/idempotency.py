"""Idempotency keys: a repeated request gets what the first one made.

The key is stored in the transaction that stores the job or dataset. Of two requests that race, the
primary key rolls the second back.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, insert, select
from sqlalchemy.exc import IntegrityError

from stanward_core.errors import ConflictError, InputError
from stanward_core.store.database import Database
from stanward_core.store.jobs import QueueFullError
from stanward_core.store.models import IdempotencyKey

_EARLIER = select(IdempotencyKey).where(
    IdempotencyKey.owner == bindparam("owner"), IdempotencyKey.key == bindparam("key")
)
_INSERT = insert(IdempotencyKey)


@dataclass(frozen=True)
class Ticket:
    owner: str
    key: str
    fingerprint: str

    def earlier(self, connection: Connection) -> str | None:
        """The id of what an earlier request with this key made."""
        row = connection.execute(_EARLIER, {"owner": self.owner, "key": self.key}).first()
        if row is None:
            return None
        if row.fingerprint != self.fingerprint:
            raise InputError("This Idempotency-Key was first sent with another request. Use a new key.")
        return row.job_id or row.dataset_id

    def record(
        self, connection: Connection, *, job_id: str | None = None, dataset_id: str | None = None
    ) -> None:
        connection.execute(_INSERT, {**vars(self), "job_id": job_id, "dataset_id": dataset_id})


def write_once(database: Database, ticket: Ticket | None, write: Callable[[Connection], str]) -> str:
    """Runs `write` in a transaction, and returns its id or that of a twin request that got there first."""
    try:
        with database.engine.begin() as connection:
            return write(connection)
    except (IntegrityError, QueueFullError) as error:
        with database.reader() as connection:
            if ticket and (earlier := ticket.earlier(connection)):
                return earlier
        if isinstance(error, IntegrityError):
            raise ConflictError("A dataset or a fit that this request uses has just been erased.") from None
        raise
