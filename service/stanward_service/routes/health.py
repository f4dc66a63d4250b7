"""Probes and metrics. They need no key, and show nothing of any owner's data."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy import Connection

from stanward_core.queues import QUEUES
from stanward_core.store.database import UNAVAILABLE
from stanward_core.store.jobs import live_workers
from stanward_service.metrics import stored_metrics
from stanward_service.problems import problem
from stanward_service.replies import Health, Readiness
from stanward_service.runtime import Runtime

PROBE_SECONDS = 4
T = TypeVar("T")

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def check_alive() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz", response_model=Readiness)
async def check_ready(request: Request) -> Readiness | Response:
    """Postgres, Redis and a worker for each queue are up. `503` names what is down."""
    runtime: Runtime = request.app.state.runtime
    workers, redis_is_up = await asyncio.gather(
        _ask_postgres(runtime, live_workers), asyncio.to_thread(runtime.broker.is_up)
    )
    is_up = {
        "postgres": workers is not None,
        "redis": redis_is_up,
        # Heartbeats are in Postgres, so without it nothing is known of the workers.
        "workers": workers is None or all(queue in workers for queue in QUEUES),
    }
    if down := [name for name in is_up if not is_up[name]]:
        return problem(503, f"Not ready. Down: {', '.join(down)}.", down=down)
    return Readiness(workers=workers or {})


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    runtime: Runtime = request.app.state.runtime
    text = runtime.metrics.render(await _ask_postgres(runtime, stored_metrics))
    return Response(text, media_type="text/plain; version=0.0.4")


async def _ask_postgres(runtime: Runtime, query: Callable[[Connection], T]) -> T | None:
    try:
        return await runtime.query(query, seconds=PROBE_SECONDS)
    except UNAVAILABLE:
        return None
