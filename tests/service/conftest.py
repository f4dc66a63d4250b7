import secrets
from contextlib import ExitStack

import pytest

from tests.service.helpers import EXAMPLE, finished, new_database, new_owner, serve


@pytest.fixture(scope="session")
def fit(api):
    """A finished fit of the first family's example, on the shared stack. Tests leave it as it is."""
    return finished(api, api.post("/v1/fits", json=EXAMPLE.fit))


@pytest.fixture(scope="session")
def prediction(api, fit):
    return finished(api, api.post(f"/v1/fits/{fit['id']}/predictions", json=EXAMPLE.prediction))


@pytest.fixture(scope="session")
def card(api, fit):
    return api.get(f"/v1/fits/{fit['id']}/card").raise_for_status().json()


@pytest.fixture(scope="session")
def idle(stack):
    """An API in this process, with a database of its own and no workers, so its jobs stay queued."""
    with new_database(stack) as settings, serve(settings) as service:
        yield service


@pytest.fixture
def owners(idle):
    """Makes clients of the idle API, each of a new owner."""
    with ExitStack() as clients:
        yield lambda: clients.enter_context(new_owner(idle, secrets.token_hex(4)))


@pytest.fixture
def owner(owners):
    return owners()


@pytest.fixture
def imported(owner, card):
    """The id of a fit that `owner` can predict from."""
    return owner.post("/v1/fits/imports", json=card).raise_for_status().json()["id"]
