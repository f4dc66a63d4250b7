"""Real Postgres, Redis, workers and the API, shared by the whole test session."""

import pytest


@pytest.fixture(scope="session")
def stack():
    from stanward.stack.local import temporary_stack

    with temporary_stack() as running:
        yield running


@pytest.fixture(scope="session")
def api(stack):
    with stack.client() as client:
        yield client
