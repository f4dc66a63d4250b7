import json
import logging
import socket

import httpx
import pytest

from stanward_core.logs import JsonFormatter
from stanward_core.store import keys
from tests.service.helpers import EXAMPLE, new_owner, problem, serve, upload


@pytest.fixture(scope="module")
def routes(api):
    paths = api.get("/openapi.json").json()["paths"]
    found = [(method, path) for path in paths if path.startswith("/v1") for method in paths[path]]
    assert len(found) >= 19
    return found


@pytest.fixture(scope="module")
def stranger(stack):
    with stack.client(stack.new_key("stranger")) as client:
        yield client


def filled(path, fit):
    dataset = fit["request"]["data"]["dataset"]
    return path.format(
        id=dataset if "datasets" in path else fit["id"],
        name="parameters" if "tables" in path else "forest",
        format="svg",
    )


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer stw_wrong", "Basic YTpi", b"Bearer \xe9"])
def test_every_route_needs_a_key(stack, routes, fit, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    with httpx.Client(base_url=stack.url, headers=headers, trust_env=False) as client:
        for method, path in routes:
            reply = client.request(method, filled(path, fit))
            problem(reply, 401)
            assert reply.headers["www-authenticate"] == "Bearer"


def test_another_owners_things_look_as_if_they_did_not_exist(api, stranger, routes, fit, prediction):
    for method, path in routes:
        if "{id}" not in path:
            continue
        options = {"json": EXAMPLE.prediction, "params": {"cascade": True}}
        theirs = stranger.request(method, filled(path, fit), **options)
        absent = stranger.request(method, filled(path.replace("{id}", "0" * 32), fit), **options)
        assert problem(theirs, 404) == problem(absent, 404)
        if method == "get":
            assert api.get(filled(path, fit)).status_code == 200
    assert stranger.get("/v1/jobs").json()["items"] == []
    assert stranger.get("/v1/jobs", params={"fit": fit["id"]}).json()["items"] == []
    assert stranger.get("/v1/datasets").json()["items"] == []


def test_a_body_cannot_name_another_owners_things(owners, owner, card, imported):
    theirs = {"dataset": upload(owner)}
    other = owners()
    own_fit = other.post("/v1/fits/imports", json=card).json()["id"]
    for field in ("data", "covariate_data"):
        problem(other.post("/v1/fits", json=EXAMPLE.fit | {field: theirs}), 404)
        for route in ("predictions", "evaluations"):
            body = {"data": EXAMPLE.prediction["data"], field: theirs}
            problem(other.post(f"/v1/fits/{own_fit}/{route}", json=body), 404)
    problem(other.post("/v1/comparisons", json={"fits": [own_fit, imported]}), 404)


def test_the_key_is_checked_before_the_body_arrives(idle):
    address = httpx.URL(idle.url)
    with socket.create_connection((address.host, address.port), timeout=20) as connection:
        connection.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n"
        )
        assert connection.recv(1000).startswith(b"HTTP/1.1 401")


def test_a_revoked_key_stops_at_once_and_its_owner_keeps_their_data(idle):
    with new_owner(idle, "rotating") as old, new_owner(idle, "rotating") as new:
        dataset = upload(old)
        key = old.headers["authorization"].split()[1]
        with idle.database.transaction() as session:
            assert all(key.split("_")[2] not in str(vars(stored)) for stored in keys.list_keys(session))
            assert keys.revoke_key(session, key.split("_")[1])
            assert not keys.revoke_key(session, "unknown")
        problem(old.get("/v1/datasets"), 401)
        assert new.get(f"/v1/datasets/{dataset}").status_code == 200


@pytest.mark.parametrize("path", ["/", "/healthz", "/v1/jobs"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "site.example"},
        {"Host": "localhost.site.example:8000"},
        {"Host": "localhost@site.example"},
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_foreign_hosts_and_origins_are_refused(owner, path, headers):
    problem(owner.get(path, headers=headers), 403)


def test_own_and_named_hosts_are_let_in(idle):
    settings = idle.settings.model_copy(update={"allowed_hosts": ["stanward.example", "fd00::1"]})
    with serve(settings) as service, new_owner(service, "named") as client:
        for headers in (
            {"Origin": service.url},
            {"Host": "[::1]:8000"},
            {"Host": "[fd00::1]"},
            {"Host": "Stanward.Example:443"},
            {"Origin": "https://stanward.example"},
        ):
            assert client.get("/v1/jobs", headers=headers).status_code == 200


def test_logs_and_metrics_hold_ids_of_requests_and_jobs_but_not_of_patients(owner, imported, caplog):
    caplog.handler.setFormatter(JsonFormatter())
    with caplog.at_level(logging.INFO, "stanward_service"):
        reply = owner.get(f"/v1/jobs/{imported}/plots/SECRET.svg", params={"patient": "SECRET"})
        owner.get("/SECRET")
        owner.request("PURGE", "/v1/jobs")
        metrics = owner.get("/metrics").text
    lines = [json.loads(line) for line in caplog.text.splitlines()]
    (line,) = [line for line in lines if line.get("request_id") == reply.headers["x-request-id"]]
    assert (line["job_id"], line["route"]) == (imported, "/v1/jobs/{id}/plots/{name}.{format}")
    assert 'stanward_jobs{kind="fit",status="succeeded"}' in metrics
    assert 'route="/v1/fits/imports",status="201"' in metrics
    assert "SECRET" not in caplog.text
    assert not any(word in metrics for word in ("SECRET", "PURGE", imported))
