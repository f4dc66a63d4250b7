import pytest

from stanward_core.families.progression.simulate import simulate_trial
from tests.core.families.progression.support import MODEL, fit


@pytest.fixture(scope="session")
def trial():
    return simulate_trial(80, seed=1)


@pytest.fixture(scope="session")
def fit_and_result(engine, trial):
    return fit(engine, trial, MODEL)


@pytest.fixture(scope="session")
def fitted(fit_and_result):
    return fit_and_result[0]
