"""Keys, datasets, jobs and their results."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_keys()
    _create_datasets()
    _create_jobs()
    _create_results()
    _announce_ended_jobs()
    op.create_table(
        "workers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("queue", sa.Text, primary_key=True),
        _stamp("seen_at"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id", ondelete="CASCADE"), index=True),
    )
    # These are compressed already, so Postgres need not try.
    for table in ("datasets", "table_chunks", "fits"):
        op.execute(f"ALTER TABLE {table} ALTER COLUMN content SET STORAGE EXTERNAL")


def _stamp(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.DateTime(True), nullable=False, server_default=sa.func.clock_timestamp())


def _job_key() -> sa.Column[Any]:
    return sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def _create_keys() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        _stamp("created_at"),
        sa.Column("revoked_at", sa.DateTime(True)),
    )


def _create_datasets() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("parent_id", sa.Text, sa.ForeignKey("datasets.id", ondelete="SET NULL"), index=True),
        sa.Column("description", sa.JSON, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        _stamp("created_at"),
        sa.Index("datasets_listing", "owner", "created_at", "id"),
    )


def _create_jobs() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("family", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("fit_id", sa.Text),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("seed", sa.Integer),
        sa.Column("versions", sa.JSON),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("fraction", sa.Double, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Column("converged", sa.Boolean),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("worker", sa.Text),
        sa.Column("lease_until", sa.DateTime(True)),
        _stamp("created_at"),
        sa.Column("started_at", sa.DateTime(True)),
        sa.Column("finished_at", sa.DateTime(True)),
        sa.Index("jobs_listing", "owner", "created_at", "id"),
        sa.Index("jobs_listing_by_kind", "owner", "kind", "created_at", "id"),
        sa.Index("jobs_listing_by_status", "status", "owner", "created_at", "id"),
        sa.Index("jobs_queued", "queue", "created_at", postgresql_where=sa.text("status = 'queued'")),
    )
    op.create_table(
        "job_inputs",
        _job_key(),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id", ondelete="SET NULL"), index=True),
        sa.Column("fit_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="SET NULL"), index=True),
    )


def _create_results() -> None:
    op.create_table(
        "table_chunks",
        _job_key(),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("start", sa.Integer, primary_key=True),
        sa.Column("stop", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table("fits", _job_key(), sa.Column("content", sa.LargeBinary, nullable=False))


def _announce_ended_jobs() -> None:
    op.execute(
        """CREATE FUNCTION announce_ended_job() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            IF TG_OP = 'DELETE' OR NEW.status NOT IN ('queued', 'running') THEN
                PERFORM pg_notify('job_ended', OLD.id);
            END IF;
            RETURN NULL;
        END $$"""
    )
    op.execute(
        """CREATE TRIGGER job_ended AFTER UPDATE OF status OR DELETE ON jobs
        FOR EACH ROW WHEN (OLD.status IN ('queued', 'running') OR OLD.kind = 'fit')
        EXECUTE FUNCTION announce_ended_job()"""
    )
