import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from stanward_core import operations
from stanward_core.errors import ConflictError
from stanward_service import fit_cache
from tests.service.helpers import COLUMNS, EXAMPLE, count_rows, finished, problem, queue_fit, upload
from validation.faults import until


def test_a_dataset_that_a_queued_job_needs_is_erased_with_it_or_not_at_all(idle, owner):
    before = count_rows(idle.database)
    whole = upload(owner, json.dumps(EXAMPLE.fit["data"]["rows"]))
    parts = owner.post(f"/v1/datasets/{whole}/splits", json={"patient": COLUMNS["patient"]}).json()
    job = queue_fit(owner, data={"dataset": parts["train"]["id"]})["id"]
    stored = count_rows(idle.database)

    assert problem(owner.delete(f"/v1/datasets/{parts['train']['id']}"), 409)["dependents"]["jobs"] == [job]
    assert count_rows(idle.database) == stored

    erased = owner.delete(f"/v1/datasets/{whole}?cascade=true").json()["erased"]
    assert erased == {"datasets": sorted([whole, *(part["id"] for part in parts.values())]), "jobs": [job]}
    assert count_rows(idle.database) == before
    problem(owner.delete(f"/v1/datasets/{whole}"), 404)


def test_an_erased_fit_leaves_no_row_and_no_longer_predicts(idle, owner, card):
    before = count_rows(idle.database)
    fit_id = owner.post("/v1/fits/imports", json=card, headers={"Idempotency-Key": "k"}).json()["id"]
    path = f"/v1/fits/{fit_id}/predictions"
    forecast = owner.post(path, json=EXAMPLE.prediction).json()
    erased = owner.delete(f"/v1/jobs/{fit_id}?cascade=true").json()["erased"]
    assert erased["datasets"] == [forecast["request"]["data"]["dataset"]]
    assert count_rows(idle.database) == before
    problem(owner.post(path, json=EXAMPLE.prediction), 404)


def test_what_was_made_from_an_erased_thing_is_named_and_still_works(api):
    dataset = upload(api, json.dumps(EXAMPLE.fit["data"]["rows"]))
    fit = finished(api, api.post("/v1/fits", json=EXAMPLE.fit | {"data": {"dataset": dataset}}))["id"]
    assert api.delete(f"/v1/datasets/{dataset}").json() == {
        "erased": {"datasets": [dataset], "jobs": []},
        "dependents": {"datasets": [], "jobs": [fit]},
    }
    problem(api.get(f"/v1/datasets/{dataset}"), 404)
    forecast = finished(api, api.post(f"/v1/fits/{fit}/predictions", json=EXAMPLE.prediction))["id"]
    assert api.delete(f"/v1/jobs/{fit}").json()["dependents"]["jobs"] == [forecast]
    assert api.get(f"/v1/jobs/{forecast}/tables/predictions").json()["rows"]
    assert "erased" in problem(api.get(f"/v1/jobs/{forecast}/plots/forecast.svg"), 409)["detail"]


def test_an_erased_fit_leaves_the_cache_too(idle, owner, imported):
    def read_until_gone():
        for _ in range(200):
            idle.runtime.fits.get(imported)
            time.sleep(0.05)

    idle.runtime.fits.get(imported)
    owner.delete(f"/v1/jobs/{imported}")
    with pytest.raises(ConflictError):
        read_until_gone()


def test_predictions_that_race_an_erasure_leave_nothing_behind(owner, imported):
    path = f"/v1/fits/{imported}/predictions"
    with ThreadPoolExecutor(6) as pool:
        posts = [pool.submit(owner.post, path, json=EXAMPLE.prediction) for _ in range(24)]
        posts[3].result()
        assert owner.delete(f"/v1/jobs/{imported}?cascade=true").status_code == 200
    assert {post.result().status_code for post in posts} <= {201, 404, 409}
    assert owner.get("/v1/jobs").json()["items"] == owner.get("/v1/datasets").json()["items"] == []


def test_inline_rows_go_with_the_last_job_that_uses_them_and_uploads_stay(owner):
    first = queue_fit(owner)
    inline = first["request"]["data"]
    uploaded = upload(owner, json.dumps(EXAMPLE.fit["data"]["rows"]))
    jobs = [first, queue_fit(owner, data=inline), queue_fit(owner, data={"dataset": uploaded})]
    erased = [owner.delete(f"/v1/jobs/{job['id']}").json()["erased"]["datasets"] for job in jobs]
    assert erased == [[], [inline["dataset"]], []]
    assert [dataset["id"] for dataset in owner.get("/v1/datasets").json()["items"]] == [uploaded]


def test_an_upload_marked_inline_goes_with_its_job(owner):
    dataset = upload(owner, json.dumps(EXAMPLE.fit["data"]["rows"]), inline=True)
    job = queue_fit(owner, data={"dataset": dataset})
    assert owner.delete(f"/v1/jobs/{job['id']}").json()["erased"]["datasets"] == [dataset]


def test_a_job_is_not_kept_if_its_dataset_is_erased_while_it_is_checked(owner, monkeypatch):
    dataset = upload(owner, json.dumps(EXAMPLE.fit["data"]["rows"]))
    monkeypatch.setattr(operations, "check_fit", lambda *_: owner.delete(f"/v1/datasets/{dataset}"))
    problem(owner.post("/v1/fits", json=EXAMPLE.fit | {"data": {"dataset": dataset}}), 409)
    assert owner.get("/v1/jobs").json()["items"] == []


def test_a_fit_that_is_erased_while_it_loads_is_not_kept_in_memory(idle, owner, imported, monkeypatch):
    cache, really_load = fit_cache.FitCache(idle.database), fit_cache.load_fit

    def load_then_erase(connection, fit_id):
        fit = really_load(connection, fit_id)
        owner.delete(f"/v1/jobs/{fit_id}")
        cache.forget(fit_id)
        return fit

    monkeypatch.setattr(fit_cache, "load_fit", load_then_erase)
    cache.get(imported)
    with pytest.raises(ConflictError, match="erased"):
        cache.get(imported)


def test_a_fit_that_is_erased_while_nobody_listens_is_not_kept_in_memory(idle, owner, imported):
    idle.runtime.fits.get(imported)
    listeners = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"
    with idle.database.reader() as connection:
        assert connection.scalar(text(f"SELECT pg_terminate_backend(pid, 5000) {listeners}"))
    owner.delete(f"/v1/jobs/{imported}").raise_for_status()
    until(lambda: imported not in idle.runtime.fits._fits)
