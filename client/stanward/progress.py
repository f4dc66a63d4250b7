"""A one-line progress bar on standard error, for terminals and notebooks."""

import sys
import time

from stanward.text import printable

BAR_WIDTH = 24


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._shown = ""

    def show(self, stage: str, fraction: float | None) -> None:
        filled = round(BAR_WIDTH * (fraction or 0))
        percent = "    " if fraction is None else f"{fraction:4.0%}"
        seconds = time.monotonic() - self._started
        self._write(f"[{'#' * filled:-<{BAR_WIDTH}}] {percent} {seconds:3.0f} s  {printable(stage)[:38]}")

    def clear(self) -> None:
        if self._shown:
            self._write("")

    def _write(self, line: str) -> None:
        print(f"\r{line:<{len(self._shown)}}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._shown = line
