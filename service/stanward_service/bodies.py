"""Reading request bodies within the limits. The content type is ignored: curl sends a form's by default."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeVar

import anyio
from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from stanward_core import limits
from stanward_core.errors import InputError, LimitError
from stanward_core.json_text import parse_documents
from stanward_service.problems import invalid_fields

SMALL_BYTES = 64 * 2**10

Parsed = TypeVar("Parsed", bound=BaseModel)


class BodyBudget:
    """Bounds the memory that large bodies hold together. Only the event loop touches it."""

    def __init__(self) -> None:
        self._held: dict[str, int] = {}

    def hold(self, request_id: str, size: int) -> None:
        if size <= max(SMALL_BYTES, self._held.get(request_id, 0)):
            return
        self._held[request_id] = size
        if sum(self._held.values()) > limits.BODY_BYTES_AT_ONCE:
            self.release(request_id)
            raise HTTPException(429, "The service is reading other large requests. Try again shortly.")

    def release(self, request_id: str) -> None:
        self._held.pop(request_id, None)


async def read_body(request: Request, limit: int = limits.JSON_BODY_BYTES) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


async def read_upload(request: Request) -> tuple[bytes, dict[str, str]]:
    """A file, sent as the whole body or in a multipart form, and that form's other fields."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await read_body(request, limits.BODY_BYTES), {}
    parser = MultiPartParser(request.headers, _chunks(request, limits.BODY_BYTES), max_files=1, max_fields=8)
    parser.spool_max_size = limits.BODY_BYTES  # Patients' data stay out of the temporary folder.
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise InputError(f"The multipart form cannot be read. {error.message}") from None
    files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    if not files:
        raise InputError("The form has no file. With curl, send it as -F file=@visits.csv.")
    with files[0].file as file:
        return file.read(), {name: value for name, value in form.items() if isinstance(value, str)}


async def _chunks(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    def admit(size: int) -> None:
        if size > limit:
            advice = "" if limit == limits.BODY_BYTES else " Upload large tables to /v1/datasets."
            raise LimitError(f"The body is larger than the limit of {limit // 2**20} MiB.{advice}")
        request.app.state.runtime.bodies.hold(request.state.request_id, size)

    admit(int(request.headers.get("content-length", 0)))
    size = 0
    async with aclosing(request.stream()) as stream:
        while True:
            with anyio.move_on_after(limits.BODY_PAUSE_SECONDS) as pause:
                chunk = await anext(stream)
            if pause.cancelled_caught:
                raise HTTPException(408, f"No part of the body came for {limits.BODY_PAUSE_SECONDS} seconds.")
            if not chunk:
                return
            size += len(chunk)
            admit(size)
            yield chunk


def parse_json(body: bytes) -> Any:
    """No body stands for `{}`."""
    try:
        documents = parse_documents(body.decode("utf-8-sig"), limits.JSON_VALUES)
    except UnicodeError:
        raise InputError("The body holds text that is not valid UTF-8.") from None
    if len(documents) > 1:
        raise InputError("The body is not JSON: more follows the end of its first value.")
    return documents[0] if documents else {}


def validate(model: type[Parsed], document: Any) -> Parsed:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise invalid_fields(error, document) from None
