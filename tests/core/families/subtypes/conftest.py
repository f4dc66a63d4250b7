from functools import partial

import numpy as np
import pytest

from benchmarks.subtypes_studies import TARGET_SHARES, fit_frame, organ_study


@pytest.fixture(scope="session")
def fit(engine):
    return partial(fit_frame, engine=engine)


@pytest.fixture(scope="session")
def large():
    return organ_study(np.random.default_rng(1), 3000)


@pytest.fixture(scope="session")
def small():
    return organ_study(np.random.default_rng(4), 200, TARGET_SHARES)


@pytest.fixture(scope="session")
def sampled(fit, large):
    return fit(large, classes=3)


@pytest.fixture(scope="session")
def mode(fit, large):
    return fit(large, classes=3, method="map")
