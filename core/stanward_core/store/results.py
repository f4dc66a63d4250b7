"""Storing what a job produced, and reading its tables back."""

import io
import math
from typing import Any

import polars as pl
import polars.selectors as cs
from sqlalchemy import Connection, func, insert, select, update
from sqlalchemy.orm import Session

from stanward_core.fit import Fit
from stanward_core.fit_format import dump_fit
from stanward_core.results import Result
from stanward_core.store.models import Job, StoredFit, TableChunk

FIRST_ROWS = 200
CHUNK_ROWS = 25_000


def save_result(session: Session, job_id: str, result: Result, fit: Fit[Any, Any] | None = None) -> None:
    """The caller sets the job's status, in the same transaction."""
    session.execute(update(Job).where(Job.id == job_id).values(result=_document(job_id, result)))
    chunks = [
        {
            "job_id": job_id,
            "name": name,
            "start": start,
            "stop": min(start + CHUNK_ROWS, table.height),
            "content": _parquet(table.slice(start, CHUNK_ROWS)),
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
    return {name: rows for name, rows in session.execute(sizes.group_by(TableChunk.name))}


def load_rows(
    session: Session | Connection, job_id: str, name: str, offset: int = 0, limit: int | None = None
) -> pl.DataFrame:
    """Raises KeyError if the job has no such table. `offset` is at most the table's size."""
    query = select(TableChunk.start, TableChunk.content).where(
        TableChunk.job_id == job_id, TableChunk.name == name, TableChunk.stop >= offset
    )
    if limit is not None:
        query = query.where(TableChunk.start < offset + limit)
    chunks = session.execute(query.order_by(TableChunk.start)).all()
    if not chunks:
        raise KeyError(name)
    table = pl.concat(pl.read_parquet(io.BytesIO(chunk.content)) for chunk in chunks)
    return table.slice(offset - chunks[0].start, limit)


def page(job_id: str, name: str, rows: pl.DataFrame, offset: int, total: int) -> dict[str, Any]:
    """The rows from `offset` on, as the API shows them."""
    stop = offset + rows.height
    following = f"/v1/jobs/{job_id}/tables/{name}?offset={stop}" if stop < total else None
    temporal = cs.expand_selector(rows, cs.temporal()) if any(t.is_temporal() for t in rows.dtypes) else ()
    if temporal:
        rows = rows.with_columns(pl.col(*temporal).cast(pl.String))
    return {"total": total, "next": following, "rows": [_finite(row) for row in rows.to_dicts()]}


def _document(job_id: str, result: Result) -> dict[str, Any]:
    return {
        "diagnostics": _finite(result.diagnostics.model_dump()) if result.diagnostics else None,
        "data": result.data.model_dump() if result.data else None,
        "statistics": _finite(result.statistics),
        "tables": {
            name: page(job_id, name, table.head(FIRST_ROWS), 0, table.height)
            for name, table in result.tables.items()
        },
        "plots": result.plots,
    }


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN and no infinity."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def _parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, compression="lz4", statistics=False)
    return buffer.getvalue()
