import socket
from threading import Timer

from sqlalchemy import make_url, text

from stanward_service import runtime, waiting
from tests.service.helpers import EXAMPLE, new_owner, problem, queue_fit, serve


def test_a_whole_stack_is_ready(api):
    assert api.get("/readyz").json() == {"status": "ready", "workers": {"fits": 1, "predictions": 1}}


def test_without_postgres_replies_are_503_until_it_is_back(stack, idle, owner, monkeypatch):
    job = queue_fit(owner)
    name = make_url(idle.settings.database_url).database
    with stack.database.reader() as connection:
        connection.execute(text(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false"))
        try:
            end = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = :name"
            connection.execute(text(end), {"name": name})
            for reply in (
                owner.get("/v1/jobs"),
                owner.post("/v1/fits", json=EXAMPLE.fit),
                owner.get("/readyz"),
            ):
                assert problem(reply, 503)["down"] == ["postgres"]
                assert reply.headers["retry-after"]
            assert owner.get("/healthz").status_code == 200
            assert "stanward_postgres_up 0.0" in owner.get("/metrics").text
        finally:
            connection.execute(text(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true"))
    assert owner.get(f"/v1/jobs/{job['id']}").json() == job

    monkeypatch.setattr(waiting, "SLOW_POLL_SECONDS", 60)
    Timer(1.5, owner.post, [f"/v1/jobs/{job['id']}/cancel"]).start()
    woken = owner.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=60"}, timeout=30)
    assert woken.json()["status"] == "cancelled"


def test_a_postgres_that_does_not_answer_gives_503(idle, owner, monkeypatch):
    monkeypatch.setattr(runtime, "QUERY_SECONDS", 0.3)
    with idle.database.transaction() as session:
        session.execute(text("LOCK TABLE api_keys"))
        problem(owner.get("/v1/jobs"), 503)


def test_a_silent_redis_is_reported_and_fails_no_request(idle):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = {"redis_url": f"redis://127.0.0.1:{silent.getsockname()[1]}"}
        with (
            serve(idle.settings.model_copy(update=address)) as service,
            new_owner(service, "quiet") as client,
        ):
            assert queue_fit(client)["status"] == "queued"
            assert problem(client.get("/readyz"), 503)["down"] == ["redis", "workers"]
