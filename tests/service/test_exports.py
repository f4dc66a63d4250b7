import io
from datetime import date

import numpy as np
import polars as pl
import pytest
from sqlalchemy import delete

from stanward_core.results import Diagnostics, Result
from stanward_core.store import results
from stanward_core.store.models import TableChunk
from tests.service.helpers import EXAMPLE, problem


@pytest.fixture
def store_result(idle, imported):
    """Replaces the imported fit's result, and returns its job's path."""

    def store(tables, statistics=None):
        result = Result(tables, statistics or {}, diagnostics=Diagnostics(converged=True, method="nuts"))
        with idle.database.transaction() as session:
            session.execute(delete(TableChunk).where(TableChunk.job_id == imported))
            results.save_result(session, imported, result)
        return f"/v1/jobs/{imported}"

    return store


@pytest.mark.parametrize("height", [0, 200, 201, 900, 2345])
def test_pages_and_files_hold_the_whole_table(owner, store_result, monkeypatch, height):
    monkeypatch.setattr(results, "CHUNK_ROWS", 300)
    table = pl.DataFrame({"row": np.arange(height), "third": np.arange(height) / 3})
    path = store_result({"long": table})
    page = owner.get(path).json()["result"]["tables"]["long"]
    rows = page["rows"]
    assert len(rows) == min(height, 200)
    while page["next"]:
        page = owner.get(page["next"]).json()
        rows += page["rows"]
    assert (page["total"], rows) == (height, table.to_dicts())
    for offset in (0, 299, 300, height, 10**30):
        page = owner.get(f"{path}/tables/long", params={"offset": offset, "limit": 2}).json()
        assert page["rows"] == rows[offset : offset + 2]
    assert pl.read_parquet(owner.get(f"{path}/tables/long?format=parquet").content).equals(table)
    assert pl.read_csv(owner.get(f"{path}/tables/long?format=csv").content).to_dicts() == rows


def test_what_json_cannot_hold_becomes_null_and_text_stays_text(owner, store_result):
    columns = {"id": ["a\0", "é", "=1"], "x": [np.nan, np.inf, 1], "day": [date(2026, 1, 2)] * 3}
    path = store_result(
        {"odd": pl.DataFrame(columns, strict=False)}, {"aic": np.float64("-inf"), "n": np.int64(3)}
    )
    result = owner.get(path).json()["result"]
    assert result["statistics"] == {"aic": None, "n": 3}
    rows = result["tables"]["odd"]["rows"]
    assert [tuple(row.values()) for row in rows] == [
        (text, x, "2026-01-02") for text, x in zip(columns["id"], [None, None, 1], strict=True)
    ]
    assert owner.get(f"{path}/tables/odd").json()["rows"] == rows
    assert owner.get("/v1/jobs").json()["items"][0]["converged"] is True


def test_unknown_tables_and_plots_name_those_that_exist(api, fit):
    assert "parameters" in problem(api.get(f"/v1/jobs/{fit['id']}/tables/%00"), 404)["detail"]
    assert "forest" in problem(api.get(f"/v1/jobs/{fit['id']}/plots/absent.svg"), 404)["detail"]


def test_each_listed_plot_is_drawn(api, fit, prediction):
    for job in (fit, prediction):
        assert job["result"]["plots"]
        for name in job["result"]["plots"]:
            reply = api.get(f"/v1/jobs/{job['id']}/plots/{name}.svg")
            assert reply.headers["content-type"] == "image/svg+xml", reply.text
            assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert api.get(f"/v1/jobs/{fit['id']}/plots/forest.png").content.startswith(b"\x89PNG")


def test_the_draws_are_those_that_were_summarised(api, fit):
    sigma = next(row for row in fit["result"]["tables"]["parameters"]["rows"] if row["name"] == "sigma")
    for format, read in {"csv": pl.read_csv, "parquet": pl.read_parquet}.items():
        draws = read(io.BytesIO(api.get(f"/v1/fits/{fit['id']}/draws", params={"format": format}).content))
        assert draws["sigma"].mean() == pytest.approx(sigma["mean"])
    netcdf = api.get(f"/v1/fits/{fit['id']}/draws")
    assert netcdf.content.startswith(b"\x89HDF")
    assert netcdf.headers["content-disposition"] == 'attachment; filename="draws.nc"'


def test_a_card_forecasts_on_another_service_as_its_fit_does(owner, imported, prediction):
    there = owner.post(f"/v1/fits/{imported}/predictions", json=EXAMPLE.prediction).json()
    forecasts = [job["result"]["tables"]["predictions"]["rows"] for job in (prediction, there)]
    for own, theirs in zip(*forecasts, strict=True):
        for column in ("mean", "lower", "upper"):
            assert theirs[column] == pytest.approx(own[column], abs=0.05 * (own["upper"] - own["lower"]))


def test_an_unconverged_fit_is_used_only_on_request(owner, card):
    unconverged = card | {"diagnostics": card["diagnostics"] | {"converged": False}}
    job = owner.post("/v1/fits/imports", json=unconverged).json()
    assert job["converged"] is False
    path = f"/v1/fits/{job['id']}"
    problem(owner.get(f"{path}/card"), 409)
    problem(owner.post(f"{path}/predictions", json=EXAMPLE.prediction), 409)
    assert owner.get(f"{path}/card?allow_unconverged=true").status_code == 200
    forecast = owner.post(f"{path}/predictions", json=EXAMPLE.prediction | {"allow_unconverged": True}).json()
    assert forecast["result"]["diagnostics"]["converged"] is False
