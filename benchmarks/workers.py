"""What the queue adds to a fit, and what a second worker buys.

python -m benchmarks.workers [--fits 7] [--batch 12]
"""

import argparse
import json
import os
import time
from statistics import median

from benchmarks.cohorts import fit_request
from benchmarks.report import print_table
from stanward.stack.local import temporary_stack

PATIENTS = 500
WAIT = {"Prefer": "wait=60"}


def overhead(stack, api, fits, **model):
    """The worker logs how long the fit itself took. The rest of POST to result is the service's doing."""
    request = fit_request(api, PATIENTS, **model)
    stack.start_worker("alone")
    _finish(api, api.post("/v1/fits", json=request).json())
    totals = {}
    for seed in range(fits):
        started = time.perf_counter()
        job = _finish(
            api, api.post("/v1/fits", json=request | {"sampler": {"seed": seed}}, headers=WAIT).json()
        )
        totals[job["id"]] = time.perf_counter() - started
    stack.processes.stop("alone")
    lines = map(json.loads, (stack.processes.logs / "alone.log").read_text().splitlines())
    fitting = {line["job_id"]: line["seconds"] for line in lines if line["message"] == "job computed"}
    return {
        "POST to result (s)": median(totals.values()),
        "the fit (s)": median(fitting[job] for job in totals),
        "checking, queueing, start-up and storing (s)": median(totals[job] - fitting[job] for job in totals),
        "as a share of the fit": median(totals[job] / fitting[job] - 1 for job in totals),
    }


def batch_seconds(stack, api, cpus, fits):
    """With one worker pinned to each of the CPUs."""
    request, everywhere = fit_request(api, PATIENTS), os.sched_getaffinity(0)
    names = [f"cpu-{cpu}" for cpu in cpus]
    for cpu, name in zip(cpus, names, strict=True):
        os.sched_setaffinity(0, {cpu})  # The worker inherits it.
        stack.start_worker(name)
    os.sched_setaffinity(0, everywhere)
    for name in names:
        stack.wait_for_worker(name)

    def run(count):
        started = time.perf_counter()
        for job in [api.post("/v1/fits", json=request).json() for _ in range(count)]:
            _finish(api, job)
        return time.perf_counter() - started

    run(len(cpus))
    seconds = run(fits)
    stack.processes.stop(*names)
    return seconds


def _finish(api, job):
    while job["status"] in ("queued", "running"):
        job = api.get(f"/v1/jobs/{job['id']}", headers=WAIT).json()
    assert job["status"] == "succeeded", job
    return job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=7)
    parser.add_argument("--batch", type=int, default=12)
    options = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))[:2]
    with temporary_stack(workers=0) as stack, stack.client() as api:
        models = {"with drift": "brownian", "without drift": "none"}
        print_table(
            [
                {f"{PATIENTS} patients": name, **overhead(stack, api, options.fits, serial=serial)}
                for name, serial in models.items()
            ]
        )
        if options.batch:
            one, two = (batch_seconds(stack, api, some, options.batch) for some in (cpus[:1], cpus))
            row = {"fits": options.batch, "one worker (s)": one, "two workers (s)": two, "ratio": one / two}
            print_table([row])


if __name__ == "__main__":
    main()
