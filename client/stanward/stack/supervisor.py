"""Keep named child processes running, each with its own log."""

import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from stanward.stack.programs import Say
from stanward_core.errors import StanwardError
from stanward_workers.processes import Child

LOG_BYTES = 50 * 2**20
START_SECONDS = 180
STOP_SECONDS = 15
FAILED_STARTS = 5

Start = Callable[[IO[bytes]], Child]


@dataclass
class _Member:
    start: Start
    child: Child
    started: float
    quick_exits: int = 0


class Supervisor:
    def __init__(self, logs: Path, say: Say) -> None:
        self.logs = logs
        self._say = say
        self._members: dict[str, _Member] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        logs.mkdir(0o700, exist_ok=True)
        threading.Thread(target=self._watch, name="supervisor", daemon=True).start()

    def start(self, name: str, start: Start) -> None:
        with self._lock:
            self._members[name] = _Member(start, self._launch(name, start), time.monotonic())

    def pid(self, name: str) -> int:
        return self._members[name].child.pid

    def wait_until(self, is_ready: Callable[[], bool], name: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            failing = [name for name, one in self._members.items() if one.quick_exits >= FAILED_STARTS]
            if failing or time.monotonic() > deadline:
                log = self._log(culprit := next(iter(failing), name))
                last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
                raise StanwardError(f"Could not start {culprit}. The end of {log}:\n{last_lines}")
            time.sleep(0.05)

    def stop(self, *names: str) -> Callable[[], None]:
        """Stop these together. Returns a function that starts them again."""
        with self._lock:
            members = {name: self._members.pop(name) for name in names if name in self._members}
        for member in members.values():
            member.child.ask_to_stop()
        for member in members.values():
            member.child.end(STOP_SECONDS)

        def start_again() -> None:
            for name, member in members.items():
                self.start(name, member.start)

        return start_again

    def close(self, last: tuple[str, ...] = ()) -> None:
        self._closed.set()
        self.stop(*(name for name in list(self._members) if name not in last))
        self.stop(*last)

    def _watch(self) -> None:
        while not self._closed.wait(0.25):
            with self._lock:
                for name, member in self._members.items():
                    try:
                        self._revive(name, member)
                        self._rotate(self._log(name))
                    except OSError as error:  # Such as a full disk, which may pass.
                        self._tell(f"Could not look after {name}: {error}")

    def _revive(self, name: str, member: _Member) -> None:
        if member.child.is_alive():
            return
        member.child.end()
        age = time.monotonic() - member.started
        if age < min(2.0**member.quick_exits / 2, 30):
            return
        self._tell(f"Restarting {name}, which ended with status {member.child.process.returncode}")
        member.quick_exits = member.quick_exits + 1 if age < 60 else 0
        member.started = time.monotonic()
        member.child = self._launch(name, member.start)

    def _tell(self, message: str) -> None:
        with suppress(OSError):  # The terminal may have closed.
            self._say(message)

    def _launch(self, name: str, start: Start) -> Child:
        with self._log(name).open("ab") as log:
            return start(log)

    def _log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    @staticmethod
    def _rotate(log: Path) -> None:
        if log.exists() and log.stat().st_size > LOG_BYTES:
            shutil.copyfile(log, log.with_suffix(".log.1"))
            os.truncate(log, 0)
