"""Hearing from Postgres that a job has ended, on one connection for all who wait."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psycopg

from stanward_core.store.database import CONNECTION_OPTIONS, Database
from stanward_core.store.models import JOB_ENDED_CHANNEL

log = logging.getLogger(__name__)


class EndedJobs:
    def __init__(self, database: Database, on_end: Callable[[str], None]) -> None:
        _, address = database.engine.dialect.create_connect_args(database.engine.url)
        self._address = {**address, **CONNECTION_OPTIONS}
        self._on_end = on_end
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
                    for job_id in self._waiters:  # They may have ended while nobody listened.
                        self._wake(job_id)
                    async for notice in connection.notifies():
                        self._on_end(notice.payload)
                        self._wake(notice.payload)
            except psycopg.Error as error:
                log.debug("not listening for ended jobs", extra={"cause": type(error).__name__})
                await asyncio.sleep(1)

    def _wake(self, job_id: str) -> None:
        for event in self._waiters.get(job_id, ()):
            event.set()
