"""`python -m stanward_workers QUEUE` runs one worker until SIGINT or SIGTERM."""

import logging
import signal
import sys
import threading
from collections.abc import Callable

from stanward_core.broker import TASK, celery_app
from stanward_core.logs import configure_logging
from stanward_core.settings import Settings
from stanward_workers.worker import Worker

POLL_SECONDS = 1

log = logging.getLogger("stanward_workers")


def run_worker(settings: Settings, queue: str) -> None:
    configure_logging(settings.log_level)
    worker = Worker(settings, queue)
    asked_to_stop = []

    def stop(number: int, _: object) -> None:
        asked_to_stop.append(number)
        # The interrupted code may hold the event's lock.
        threading.Thread(target=worker.stopping.set).start()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    try:
        if not worker.warm_up():
            return
        log.info("worker ready", extra={"worker": worker.name, "queue": queue})
        sweeper = _vital_thread(worker.sweep, worker)
        _vital_thread(lambda: _consume(worker), worker)
        # Messages only save the wait for this loop, so jobs go on when Redis loses them or is down.
        while not worker.stopping.is_set():
            worker.run_jobs()
            worker.stopping.wait(POLL_SECONDS)
        sweeper.join(5)
    finally:
        worker.close()
    if not asked_to_stop:
        sys.exit(1)


def _consume(worker: Worker) -> None:
    """The solo pool takes no message while its task runs, which leaves the messages to idle workers."""
    app = celery_app(worker.settings)

    @app.task(name=TASK)
    def run_jobs(job_id: str) -> None:
        _or_stop(worker.run_jobs, worker)

    app.WorkController(
        hostname=worker.name,
        queues=[worker.queue],
        pool="solo",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _vital_thread(work: Callable[[], None], worker: Worker) -> threading.Thread:
    """A daemon, since a frozen Redis or Postgres must not hold up the exit."""

    def run() -> None:
        _or_stop(work, worker)
        worker.stopping.set()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def _or_stop(work: Callable[[], None], worker: Worker) -> None:
    try:
        work()
    except Exception:
        log.exception("the worker cannot go on")
        worker.stopping.set()


if __name__ == "__main__":
    run_worker(Settings(), sys.argv[1])
