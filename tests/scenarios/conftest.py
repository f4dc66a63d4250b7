import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from stanward_core.families.registry import FAMILIES
from tests.service.helpers import finished


@dataclass
class Study:
    rows: pl.DataFrame
    model: dict
    prediction: dict
    fit: dict

    @property
    def path(self):
        return f"/v1/fits/{self.fit['id']}"


@pytest.fixture(scope="session", params=FAMILIES)
def study(request, api):
    """A family's example, fitted, with ids and decimals that would be recognised anywhere."""
    example = FAMILIES[request.param].example()
    rng, rows = np.random.default_rng(1), example.rows
    patient = example.model["columns"]["patient"]
    rows = rows.with_columns(("hidden-" + pl.col(patient)).alias(patient))
    for name, column in rows.select(pl.selectors.numeric()).to_dict().items():
        inside = (column > column.min()) & (column < column.max())
        rows = rows.with_columns((column + inside * rng.uniform(0.1, 0.2, len(rows)).round(7)).alias(name))
    body = {"data": {"rows": json.loads(rows.write_json())}, "model": example.model, "sampler": {"seed": 1}}
    return Study(rows, example.model, example.prediction, finished(api, api.post("/v1/fits", json=body)))
