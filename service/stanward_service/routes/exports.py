"""What a finished job gives out: tables, plots, draws and cards."""

from typing import Annotated, Any, Literal

import polars as pl
from fastapi import APIRouter, Query, Response

from stanward_core import limits, operations
from stanward_core.cards.document import Card
from stanward_core.draws import DrawsFormat, export_draws
from stanward_core.family import PlotSource
from stanward_core.schema import Name
from stanward_core.store import jobs, results
from stanward_core.store.database import dump_json
from stanward_core.store.listing import NotFoundError
from stanward_core.tables import to_csv, to_parquet
from stanward_service.caller import Caller
from stanward_service.replies import TablePage

MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "netcdf": "application/x-netcdf",
    "svg": "image/svg+xml",
    "png": "image/png",
}

router = APIRouter(prefix="/v1", tags=["results"])


def _files(*formats: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {MEDIA_TYPES[format]: {} for format in formats}}}


def _download(content: bytes, name: str, format: str) -> Response:
    disposition = f'attachment; filename="{name}.{"nc" if format == "netcdf" else format}"'
    return Response(content, headers={"Content-Disposition": disposition}, media_type=MEDIA_TYPES[format])


@router.get("/jobs/{id}/tables/{name}", response_model=TablePage, responses=_files("csv", "parquet"))
async def get_table(
    caller: Caller,
    id: str,
    name: str,
    format: Literal["json", "csv", "parquet"] = "json",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=limits.PAGE_ROWS)] = 1000,
) -> Response:
    """A page as JSON, or the whole table as a file."""
    jobs.require_success(await caller.runtime.query(jobs.find_job, caller.owner, id))
    sizes = await caller.runtime.query(results.table_sizes, id)
    if name not in sizes:
        raise NotFoundError("table", sorted(sizes))

    def page() -> Response:
        start = min(offset, sizes[name])
        rows = _rows(caller, id, name, start, limit)
        document = results.page(id, name, rows, start, sizes[name], limit)
        return Response(dump_json(document), media_type="application/json")

    def file() -> Response:
        return _download((to_csv if format == "csv" else to_parquet)(_rows(caller, id, name)), name, format)

    if format == "json":
        return await caller.runtime.light.run(page)
    lane = caller.runtime.light if sizes[name] <= limits.PAGE_ROWS else caller.runtime.heavy
    return await lane.run(file)


@router.get("/jobs/{id}/plots/{name}.{format}", response_class=Response, responses=_files("svg", "png"))
async def get_plot(
    caller: Caller,
    id: str,
    name: str,
    format: Literal["svg", "png"],
    patient: Annotated[
        list[Name] | None,
        Query(max_length=limits.PLOTTED_PATIENTS, description="The patients to show. Repeat it for several."),
    ] = None,
) -> Response:
    """One of the figures in the job's `result.plots`."""
    job = jobs.require_success(await caller.runtime.query(jobs.read_job, caller.owner, id))

    def draw() -> bytes:
        plots = results.plot_names(job.result)
        if name not in plots:
            raise NotFoundError("plot", plots)
        with caller.runtime.database.reader() as connection:
            fit_id = jobs.first_fit(connection, id) or id
        source = PlotSource(
            caller.runtime.fits.get(fit_id), lambda table: _rows(caller, id, table), patient or []
        )
        return operations.draw_plot(name, source, format)

    return Response(await caller.runtime.plots.run(draw), media_type=MEDIA_TYPES[format])


@router.get("/fits/{id}/draws", response_class=Response, responses=_files("netcdf", "parquet", "csv"))
async def get_draws(caller: Caller, id: str, format: DrawsFormat = "netcdf") -> Response:
    """The posterior draws. ArviZ opens the NetCDF."""
    await caller.runtime.query(jobs.find_finished_fit, caller.owner, id)
    content = await caller.runtime.heavy.run(lambda: export_draws(caller.runtime.fits.get(id), format))
    return _download(content, "draws", format)


@router.get("/fits/{id}/card", response_model=Card)
async def get_card(caller: Caller, id: str, allow_unconverged: bool = False) -> Response:
    """What the fit learned about the population, with no patient's rows."""
    await caller.runtime.query(jobs.find_finished_fit, caller.owner, id)

    def export() -> str:
        return operations.export_card(caller.runtime.fits.get(id), allow_unconverged).model_dump_json()

    return Response(await caller.runtime.heavy.run(export), media_type="application/json")


def _rows(caller: Caller, job_id: str, name: str, offset: int = 0, limit: int | None = None) -> pl.DataFrame:
    with caller.runtime.database.reader() as connection:
        return results.load_rows(connection, job_id, name, offset, limit)
