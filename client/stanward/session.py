"""What a client shares with the jobs and datasets that it returns."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from stanward import frames
from stanward.connection import Connection, route
from stanward.errors import InputError

Document = Mapping[str, Any] | str | os.PathLike[str]
"""A JSON object, or the path of a file that holds one."""


class Session(NamedTuple):
    connection: Connection
    library: frames.Library
    """Whose data frames to return."""
    progress: bool

    def following(self, data: object) -> "Session":
        """The same, but returning the kind of frame that `data` is."""
        return self._replace(library=frames.library_of(data) or self.library)

    def erase(self, collection: str, id: str, *, cascade: bool = False) -> dict[str, Any]:
        return dict(self.connection.delete(route(collection, id, cascade="true" if cascade else None)))


def read_document(source: Document) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return dict(source)
    is_inline = isinstance(source, str) and source.lstrip().startswith("{")
    where = "The text given" if is_inline else str(source)
    try:
        document = json.loads(str(source) if is_inline else Path(source).expanduser().read_bytes())
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{where} must hold a JSON object.")
    return document
