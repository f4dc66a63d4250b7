"""Storing what a job produced, and reading its tables back."""

import io
import json
from typing import Any

import polars as pl
from sqlalchemy import Connection, func, insert, select, update
from sqlalchemy.orm import Session

from stanward_core.fit import Fit
from stanward_core.fit_format import dump_fit
from stanward_core.results import Result
from stanward_core.store.listing import NotFoundError
from stanward_core.store.models import Job, StoredFit, TableChunk

FIRST_ROWS = 200
CHUNK_ROWS = 25_000


def save_result(session: Session, job_id: str, result: Result, fit: Fit[Any, Any] | None = None) -> None:
    """The caller sets the job's status, in the same transaction."""
    session.execute(update(Job).where(Job.id == job_id).values(result_columns(job_id, result)))
    save_contents(session, job_id, result, fit)


def save_contents(
    session: Session | Connection, job_id: str, result: Result, fit: Fit[Any, Any] | None
) -> None:
    """The whole tables and the fit, which are kept beside the job's row."""
    chunks = [
        {
            "job_id": job_id,
            "name": name,
            "start": start,
            "stop": min(start + CHUNK_ROWS, table.height),
            "content": _arrow(table.slice(start, CHUNK_ROWS)),
        }
        for name, table in result.tables.items()
        for start in range(0, max(table.height, 1), CHUNK_ROWS)
    ]
    if chunks:
        session.execute(insert(TableChunk), chunks)
    if fit is not None:
        session.execute(insert(StoredFit).values(job_id=job_id, content=dump_fit(fit)))


def table_sizes(session: Session | Connection, job_id: str) -> dict[str, int]:
    sizes = select(TableChunk.name, func.max(TableChunk.stop)).where(TableChunk.job_id == job_id)
    return dict(session.execute(sizes.group_by(TableChunk.name)).all())


def load_rows(
    session: Session | Connection, job_id: str, name: str, offset: int = 0, limit: int | None = None
) -> pl.DataFrame:
    """`offset` is at most the table's size."""
    query = select(TableChunk.start, TableChunk.content).where(
        TableChunk.job_id == job_id, TableChunk.name == name, TableChunk.stop >= offset
    )
    if limit is not None:
        query = query.where(TableChunk.start < offset + limit)
    chunks = session.execute(query.order_by(TableChunk.start)).all()
    if not chunks:
        raise NotFoundError("table")
    table = pl.concat(pl.read_ipc_stream(io.BytesIO(chunk.content)) for chunk in chunks)
    return table.slice(offset - chunks[0].start, limit)


def page(
    job_id: str, name: str, rows: pl.DataFrame, offset: int, total: int, limit: int | None = None
) -> dict[str, Any]:
    """The rows from `offset` on, as the API shows them."""
    stop = offset + rows.height
    query = f"offset={stop}&limit={limit}" if limit else f"offset={stop}"
    following = f"/v1/jobs/{job_id}/tables/{name}?{query}" if stop < total else None
    return {"total": total, "next": following, "rows": rows.to_dicts()}


def plot_names(result: str) -> list[str]:
    """From a stored result's JSON text."""
    return json.loads(result)["plots"]


def result_columns(job_id: str, result: Result) -> dict[str, Any]:
    """What the job's own row holds of a result."""
    document = {
        "diagnostics": result.diagnostics.model_dump() if result.diagnostics else None,
        "data": result.data.model_dump() if result.data else None,
        "statistics": result.statistics,
        "tables": {
            name: page(job_id, name, table.head(FIRST_ROWS), 0, table.height)
            for name, table in result.tables.items()
        },
        "plots": result.plots,
    }
    return {"result": document, "converged": result.diagnostics.converged if result.diagnostics else None}


def _arrow(table: pl.DataFrame) -> bytes:
    """A small table takes a tenth of Parquet's time to write, which a quick prediction feels."""
    buffer = io.BytesIO()
    table.write_ipc_stream(buffer, compression="lz4", compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()
