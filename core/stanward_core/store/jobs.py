"""Jobs as their owner sees them: adding, reading, listing and cancelling. Workers use `queue`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Text, bindparam, cast, func, insert, select, update

from stanward_core import limits
from stanward_core.errors import ConflictError, StanwardError
from stanward_core.fit import Fit
from stanward_core.queues import queue_for
from stanward_core.results import Result
from stanward_core.store.listing import Record, find, newest_first
from stanward_core.store.models import ACTIVE, Job, JobInput, Kind, Worker
from stanward_core.store.results import result_columns, save_contents

WORKER_SILENCE = timedelta(seconds=30)

_SUMMARY = select(
    *(Job.id, Job.kind, Job.family, Job.name, Job.fit_id, Job.status, Job.stage, Job.fraction),
    *(Job.created_at, Job.started_at, Job.finished_at, Job.error, Job.converged, Job.seed, Job.versions),
)
_OWNED = (Job.id == bindparam("id"), Job.owner == bindparam("owner"))
# As text, so that a poll neither parses nor writes out the large parts.
_WHOLE = _SUMMARY.add_columns(
    cast(Job.request, Text).label("request"), cast(Job.result, Text).label("result")
).where(*_OWNED)
_BRIEF = select(Job.id, Job.kind, Job.family, Job.fit_id, Job.status).where(*_OWNED)
_FIT = _BRIEF.where(Job.kind == "fit")
_INSERT_JOB = insert(Job)
_INSERT_INPUT = insert(JobInput)


class QueueFullError(StanwardError):
    """The owner has as many jobs waiting as the limit allows."""


@dataclass(frozen=True)
class NewJob:
    id: str
    owner: str
    kind: Kind
    family: str
    name: str | None
    request: dict[str, Any]
    seed: int | None
    versions: dict[str, Any]
    created_at: datetime
    datasets: Sequence[str] = ()
    fits: Sequence[str] = ()


def add_queued(connection: Connection, job: NewJob) -> None:
    # Without the lock, requests that arrive together would each see room for one more.
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(job.owner))))
    refuse_if_full(connection, job.owner)
    _add(connection, job, {})


def add_succeeded(connection: Connection, job: NewJob, result: Result, fit: Fit[Any, Any] | None) -> None:
    """For work that the service did while the client waited."""
    times = {"created_at": job.created_at, "started_at": job.created_at, "finished_at": datetime.now(UTC)}
    state = {"status": "succeeded", "stage": "done", "fraction": 1.0}
    _add(connection, job, state | times | result_columns(job.id, result))
    save_contents(connection, job.id, result, fit)


def refuse_if_full(connection: Connection, owner: str) -> None:
    queued = connection.execute(select(func.count()).where(Job.status == "queued", Job.owner == owner))
    if queued.scalar_one() >= limits.QUEUED_JOBS_PER_OWNER:
        raise QueueFullError(
            f"You have {limits.QUEUED_JOBS_PER_OWNER} jobs queued, which is the limit. "
            "Wait for some to start, or cancel some."
        )


def _add(connection: Connection, job: NewJob, state: dict[str, Any]) -> None:
    fields = ("id", "owner", "kind", "family", "name", "request", "seed", "versions")
    fit_id = job.fits[0] if job.kind in ("prediction", "evaluation") else None
    values = {name: getattr(job, name) for name in fields} | {"fit_id": fit_id, "queue": queue_for(job.kind)}
    connection.execute(_INSERT_JOB, values | state)
    inputs = [(dataset, None) for dataset in job.datasets] + [(None, fit) for fit in job.fits]
    for position, (dataset, fit) in enumerate(inputs):
        connection.execute(
            _INSERT_INPUT, {"job_id": job.id, "position": position, "dataset_id": dataset, "fit_id": fit}
        )


def read_job(connection: Connection, owner: str, job_id: str) -> Record:
    """All of a job, with `request` and `result` as JSON text."""
    return find(connection, _WHOLE, owner, job_id, "job")


def find_job(connection: Connection, owner: str, job_id: str) -> Record:
    return find(connection, _BRIEF, owner, job_id, "job")


def find_finished_fit(connection: Connection, owner: str, fit_id: str) -> Record:
    return require_success(find(connection, _FIT, owner, fit_id, "fit"))


def first_fit(connection: Connection, job_id: str) -> str | None:
    """Of the fits that a job uses."""
    fits = select(JobInput.fit_id).where(JobInput.job_id == job_id, JobInput.fit_id.is_not(None))
    return connection.scalar(fits.order_by(JobInput.position).limit(1))


def require_success(job: Record) -> Record:
    if job.status in ACTIVE:
        raise ConflictError(f"The {job.kind} is not finished: it is {job.status}. Poll /v1/jobs/{job.id}.")
    if job.status != "succeeded":
        raise ConflictError(f"The {job.kind} has no result: its status is {job.status}.")
    return job


def list_jobs(
    connection: Connection, owner: str, filters: dict[str, str | None], cursor: str | None, limit: int
) -> tuple[list[Record], str | None]:
    """`filters` may have `status`, `kind`, `family`, `name`, and `fit` for the jobs that use a fit."""
    wanted = {name: value for name, value in filters.items() if value is not None}
    fit = wanted.pop("fit", None)
    query = _SUMMARY.filter_by(owner=owner, **wanted)
    if fit:
        query = query.where(Job.id.in_(select(JobInput.job_id).where(JobInput.fit_id == fit)))
    return newest_first(connection, Job, query, cursor, limit)


def cancel_job(connection: Connection, owner: str, job_id: str) -> None:
    """A job that has ended stays as it is. A running job's worker sees the change, and stops."""
    find_job(connection, owner, job_id)
    connection.execute(
        update(Job)
        .where(Job.id == job_id, Job.status.in_(ACTIVE))
        .values(status="cancelled", stage="cancelled", lease_until=None, finished_at=func.clock_timestamp())
    )


def live_workers(connection: Connection) -> dict[str, int]:
    """By queue."""
    alive = select(Worker.queue, func.count()).where(Worker.seen_at > func.now() - WORKER_SILENCE)
    return dict(connection.execute(alive.group_by(Worker.queue)).all())


def count_jobs(connection: Connection) -> Sequence[Record]:
    """Of all owners: `kind`, `status`, `jobs`, and the `age` of the oldest."""
    age = func.now() - func.min(Job.created_at)
    counts = select(Job.kind, Job.status, func.count().label("jobs"), age.label("age"))
    return connection.execute(counts.group_by(Job.kind, Job.status)).all()
