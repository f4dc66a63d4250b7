"""The API on loopback: a forecast against a poll, polling with many stored jobs, and many clients at once.

python -m benchmarks.service [--jobs 100000] [--clients 100] [--seconds 20] [--repeats 500]
"""

import argparse
import json
import random
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException

import numpy as np
from sqlalchemy import func, select, text

from benchmarks.report import print_table
from stanward.stack.local import temporary_stack
from stanward_core.store.models import Job
from stanward_service.openapi import examples

EXAMPLE = examples()["progression"]


class Client:
    """On http.client, whose own cost is too small to flatter a ratio."""

    def __init__(self, stack):
        self.connection = HTTPConnection(stack.url.removeprefix("http://"), timeout=120)
        self.headers = {"Authorization": f"Bearer {stack.key}"}

    def send(self, path, body=None, **headers):
        self.connection.request("POST" if body else "GET", path, body, self.headers | headers)
        reply = self.connection.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise HTTPException(f"{reply.status}: {content.decode()}")
        return content

    def time(self, path, body=None):
        started = time.perf_counter()
        self.send(path, body)
        return 1000 * (time.perf_counter() - started)

    def median_times(self, requests, repeats):
        """In turns, so that a change in the machine's load falls on all alike."""
        times = [[self.time(*request) for request in requests.values()] for _ in range(repeats)]
        return dict(zip(requests, map(statistics.median, zip(*times, strict=True)), strict=True))

    def finish(self, job):
        while job["status"] in ("queued", "running"):
            job = json.loads(self.send(f"/v1/jobs/{job['id']}", Prefer="wait=60"))
        assert job["status"] == "succeeded", job["error"]
        return job

    def start_fit(self):
        return json.loads(self.send("/v1/fits", json.dumps(EXAMPLE.fit).encode()))


def one_patient_forecast(fit):
    patient = EXAMPLE.fit["model"]["columns"]["patient"]
    rows = EXAMPLE.prediction["data"]["rows"]
    own = [row for row in rows if row[patient] == rows[0][patient]]
    body = {"data": {"rows": own}, "times": EXAMPLE.prediction["times"]}
    return f"/v1/fits/{fit['id']}/predictions", json.dumps(body).encode()


def forecast_against_poll(client, fit, repeats):
    forecast = one_patient_forecast(fit)
    small = json.loads(client.send(*forecast))
    assert small["status"] == "succeeded"
    requests = {
        "/healthz": ["/healthz"],
        "poll a finished fit": [f"/v1/jobs/{fit['id']}"],
        "poll a finished prediction": [f"/v1/jobs/{small['id']}"],
        "forecast one patient, and store it": forecast,
    }
    times = client.median_times(requests, repeats)
    poll = times["poll a finished fit"]
    print_table([{"request": name, "median ms": ms, "in polls": ms / poll} for name, ms in times.items()])


def polling_as_jobs_grow(stack, client, fit, sizes, repeats):
    """`/healthz` reads no job, and shows how far the machine's own speed drifts."""
    small = json.loads(client.send(*one_patient_forecast(fit)))
    requests = {
        "/healthz ms": ["/healthz"],
        "poll ms": [f"/v1/jobs/{fit['id']}"],
        "list ms": ["/v1/jobs"],
        "list queued ms": ["/v1/jobs?status=queued"],
    }
    rows = []
    for size in sizes:
        copy_job(stack, small["id"], size)
        rows.append({"stored jobs": size} | client.median_times(requests, repeats))
    print_table([row | {"poll, against the first": row["poll ms"] / rows[0]["poll ms"]} for row in rows])


def copy_job(stack, job_id, total):
    """Fills the table with copies of a real job, result and all."""
    copied = ", ".join(name for name in set(Job.__table__.columns.keys()) - {"id", "created_at"})
    with stack.database.reader() as connection:
        more = total - connection.scalar(select(func.count()).select_from(Job))
        copy = f"""INSERT INTO jobs (id, {copied}) SELECT md5(random()::text), {copied}
            FROM jobs, generate_series(1, :more) WHERE id = :id"""
        connection.execute(text(copy), {"more": more, "id": job_id})
        # So that Postgres does not do these while it is being timed.
        connection.execute(text("VACUUM ANALYZE jobs"))
        connection.execute(text("CHECKPOINT"))


def many_clients(stack, fit, clients, seconds):
    """Each client sends its next request as soon as it has a reply: four polls to each forecast."""
    forecast = one_patient_forecast(fit)
    deadline = time.monotonic() + seconds
    times, errors = defaultdict(list), defaultdict(int)
    fitter = Client(stack)
    fits = [fitter.start_fit(), fitter.start_fit()]

    def keep_asking(number):
        client, choose = Client(stack), random.Random(number)
        while time.monotonic() < deadline:
            kind = "forecast" if choose.random() < 0.2 else "poll"
            request = forecast if kind == "forecast" else [f"/v1/jobs/{choose.choice([fit, fits[-2]])['id']}"]
            try:
                times[kind].append(client.time(*request))
            except (HTTPException, OSError):
                errors[kind] += 1
                client.connection.close()

    with ThreadPoolExecutor(clients) as pool:
        asking = pool.map(keep_asking, range(clients))
        while time.monotonic() < deadline:
            fitter.finish(fits[-2])
            fits.append(fitter.start_fit())
        list(asking)
    print_table(
        [
            {
                f"{clients} clients, beside {len(fits) - 2} fits": kind,
                "requests": len(ms),
                "errors": errors[kind],
                "a second": len(ms) / seconds,
                "median ms": float(np.median(ms)),
                "99th percentile ms": float(np.quantile(ms, 0.99)),
            }
            for kind, ms in sorted(times.items())
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"jobs": 100_000, "clients": 100, "seconds": 20, "repeats": 500}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with temporary_stack() as stack:
        client = Client(stack)
        fit = client.finish(client.start_fit())
        polling_as_jobs_grow(stack, client, fit, [100, options.jobs], options.repeats)
        forecast_against_poll(client, fit, options.repeats)
        many_clients(stack, fit, options.clients, options.seconds)


if __name__ == "__main__":
    main()
