"""Every error as an RFC 9457 problem document, with no patient's values and no traceback."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stanward_core.errors import ConflictError, InputError, LimitError, StanwardError
from stanward_core.store.database import UNAVAILABLE
from stanward_core.store.erasure import InUseError, Things
from stanward_core.store.jobs import QueueFullError
from stanward_core.store.listing import NotFoundError

MEDIA_TYPE = "application/problem+json"
MOST_ERRORS = 20
_MOST_READ = 50_000  # Pydantic builds all its errors or none, at about 1 kB each.
_STATUSES = {LimitError: 413, ConflictError: 409, NotFoundError: 404, QueueFullError: 429}

log = logging.getLogger(__name__)


class FieldError(BaseModel):
    pointer: str = Field(description="A JSON Pointer into the body, or a parameter's name.")
    detail: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] | None = None
    column: str | None = None
    row: int | None = None
    dependents: Things | None = Field(None, description="What stands in the way of an erasure.")
    down: list[str] | None = Field(None, description="The parts of the service that do not answer.")


class InvalidFieldsError(StanwardError):
    def __init__(self, errors: list[FieldError]) -> None:
        super().__init__("; ".join(f"{error.pointer or 'the body'}: {error.detail}" for error in errors[:3]))
        self.errors = errors


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **fields: Any) -> Response:
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, **fields)
    headers = {**({"Retry-After": "2"} if status in (429, 503) else {}), **(headers or {})}
    return Response(document.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def problem_for(error: BaseException) -> Response:
    if isinstance(error, RequestValidationError):
        error = InvalidFieldsError([FieldError(pointer=e["loc"][1], detail=e["msg"]) for e in error.errors()])
    if isinstance(error, StanwardError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
        return problem(status, str(error), **_fields(error))
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, ClientDisconnect):
        return problem(400, "The connection closed before the body ended.")
    if isinstance(error, UNAVAILABLE):
        log.warning("Postgres is unavailable", extra={"cause": type(error).__name__})
        return problem(503, "The database is unavailable. Try again shortly.", down=["postgres"])
    log.error("request failed", exc_info=error)
    return problem(500, "The service failed. Its log has the cause, under this reply's X-Request-Id.")


def handle_errors(app: FastAPI) -> None:
    """Replaces FastAPI's own replies. Other errors reach `problem_for` through the gate."""

    async def handle(request: Request, error: Exception) -> Response:
        reply = problem_for(error)
        if reply.status_code == 405 and "route" in request.scope:
            # Starlette names the methods of only the first route on the path.
            same = [
                each for each in iter_route_contexts(app.routes) if each.path == request.scope["route"].path
            ]
            reply.headers["Allow"] = ", ".join(
                sorted({method for each in same for method in each.methods or ()})
            )
        return reply

    app.add_exception_handler(HTTPException, handle)
    app.add_exception_handler(RequestValidationError, handle)


def _fields(error: StanwardError) -> dict[str, Any]:
    if isinstance(error, InvalidFieldsError):
        return {"errors": error.errors}
    if isinstance(error, InUseError):
        return {"dependents": error.dependents}
    if isinstance(error, InputError):
        errors = None if error.pointer is None else [FieldError(pointer=error.pointer, detail=error.detail)]
        return {"errors": errors, "column": error.column, "row": error.row}
    return {}


def invalid_fields(error: ValidationError, document: Any) -> InvalidFieldsError:
    """Pydantic's errors, without the input that they echo."""
    if error.error_count() > _MOST_READ:
        return InvalidFieldsError(
            [FieldError(pointer="", detail=f"{error.error_count():,} fields are wrong")]
        )
    details: dict[str, dict[str, None]] = {}
    for found in error.errors(include_url=False, include_input=False):
        pointer = _pointer(document, found["loc"], missing=found["type"] == "missing")
        if found["type"].startswith("union_tag") and (tag := _tag_field(found["ctx"]["discriminator"])):
            pointer += f"/{tag}"
        if pointer not in details and len(details) == MOST_ERRORS:
            break
        details.setdefault(pointer, {})[_message(found)] = None
    # A value that fits no member of a union has an error from each.
    return InvalidFieldsError(
        [FieldError(pointer=at, detail=", or: ".join(why)) for at, why in details.items()]
    )


def _pointer(document: Any, location: Sequence[str | int], *, missing: bool) -> str:
    """Follows the location through the document, and so leaves out pydantic's tags for union members."""
    parts = []
    for index, part in enumerate(location):
        if (isinstance(document, dict) and part in document) or (
            isinstance(document, list) and isinstance(part, int) and part < len(document)
        ):
            document = document[part]  # type: ignore[index]
        elif not (missing and index == len(location) - 1):
            continue
        parts.append(str(part)[:300].replace("~", "~0").replace("/", "~1"))
    return "".join(f"/{part}" for part in parts)


def _tag_field(discriminator: str) -> str | None:
    """Pydantic quotes a discriminator that is a field, and not one that is a function."""
    return discriminator.strip("'") if discriminator.startswith("'") else None


def _message(found: Mapping[str, Any]) -> str:
    match found["type"]:
        case "union_tag_invalid":
            return f"Should be one of {found['ctx']['expected_tags']}"
        case "union_tag_not_found":
            return "Field required"
        case "extra_forbidden":
            return "Unknown field"
        case "model_type" | "model_attributes_type" | "dict_type":
            return "Should be a JSON object"
        case "string_pattern_mismatch" if "\\x00" in found["ctx"]["pattern"]:
            return "Text cannot hold a NUL character"
    return found["msg"].removeprefix("Value error, ")
