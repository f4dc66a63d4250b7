"""Run fits on three workers while things break, and check that each ends exactly once.

python -m validation.faults [--jobs 200]
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import redis
from sqlalchemy import text

from benchmarks.cohorts import small_fit
from benchmarks.report import print_table
from stanward.stack.local import temporary_stack
from stanward_core.broker import Broker
from stanward_core.queues import FITS
from stanward_core.store.database import UNAVAILABLE

WORKERS = ("first", "second", "third")
LEASE_SECONDS = 3
# Postgres itself counts the writes, so the check does not rest on the code under test.
AUDIT = """
CREATE TABLE audit (job_id text, event text);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO audit VALUES (NEW.id, TG_ARGV[0]); RETURN NULL; END';
CREATE TRIGGER ended AFTER UPDATE OF status ON jobs FOR EACH ROW
    WHEN (NEW.status NOT IN ('queued', 'running')) EXECUTE FUNCTION audit('ended');
CREATE TRIGGER stored AFTER UPDATE OF result ON jobs FOR EACH ROW EXECUTE FUNCTION audit('stored');
"""


def kill_worker(stack, busy):
    os.kill(busy.pid, signal.SIGKILL)


def kill_runner(stack, busy):
    runner_of(busy).kill()


def kill_cmdstan(stack, busy):
    def kill_one():
        for worker in WORKERS:
            with suppress(psutil.Error, StopIteration):
                for child in runner_of(psutil.Process(stack.processes.pid(worker))).children():
                    if "method=sample" in child.cmdline():
                        child.kill()
                        return True

    with suppress(TimeoutError):  # The chains are brief, and the report shows whether one was hit.
        until(kill_one, seconds=10, pause=0.005)


def stop_worker(stack, busy):
    stack.processes.stop(next(name for name in WORKERS if stack.processes.pid(name) == busy.pid))()


def freeze_worker_past_its_lease(stack, busy):
    """It wakes with a job that another has taken over, and must not store it."""
    with frozen(busy, runner_of(busy)):
        held = f"SELECT 1 FROM jobs WHERE status = 'running' AND worker LIKE '%:{busy.pid}'"
        until(lambda: not query(stack, held))


def kill_api(stack, busy):
    os.kill(stack.processes.pid("api"), signal.SIGKILL)


def flush_redis(stack, busy):
    with redis.Redis.from_url(stack.settings.redis_url) as server:
        for _ in range(20):
            server.flushall()
            time.sleep(0.05)


def repeat_messages(stack, busy):
    broker = Broker(stack.settings)
    for (job_id,) in query(stack, "SELECT id FROM jobs ORDER BY created_at DESC LIMIT 20") * 5:
        broker.publish(job_id, FITS)
    broker.close()


def stop_redis(stack, busy):
    start_again = stack.processes.stop("redis")
    time.sleep(3)
    start_again()


def freeze_redis(stack, busy):
    with frozen(psutil.Process(stack.processes.pid("redis"))):
        time.sleep(3)


def restart_postgres(stack, busy):
    start_again = stack.processes.stop("postgres")
    time.sleep(LEASE_SECONDS + 1)
    start_again()


def kill_postgres(stack, busy):
    os.kill(stack.processes.pid("postgres"), signal.SIGKILL)


FAULTS = (
    kill_worker,
    kill_api,
    flush_redis,
    kill_runner,
    stop_redis,
    freeze_worker_past_its_lease,
    freeze_redis,
    kill_cmdstan,
    restart_postgres,
    repeat_messages,
    stop_worker,
    kill_postgres,
)


def run(jobs):
    """Returns a row for each fault, and each check's name with what was found and what was expected."""
    with tempfile.TemporaryDirectory(prefix="stanward-faults-") as scratch:
        with temporary_stack(workers=0, lease_seconds=LEASE_SECONDS, job_attempts=10) as stack:
            for name in WORKERS:
                stack.start_worker(name, scratch=Path(scratch, name))
            for name in WORKERS:
                stack.wait_for_worker(name)
            with stack.client() as api:
                faults, checks = _run_on(stack, api, jobs)
            checks["files left by jobs"] = (sum(path.is_file() for path in Path(scratch).rglob("*")), 0)
            checks["runners' folders, one for each worker"] = (len(list(Path(scratch).glob("*/*"))), 3)
            checks["processes, a runner for each worker"] = (_processes_using(scratch), 3)
        checks["folders left after stopping"] = (len(list(Path(scratch).glob("*/*"))), 0)
        checks["processes left after stopping"] = (_processes_using(scratch), 0)
    return faults, checks


def _run_on(stack, api, jobs):
    request = small_fit(api)
    undisturbed = _estimates(_finish(api, _submit(api, request, "undisturbed")))
    with stack.database.transaction() as session:
        session.execute(text(AUDIT))
    faults, accepted = [], []
    with ThreadPoolExecutor(1) as submitter:
        for fault, batch in zip(FAULTS, np.array_split(range(jobs), len(FAULTS)), strict=True):
            started = time.monotonic()
            # Jobs go on arriving while the fault strikes.
            replies = submitter.map(lambda number: _submit(api, request, f"job-{number}"), batch)
            running = until(lambda: query(stack, "SELECT worker FROM jobs WHERE status = 'running'"))
            fault(stack, psutil.Process(int(running[0].worker.rpartition(":")[2])))
            accepted += [_finish(api, job_id) for job_id in replies]
            newest = query(stack, f"SELECT attempt FROM jobs ORDER BY created_at DESC LIMIT {len(batch)}")
            faults.append(
                {
                    "fault": fault.__name__.replace("_", " "),
                    "jobs": len(batch),
                    "run again": sum(job.attempt > 1 for job in newest),
                    "seconds": time.monotonic() - started,
                }
            )
    for name in WORKERS:
        stack.wait_for_worker(name)
    until(lambda: api.get("/readyz").is_success)
    events = Counter(query(stack, "SELECT job_id, event FROM audit"))
    return faults, {
        "jobs in the database": (len(query(stack, "SELECT id FROM jobs")) - 1, jobs),
        "succeeded": (len({job["id"] for job in accepted if job["status"] == "succeeded"}), jobs),
        "ended once": (sum(events[job["id"], "ended"] == 1 for job in accepted), jobs),
        "result stored once": (sum(events[job["id"], "stored"] == 1 for job in accepted), jobs),
        "same answer as with no fault": (sum(_estimates(job) == undisturbed for job in accepted), jobs),
    }


def _submit(api, request, key):
    return until(lambda: _json(api, "POST", "/v1/fits", json=request, headers={"Idempotency-Key": key}))["id"]


def _finish(api, job_id):
    def ended():
        job = _json(api, "GET", f"/v1/jobs/{job_id}", headers={"Prefer": "wait=5"})
        return job if job and job["status"] not in ("queued", "running") else None

    return until(ended, seconds=600)


def _json(api, method, path, **options):
    """None where a client should try again."""
    try:
        reply = api.request(method, path, **options)
    except httpx.TransportError:
        return None
    return None if reply.status_code == 503 else reply.raise_for_status().json()


def _estimates(job):
    return job["result"] and job["result"]["tables"]["parameters"]["rows"]


def _processes_using(folder):
    found = psutil.process_iter(["environ"])
    return sum((process.info["environ"] or {}).get("TMPDIR", "").startswith(folder) for process in found)


def query(stack, statement):
    while True:
        with suppress(*UNAVAILABLE), stack.database.reader() as connection:
            return connection.execute(text(statement.replace(":", r"\:"))).all()
        time.sleep(0.2)


def runner_of(worker):
    return next(child for child in worker.children() if "stanward_workers.runner_main" in child.cmdline())


def until(condition, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} seconds.")
        time.sleep(pause)
    return value


@contextmanager
def frozen(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    faults, checks = run(max(parser.parse_args().jobs, len(FAULTS)))
    print_table(faults)
    print_table([{"check": name, "found": found, "expected": due} for name, (found, due) in checks.items()])
    sys.exit(any(found != due for found, due in checks.values()))
