"""Tables stored in the service, and requests that bring their own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from stanward import frames
from stanward.connection import route
from stanward.errors import StanwardError
from stanward.session import Session

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Data: TypeAlias = (
    "pd.DataFrame | pl.DataFrame | str | os.PathLike[str] | Sequence[Mapping[str, Any]] | Dataset"
)


class Dataset:
    """An uploaded table. Pass it in place of a frame to use it again without sending it again."""

    def __init__(self, session: Session, document: dict[str, Any]) -> None:
        self._session = session
        self.document = document
        self.id: str = document["id"]
        self.rows: int = document["rows"]

    def split(self, **options: Any) -> dict[str, Dataset]:
        """A seeded split into `train`, `later` (visits of the training patients) and `new` (patients)."""
        parts = self._session.connection.post(route("datasets", self.id, "splits"), options)
        return {name: Dataset(self._session, part) for name, part in parts.items() if part}

    def erase(self, *, cascade: bool = False) -> dict[str, Any]:
        """Returns the ids `erased`, and those of its `dependents`, which are kept unless `cascade`."""
        return self._session.erase("datasets", self.id, cascade=cascade)

    def __repr__(self) -> str:
        return f"<Dataset {self.id}: {self.rows} rows>"


def upload(
    session: Session, data: Data, *, name: str | None = None, sheet: str | None = None, inline: bool = False
) -> Dataset:
    """An `inline` dataset is erased with the last job that uses it."""
    if name is None and isinstance(data, str | os.PathLike):
        name = Path(data).name
    path = route("datasets", name=name, sheet=sheet, inline="true" if inline else None)
    return Dataset(session.following(data), session.connection.post(path, frames.to_bytes(data)))


def following(session: Session, data: Data | None) -> Session:
    """The session of a job on `data`, which returns the kind of frame that the data came in."""
    return (
        session._replace(library=data._session.library)
        if isinstance(data, Dataset)
        else session.following(data)
    )


def submit(
    session: Session, path: str, request: Mapping[str, Any], sheet: str | None = None, **tables: Data | None
) -> dict[str, Any]:
    """POST a request with its tables, leaving out what is None. `sheet` is that of `data`."""
    body = {field: value for field, value in request.items() if value is not None}
    with contextlib.ExitStack() as uploads:
        for field, data in tables.items():
            if isinstance(data, Dataset):
                body[field] = {"dataset": data.id}
            elif isinstance(data, list | tuple):
                body[field] = {"rows": [_without_nan(row) for row in data]}
            elif data is not None:
                dataset = upload(session, data, sheet=sheet if field == "data" else None, inline=True)
                body[field] = {"dataset": uploads.enter_context(erased_on_failure(dataset)).id}
        return session.connection.post(path, body)


@contextlib.contextmanager
def erased_on_failure(dataset: Dataset) -> Iterator[Dataset]:
    """For an upload whose id the caller never learns, nor that of a job whose reply was interrupted."""
    try:
        yield dataset
    except BaseException:
        with contextlib.suppress(StanwardError):
            dataset.erase(cascade=True)
        raise


def _without_nan(row: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has one empty value, where NumPy and pandas have three."""
    return {
        name: None if not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>") else value
        for name, value in row.items()
    }
