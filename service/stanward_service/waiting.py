"""Waiting for jobs. Postgres says when one has ended, on one connection for all who wait."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import psycopg

from stanward_core.store import jobs
from stanward_core.store.database import CONNECTION_OPTIONS, Database
from stanward_core.store.listing import Record
from stanward_core.store.models import ACTIVE, JOB_ENDED_CHANNEL
from stanward_service.fit_cache import FitCache

if TYPE_CHECKING:
    from stanward_service.caller import Caller

SLOW_POLL_SECONDS = 2

log = logging.getLogger(__name__)


class EndedJobs:
    def __init__(self, database: Database, fits: FitCache) -> None:
        _, address = database.engine.dialect.create_connect_args(database.engine.url)
        self._address = {**address, **CONNECTION_OPTIONS}
        self._fits = fits
        self._waiters: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        """An event that is set when the job may have ended."""
        event = asyncio.Event()
        waiters = self._waiters.setdefault(job_id, set())
        waiters.add(event)
        try:
            yield event
        finally:
            waiters.remove(event)
            if not waiters:
                del self._waiters[job_id]

    async def listen(self) -> None:
        """Runs until it is cancelled, through restarts of Postgres."""
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(
                    autocommit=True, **self._address
                ) as connection:
                    await connection.execute(f"LISTEN {JOB_ENDED_CHANNEL}")
                    # While nobody listened, any fit may have been erased and any job may have ended.
                    self._fits.forget_all()
                    for job_id in self._waiters:
                        self._wake(job_id)
                    async for notice in connection.notifies():
                        self._fits.forget(notice.payload)
                        self._wake(notice.payload)
            except psycopg.Error as error:
                log.debug("not listening for ended jobs", extra={"cause": type(error).__name__})
                await asyncio.sleep(1)

    def _wake(self, job_id: str) -> None:
        for event in self._waiters.get(job_id, ()):
            event.set()


async def await_job(caller: "Caller", job_id: str, seconds: float) -> Record:
    """The job, once it has ended or the time is up. Waiting holds no thread and no connection."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    with caller.runtime.ended.watch(job_id) as ended:
        while True:
            ended.clear()
            job = await caller.runtime.query(jobs.read_job, caller.owner, job_id)
            remaining = deadline - clock()
            if job.status not in ACTIVE or remaining <= 0:
                return job
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), min(remaining, SLOW_POLL_SECONDS))
