"""One worker, watched from outside while its jobs are cancelled, erased, killed or pass a limit."""

import json
import os
import signal
from contextlib import suppress

import psutil
import pytest

from benchmarks.cohorts import small_fit
from stanward.stack.local import temporary_stack
from validation.faults import runner_of, until

WAIT = {"Prefer": "wait=60"}
ENDLESS = {"chains": 16, "warmup": 20_000, "draws": 1000, "adapt_delta": 0.9999}


class Bench:
    def __init__(self, stack, scratch):
        self.stack, self.scratch = stack, scratch
        self.api = stack.client()
        self.request = small_fit(self.api)
        self.settings = None

    def use_worker(self, **settings):
        if settings != self.settings:
            self.stack.processes.stop("worker")
            self.stack.start_worker("worker", scratch=self.scratch, **settings)
            self.settings = settings

    def submit(self, **sampler):
        request = self.request | {"sampler": self.request["sampler"] | sampler}
        return self.api.post("/v1/fits", json=request).raise_for_status().json()["id"]

    def poll(self, job_id):
        return self.api.get(f"/v1/jobs/{job_id}").json()

    def finish(self, job_id):
        until(lambda: self.api.get(f"/v1/jobs/{job_id}", headers=WAIT).json()["finished_at"], seconds=600)
        return self.poll(job_id)

    def runner(self):
        return runner_of(psutil.Process(self.stack.processes.pid("worker")))

    def start_endless_fit(self):
        job_id = self.submit(**ENDLESS)
        until(lambda: self.poll(job_id)["progress"]["stage"] == "sampling", seconds=600)
        return job_id, [self.runner(), *until(self.runner().children)]

    def files(self):
        return [name for _, _, names in os.walk(self.scratch) for name in names]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with temporary_stack(workers=0, lease_seconds=3) as stack:
        yield Bench(stack, tmp_path_factory.mktemp("scratch"))


def have_ended(processes):
    def is_working(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_working, processes))


def test_a_warm_runner_does_job_after_job_and_keeps_no_file(bench):
    bench.use_worker()
    first = bench.finish(bench.submit())
    runner = bench.runner()
    second = bench.finish(bench.submit())
    assert first["status"] == second["status"] == "succeeded"
    assert first["result"]["tables"]["parameters"] == second["result"]["tables"]["parameters"]
    assert bench.runner() == runner
    until(lambda: not bench.files(), seconds=2)


@pytest.mark.parametrize(("method", "route"), [("POST", "/cancel"), ("DELETE", "")])
def test_cancelling_or_erasing_frees_the_cpu_within_two_seconds(bench, method, route):
    bench.use_worker()
    job_id, processes = bench.start_endless_fit()
    assert bench.files()
    bench.api.request(method, f"/v1/jobs/{job_id}{route}").raise_for_status()
    until(lambda: have_ended(processes) and not bench.files(), seconds=2)
    assert bench.poll(job_id)["status"] == ("cancelled" if route else 404)


def test_progress_moves_and_a_prediction_does_not_wait_behind_a_fit(bench):
    bench.use_worker()
    fit_id = bench.finish(bench.submit())["id"]
    job_id, _ = bench.start_endless_fit()
    before = bench.poll(job_id)["progress"]["fraction"]
    rows = [{"patient": number, "day": 0, "alsfrs_r": 40} for number in range(5000)]
    request = {"data": {"rows": rows}, "times": [100, 200], "allow_unconverged": True}
    queued = bench.api.post(f"/v1/fits/{fit_id}/predictions", json=request)
    assert queued.status_code == 202
    until(lambda: bench.poll(job_id)["progress"]["fraction"] > before)
    # Frozen, the fit holds its worker for as long as the prediction needs.
    os.killpg(bench.runner().pid, signal.SIGSTOP)
    assert bench.finish(queued.json()["id"])["result"]["tables"]["predictions"]["total"] == 10_000
    assert bench.poll(job_id)["status"] == "running"
    bench.api.delete(f"/v1/jobs/{job_id}")


def test_a_killed_worker_leaves_no_process_and_no_file(bench):
    bench.use_worker()
    job_id, processes = bench.start_endless_fit()
    os.kill(bench.stack.processes.pid("worker"), signal.SIGKILL)
    until(lambda: have_ended(processes) and not bench.files(), seconds=2)
    bench.api.delete(f"/v1/jobs/{job_id}")


def test_a_stopping_worker_hands_its_job_back(bench):
    bench.use_worker()
    job_id, processes = bench.start_endless_fit()
    bench.stack.processes.stop("worker")
    bench.settings = None
    assert bench.poll(job_id)["status"] == "queued"
    until(lambda: have_ended(processes), seconds=2)
    assert list(bench.scratch.iterdir()) == []
    bench.api.delete(f"/v1/jobs/{job_id}")


def test_a_fit_past_its_time_fails_with_the_cause_and_harms_no_other(bench):
    bench.use_worker(job_seconds=3, cores=1)
    endless, quick = bench.submit(**ENDLESS), bench.submit()
    assert "more than 3 seconds" in bench.finish(endless)["error"]["detail"]
    assert bench.finish(quick)["status"] == "succeeded"
    lines = map(json.loads, (bench.stack.home / "logs" / "worker.log").read_text().splitlines())
    assert [line["message"] for line in lines if line.get("job_id") == endless] == [
        "job started",
        "job failed: Time limit reached",
    ]


def test_a_fit_past_its_memory_fails_with_the_cause(bench):
    bench.use_worker(job_memory_mb=50)
    assert "more than 50 MB" in bench.finish(bench.submit(**ENDLESS))["error"]["detail"]
    assert not bench.files()
