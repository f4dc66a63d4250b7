import pytest

from stanward_core.families.viral_kinetics.family import FAMILY
from validation.viral_studies import fit


@pytest.fixture(scope="session")
def ct_rows():
    return FAMILY.example().rows


@pytest.fixture(scope="session")
def ct_run(ct_rows, engine):
    reference = [{"study": "Kissler", "name": "peak_mean", "estimate": 22.4, "lower": 20.7, "upper": 24}]
    return fit(ct_rows, engine=engine, covariates=["vaccinated"], reference=reference)


@pytest.fixture(scope="session")
def ct_fit(ct_run):
    return ct_run[0]
