from pathlib import Path

import pytest
from hypothesis import settings

from stanward_workers.cmdstan import CmdStan

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.stack_fixtures"]

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def engine():
    return CmdStan()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data sets are not beside this checkout, in ../shared/data")
    return SHARED_DATA
