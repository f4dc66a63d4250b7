"""Erasing a dataset or a job.

A fit holds its training visits, and a prediction holds its patients' forecasts, so erasing a dataset
alone can leave its patients behind. But a fit can take hours, and must not vanish unasked. So an erasure
names what was made from the thing, and takes those too only on request.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Select,
    Text,
    any_,
    delete,
    exists,
    literal,
    or_,
    select,
)
from sqlalchemy.orm import InstrumentedAttribute

from stanward_core.errors import ConflictError
from stanward_core.schema import Schema
from stanward_core.store.models import ACTIVE, Dataset, Job, JobInput


class Things(Schema):
    datasets: list[str] = []
    jobs: list[str] = []


class Erasure(Schema):
    erased: Things
    dependents: Things
    """What was made from the erased thing and is kept. It may hold the same patients' data."""


class InUseError(ConflictError):
    def __init__(self, unfinished: list[str]) -> None:
        super().__init__(
            f"Nothing was erased, because the {len(unfinished)} unfinished job(s) in `dependents` need it. "
            "Wait for them, cancel them, or add ?cascade=true to erase all that was made from it."
        )
        self.dependents = Things(jobs=sorted(unfinished))


def erase(connection: Connection, asked: Things, *, cascade: bool) -> Erasure:
    """The caller has checked who owns `asked`."""
    datasets, jobs, kept = set(asked.datasets), set(asked.jobs), Things()
    all_datasets, all_jobs = _with_dependents(connection, datasets, jobs)
    if cascade:
        datasets, jobs = all_datasets, all_jobs
    else:
        waiting = _users(datasets, jobs).join(Job, Job.id == JobInput.job_id).where(Job.status.in_(ACTIVE))
        if unfinished := list(connection.scalars(waiting.distinct())):
            raise InUseError(unfinished)
        kept = Things(datasets=sorted(all_datasets - datasets), jobs=sorted(all_jobs - jobs))

    unlink = delete(JobInput).where(_among(JobInput.job_id, jobs)).returning(JobInput.dataset_id)
    used = {dataset for dataset in connection.scalars(unlink) if dataset}
    connection.execute(delete(Job).where(_among(Job.id, jobs)))
    datasets |= _unused_inline(connection, used)
    connection.execute(delete(Dataset).where(_among(Dataset.id, datasets)))
    return Erasure(erased=Things(datasets=sorted(datasets), jobs=sorted(jobs)), dependents=kept)


def _users(datasets: set[str], fits: set[str]) -> Select[str]:
    uses = or_(_among(JobInput.dataset_id, datasets), _among(JobInput.fit_id, fits))
    return select(JobInput.job_id).where(uses)


def _with_dependents(connection: Connection, datasets: set[str], jobs: set[str]) -> tuple[set[str], set[str]]:
    new_datasets, new_jobs = datasets, jobs
    while new_datasets or new_jobs:
        _lock(connection, Dataset, new_datasets)
        _lock(connection, Job, new_jobs)
        parts = select(Dataset.id).where(_among(Dataset.parent_id, new_datasets))
        users = _users(new_datasets, new_jobs)
        new_datasets = set(connection.scalars(parts)) - datasets
        new_jobs = set(connection.scalars(users)) - jobs
        datasets, jobs = datasets | new_datasets, jobs | new_jobs
    return datasets, jobs


def _unused_inline(connection: Connection, datasets: set[str]) -> set[str]:
    """Rows that came in a request go with its job, unless something else has come to use them."""
    inline = set(
        connection.scalars(select(Dataset.id).where(_among(Dataset.id, datasets), Dataset.source == "inline"))
    )
    _lock(connection, Dataset, inline)
    unused = select(Dataset.id).where(
        _among(Dataset.id, inline), ~exists().where(JobInput.dataset_id == Dataset.id)
    )
    split = select(Dataset.parent_id).where(_among(Dataset.parent_id, inline))
    return set(connection.scalars(unused)) - set(connection.scalars(split))


def _lock(connection: Connection, model: type[Dataset | Job], ids: set[str]) -> None:
    """Nothing can come to depend on a locked row."""
    connection.execute(select(model.id).where(_among(model.id, ids)).order_by(model.id).with_for_update())


def _among(column: InstrumentedAttribute[Any], ids: Iterable[str]) -> ColumnElement[bool]:
    # One array, since a statement holds at most 65,535 parameters.
    return column == any_(literal(list(ids), ARRAY(Text)))
