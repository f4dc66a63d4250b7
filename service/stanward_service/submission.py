"""The path that every job takes in: read, check, store, and wake a worker."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Generic

from sqlalchemy import Connection

from stanward_core import operations
from stanward_core.errors import InputError
from stanward_core.family import StudyData
from stanward_core.fit import Fit
from stanward_core.queues import queue_for
from stanward_core.results import Result
from stanward_core.store import datasets, jobs
from stanward_core.store.idempotency import Ticket, write_once
from stanward_core.store.inputs import load_dataset
from stanward_core.store.models import Kind, new_id
from stanward_core.tables import Table, table_from_rows
from stanward_core.tables.source import BYTES_PER_CELL
from stanward_service.bodies import Parsed, parse_json, read_body, validate
from stanward_service.caller import Caller

DATA_FIELDS = ("data", "covariate_data")


@dataclass(frozen=True)
class Checked:
    """A request that may run. With a `result`, it has run already."""

    family: str
    seed: int | None
    result: Result | None = None
    fit: Fit[Any, Any] | None = None


@dataclass
class Submission(Generic[Parsed]):
    caller: Caller
    kind: Kind
    request_type: type[Parsed]
    check: Callable[[Parsed, Any], Checked]
    """Gets the request and its StudyData, or None if it names no data. It runs in a thread."""
    idempotency_key: str | None
    fit_id: str | None = None
    name: str | None = None
    """For a body that has no name of its own."""

    async def accept(self) -> str:
        """Returns the job's id."""
        created_at = datetime.now(UTC)
        runtime = self.caller.runtime
        body = await read_body(self.caller.request)
        # A comparison's body is small, but checking it loads each of its fits.
        lane = runtime.heavy if self.kind == "comparison" else runtime.lane_for(len(body))

        def begin() -> str | Callable[[], str]:
            parsed = self._parse(body)
            if isinstance(parsed, str):
                return parsed
            request, ticket, stored_bytes = parsed
            store = partial(self._store, request, ticket, created_at)
            # Parsed rows are many times a body's size, so they never wait for a thread.
            return store() if lane in (runtime.heavy, runtime.lane_for(len(body) + stored_bytes)) else store

        begun = await lane.run(begin)
        runtime.bodies.release(self.caller.request.state.request_id)
        return begun if isinstance(begun, str) else await runtime.heavy.run(begun)

    def _parse(self, body: bytes) -> str | tuple[Parsed, Ticket | None, int]:
        """The id of the job that this request made before; or else the request, with its datasets' size."""
        owner = self.caller.owner
        with self.caller.runtime.database.reader() as connection:
            if self.fit_id is not None:
                jobs.find_finished_fit(connection, owner, self.fit_id)
            document = parse_json(body)
            ticket = None
            if self.idempotency_key is not None:
                canonical = json.dumps([document, self.name], sort_keys=True).encode()
                ticket = self.caller.ticket(self.idempotency_key, canonical)
            if ticket and (earlier := ticket.earlier(connection)):
                return earlier
            request = validate(self.request_type, document)
            for fit_id in getattr(request, "fits", ()):
                jobs.find_finished_fit(connection, owner, fit_id)
            named = [source.dataset for source in _sources(request).values() if source.dataset is not None]
            sizes = [datasets.find_dataset(connection, owner, dataset).description for dataset in named]
        return request, ticket, BYTES_PER_CELL * sum(size["rows"] * len(size["columns"]) for size in sizes)

    def _store(self, request: Parsed, ticket: Ticket | None, created_at: datetime) -> str:
        sources = _sources(request)
        tables = {field: self._table(field, source) for field, source in sources.items()}
        study = StudyData(tables["data"], tables.get("covariate_data")) if "data" in tables else None
        checked = self.check(request, study)

        inline = {
            field: datasets.new_dataset(self.caller.owner, tables[field], "inline")
            for field, source in sources.items()
            if source.dataset is None
        }
        dataset_ids = {field: source.dataset or inline[field]["id"] for field, source in sources.items()}
        kept = request.model_dump(mode="json", by_alias=True, exclude=set(sources))
        job = jobs.NewJob(
            id=new_id(),
            owner=self.caller.owner,
            kind=self.kind,
            family=checked.family,
            name=getattr(request, "name", self.name),
            request={field: {"dataset": dataset} for field, dataset in dataset_ids.items()} | kept,
            seed=checked.seed,
            versions=operations.versions(),
            created_at=created_at,
            datasets=list(dataset_ids.values()),
            fits=[self.fit_id] if self.fit_id else getattr(request, "fits", ()),
        )

        def write(connection: Connection) -> str:
            datasets.add_datasets(connection, list(inline.values()))
            if checked.result is None:
                jobs.add_queued(connection, job)
            else:
                jobs.add_succeeded(connection, job, checked.result, checked.fit)
            if ticket:
                ticket.record(connection, job_id=job.id)
            return job.id

        job_id = write_once(self.caller.runtime.database, ticket, write)
        if checked.result is None and job_id == job.id:
            self.caller.runtime.broker.publish(job_id, queue_for(self.kind))
        return job_id

    def _table(self, field: str, source: Any) -> Table:
        if source.dataset is not None:
            with self.caller.runtime.database.reader() as connection:
                return load_dataset(connection, source.dataset)
        try:
            return table_from_rows(source.rows)
        except InputError as error:
            error.pointer = error.pointer or f"/{field}/rows"
            raise


def _sources(request: Any) -> dict[str, Any]:
    return {field: source for field in DATA_FIELDS if (source := getattr(request, field, None)) is not None}
