"""A job's life cycle. Each step is one conditional UPDATE on the database's clock, so racing is safe."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from stanward_core.store.models import Job, Worker

_NOW = func.clock_timestamp()
_QUEUED = {"status": "queued", "stage": "queued", "fraction": 0, "worker": None, "started_at": None}


@dataclass(frozen=True)
class Claim:
    """The right to run a job. It lapses when the job ends, is erased, or is claimed again."""

    job_id: str
    attempt: int


def claim_oldest(connection: Connection, queue: str, worker: str, lease: timedelta) -> Claim | None:
    oldest = (
        select(Job.id)
        .where(Job.status == "queued", Job.queue == queue)
        .order_by(Job.created_at)
        .limit(1)
        .with_for_update(skip_locked=True, key_share=True)
    )
    claimed = _change(
        connection,
        Job.id == oldest.scalar_subquery(),
        status="running",
        stage="starting",
        attempt=Job.attempt + 1,
        worker=worker,
        lease_until=_NOW + lease,
        started_at=_NOW,
    )
    return next(iter(claimed), None)


def renew(connection: Connection, claim: Claim, lease: timedelta, stage: str, fraction: float) -> bool:
    """Like each function that takes a claim, it returns False and changes nothing if the claim has lapsed."""
    return bool(_change(connection, _held(claim), lease_until=_NOW + lease, stage=stage, fraction=fraction))


def succeed(connection: Connection, claim: Claim, versions: dict[str, Any]) -> bool:
    """Save the result in the same transaction."""
    return bool(
        _end(connection, _held(claim), status="succeeded", stage="done", fraction=1, versions=versions)
    )


def fail(connection: Connection, claim: Claim, error: dict[str, Any]) -> bool:
    return bool(_end(connection, _held(claim), status="failed", error=error))


def release(connection: Connection, claim: Claim) -> bool:
    """Hand back a job whose work has stopped through no fault of its own. The attempt does not count."""
    return bool(_change(connection, _held(claim), attempt=Job.attempt - 1, lease_until=None, **_QUEUED))


def abandon(connection: Connection, claim: Claim, attempts: int) -> bool:
    """The job's process died. Queue it again, unless it has used all its attempts."""
    return bool(_retry(connection, _held(claim), attempts))


def retry_expired(connection: Connection, lease: timedelta, attempts: int) -> list[Claim]:
    """Abandon the jobs of silent workers."""
    expired = select(Job.id).where(
        Job.status == "running",
        Job.lease_until < _NOW,
        # Nobody could renew a lease while Postgres was down.
        func.pg_postmaster_start_time() + lease < _NOW,
    )
    return _retry(connection, Job.id.in_(expired.with_for_update(skip_locked=True, key_share=True)), attempts)


def beat(connection: Connection, worker: str, queue: str) -> None:
    row = insert(Worker).values(name=worker, queue=queue)
    connection.execute(row.on_conflict_do_update(index_elements=["name", "queue"], set_={"seen_at": _NOW}))


def sign_off(connection: Connection, worker: str) -> None:
    """Also forgets the workers that were killed long ago."""
    connection.execute(delete(Worker).where((Worker.name == worker) | (Worker.seen_at < _NOW - timedelta(1))))


def _held(claim: Claim) -> ColumnElement[bool]:
    return (Job.id == claim.job_id) & (Job.attempt == claim.attempt) & (Job.status == "running")


def _retry(connection: Connection, which: ColumnElement[bool], attempts: int) -> list[Claim]:
    error = {
        "title": "The job kept losing its worker",
        "detail": f"Its process died or its worker fell silent in each of {attempts} attempts. "
        "The likeliest cause is that the worker's machine ran out of memory.",
    }
    return [
        *_end(connection, which & (Job.attempt >= attempts), status="failed", error=error),
        *_change(connection, which & (Job.attempt < attempts), lease_until=None, **_QUEUED),
    ]


def _end(connection: Connection, which: ColumnElement[bool], **values: Any) -> list[Claim]:
    return _change(connection, which, finished_at=_NOW, lease_until=None, **values)


def _change(connection: Connection, which: ColumnElement[bool], **values: Any) -> list[Claim]:
    change = update(Job).where(which).values(**values).returning(Job.id, Job.attempt)
    return [Claim(*row) for row in connection.execute(change)]
