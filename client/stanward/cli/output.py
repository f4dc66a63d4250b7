"""What the commands print and write, and how they exit."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stanward import errors
from stanward.jobs import Job
from stanward.summary import NOT_CONVERGED
from stanward.text import format_table, printable

FAILED, BAD_INPUT, UNCONVERGED, UNAVAILABLE, INTERRUPTED = 1, 2, 3, 4, 130
EXIT_CODES = f"""Exit codes:
  0    done
  {FAILED}    the job failed or was cancelled
  {BAD_INPUT}    bad input, or a request that the service refused
  {UNCONVERGED}    the fit did not converge
  {UNAVAILABLE}    the service is down, or refused the key
  {INTERRUPTED}  interrupted"""


def exit_code(error: Exception) -> int:
    if isinstance(error, errors.NotConvergedError):
        return UNCONVERGED
    if isinstance(error, errors.JobError):
        return FAILED
    if isinstance(error, errors.UnreachableError | errors.AccessError | errors.ServiceError):
        return UNAVAILABLE
    return BAD_INPUT


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def print_rows(rows: Sequence[dict[str, Any]], *, as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        print(format_table(rows) or "None.")


def report(job: Job, *, as_json: bool, table: Path | None = None, plot: Path | None = None) -> None:
    """Print the job, write its first table and plot where asked, and exit by how it ended."""
    if as_json:
        print_json(job.document)
    else:
        print(repr(job))
    if job.status == "succeeded":
        if table:
            write(table, table_content(job, None, table))
        if plot:
            job.plot().save(plot)
            note(f"Wrote {plot}")
    exit_by_status(job)


def exit_by_status(job: Job) -> None:
    if job.status in ("failed", "cancelled"):
        sys.exit(FAILED)
    if job.status == "succeeded" and not job.converged:
        note(NOT_CONVERGED)
        sys.exit(UNCONVERGED)


def require_converged(fit: Job, allow_unconverged: bool) -> None:
    if fit.status == "succeeded" and not fit.converged and not allow_unconverged:
        note(f"{NOT_CONVERGED} See `stanward show {fit.id}`. --allow-unconverged uses it all the same.")
        sys.exit(UNCONVERGED)


def table_content(job: Job, name: str | None, path: Path) -> bytes:
    if path.suffix.lower() == ".json":
        return json.dumps(job.rows(name)).encode()
    return job.parquet(name) if path.suffix.lower() == ".parquet" else job.csv(name)


def write(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    note(f"Wrote {path}")


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)
