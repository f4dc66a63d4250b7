"""What every request passes through: host, origin and key checks before its body is read; then the log."""

import logging
import re
import secrets
import time

from fastapi import HTTPException
from polars.exceptions import PanicException
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stanward_core.logs import log_context
from stanward_core.store.keys import owner_of
from stanward_service.problems import problem_for
from stanward_service.runtime import Runtime

LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_JOB_PATH = re.compile(r"/v1/(?:jobs|fits)/([0-9a-f]{32})")
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    # A plot is an SVG with users' text, and a browser may open it as a page.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
}

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, app: ASGIApp, runtime: Runtime, allowed_hosts: list[str]) -> None:
        self._app = app
        self._runtime = runtime
        self._named_hosts = {_host_name(host) or host for host in allowed_hosts} - LOOPBACK

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        request_id = secrets.token_hex(8)
        scope.setdefault("state", {})["request_id"] = request_id
        status, location = 0, ""

        async def send_marked(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                status, location = message["status"], headers.get("location", "")
                headers["x-request-id"] = request_id
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        with log_context(request_id=request_id):
            try:
                await self._admit(scope)
                await self._app(scope, receive, send_marked)
            except (Exception, PanicException) as error:
                if status:
                    raise
                await problem_for(error)(scope, receive, send_marked)
            finally:
                self._runtime.bodies.release(request_id)
                self._record(scope, status, location, time.perf_counter() - started)

    async def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name = _host_name(host)
        if name not in LOOPBACK and name not in self._named_hosts:
            raise HTTPException(403, "This Host is not allowed. Add its name to STANWARD_ALLOWED_HOSTS.")
        if "origin" in headers:
            origin = headers["origin"].lower().partition("://")[2]
            # Another port may be another account's page. A proxy on the standard port may rewrite Host.
            if origin != host and origin not in self._named_hosts:
                raise HTTPException(403, "Requests from other sites' pages are refused.")
        if scope["path"].removeprefix(scope.get("root_path", "")).startswith("/v1"):
            scope["state"]["owner"] = await self._owner(headers.get("authorization", ""))

    async def _owner(self, authorization: str) -> str:
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() != "bearer":
            detail = "Send an API key as `Authorization: Bearer KEY`. `stanward key` prints it."
        elif owner := await self._runtime.query(owner_of, key.strip()):
            return owner
        else:
            detail = "This API key is unknown or has been revoked."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    def _record(self, scope: Scope, status: int, location: str, seconds: float) -> None:
        # The route's template, since a path or a query may hold a patient's id.
        route = getattr(scope.get("route"), "path", "none")
        self._runtime.metrics.observe(scope["method"], route, status, seconds)
        fields = {"method": scope["method"], "route": route, "status": status, "ms": round(1000 * seconds, 1)}
        if job := _JOB_PATH.match(location or scope["path"]):
            fields["job_id"] = job[1]
        if owner := scope["state"].get("owner"):
            fields["owner"] = owner
        is_probe = status == 200 and route in ("/healthz", "/readyz", "/metrics")
        log.log(logging.DEBUG if is_probe else logging.INFO, "request", extra=fields)


def _host_name(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2]) if match else None
