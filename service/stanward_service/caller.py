"""Who is asking, and how: the parameters that many routes share."""

import hashlib
import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Query, Request

from stanward_core import limits
from stanward_core.store.idempotency import Ticket
from stanward_core.store.listing import CURSOR_PATTERN
from stanward_service.runtime import Runtime

_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', re.IGNORECASE)


@dataclass(frozen=True)
class _Caller:
    request: Request
    runtime: Runtime
    owner: str

    def ticket(self, key: str | None, *parts: bytes) -> Ticket | None:
        """`parts` are all that makes this request differ from another to the same path."""
        if key is None:
            return None
        digest = hashlib.sha256(self.request.scope["path"].encode())
        for part in parts:
            digest.update(hashlib.sha256(part).digest())
        return Ticket(self.owner, key, digest.hexdigest())

    def next_page(self, cursor: str | None) -> str | None:
        if cursor is None:
            return None
        url = self.request.url.include_query_params(cursor=cursor)
        return f"{url.path}?{url.query}"


async def _caller(request: Request) -> _Caller:
    return _Caller(request, request.app.state.runtime, request.state.owner)


def wait_seconds(prefer: str | None) -> float:
    """As RFC 7240 asks, a preference that is not understood is ignored."""
    match = _WAIT.search(prefer or "")
    return min(float(match[1]), limits.WAIT_SECONDS) if match else 0


Caller = Annotated[_Caller, Depends(_caller)]
Prefer = Annotated[
    str | None,
    Header(description=f"`wait=N` holds the reply until the job ends, for at most {limits.WAIT_SECONDS} s."),
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=255, description="A repeat with this key gets what the first request made."
    ),
]
Cursor = Annotated[str | None, Query(pattern=CURSOR_PATTERN, description="From the previous page's `next`.")]
ListLimit = Annotated[int, Query(ge=1, le=limits.LISTED_ITEMS)]
Cascade = Annotated[bool, Query(description="Also erase all that was made from it.")]
