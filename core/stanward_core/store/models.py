"""The database's tables. The migrations build them, and a test holds the two together."""

import uuid
from datetime import datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import JSON, DateTime, ForeignKey, Index, MetaData, Text, func, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

Kind = Literal["fit", "prediction", "evaluation", "comparison"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE = ("queued", "running")

JOB_ENDED_CHANNEL = "job_ended"
"""A trigger sends a job's id here when it ends, and when an active job or a fit is erased."""


def new_id() -> str:
    return uuid.uuid4().hex


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pkey",
            "fk": "%(table_name)s_%(column_0_name)s_fkey",
            "uq": "%(table_name)s_%(column_0_name)s_key",
            "ix": "%(table_name)s_%(column_0_name)s",
        }
    )
    # JSON, not JSONB: it keeps the order of keys, accepts \u0000, and is sent to clients as it is.
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: DateTime(timezone=True),
        dict[str, Any]: JSON(none_as_null=True),
    }


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str]
    """Keys of one owner see the same things, so a key can be replaced with nothing lost."""
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(server_default=func.clock_timestamp())
    revoked_at: Mapped[datetime | None]


class Dataset(Base):
    __tablename__ = "datasets"
    __table_args__ = (Index("datasets_listing", "owner", "created_at", "id"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    owner: Mapped[str]
    name: Mapped[str | None]
    source: Mapped[str]
    """`upload`, `inline` (the rows of a request) or `split` (a part of its parent)."""
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id", ondelete="SET NULL"), index=True)
    description: Mapped[dict[str, Any]]
    """Its rows, its columns, and the rows dropped on reading."""
    content: Mapped[bytes] = mapped_column(deferred=True)
    created_at: Mapped[datetime] = mapped_column(server_default=func.clock_timestamp())


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index("jobs_listing", "owner", "created_at", "id"),
        Index("jobs_listing_by_kind", "owner", "kind", "created_at", "id"),
        Index("jobs_listing_by_status", "status", "owner", "created_at", "id"),
        Index("jobs_queued", "queue", "created_at", postgresql_where=text("status = 'queued'")),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    owner: Mapped[str]
    kind: Mapped[str]
    family: Mapped[str]
    name: Mapped[str | None]
    fit_id: Mapped[str | None]
    """The fit that a prediction or an evaluation was asked of."""
    request: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    """With defaults filled in, and with datasets in place of inline rows."""
    seed: Mapped[int | None]
    versions: Mapped[dict[str, Any] | None]

    status: Mapped[str] = mapped_column(default="queued")
    stage: Mapped[str] = mapped_column(default="queued")
    fraction: Mapped[float] = mapped_column(default=0.0)
    error: Mapped[dict[str, Any] | None]
    """`{"title", "detail"}`, and `column`, `row` or `pointer` where they are known."""
    result: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    """As a poll shows it, with each table's first rows."""
    converged: Mapped[bool | None]

    queue: Mapped[str]
    attempt: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_until: Mapped[datetime | None]

    created_at: Mapped[datetime] = mapped_column(server_default=func.clock_timestamp())
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class JobInput(Base):
    """A dataset or a fit that a job uses. Both are null once it has been erased."""

    __tablename__ = "job_inputs"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    dataset_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id", ondelete="SET NULL"), index=True)
    fit_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)


class TableChunk(Base):
    """A run of a result table's rows, as an Arrow stream. A page reads only the chunks it overlaps."""

    __tablename__ = "table_chunks"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    stop: Mapped[int]
    content: Mapped[bytes]


class StoredFit(Base):
    __tablename__ = "fits"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    content: Mapped[bytes]


class IdempotencyKey(Base):
    __tablename__ = "idempotency_keys"

    owner: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    """A digest of the request that first used the key."""
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    dataset_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"), index=True)


class Worker(Base):
    """A worker's heartbeat, a row for each queue that it serves."""

    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    queue: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime] = mapped_column(server_default=func.clock_timestamp())
