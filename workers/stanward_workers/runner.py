"""The worker's handle on its runner: a process that has its imports done and runs one job at a time."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any

import psutil

from stanward_core.settings import Settings
from stanward_core.store.queue import Claim
from stanward_workers.machine import ONE_BLAS_THREAD, usable_cores
from stanward_workers.processes import Child, python_module
from stanward_workers.scratch import RunnerFolder

GROWTH_BYTES = 300 * 2**20


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float = 0


@dataclass(frozen=True)
class Done:
    """The runner is free. It has stored the result, unless there is an error."""

    error: dict[str, Any] | None = None


class RunnerDiedError(Exception):
    pass


class Runner:
    def __init__(self, settings: Settings) -> None:
        self._folder = RunnerFolder(settings)
        self._pipe, theirs = Pipe()
        self._idle_memory = 0
        environment = {
            **os.environ,
            **settings.environment(),
            **ONE_BLAS_THREAD,
            "POLARS_MAX_THREADS": str(settings.cores or usable_cores()),
            "TMPDIR": str(self._folder.path),
        }
        with theirs:
            command = python_module("stanward_workers.runner_main", str(theirs.fileno()))
            self._child = Child(
                command, signal.SIGKILL, self._folder.path, env=environment, pass_fds=[theirs.fileno()]
            )

    def is_warm(self, patience: float) -> bool:
        if not self._idle_memory and self.receive(patience):
            self._idle_memory = self.memory()
        return bool(self._idle_memory)

    def is_spent(self) -> bool:
        """Python seldom hands memory back, so a runner is replaced after a big job."""
        if not self._idle_memory:
            return False
        return not self._child.is_alive() or self.memory(children=False) > self._idle_memory + GROWTH_BYTES

    def start(self, claim: Claim) -> None:
        with suppress(OSError):  # `receive` reports a dead runner.
            self._pipe.send(claim)

    def receive(self, patience: float) -> Progress | Done | None:
        try:
            return self._pipe.recv() if self._pipe.poll(patience) else None
        except (EOFError, OSError):
            raise RunnerDiedError from None

    def memory(self, *, children: bool = True) -> int:
        """Resident bytes, by default with those of its CmdStan processes."""
        total = 0
        with suppress(psutil.Error):
            own = psutil.Process(self._child.pid)
            for process in (own, *(own.children(recursive=True) if children else ())):
                with suppress(psutil.Error):
                    total += process.memory_info().rss
        return total

    def end(self) -> None:
        if not self._pipe.closed:
            self._child.end()
            self._pipe.close()
            self._folder.remove()
