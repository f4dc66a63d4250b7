from types import SimpleNamespace

import pytest

from stanward import Client, NotConvergedError
from stanward.cli import main


@pytest.fixture(scope="session")
def client_key(stack):
    return stack.new_key("client tests")


@pytest.fixture(scope="session")
def client(stack, client_key):
    return Client(stack.url, client_key)


@pytest.fixture(scope="session")
def study(client):
    return client.example("progression")


@pytest.fixture(scope="session")
def quick_model(study):
    """Without drift or covariates, a fit takes a fraction of a second."""
    return {"family": "progression", "columns": study.model["columns"], "serial": "none"}


@pytest.fixture(scope="session")
def fit(client, study):
    return client.fit(study.data, study.model, name="the example", seed=1)


@pytest.fixture(scope="session")
def unconverged(client, study, quick_model):
    with pytest.raises(NotConvergedError) as raised:
        client.fit(study.data, quick_model, name="too few draws", seed=1, sampler={"draws": 10, "chains": 2})
    return raised.value.job


@pytest.fixture
def environment(stack, client_key, monkeypatch, tmp_path):
    """An empty working folder, and the variables that lead to the stack."""
    monkeypatch.setenv("STANWARD_URL", stack.url)
    monkeypatch.setenv("STANWARD_API_KEY", client_key)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stanward(environment, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run
