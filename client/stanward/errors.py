"""The client's exceptions. Those from the service carry its message."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stanward.text import printable

if TYPE_CHECKING:
    from stanward.jobs import Job


class StanwardError(Exception):
    """`problem` is the service's problem document, if it sent one."""

    def __init__(self, message: str, problem: dict[str, Any] | None = None) -> None:
        super().__init__("\n".join(printable(line) for line in message.split("\n")))
        self.problem = problem or {}
        self.status: int | None = self.problem.get("status")
        self.column: str | None = self.problem.get("column")
        self.row: int | None = self.problem.get("row")


class InputError(StanwardError):
    """The data or the request is at fault."""


class LimitError(InputError):
    """The request is past one of the service's limits."""


class NotFoundError(StanwardError):
    """The key's owner has no such job, dataset, table or plot."""


class ConflictError(StanwardError):
    """The state of the job or dataset does not allow this."""


class AccessError(StanwardError):
    """The API key is missing or was refused."""


class UnreachableError(StanwardError):
    """No service answered."""


class ServiceError(StanwardError):
    """The service is at fault."""


class JobError(StanwardError):
    """A job failed or was cancelled. `job` is that job."""

    def __init__(self, message: str, job: Job) -> None:
        super().__init__(message, job.document.get("error"))
        self.job = job


class NotConvergedError(JobError):
    """A fit ended without converging. Its tables and plots are on `job`, to find out why."""


class ConvergenceWarning(UserWarning):
    """These numbers come from a fit that did not converge."""


_BY_STATUS: dict[int, type[StanwardError]] = {
    401: AccessError,
    403: AccessError,
    404: NotFoundError,
    409: ConflictError,
    413: LimitError,
    429: LimitError,
}


def from_problem(problem: dict[str, Any]) -> StanwardError:
    status = problem["status"]
    kind = _BY_STATUS.get(status, InputError if 400 <= status < 500 else ServiceError)
    return kind(explain(problem), problem)


def explain(problem: dict[str, Any]) -> str:
    """The problem's detail, then what it says of each request field that the detail leaves out."""
    detail = problem.get("detail") or problem.get("title") or "The service gave no reason."
    lines = [detail]
    for fault in problem.get("errors") or []:
        if fault["detail"] not in detail:
            lines.append(f"  {fault['pointer']}: {fault['detail']}")
    return "\n".join(printable(line) for line in lines)
