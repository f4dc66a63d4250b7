"""A refusal reaches a client that reads nothing until it has sent its whole body, as urllib does."""

import pytest

from stanward import AccessError, Client, LimitError
from stanward_core import limits
from stanward_service import lingering
from tests.service.helpers import start_upload

MORE_THAN_SOCKETS_HOLD = b"1,2\n" * 2**23


def test_a_wrong_key_is_named_when_the_upload_is_large(idle):
    with pytest.raises(AccessError, match="unknown"):
        Client(idle.url, "wrong", retry_seconds=0).upload(MORE_THAN_SOCKETS_HOLD)


def test_the_limit_is_named_when_the_upload_is_past_it(idle, owner, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 2**20)
    key = owner.headers["authorization"].removeprefix("Bearer ")
    with pytest.raises(LimitError, match="1 MiB"):
        Client(idle.url, key, retry_seconds=0).upload(MORE_THAN_SOCKETS_HOLD)


def test_a_body_that_never_comes_is_not_awaited_for_good(owner, monkeypatch):
    monkeypatch.setattr(lingering, "LINGER_SECONDS", 0.2)
    connection = start_upload(owner, limits.BODY_BYTES + 1, "Connection: close")
    with connection, connection.makefile("rb") as reply:
        assert reply.read().startswith(b"HTTP/1.1 413")
