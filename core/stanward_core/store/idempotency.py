"""Idempotency keys: a repeated request gets what the first one made.

The key is stored in the transaction that stores the job or dataset. Of two requests that race, the
primary key rolls the second back.
"""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, insert, select

from stanward_core.errors import InputError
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
