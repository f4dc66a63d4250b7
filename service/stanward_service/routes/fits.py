"""The routes that make jobs: fits, imports, predictions, evaluations and comparisons."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from stanward_core import operations
from stanward_core.cards.document import Card
from stanward_core.family import StudyData
from stanward_core.requests import ComparisonRequest, EvaluationRequest, FitRequest, PredictionRequest
from stanward_core.schema import Name
from stanward_service.caller import Caller, IdempotencyKey, Prefer, wait_seconds
from stanward_service.openapi import json_body
from stanward_service.replies import Job, job_reply
from stanward_service.submission import Checked, Submission
from stanward_service.waiting import await_job

INLINE_SECONDS = 0.25
"""A prediction that should take no longer is answered at once."""

router = APIRouter(prefix="/v1", tags=["fits"])


@router.post("/fits", status_code=202, response_model=Job, openapi_extra=json_body(FitRequest))
async def create_fit(
    caller: Caller, prefer: Prefer = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Checks the model against the data, then queues the fit. The fit's id is its job's id."""

    def check(request: FitRequest, data: StudyData) -> Checked:
        operations.check_fit(request, data)
        return Checked(request.model.family, request.sampler.seed)

    job_id = await Submission(caller, "fit", FitRequest, check, idempotency_key).accept()
    return job_reply(await await_job(caller, job_id, wait_seconds(prefer)), 202)


@router.post("/fits/imports", status_code=201, response_model=Job, openapi_extra=json_body(Card))
async def import_card(
    caller: Caller, name: Annotated[Name | None, Query()] = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Turns a model card into a succeeded fit, which predicts like any other."""

    def check(card: Card, _: None) -> Checked:
        fit, result = operations.import_card(card)
        return Checked(fit.model.family, None, result, fit)

    job_id = await Submission(caller, "fit", Card, check, idempotency_key, name=name).accept()
    return job_reply(await await_job(caller, job_id, 0), 201)


@router.post(
    "/fits/{id}/predictions",
    status_code=201,
    response_model=Job,
    responses={202: {"model": Job, "description": "Queued"}},
    openapi_extra=json_body(PredictionRequest),
)
async def create_prediction(
    caller: Caller, id: str, prefer: Prefer = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """A small request is answered at once, and a large one is queued. Both are stored."""

    def check(request: PredictionRequest, data: StudyData) -> Checked:
        fit = caller.runtime.fits.get(id)
        plan = operations.plan_prediction(fit, request, data)
        return Checked(fit.model.family, request.seed, plan.run() if plan.seconds <= INLINE_SECONDS else None)

    job_id = await Submission(caller, "prediction", PredictionRequest, check, idempotency_key, id).accept()
    job = await await_job(caller, job_id, wait_seconds(prefer))
    return job_reply(job, 201 if job.status == "succeeded" else 202)


@router.post(
    "/fits/{id}/evaluations", status_code=202, response_model=Job, openapi_extra=json_body(EvaluationRequest)
)
async def create_evaluation(
    caller: Caller, id: str, prefer: Prefer = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Without `data`: LOO and WAIC on the training data. With it: scores of held-out forecasts."""

    def check(request: EvaluationRequest, data: StudyData | None) -> Checked:
        fit = caller.runtime.fits.get(id)
        operations.check_evaluation(fit, request, data)
        return Checked(fit.model.family, request.seed)

    job_id = await Submission(caller, "evaluation", EvaluationRequest, check, idempotency_key, id).accept()
    return job_reply(await await_job(caller, job_id, wait_seconds(prefer)), 202)


@router.post("/comparisons", status_code=202, response_model=Job, openapi_extra=json_body(ComparisonRequest))
async def create_comparison(
    caller: Caller, prefer: Prefer = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Ranks fits of the same rows."""

    def check(request: ComparisonRequest, _: None) -> Checked:
        fits = {fit_id: caller.runtime.fits.get(fit_id) for fit_id in request.fits}
        operations.check_comparison(fits, request)
        return Checked(fits[request.fits[0]].model.family, None)

    job_id = await Submission(caller, "comparison", ComparisonRequest, check, idempotency_key).accept()
    return job_reply(await await_job(caller, job_id, wait_seconds(prefer)), 202)
