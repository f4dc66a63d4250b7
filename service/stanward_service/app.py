"""The application. Run it with `stanward serve`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from stanward_core.settings import Settings
from stanward_service import web
from stanward_service.gate import Gate
from stanward_service.lingering import Lingering
from stanward_service.openapi import add_docs
from stanward_service.problems import handle_errors
from stanward_service.routes import datasets, exports, families, fits, health, jobs
from stanward_service.runtime import Runtime

DESCRIPTION = """Fits Bayesian models to patient data, and forecasts new patients.

Press **Authorize** and paste the key that `stanward key` prints. Then run an example of `POST /v1/fits`,
and give the job's `id` to the same family's example of `POST /v1/fits/{id}/predictions`.
"""


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings()
    runtime = Runtime(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        listening = asyncio.create_task(runtime.ended.listen())
        yield
        listening.cancel()
        runtime.close()

    app = FastAPI(
        title="Stanward",
        version=version("stanward"),
        description=DESCRIPTION,
        lifespan=lifespan,
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's telemetry records URLs and error messages, which may hold patients' ids and values.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.runtime = runtime
    app.add_middleware(Gate, runtime=runtime, allowed_hosts=settings.allowed_hosts)
    app.add_middleware(Lingering)
    handle_errors(app)
    for routes in (jobs, fits, exports, datasets, families, health, web):
        app.include_router(routes.router)
    add_docs(app)
    return app
