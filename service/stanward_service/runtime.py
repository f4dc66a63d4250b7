"""What requests share: connections, threads and caches."""

from collections.abc import Callable
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from stanward_core.broker import Broker
from stanward_core.settings import Settings
from stanward_core.store.database import Database
from stanward_service.bodies import SMALL_BYTES, BodyBudget
from stanward_service.fit_cache import FitCache
from stanward_service.metrics import Metrics
from stanward_service.waiting import EndedJobs

QUERY_SECONDS = 15
T = TypeVar("T")


class Lane:
    """A few threads for one kind of work. Work waits for a thread without holding one."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.limiter = anyio.CapacityLimiter(threads)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await anyio.to_thread.run_sync(work, *arguments, limiter=self.limiter)


class Runtime:
    def __init__(self, settings: Settings) -> None:
        # Apart, so that a poll or a small prediction never waits behind an upload or a plot.
        self._queries = Lane(4)
        self.light = Lane(3)
        self.heavy = Lane(2)
        self.plots = Lane(1)  # Matplotlib is not safe in several threads.
        lanes = (self._queries, self.light, self.heavy, self.plots)
        self.database = Database(settings.database_url, connections=sum(lane.threads for lane in lanes))
        self.broker = Broker(settings)
        self.fits = FitCache(self.database)
        self.ended = EndedJobs(self.database, self.fits)
        self.bodies = BodyBudget()
        self.metrics = Metrics()

    def lane_for(self, size: int) -> Lane:
        """For work on about `size` bytes."""
        return self.light if size <= SMALL_BYTES else self.heavy

    async def query(self, work: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        """Runs `work(connection, *arguments)`, which is quick, outside a transaction."""

        def run() -> T:
            with self.database.reader() as connection:
                return work(connection, *arguments)

        # A frozen Postgres holds the thread, but not the reply.
        with anyio.fail_after(seconds or QUERY_SECONDS):
            return await anyio.to_thread.run_sync(run, limiter=self._queries.limiter, abandon_on_cancel=True)

    def close(self) -> None:
        self.broker.close()
        self.database.close()
