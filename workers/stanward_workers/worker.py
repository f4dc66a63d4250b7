"""A worker: claim jobs one at a time, and watch over the runner that does each."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from stanward_core.logs import log_context
from stanward_core.settings import Settings
from stanward_core.store import queue
from stanward_core.store.database import UNAVAILABLE, Database
from stanward_workers.compile_cache import COMPILING
from stanward_workers.machine import usable_memory
from stanward_workers.runner import Done, Progress, Runner, RunnerDiedError
from stanward_workers.scratch import remove_leftovers

T = TypeVar("T")

TICK_SECONDS = 0.5
"""How often a running job's lease and progress are written, and its limits and status checked."""
SWEEP_SECONDS = 2

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, queue_name: str) -> None:
        self.name = f"{socket.gethostname()}:{secrets.token_hex(3)}:{os.getpid()}"
        self.settings = settings
        self.queue = queue_name
        self.stopping = threading.Event()
        self._database = Database(settings.database_url, connections=2)
        self._lease = timedelta(seconds=settings.lease_seconds)
        self._memory_mb = settings.job_memory_mb or usable_memory() // 2**21
        self._busy = threading.Lock()
        self._runner = Runner(settings)

    def warm_up(self) -> bool:
        """Returns False if told to stop first."""
        if self._runner.is_spent():
            self._replace_runner()
        while not self.stopping.is_set():
            if self._runner.is_warm(TICK_SECONDS):
                return True
        return False

    def run_jobs(self) -> None:
        """Until the queue is empty. Any thread may call it at any time."""
        with self._busy:
            while not self.stopping.is_set() and self.warm_up():
                claim = self._try(queue.claim_oldest, self.queue, self.name, self._lease)
                if claim is None:
                    return
                with log_context(job_id=claim.job_id, attempt=claim.attempt):
                    started = time.monotonic()
                    log.info("job started")
                    outcome = self._run(claim)
                    log.info(f"job {outcome}", extra={"seconds": round(time.monotonic() - started, 3)})

    def sweep(self) -> None:
        """Show that this worker lives, and pick up after those that died."""
        while True:
            self._try(queue.beat, self.name, self.queue)
            for claim in self._try(queue.retry_expired, self._lease, self.settings.job_attempts) or ():
                log.warning("lease expired", extra={"job_id": claim.job_id, "attempt": claim.attempt})
            remove_leftovers(self.settings)
            if self.stopping.wait(SWEEP_SECONDS):
                self._try(queue.sign_off, self.name)
                return

    def close(self) -> None:
        self.stopping.set()
        with self._busy:
            self._runner.end()

    def _run(self, claim: queue.Claim) -> str:
        self._runner.start(claim)
        try:
            done = self._watch(claim)
        except RunnerDiedError:
            self._replace_runner()
            if not self.stopping.is_set():
                self._insist(queue.abandon, claim, self.settings.job_attempts)
                return "lost its runner"
            done = None
        if done is None:
            self._replace_runner()
            return "handed back" if self._insist(queue.release, claim) else "withdrawn"
        if done.error:
            self._insist(queue.fail, claim, done.error)
            return f"failed: {done.error['title']}"
        return "finished"

    def _watch(self, claim: queue.Claim) -> Done | None:
        """None if the worker is stopping, or the job was cancelled, erased or given to another."""
        progress, worked, last_tick = Progress("starting"), 0.0, time.monotonic()
        while not self.stopping.is_set():
            message = self._runner.receive(max(0, last_tick + TICK_SECONDS - time.monotonic()))
            if isinstance(message, Done):
                return message
            progress = message or progress
            if (elapsed := time.monotonic() - last_tick) < TICK_SECONDS:
                continue
            last_tick += elapsed
            if progress.stage != COMPILING:  # That happens once, and is no fault of this job.
                worked += elapsed
                if error := self._passed_limit(worked):
                    self._replace_runner()
                    return Done(error)
            if self._try(queue.renew, claim, self._lease, progress.stage, progress.fraction) is False:
                return self._last_word()
        return None

    def _last_word(self) -> Done | None:
        """A claim also lapses when the runner commits its result, a moment before it says so."""
        deadline = time.monotonic() + 0.2
        while (left := deadline - time.monotonic()) > 0:
            if isinstance(message := self._runner.receive(left), Done):
                return message
        return None

    def _passed_limit(self, seconds: float) -> dict[str, str] | None:
        if seconds > self.settings.job_seconds:
            kind, limit, setting = "Time", f"{self.settings.job_seconds:g} seconds", "STANWARD_JOB_SECONDS"
        elif self._runner.memory() > self._memory_mb * 2**20:
            kind, limit, setting = "Memory", f"{self._memory_mb} MB of memory", "STANWARD_JOB_MEMORY_MB"
        else:
            return None
        return {
            "title": f"{kind} limit reached",
            "detail": f"The job needed more than {limit}. Ask for less, or raise {setting} on the workers.",
        }

    def _replace_runner(self) -> None:
        self._runner.end()
        if not self.stopping.is_set():
            self._runner = Runner(self.settings)

    def _try(self, step: Callable[..., T], *arguments: Any) -> T | None:
        """Run a step of the life cycle. None while Postgres is away."""
        try:
            # With no transaction, a worker that freezes holds no lock on its job.
            with self._database.reader() as connection:
                return step(connection, *arguments)
        except UNAVAILABLE:
            log.warning("Postgres is unavailable", extra={"step": step.__name__})
            return None

    def _insist(self, step: Callable[..., bool], *arguments: Any) -> bool:
        while (changed := self._try(step, *arguments)) is None and not self.stopping.wait(TICK_SECONDS):
            pass
        return bool(changed)
