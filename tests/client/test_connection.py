import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stanward import InputError, LimitError, ServiceError, UnreachableError
from stanward.connection import Connection, route

HANG_UP = None


@pytest.fixture
def server():
    """Answers with `replies` in turn, and keeps each request's headers in `seen`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            scripted.seen.append(self.headers)
            if (reply := scripted.replies.pop(0)) is not HANG_UP:
                status, body = reply
                self.send_response(status)
                self.send_header("Location", f"{scripted.url}/elsewhere")
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_GET = do_POST = do_DELETE = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as scripted:
        scripted.seen, scripted.url = [], f"http://127.0.0.1:{scripted.server_port}"
        scripted.connection = Connection(scripted.url, "key", retry_seconds=0.35)
        threading.Thread(target=scripted.serve_forever, args=(0.01,)).start()
        yield scripted
        scripted.shutdown()


def test_a_post_is_retried_under_one_idempotency_key(server):
    server.replies = [HANG_UP, (503, {}), (202, {"id": "a"}), (202, {"id": "b"})]
    assert [server.connection.post("/v1/fits", {})["id"] for _ in range(2)] == ["a", "b"]
    keys = [headers["Idempotency-Key"] for headers in server.seen]
    assert keys[0] == keys[1] == keys[2] != keys[3]


def test_retries_end_with_the_services_message(server):
    server.replies = [(503, {"detail": "The database is unavailable."})] * 10
    with pytest.raises(ServiceError, match="database is unavailable"):
        server.connection.get("/v1/jobs")
    assert len(server.seen) == 3


@pytest.mark.parametrize(("status", "error"), [(422, InputError), (429, LimitError), (500, ServiceError)])
def test_a_refusal_is_not_retried(server, status, error):
    server.replies = [(status, {"detail": "No.", "errors": [{"pointer": "/times", "detail": "Too many"}]})]
    with pytest.raises(error, match=r"No\.\n  /times: Too many") as raised:
        server.connection.post("/v1/fits", {})
    assert (raised.value.status, len(server.seen)) == (status, 1)


def test_a_delete_is_not_repeated(server):
    server.replies = [HANG_UP, (404, {})]
    with pytest.raises(UnreachableError):
        server.connection.delete("/v1/jobs/a")


def test_a_redirect_is_not_followed(server):
    server.replies = [(302, b""), (200, {})]
    with pytest.raises(ServiceError, match="302"):
        server.connection.get("/v1/jobs")
    assert len(server.seen) == 1


def test_another_programs_page_is_explained(server):
    server.replies = [(200, b"<html>")]
    with pytest.raises(ServiceError, match="not Stanward"):
        server.connection.get("/v1/jobs")


def test_a_service_that_is_not_there_fails_without_waiting(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waited"))
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        connection = Connection(f"http://127.0.0.1:{unlistening.getsockname()[1]}", "key", retry_seconds=60)
        with pytest.raises(UnreachableError, match="did not answer"):
            connection.get("/v1/jobs")


def test_users_text_stays_inside_its_part_of_the_url():
    assert (
        route("jobs", "a/b?c", patient=["1&2", "é"], name=None)
        == "/v1/jobs/a%2Fb%3Fc?patient=1%262&patient=%C3%A9"
    )
