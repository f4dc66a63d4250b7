"""Datasets: upload, list, describe, split and erase."""

import json
import uuid
from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy import Connection

from stanward_core.evaluation.split import SplitRequest, split_table
from stanward_core.schema import Name, Schema
from stanward_core.store import datasets
from stanward_core.store.erasure import Erasure, Things, erase
from stanward_core.store.idempotency import write_once
from stanward_core.store.inputs import load_dataset
from stanward_core.store.models import new_id
from stanward_core.tables import read_table
from stanward_core.tables.reading import unpacks_within
from stanward_service.bodies import SMALL_BYTES, parse_json, read_body, read_upload, validate
from stanward_service.caller import Caller, Cascade, Cursor, IdempotencyKey, ListLimit
from stanward_service.openapi import FILE_BODY, json_body
from stanward_service.replies import Dataset, DatasetList

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


class UploadOptions(Schema):
    name: Name | None = None
    sheet: Name | None = None
    inline: bool = False


@router.post("", status_code=201, openapi_extra=FILE_BODY)
async def upload_dataset(
    caller: Caller,
    response: Response,
    name: Annotated[Name | None, Query()] = None,
    sheet: Annotated[Name | None, Query(description="The name of a workbook's sheet.")] = None,
    inline: Annotated[bool, Query(description="Erase it with the last job that uses it.")] = False,
    idempotency_key: IdempotencyKey = None,
) -> Dataset:
    """The body is a file's bytes (CSV, TSV, XLSX, Parquet or JSON rows), or a form with one file."""
    content, fields = await read_upload(caller.request)
    given = {field: value for field, value in fields.items() if value}
    options = validate(UploadOptions, {"name": name, "sheet": sheet, "inline": inline} | given)

    def store() -> str:
        ticket = caller.ticket(idempotency_key, content, json.dumps(options.model_dump()).encode())
        if ticket:
            with caller.runtime.database.reader() as connection:
                if earlier := ticket.earlier(connection):
                    return earlier
        table = read_table(content, sheet=options.sheet)
        dataset = datasets.new_dataset(
            caller.owner, table, "inline" if options.inline else "upload", options.name
        )

        def write(connection: Connection) -> str:
            datasets.add_datasets(connection, [dataset])
            if ticket:
                ticket.record(connection, dataset_id=dataset["id"])
            return dataset["id"]

        return write_once(caller.runtime.database, ticket, write)

    light, heavy = caller.runtime.light, caller.runtime.heavy
    is_small = len(content) <= SMALL_BYTES and await light.run(unpacks_within, content, SMALL_BYTES)
    dataset_id = await (light if is_small else heavy).run(store)
    response.headers["Location"] = f"/v1/datasets/{dataset_id}"
    return await describe_dataset(caller, dataset_id)


@router.get("")
async def list_datasets(
    caller: Caller, source: datasets.Source | None = None, cursor: Cursor = None, limit: ListLimit = 50
) -> DatasetList:
    """Newest first."""
    rows, following = await caller.runtime.query(datasets.list_datasets, caller.owner, source, cursor, limit)
    return DatasetList(items=[Dataset.of(row) for row in rows], next=caller.next_page(following))


@router.get("/{id}")
async def describe_dataset(caller: Caller, id: str) -> Dataset:
    return Dataset.of(await caller.runtime.query(datasets.find_dataset, caller.owner, id))


@router.delete("/{id}")
async def erase_dataset(caller: Caller, id: str, cascade: Cascade = False) -> Erasure:
    """Jobs and splits made from it are kept, and listed in `dependents`, unless `cascade` erases them."""

    def run() -> Erasure:
        with caller.runtime.database.engine.begin() as connection:
            datasets.find_dataset(connection, caller.owner, id)
            return erase(connection, Things(datasets=[id]), cascade=cascade)

    return await caller.runtime.heavy.run(run)


@router.post("/{id}/splits", status_code=201, openapi_extra=json_body(SplitRequest))
async def split_dataset(
    caller: Caller, id: str, idempotency_key: IdempotencyKey = None
) -> dict[str, Dataset]:
    """A seeded split into datasets: `train`, the `later` visits of those patients, and `new` patients."""
    parent = await describe_dataset(caller, id)
    body = await read_body(caller.request)

    def store() -> dict[str, str]:
        request = validate(SplitRequest, parse_json(body))
        ticket = caller.ticket(idempotency_key, request.model_dump_json().encode())
        with caller.runtime.database.reader() as connection:
            table = load_dataset(connection, id)
        parts = {
            name: datasets.new_dataset(caller.owner, part, "split", f"{parent.name or id} ({name})", id)
            for name, part in split_table(table, request).items()
        }

        first_id = new_id()
        rows = [parts[name] | {"id": part_id} for name, part_id in _part_ids(first_id, parts).items()]

        def write(connection: Connection) -> str:
            datasets.add_datasets(connection, rows)
            if ticket:
                ticket.record(connection, dataset_id=first_id)
            return first_id

        return _part_ids(write_once(caller.runtime.database, ticket, write), parts)

    stored = await caller.runtime.heavy.run(store)
    return {name: await describe_dataset(caller, part) for name, part in stored.items()}


def _part_ids(first_id: str, names: Iterable[str]) -> dict[str, str]:
    """An Idempotency-Key holds one id, so those of the other parts follow from it."""
    first, *others = names
    return {first: first_id} | {name: uuid.uuid5(uuid.UUID(first_id), name).hex for name in others}
