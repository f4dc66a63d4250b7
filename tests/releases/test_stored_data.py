"""What each release stored still opens whole: its database, draws and cards."""

import json
from pathlib import Path

import pytest

from stanward.stack.backup import restore
from stanward_core.store.inputs import load_dataset
from tests.releases.record import table_totals
from tests.service.helpers import finished, new_database, new_owner, serve

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/backup.zip"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request, stack):
    with new_database(stack, migrated=False) as settings:
        restore(settings.database_url, request.param / "backup.zip")
        with serve(settings) as service, new_owner(service, "local") as api:
            yield request.param, json.loads((request.param / "expected.json").read_text()), api, service


def assert_forecasts(api, fit, stored, tolerance):
    job = finished(api, api.post(f"/v1/fits/{fit}/predictions", json=stored["prediction"]))
    for now, then in zip(job["result"]["tables"]["predictions"]["rows"], stored["forecasts"], strict=True):
        # Other columns may be simulated, and vary with how a later release draws its random numbers.
        for column in then.keys() & {"time", "mean", "class", "probability_1", "probability_positive"}:
            assert now[column] == pytest.approx(then[column], rel=tolerance, abs=tolerance), column


def test_a_release_has_been_recorded():
    assert RELEASES


def test_tables_and_draws_are_whole(release):
    _, expected, api, _ = release
    for stored in expected.values():
        for path, totals in stored["totals"].items():
            assert table_totals(api, path) == pytest.approx(totals), path


def test_datasets_are_whole(release):
    *_, api, service = release
    datasets = api.get("/v1/datasets").json()["items"]
    assert datasets
    with service.database.reader() as connection:
        for dataset in datasets:
            assert load_dataset(connection, dataset["id"]).describe() == dataset["columns"]


def test_stored_fits_forecast_and_plot(release):
    _, expected, api, _ = release
    for stored in expected.values():
        assert_forecasts(api, stored["fit"], stored, tolerance=0.02)
        plot = api.get(f"/v1/jobs/{stored['fit']}").json()["result"]["plots"][0]
        assert api.get(f"/v1/jobs/{stored['fit']}/plots/{plot}.svg").is_success


def test_stored_cards_forecast(release):
    folder, expected, api, _ = release
    for family, stored in expected.items():
        imported = api.post("/v1/fits/imports", content=(folder / f"{family}.card.json").read_bytes())
        assert_forecasts(api, finished(api, imported)["id"], stored, tolerance=0.05)
