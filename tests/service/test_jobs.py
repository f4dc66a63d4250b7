import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from stanward_service import waiting
from stanward_service.caller import wait_seconds
from stanward_service.routes import fits
from tests.service.helpers import CSV, EXAMPLE, finished, problem, queue_fit, upload


def test_a_queued_fit_keeps_its_request_without_its_rows(owner):
    body = {"data": EXAMPLE.fit["data"], "model": EXAMPLE.fit["model"]}
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # What `curl -d` sends.
    reply = owner.post("/v1/fits", content=json.dumps(body), headers=form)
    job = reply.json()
    assert (reply.status_code, job["status"], job["result"]) == (202, "queued", None)
    assert reply.headers["retry-after"]
    assert owner.get(reply.headers["location"]).json() == job
    assert job["request"]["sampler"]["chains"] == 4
    assert job["seed"] == job["request"]["sampler"]["seed"]
    assert job["versions"]["stanward"]
    assert list(job["request"]["data"]) == ["dataset"]
    dataset = owner.get(f"/v1/datasets/{job['request']['data']['dataset']}").json()
    assert (dataset["source"], dataset["rows"]) == ("inline", len(body["data"]["rows"]))


def test_a_small_request_may_name_a_large_dataset(owner):
    dataset = upload(owner, json.dumps(EXAMPLE.fit["data"]["rows"] * 10))
    assert queue_fit(owner, data={"dataset": dataset})["request"]["data"] == {"dataset": dataset}


def test_an_unfinished_fit_cannot_be_used(owner):
    fit_id = queue_fit(owner)["id"]
    for _ in ("queued", "cancelled"):
        problem(owner.post(f"/v1/fits/{fit_id}/predictions", json=EXAMPLE.prediction), 409)
        problem(owner.post(f"/v1/fits/{fit_id}/evaluations", json={}), 409)
        for path in (
            "fits/{}/card",
            "fits/{}/draws",
            "jobs/{}/tables/parameters",
            "jobs/{}/plots/forest.png",
        ):
            problem(owner.get(f"/v1/{path.format(fit_id)}"), 409)
        owner.post(f"/v1/jobs/{fit_id}/cancel")


def test_cancel_is_safe_to_repeat_and_leaves_a_result_alone(owner, imported):
    path = f"/v1/jobs/{queue_fit(owner)['id']}/cancel"
    cancelled = owner.post(path).json()
    assert cancelled["status"] == "cancelled"
    assert cancelled["finished_at"]
    assert owner.post(path).json() == cancelled
    assert owner.post(f"/v1/jobs/{imported}/cancel").json()["status"] == "succeeded"


def test_jobs_are_listed_by_status_kind_family_name_and_fit(owner, imported):
    queued = queue_fit(owner, name="trial 7")["id"]
    forecast = owner.post(f"/v1/fits/{imported}/predictions", json=EXAMPLE.prediction).json()["id"]

    def listed(**query):
        page = owner.get("/v1/jobs", params=query | {"limit": 1}).json()
        items = page["items"]
        while page["next"]:
            page = owner.get(page["next"]).json()
            items += page["items"]
        return [job["id"] for job in items]

    assert listed() == listed(family="progression") == [forecast, queued, imported]
    assert listed(status="succeeded") == [forecast, imported]
    assert listed(kind="fit") == [queued, imported]
    assert listed(name="trial 7") == [queued]
    assert listed(fit=imported) == [forecast]
    assert listed(family="another") == []


@pytest.mark.parametrize(
    ("prefer", "seconds"),
    [
        (None, 0),
        ("wait=5", 5),
        ("respond-async, Wait = 7", 7),
        ("wait=9999", 60),
        ("wait=-1", 0),
        ("wait=x", 0),
    ],
)
def test_prefer_is_read_and_capped(prefer, seconds):
    assert wait_seconds(prefer) == seconds


def test_a_wait_ends_when_its_time_is_up(owner):
    started = time.monotonic()
    reply = owner.post("/v1/fits", json=EXAMPLE.fit, headers={"Prefer": "wait=1"})
    assert reply.json()["status"] == "queued"
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize(("method", "ending", "status"), [("POST", "/cancel", 200), ("DELETE", "", 404)])
def test_more_waiters_than_threads_are_all_woken_by_postgres(owner, monkeypatch, method, ending, status):
    monkeypatch.setattr(waiting, "SLOW_POLL_SECONDS", 60)
    path = f"/v1/jobs/{queue_fit(owner)['id']}"

    async def wait_together():
        options = {"base_url": owner.base_url, "headers": owner.headers, "timeout": 30, "trust_env": False}
        async with httpx.AsyncClient(**options) as client:
            waiting = asyncio.gather(*(client.get(path, headers={"Prefer": "wait=60"}) for _ in range(60)))
            await asyncio.sleep(0.7)
            assert (await client.get(path)).json()["status"] == "queued"
            assert not waiting.done()
            await client.request(method, path + ending)
            return await waiting

    replies = asyncio.run(wait_together())
    assert {reply.status_code for reply in replies} == {status}
    assert all(reply.json()["status"] in ("cancelled", 404) for reply in replies)


def test_racing_requests_with_one_key_make_one_thing(owner, card, imported):
    for path, sending in {
        "/v1/fits": {"json": EXAMPLE.fit | {"sampler": {}}},
        "/v1/fits/imports": {"json": card},
        f"/v1/fits/{imported}/predictions": {"json": EXAMPLE.prediction},
        "/v1/datasets": {"content": CSV},
    }.items():
        with ThreadPoolExecutor(6) as pool:
            posts = [
                pool.submit(owner.post, path, headers={"Idempotency-Key": path}, **sending) for _ in range(6)
            ]
        assert len({post.result().raise_for_status().json()["id"] for post in posts}) == 1
    assert len(owner.get("/v1/jobs").json()["items"]) == 4
    assert len(owner.get("/v1/datasets").json()["items"]) == 3


def test_a_key_belongs_to_one_request_of_one_owner(owners, owner):
    key = {"Idempotency-Key": "k"}
    first = owner.post("/v1/fits", json=EXAMPLE.fit, headers=key).json()["id"]
    respaced = json.dumps(EXAMPLE.fit, indent=1, sort_keys=True)
    assert owner.post("/v1/fits", content=respaced, headers=key).json()["id"] == first
    problem(owner.post("/v1/fits", json=EXAMPLE.fit | {"name": "another"}, headers=key), 422)
    problem(owner.post("/v1/datasets", content=CSV, headers=key), 422)
    assert owners().post("/v1/fits", json=EXAMPLE.fit, headers=key).json()["id"] != first


def test_a_small_prediction_is_answered_at_once_and_a_large_one_is_queued(owner, imported, monkeypatch):
    path = f"/v1/fits/{imported}/predictions"
    small = owner.post(path, json=EXAMPLE.prediction)
    assert (small.status_code, small.json()["status"], small.json()["fit"]) == (201, "succeeded", imported)
    assert owner.get(small.headers["location"]).json() == small.json()
    monkeypatch.setattr(fits, "INLINE_SECONDS", -1)
    large = owner.post(path, json=EXAMPLE.prediction)
    assert (large.status_code, large.json()["status"]) == (202, "queued")


def test_workers_evaluate_and_compare_stored_fits(api, fit):
    again = finished(api, api.post("/v1/fits", json=fit["request"] | {"name": "again"}))
    assert again["result"]["tables"]["parameters"]["rows"] == fit["result"]["tables"]["parameters"]["rows"]
    evaluation = finished(api, api.post(f"/v1/fits/{again['id']}/evaluations", json={"refit": False}))
    assert evaluation["result"]["statistics"]["elpd_loo"] < 0
    body = {"fits": [fit["id"], again["id"]], "refit": False}
    comparison = finished(api, api.post("/v1/comparisons", json=body))
    for job in (evaluation, comparison):
        for plot in job["result"]["plots"]:
            assert api.get(f"/v1/jobs/{job['id']}/plots/{plot}.svg").status_code == 200
    dependents = api.delete(f"/v1/jobs/{again['id']}").json()["dependents"]
    assert set(dependents["jobs"]) == {evaluation["id"], comparison["id"]}
