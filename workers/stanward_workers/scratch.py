"""Runners' temporary folders. They also tell the runners on a machine how many jobs share its cores."""

import fcntl
import hashlib
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stanward_core.settings import Settings
from stanward_workers.machine import allowed_cpus, usable_cores

PREFIX = "stanward-runner-"


class RunnerFolder:
    """Locked for as long as this process holds it, so that an unlocked one is known to be a leftover."""

    def __init__(self, settings: Settings) -> None:
        _root(settings).mkdir(0o700, parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=_root(settings)))
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def remove_leftovers(settings: Settings) -> None:
    """A guard removes a killed worker's folder at once. This is for when the whole machine went down."""
    for folder in _root(settings).glob(f"{PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            if (
                status.st_uid != os.geteuid() or time.time() - status.st_mtime < 5
            ):  # It may not be locked yet.
                continue
            lock = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
            finally:
                os.close(lock)


@contextmanager
def job_folder(runner_folder: Path) -> Iterator[Path]:
    """Named after what it competes for: workers on other CPUs, or with their own quota, are no rivals."""
    cpus = allowed_cpus()
    container = socket.gethostname() if usable_cores() < len(cpus) else None
    folder = runner_folder / f"job-{hashlib.sha256(repr((cpus, container)).encode()).hexdigest()[:8]}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def share_of(cores: int, job: Path) -> int:
    """How many of the cores this job may use now."""
    runners = job.parents[1].glob(f"{PREFIX}*")
    jobs = sorted({job, *(runner / job.name for runner in runners if os.path.exists(runner / job.name))})
    each, spare = divmod(cores, len(jobs))
    return max(1, each + (jobs.index(job) < spare))


def _root(settings: Settings) -> Path:
    return settings.scratch or Path(tempfile.gettempdir())
