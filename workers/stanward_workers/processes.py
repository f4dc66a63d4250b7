"""Child processes that never outlive their parent."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

# `read` returns when the parent's end of the pipe closes, which even SIGKILL does.
# A stopped process acts on a signal only once it continues.
_GUARD = """
read -r _
kill -s "$1" -- "-$2"; kill -s CONT -- "-$2"
[ -z "$3" ] || { sleep 0.2; rm -rf -- "$3"; }
"""


def python_module(name: str, *arguments: str) -> list[str]:
    """-P keeps files in the current folder from standing in for modules."""
    return [sys.executable, "-P", "-m", name, *arguments]


class Child:
    """A process group. If this process dies, a guard sends it `stop_signal` and removes `folder`."""

    def __init__(
        self,
        command: Sequence[str | Path],
        stop_signal: signal.Signals = signal.SIGTERM,
        folder: Path | None = None,
        **options: Any,
    ) -> None:
        self.stop_signal = stop_signal
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        self.pid = self.process.pid
        self._guard = subprocess.Popen(
            ["sh", "-c", _GUARD, "stanward-guard", stop_signal.name[3:], str(self.pid), folder or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def ask_to_stop(self) -> None:
        self.process.send_signal(self.stop_signal)
        self.process.send_signal(signal.SIGCONT)

    def end(self, patience: float = 0) -> None:
        """Wait up to `patience` seconds for the process, then kill what is left of its group."""
        if self._guard.returncode is not None:
            return
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        self._guard.kill()
        self._guard.communicate()
