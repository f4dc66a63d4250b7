"""The documents that the API returns."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from stanward_core.results import DataReport, Diagnostics, Dropped, Statistic
from stanward_core.store.datasets import Source
from stanward_core.store.listing import Record
from stanward_core.store.models import ACTIVE, Kind, Status


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Column(Reply):
    name: str
    type: str
    missing: int


class Dataset(Reply):
    id: str
    name: str | None
    source: Source
    """`inline` rows came in a request; a `split` is a part of its `parent`."""
    parent: str | None
    created_at: datetime
    rows: int
    rows_read: int
    """`rows`, plus those in `dropped`."""
    dropped: list[Dropped]
    columns: list[Column]

    @classmethod
    def of(cls, row: Record) -> Self:
        return cls(
            **row._asdict() | row.description | {"parent": row.parent_id, "created_at": _utc(row.created_at)}
        )


class DatasetList(Reply):
    items: list[Dataset]
    next: str | None
    """The path of the next page."""


class TablePage(Reply):
    total: int
    next: str | None
    """The path of the next page."""
    rows: list[dict[str, Any]]


class Progress(Reply):
    stage: str
    fraction: float


class JobError(Reply):
    title: str | None = None
    detail: str
    pointer: str | None = None
    column: str | None = None
    row: int | None = None


class JobResult(Reply):
    diagnostics: Diagnostics
    data: DataReport | None
    statistics: dict[str, Statistic]
    tables: dict[str, TablePage]
    plots: list[str]


class JobSummary(Reply):
    id: str
    kind: Kind
    family: str
    name: str | None
    fit: str | None
    """The fit that a prediction or an evaluation was asked of."""
    status: Status
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    progress: Progress
    error: JobError | None
    converged: bool | None
    """As in the result's diagnostics."""
    seed: int | None
    versions: dict[str, Any] | None


class Job(JobSummary):
    request: dict[str, Any]
    """With defaults filled in. Inline rows are replaced by the dataset that they became."""
    result: JobResult | None


class JobList(Reply):
    items: list[JobSummary]
    next: str | None
    """The path of the next page."""


class FamilyExample(Reply):
    fit: dict[str, Any]
    """A body for `POST /v1/fits`, on a simulated study."""
    prediction: dict[str, Any]
    """A body for that fit's `predictions`."""


class Family(Reply):
    name: str
    summary: str
    assumptions: list[str]
    json_schema: dict[str, Any] = Field(serialization_alias="schema")
    """The JSON Schema of a fit's `model`."""
    methods: list[str]
    tables: dict[str, str]
    plots: list[str]
    example: FamilyExample


class FamilyList(Reply):
    families: list[Family]


class Health(Reply):
    status: Literal["alive"] = "alive"


class Readiness(Reply):
    status: Literal["ready"] = "ready"
    workers: dict[str, int]
    """Live workers, by queue."""


def job_summary(job: Record) -> dict[str, Any]:
    return {
        "id": job.id,
        "kind": job.kind,
        "family": job.family,
        "name": job.name,
        "fit": job.fit_id,
        "status": job.status,
        "created_at": _utc(job.created_at),
        "started_at": _utc(job.started_at),
        "finished_at": _utc(job.finished_at),
        "progress": {"stage": job.stage, "fraction": job.fraction},
        "error": job.error,
        "converged": job.converged,
        "seed": job.seed,
        "versions": job.versions,
    }


def job_reply(job: Record, status: int = 200) -> Response:
    """A `Job`. Its request and result are stored as JSON text, and are spliced in unparsed."""
    rest = f',"request":{job.request},"result":{job.result or "null"}}}'
    headers = {} if status == 200 else {"Location": f"/v1/jobs/{job.id}"}
    if job.status in ACTIVE or status == 202:
        headers["Retry-After"] = "1"
    return Response(to_json(job_summary(job))[:-1] + rest.encode(), status, headers, "application/json")


def _utc(time: datetime | None) -> datetime | None:
    return time.astimezone(UTC) if time else None
