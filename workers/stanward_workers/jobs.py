"""Run one job: load its inputs, compute, and store the result if the claim still holds."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from stanward_core import operations
from stanward_core.errors import ConflictError, InferenceError, InputError, StanwardError
from stanward_core.fit import Fit
from stanward_core.inference.engine import Engine
from stanward_core.requests import ComparisonRequest, EvaluationRequest, FitRequest, PredictionRequest
from stanward_core.results import Result
from stanward_core.store import inputs, queue
from stanward_core.store.database import UNAVAILABLE, Database
from stanward_core.store.models import Job
from stanward_core.store.results import save_result
from stanward_workers.cmdstan import CmdStan
from stanward_workers.toolchain import find_toolchain

T = TypeVar("T")
Outcome = tuple[Fit[Any, Any] | None, Result]

OUTAGE_SECONDS = 600

log = logging.getLogger(__name__)


def run_job(database: Database, claim: queue.Claim, engine: CmdStan) -> None:
    compute = _through_outages(database, partial(_load, claim=claim, engine=engine))
    started = time.monotonic()
    fit, result = compute()
    log.info("job computed", extra={"seconds": round(time.monotonic() - started, 3)})
    engine.progress("storing", 1)
    versions = operations.versions()
    if fit is not None:
        versions = versions | {"cmdstan": ".".join(map(str, find_toolchain(engine.settings).version))}
    patience = f"{2 * engine.settings.lease_seconds:.0f}s"

    def store(session: Session) -> None:
        # If this machine vanishes halfway, Postgres must let go of the job's row.
        session.execute(select(func.set_config("idle_in_transaction_session_timeout", patience, True)))
        if queue.succeed(session.connection(), claim, versions):
            save_result(session, claim.job_id, result, fit)

    _through_outages(database, store)


def describe_failure(error: BaseException) -> dict[str, Any]:
    """Only Stanward's own errors have messages that are known to quote no patient's values."""
    if isinstance(error, InputError):
        place = {"pointer": error.pointer, "column": error.column, "row": error.row}
        known = {name: value for name, value in place.items() if value is not None}
        return {"title": "Bad input", "detail": error.detail, **known}
    if isinstance(error, StanwardError):
        title = "Inference failed" if isinstance(error, InferenceError) else "The job cannot be done"
        return {"title": title, "detail": str(error)}
    if isinstance(error, MemoryError):
        return {
            "title": "Out of memory",
            "detail": "The job needs more memory than the worker's machine has.",
        }
    log.error("the job raised an unexpected error", exc_info=error)
    return {
        "title": "Internal error",
        "detail": "The job met an unexpected error. The worker's log shows where, under this job's id.",
    }


def _load(session: Session, claim: queue.Claim, engine: Engine) -> Callable[[], Outcome]:
    """Returns the computation, so that it runs with no transaction open."""
    job = session.execute(select(Job.kind, Job.request, Job.fit_id).where(Job.id == claim.job_id)).first()
    if job is None:
        raise ConflictError("The job has been erased.")
    if job.kind == "comparison":
        comparison = ComparisonRequest.model_validate(job.request)
        fits = {fit_id: inputs.load_fit(session, fit_id) for fit_id in comparison.fits}
        names = inputs.fit_names(session, comparison.fits)
        return lambda: (None, operations.run_comparison(fits, names, comparison, engine))
    data = inputs.load_study(session, job.request)
    if job.kind == "evaluation":
        fit, evaluation = inputs.load_fit(session, job.fit_id), EvaluationRequest.model_validate(job.request)
        return lambda: (None, operations.run_evaluation(fit, evaluation, data, engine))
    assert data is not None
    if job.kind == "prediction":
        fit, prediction = inputs.load_fit(session, job.fit_id), PredictionRequest.model_validate(job.request)
        engine.progress("predicting")
        return lambda: (None, operations.run_prediction(fit, prediction, data))
    return lambda: operations.run_fit(FitRequest.model_validate(job.request), data, engine)


def _through_outages(database: Database, work: Callable[[Session], T]) -> T:
    """An hour's sampling is not to be lost because Postgres restarts at its end."""
    deadline = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            with database.transaction() as session:
                return work(session)
        except DBAPIError as error:
            is_outage = isinstance(error, UNAVAILABLE) or error.connection_invalidated
            if not is_outage or time.monotonic() > deadline:
                raise
            time.sleep(0.5)
