"""Each limit, at its real size, against an API whose memory is capped."""

import io
import json
import os
import resource
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import httpx
import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core import json_shape, limits
from stanward_core.errors import LimitError
from stanward_service import fit_cache
from stanward_workers.processes import Child, python_module
from tests.service.helpers import COLUMNS, CSV, EXAMPLE, new_owner, problem, queue_fit, start_upload

MEMORY_CAP = 3 * 2**29
MOST_CPU_SECONDS = 5


@pytest.fixture(scope="module")
def capped(idle, card):
    """Sends a request that must be refused at little cost, and returns the reply."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Each thread's stack counts against the cap, so their number must not follow the machine's.
        threads = {"POLARS_MAX_THREADS": "2", "STANWARD_LOG_LEVEL": "ERROR"}
        child = Child(
            python_module("stanward.stack.api", str(listener.fileno())),
            env=os.environ | idle.settings.environment() | threads,
            pass_fds=[listener.fileno()],
        )
        service = replace(idle, url=f"http://127.0.0.1:{listener.getsockname()[1]}")
    try:
        with new_owner(service, "capped") as client:
            fit_id = client.post("/v1/fits/imports", json=card).json()["id"]
            api = psutil.Process(child.pid)
            api.rlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

            def post(path, **sending):
                before = api.cpu_times().user
                reply = client.post(path.format(fit=fit_id), **sending)
                assert api.cpu_times().user - before < MOST_CPU_SECONDS
                return reply

            yield post
    finally:
        child.end()


def parquet(*columns, rows):
    file = io.BytesIO()
    pl.select(pl.repeat(value, rows).alias(f"c{at}") for at, value in enumerate(columns)).write_parquet(file)
    return file.getvalue()


def inflating_workbook():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            for _ in range(limits.UNPACKED_BYTES // 2**20 + 1):
                sheet.write(b" " * 2**20)
    return file.getvalue()


def endless(size):
    """A body that states no length."""
    return (b" " * 2**20 for _ in range(size // 2**20 + 1))


UPLOADS = {
    "MiB": lambda: endless(limits.BODY_BYTES),
    "rows": lambda: b"a,b\n" + b"1,2\n" * 3 * limits.ROWS,
    "columns": lambda: ",".join(f"c{at}" for at in range(10**6)) + "\n" + "1," * (10**6 - 1) + "1\n",
    "cells": lambda: parquet(*[True] * 1000, rows=limits.CELLS // 1000 + 1),
    "unpack": inflating_workbook,
    "unpacked": lambda: parquet("x" * 10_000, rows=400_000),
    "values": lambda: b"[" + b"{}," * limits.JSON_FILE_VALUES * 2 + b"{}]",
}


@pytest.mark.parametrize("word", UPLOADS)
def test_an_upload_past_a_limit_is_refused(capped, word):
    assert word[:6] in problem(capped("/v1/datasets", content=UPLOADS[word]()), 413)["detail"]


BODIES = {
    "MiB": lambda: endless(limits.JSON_BODY_BYTES),
    "nested": lambda: b"[" * 10**7,
    "values": lambda: b"[" + b"{}," * 10**7 + b"{}]",
}


@pytest.mark.parametrize("word", BODIES)
def test_json_past_a_limit_is_refused(capped, word):
    assert word in problem(capped("/v1/fits", content=BODIES[word]()), 413)["detail"]


@pytest.mark.parametrize(
    "changes",
    [
        lambda: {"data": {"rows": [1] * limits.ROWS}},
        lambda: {"data": {"rows": [1] * (limits.ROWS + 1)}},
        lambda: {f"unknown {at}": 1 for at in range(200_000)},
        lambda: {"sampler": {"draws": limits.DRAWS + 1}},
        lambda: {"sampler": {"chains": limits.CHAINS + 1}},
        lambda: {"model": EXAMPLE.fit["model"] | {"covariates": ["a"] * (limits.COVARIATES + 1)}},
    ],
)
def test_a_field_past_a_limit_is_refused_briefly(capped, changes):
    reply = capped("/v1/fits", json=EXAMPLE.fit | changes())
    assert reply.status_code in (413, 422)
    assert len(reply.content) < 10_000


def test_too_many_categories_are_refused(capped):
    visits = EXAMPLE.fit["data"]["rows"]
    rows = [
        visits[at % len(visits)] | {COLUMNS["patient"]: at // 2, "site": f"s{at // 2}"}
        for at in range(20_000)
    ]
    body = {"data": {"rows": rows}, "model": EXAMPLE.fit["model"] | {"covariates": ["site"]}}
    reply = capped("/v1/fits", json=body)
    assert str(limits.CATEGORIES) in problem(reply, reply.status_code)["detail"]
    assert reply.json()["column"] == "site"


def test_too_large_a_forecast_is_refused(capped):
    path = "/v1/fits/{fit}/predictions"
    times = list(range(1000, 1000 + limits.FORECAST_TIMES))
    rows = [EXAMPLE.prediction["data"]["rows"][0] | {COLUMNS["patient"]: at} for at in range(50_000)]
    problem(capped(path, json={"data": {"rows": rows}, "times": times}), 413)
    problem(capped(path, json=EXAMPLE.prediction | {"times": [*times, 1]}), 422)
    problem(capped(path, json=EXAMPLE.prediction | {"thresholds": times[: limits.THRESHOLDS + 1]}), 422)
    problem(capped("/v1/comparisons", json={"fits": list(map(str, range(limits.COMPARED_FITS + 1)))}), 422)


def status_on(connection):
    with connection.makefile("rb") as reply:
        return int(reply.readline().split()[1])


def test_a_stated_length_past_the_limit_is_refused_unread(owner):
    with start_upload(owner, limits.BODY_BYTES + 1) as connection:
        assert status_on(connection) == 413


def test_large_bodies_share_a_budget_that_stalled_ones_give_back(owner, monkeypatch):
    monkeypatch.setattr(limits, "BODY_PAUSE_SECONDS", 2)
    large = CSV + b"C,0,1\n" * 20_000
    with ExitStack() as opened:
        stalled = [opened.enter_context(start_upload(owner, limits.BODY_BYTES)) for _ in range(2)]
        assert [status_on(connection) for connection in stalled] == [100, 100]
        problem(owner.post("/v1/datasets", content=large), 429)
        assert owner.post("/v1/datasets", content=CSV).status_code == 201
        assert [status_on(connection) for connection in stalled] == [408, 408]
    assert owner.post("/v1/datasets", content=large).status_code == 201


def test_an_owner_can_queue_only_so_many_jobs(owners, owner, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_JOBS_PER_OWNER", 3)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: owner.post("/v1/fits", json=EXAMPLE.fit), range(8)))
    replies.sort(key=lambda reply: reply.status_code)
    assert [reply.status_code for reply in replies] == [202] * 3 + [httpx.codes.TOO_MANY_REQUESTS] * 5
    assert replies[-1].headers["retry-after"]
    assert len(owner.get("/v1/datasets").json()["items"]) == 3
    queue_fit(owners())
    owner.post(f"/v1/jobs/{replies[0].json()['id']}/cancel")
    queue_fit(owner)


def test_the_fit_cache_drops_the_fit_used_longest_ago(idle, owner, card, monkeypatch):
    first, second, third = (owner.post("/v1/fits/imports", json=card).json()["id"] for _ in range(3))
    cache = fit_cache.FitCache(idle.database)
    kept = cache.get(first)
    monkeypatch.setattr(fit_cache, "MOST_BYTES", 2.5 * fit_cache.size_of(kept))
    dropped = cache.get(second)
    cache.get(first)
    cache.get(third)
    assert cache.get(first) is kept
    assert cache.get(second) is not dropped


TEXT = st.text('"\\[]{},a', max_size=6)
DOCUMENTS = st.recursive(
    TEXT, lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TEXT, inner, min_size=1), max_leaves=12
)


def measure(document):
    """Its depth, and how many values lie inside it."""
    if isinstance(document, str):
        return 0, 0
    inner = [measure(item) for item in (document.values() if isinstance(document, dict) else document)]
    return 1 + max(depth for depth, _ in inner), sum(1 + values for _, values in inner)


@given(DOCUMENTS, st.integers(1, 20))
def test_json_is_measured_exactly_whatever_its_text_holds(document, block):
    depth, values = measure([document])
    content = json.dumps([document]).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_shape, "_BLOCK", block)
        patch.setattr(limits, "JSON_DEPTH", depth)
        json_shape.check_json_shape(content, values)
        with pytest.raises(LimitError, match="values"):
            json_shape.check_json_shape(content, values - 1)
        with pytest.raises(LimitError, match="nested"):
            json_shape.check_json_shape(b"[" + content + b"]", values + 1)
