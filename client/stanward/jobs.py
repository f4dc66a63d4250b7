"""A job of any kind: waiting for it, and reading its result."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Sequence
from typing import Any, Self

from stanward import frames
from stanward.connection import route
from stanward.errors import (
    ConflictError,
    ConvergenceWarning,
    JobError,
    NotConvergedError,
    NotFoundError,
    StanwardError,
    explain,
)
from stanward.plots import Plot
from stanward.progress import ProgressBar
from stanward.session import Session
from stanward.summary import NOT_CONVERGED, summarise
from stanward.text import printable

QUIET_POLL_SECONDS = 30
PAGE_ROWS = 10_000


class Job:
    """A prediction, an evaluation or a comparison; `Fit` extends it. `document` is the service's JSON."""

    def __init__(self, session: Session, document: dict[str, Any]) -> None:
        self._session = session
        self.document = document
        self.id: str = document["id"]
        self.kind: str = document["kind"]
        self.name: str | None = document["name"]

    @property
    def status(self) -> str:
        """As of the last `refresh` or `wait`: queued, running, succeeded, failed or cancelled."""
        return self.document["status"]

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._result()["diagnostics"]

    @property
    def converged(self) -> bool:
        return self.diagnostics["converged"]

    @property
    def data(self) -> dict[str, Any] | None:
        """The account of the rows: how many were read, used and dropped, and what was changed."""
        return self._result()["data"]

    @property
    def statistics(self) -> dict[str, Any]:
        self._warn_if_unconverged()
        return self._result()["statistics"]

    @property
    def tables(self) -> list[str]:
        return list(self._result()["tables"])

    @property
    def plots(self) -> list[str]:
        return self._result()["plots"]

    def refresh(self) -> Self:
        self.document = self._session.connection.get(route("jobs", self.id))
        return self

    def wait(self, timeout: float | None = None, *, allow_unconverged: bool = False) -> Self:
        """Wait for the end. Raises JobError, NotConvergedError for a fit, or TimeoutError."""
        self._poll(timeout)
        if self.status != "succeeded":
            error = self.document.get("error")
            ending = f"failed: {explain(error or {})}" if self.status == "failed" else "was cancelled."
            raise JobError(f"The {self.kind} {ending}", self)
        if self.kind == "fit" and not self.converged and not allow_unconverged:
            hint = "This error's `job` has its tables and plots; allow_unconverged=True returns it instead."
            raise NotConvergedError("\n".join([NOT_CONVERGED, *self.diagnostics["warnings"], hint]), self)
        self._warn_if_unconverged()
        return self

    def cancel(self) -> Self:
        self.document = self._session.connection.post(route("jobs", self.id, "cancel"), {})
        return self

    def erase(self, *, cascade: bool = False) -> dict[str, Any]:
        """Returns the ids `erased`, and those of its `dependents`, which are kept unless `cascade`."""
        return self._session.erase("jobs", self.id, cascade=cascade)

    def table(self, name: str | None = None) -> frames.Frame:
        """A whole table, by default the first, in the kind of frame that the job was given."""
        return frames.from_parquet(self._download_table(name, "parquet"), self._session.library)

    def csv(self, name: str | None = None) -> bytes:
        """A whole table as a CSV file that is safe to open in a spreadsheet."""
        return self._download_table(name, "csv")

    def parquet(self, name: str | None = None) -> bytes:
        """A whole table as a Parquet file."""
        return self._download_table(name, "parquet")

    def rows(self, name: str | None = None) -> list[dict[str, Any]]:
        """A whole table as plain rows."""
        name = _choose("table", name, self.tables)
        self._warn_if_unconverged()
        first = self._result()["tables"][name]
        if len(first["rows"]) == first["total"]:
            return first["rows"]
        return list(
            self._session.connection.each(route("jobs", self.id, "tables", name, limit=PAGE_ROWS), "rows")
        )

    def plot(self, name: str | None = None, *, patients: Sequence[str | int] | str | None = None) -> Plot:
        """A figure, by default the first. Those that draw patients pick a few, unless given their ids."""
        name = _choose("plot", name, self.plots)
        self._warn_if_unconverged()

        def fetch(format: str) -> bytes:
            path = route("jobs", self.id, "plots", f"{name}.{format}", patient=patients)
            return self._session.connection.download(path)

        return Plot(name, fetch)

    def __repr__(self) -> str:
        return summarise(self.document)

    def _started(self, *, wait: bool, allow_unconverged: bool = False) -> Self:
        """Wait, if asked, for a job just made. An interrupt cancels it, as the caller never gets its id."""
        try:
            return self.wait(allow_unconverged=allow_unconverged) if wait else self
        except KeyboardInterrupt:
            with contextlib.suppress(StanwardError):
                self.cancel()
            raise

    def _poll(self, timeout: float | None) -> None:
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        bar = ProgressBar()
        try:
            while not self.finished:
                if self._session.progress:
                    progress = self.document.get("progress") or {}
                    bar.show(progress.get("stage") or self.status, progress.get("fraction"))
                left = deadline - time.monotonic()
                hold = 1 if self._session.progress else int(min(QUIET_POLL_SECONDS, max(left, 1)))
                path = route("jobs", self.id)
                self.document = self._session.connection.get(path, wait=hold if left > 0 else 0)
                if not self.finished and time.monotonic() >= deadline:
                    raise TimeoutError(f"The {self.kind} {self.id} is still {self.status}.")
        finally:
            bar.clear()

    def _result(self) -> dict[str, Any]:
        if not self.document.get("result") and not self.refresh().document["result"]:
            hint = "" if self.finished else " Wait for it to end."
            raise ConflictError(f"The {self.kind} has no result, as its status is {self.status}.{hint}")
        return self.document["result"]

    def _download_table(self, name: str | None, format: str) -> bytes:
        name = _choose("table", name, self.tables)
        self._warn_if_unconverged(depth=4)
        return self._session.connection.download(route("jobs", self.id, "tables", name, format=format))

    def _warn_if_unconverged(self, depth: int = 3) -> None:
        if not self.converged:
            warnings.warn(f"{NOT_CONVERGED} ({self.kind} {self.id})", ConvergenceWarning, stacklevel=depth)


def _choose(what: str, name: str | None, names: list[str]) -> str:
    if name in names or (name is None and names):
        return name or names[0]
    asked = "" if name is None else f" {printable(name)!r}"
    raise NotFoundError(f"The job has no {what}{asked}. Its {what}s: {', '.join(names) or 'none'}.")
