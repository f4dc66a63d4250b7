"""Jobs: list, poll, cancel and erase."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from stanward_core.schema import Name
from stanward_core.store import jobs
from stanward_core.store.erasure import Erasure, Things, erase
from stanward_core.store.models import Kind, Status
from stanward_service.caller import Caller, Cascade, Cursor, ListLimit, Prefer, wait_seconds
from stanward_service.replies import Job, JobList, JobSummary, job_reply, job_summary
from stanward_service.waiting import await_job

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.get("/{id}", response_model=Job)
async def poll_job(caller: Caller, id: str, prefer: Prefer = None) -> Response:
    return job_reply(await await_job(caller, id, wait_seconds(prefer)))


@router.get("")
async def list_jobs(
    caller: Caller,
    status: Status | None = None,
    kind: Kind | None = None,
    family: Annotated[Name | None, Query()] = None,
    name: Annotated[Name | None, Query()] = None,
    fit: Annotated[Name | None, Query(description="Only the jobs that use this fit.")] = None,
    cursor: Cursor = None,
    limit: ListLimit = 50,
) -> JobList:
    """Newest first, without their requests and results."""
    filters = {"status": status, "kind": kind, "family": family, "name": name, "fit": fit}
    rows, following = await caller.runtime.query(jobs.list_jobs, caller.owner, filters, cursor, limit)
    return JobList(items=[JobSummary(**job_summary(row)) for row in rows], next=caller.next_page(following))


@router.post("/{id}/cancel", response_model=Job)
async def cancel_job(caller: Caller, id: str) -> Response:
    """Stops the work. A job that has ended stays as it is, so this is safe to repeat."""
    await caller.runtime.query(jobs.cancel_job, caller.owner, id)
    return await poll_job(caller, id)


@router.delete("/{id}")
async def erase_job(caller: Caller, id: str, cascade: Cascade = False) -> Erasure:
    """Stops the job, and erases it with its inline rows.

    Jobs made from a fit are kept, and listed in `dependents`, unless `cascade` erases them.
    """

    def run() -> Erasure:
        with caller.runtime.database.engine.begin() as connection:
            jobs.find_job(connection, caller.owner, id)
            return erase(connection, Things(jobs=[id]), cascade=cascade)

    return await caller.runtime.heavy.run(run)
