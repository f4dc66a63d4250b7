"""HTTP requests with safe retries. It uses urllib, as importing httpx takes a tenth of a small fit's time."""

import json
import os
import time
import urllib.request
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, urlencode, urlsplit

from stanward.errors import ServiceError, UnreachableError, from_problem

PASSING_FAULTS = (502, 503, 504)
REPLY_SECONDS = 300
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2


def route(*parts: str, **query: Any) -> str:
    """A path under /v1. Query values that are None are left out."""
    given = {name: value for name, value in query.items() if value is not None}
    path = "/".join(["/v1", *(quote(part, safe="") for part in parts)])
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


class Connection:
    def __init__(self, url: str, key: str, retry_seconds: float) -> None:
        self.url = url
        self._key = key
        self._retry_seconds = retry_seconds
        self._has_answered = False
        # With no redirect handler, the key and the data go nowhere but `url`.
        self._opener = urllib.request.OpenerDirector()
        is_secure = urlsplit(url).scheme == "https"
        self._opener.add_handler(urllib.request.HTTPSHandler() if is_secure else urllib.request.HTTPHandler())
        if is_secure:  # Over plain HTTP, a proxy would read them.
            self._opener.add_handler(urllib.request.ProxyHandler())

    def get(self, path: str, *, wait: int = 0) -> Any:
        return self._decode(self._send("GET", path, headers={"Prefer": f"wait={wait}"} if wait else {}))

    def download(self, path: str) -> bytes:
        return self._send("GET", path)

    def each(self, path: str | None, field: str) -> Iterator[Any]:
        """The entries of a paged list, fetched as they are needed."""
        while path:
            page = self.get(path)
            yield from page[field]
            path = page["next"]

    def post(self, path: str, body: Mapping[str, Any] | bytes) -> Any:
        """Every attempt has the same Idempotency-Key, so a lost reply never makes a second job."""
        is_file = isinstance(body, bytes)
        headers = {
            "Content-Type": "application/octet-stream" if is_file else "application/json",
            "Idempotency-Key": os.urandom(16).hex(),
        }
        content = body if isinstance(body, bytes) else json.dumps(body, default=_plain).encode()
        return self._decode(self._send("POST", path, content, headers))

    def delete(self, path: str) -> Any:
        return self._decode(self._send("DELETE", path))

    def _send(
        self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        headers = {"Authorization": f"Bearer {self._key}", **(headers or {})}
        pause, paused = FIRST_PAUSE_SECONDS, 0.0
        while True:
            # A repeated DELETE would report that what it had erased was not found.
            may_retry = method != "DELETE" and paused + pause <= self._retry_seconds
            try:
                request = urllib.request.Request(self.url + path, body, headers, method=method)
                with self._opener.open(request, timeout=REPLY_SECONDS) as reply:
                    status, content = reply.status, reply.read()
            except (OSError, HTTPException) as error:
                cause = error.reason if isinstance(error, URLError) else error
                # A service that was never there is a wrong address, which waiting will not mend.
                was_reached = self._has_answered or not isinstance(error, URLError)
                if not (may_retry and was_reached):
                    raise UnreachableError(f"Stanward did not answer at {self.url}: {cause}") from None
            else:
                self._has_answered = True
                if status < 300:
                    return content
                if not (may_retry and status in PASSING_FAULTS):
                    raise from_problem(self._read_problem(status, content))
            time.sleep(pause)
            pause, paused = min(2 * pause, LONGEST_PAUSE_SECONDS), paused + pause

    def _decode(self, content: bytes) -> Any:
        try:
            return json.loads(content)
        except ValueError:
            raise ServiceError(f"What answered at {self.url} is not Stanward: it sent no JSON.") from None

    def _read_problem(self, status: int, content: bytes) -> dict[str, Any]:
        try:
            return {**json.loads(content), "status": status}
        except (ValueError, TypeError):
            return {"status": status, "detail": f"{self.url} answered with HTTP status {status}."}


def _plain(value: Any) -> Any:
    """JSON's form of NumPy's and pandas' values, dates and ranges."""
    for method in ("isoformat", "tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
