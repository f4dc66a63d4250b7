import secrets
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import uvicorn
from sqlalchemy import func, make_url, select, text

import stanward_migrations
from stanward_core.store import keys
from stanward_core.store.database import Database
from stanward_core.store.models import Base
from stanward_service.app import create_app
from stanward_service.openapi import examples

EXAMPLE = examples()["progression"]
COLUMNS = EXAMPLE.fit["model"]["columns"]
CSV = b"patient,day,score\nA,0,40\nA,30,38\nB,0,44\n"


@dataclass
class Service:
    url: str
    settings: object
    database: Database
    runtime: object


@contextmanager
def new_database(stack, migrated=True):
    """Settings for a database of its own, on the stack's Postgres."""
    name = f"test_{secrets.token_hex(4)}"
    with stack.database.reader() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
    url = make_url(stack.settings.database_url).set(database=name).render_as_string(hide_password=False)
    if migrated:
        stanward_migrations.upgrade(url)
    yield stack.settings.model_copy(update={"database_url": url})
    with stack.database.reader() as connection:
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))


@contextmanager
def serve(settings):
    app = create_app(settings)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        service = Service(url, settings, Database(settings.database_url), app.state.runtime)
        yield service
        server.should_exit = True
        thread.join(10)
        service.database.close()


def new_owner(service, name):
    with service.database.transaction() as session:
        key = keys.create_key(session, name)
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.Client(base_url=service.url, headers=headers, timeout=60, trust_env=False)


def finished(client, reply):
    assert reply.is_success, reply.text
    job = reply.json()
    deadline = time.monotonic() + 600  # The first fit may wait for its model to compile.
    while job["status"] in ("queued", "running") and time.monotonic() < deadline:
        job = client.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=60"}).json()
    assert job["status"] == "succeeded", job["error"]
    return job


def upload(client, content=CSV, **query):
    return client.post("/v1/datasets", content=content, params=query).raise_for_status().json()["id"]


def start_upload(client, size, *headers):
    """A connection that has sent an upload's headers, and none of its body."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=20)
    lines = [
        "POST /v1/datasets HTTP/1.1",
        "Host: localhost",
        f"Content-Length: {size}",
        "Expect: 100-continue",
        *headers,
    ]
    connection.sendall(
        "\r\n".join([*lines, f"Authorization: {client.headers['authorization']}", "", ""]).encode()
    )
    return connection


def queue_fit(client, **changes):
    reply = client.post("/v1/fits", json=EXAMPLE.fit | changes)
    assert reply.status_code == 202, reply.text
    return reply.json()


def problem(reply, status):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    document = reply.json()
    assert document["status"] == status
    assert document["title"]
    assert document["detail"]
    return document


def count_rows(database):
    with database.reader() as connection:
        tables = Base.metadata.tables
        return {name: connection.scalar(select(func.count()).select_from(tables[name])) for name in tables}
