"""Record what this release stores, for later releases to open: `python -m tests.releases.record`.

Run it once per release. Never change what an earlier release recorded.
"""

import io
import json
from importlib.metadata import version
from pathlib import Path

import polars as pl
from sqlalchemy import update

from stanward.stack.backup import back_up
from stanward.stack.local import temporary_stack
from stanward_core.store.models import Job
from stanward_service.openapi import examples
from tests.service.helpers import finished


def table_totals(api, path):
    """Each numeric column's sum, which changes if any row is lost or misread."""
    table = pl.read_parquet(
        io.BytesIO(api.get(path, params={"format": "parquet"}).raise_for_status().content)
    )
    return table.select(pl.len().alias("rows"), pl.selectors.numeric().fill_nan(0).sum()).row(0, named=True)


def record(api, example, card_file):
    short = {"seed": 1, "chains": 2, "draws": 50}  # To keep the file small.
    fit = finished(api, api.post("/v1/fits", json=example.fit | {"sampler": short}))
    path, request = f"/v1/fits/{fit['id']}", example.prediction | {"allow_unconverged": True}
    prediction = finished(api, api.post(f"{path}/predictions", json=request))
    card_file.write_text(api.get(f"{path}/card?allow_unconverged=true").raise_for_status().text + "\n")
    tables = [
        f"/v1/jobs/{job['id']}/tables/{name}" for job in (fit, prediction) for name in job["result"]["tables"]
    ]
    return {
        "fit": fit["id"],
        "prediction": request,
        "forecasts": prediction["result"]["tables"]["predictions"]["rows"],
        "totals": {table: table_totals(api, table) for table in [*tables, f"{path}/draws"]},
    }


if __name__ == "__main__":
    folder = Path(__file__).with_name(version("stanward"))
    folder.mkdir()
    with temporary_stack() as stack, stack.client() as api:
        expected = {
            name: record(api, each, folder / f"{name}.card.json") for name, each in examples().items()
        }
        with stack.database.transaction() as session:
            session.execute(update(Job).values(worker=None))  # It names this machine.
        back_up(stack.settings.database_url, folder / "backup.zip")
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
