"""Erasing a dataset or a job.

A fit holds its training visits, and a prediction holds its patients' forecasts, so erasing a dataset
alone would leave its patients behind. But a fit can take hours, and must not vanish unasked. So a thing
that others depend on is erased together with them, or not at all.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Connection, Text, any_, delete, exists, literal, or_, select
from sqlalchemy.orm import InstrumentedAttribute

from stanward_core.errors import ConflictError
from stanward_core.schema import Schema
from stanward_core.store.models import Dataset, Job, JobInput


class Things(Schema):
    datasets: list[str] = []
    jobs: list[str] = []


class InUseError(ConflictError):
    def __init__(self, dependents: Things) -> None:
        super().__init__(
            f"Nothing was erased, because {len(dependents.jobs)} job(s) and {len(dependents.datasets)} "
            "dataset(s) were made from this one and hold its patients' data. They are in `dependents`. "
            "Add ?cascade=true to erase them with it. To keep what a fit learned, export its card first."
        )
        self.dependents = dependents


def erase(connection: Connection, asked: Things, *, cascade: bool) -> Things:
    """Returns all that was erased. The caller has checked who owns `asked`."""
    datasets, jobs = _with_dependents(connection, set(asked.datasets), set(asked.jobs))
    dependents = Things(datasets=sorted(datasets - {*asked.datasets}), jobs=sorted(jobs - {*asked.jobs}))
    if (dependents.datasets or dependents.jobs) and not cascade:
        raise InUseError(dependents)

    unlink = delete(JobInput).where(_among(JobInput.job_id, jobs)).returning(JobInput.dataset_id)
    used = {dataset for dataset in connection.scalars(unlink) if dataset}
    connection.execute(delete(Job).where(_among(Job.id, jobs)))
    datasets |= _unused_inline(connection, used)
    connection.execute(delete(Dataset).where(_among(Dataset.id, datasets)))
    return Things(datasets=sorted(datasets), jobs=sorted(jobs))


def _with_dependents(connection: Connection, datasets: set[str], jobs: set[str]) -> tuple[set[str], set[str]]:
    new_datasets, new_jobs = datasets, jobs
    while new_datasets or new_jobs:
        _lock(connection, Dataset, new_datasets)
        _lock(connection, Job, new_jobs)
        parts = select(Dataset.id).where(_among(Dataset.parent_id, new_datasets))
        users = select(JobInput.job_id).where(
            or_(_among(JobInput.dataset_id, new_datasets), _among(JobInput.fit_id, new_jobs))
        )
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
