"""A figure that the service draws."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from stanward.errors import InputError


def format_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise InputError("A plot's file name must end in .svg or .png.")
    return suffix[1:]


class Plot:
    """It shows itself in a notebook. Each format is fetched on first use."""

    def __init__(self, name: str, fetch: Callable[[str], bytes]) -> None:
        self.name = name
        self._fetch = cache(fetch)

    def svg(self) -> str:
        return self._fetch("svg").decode()

    def png(self) -> bytes:
        return self._fetch("png")

    def save(self, path: str | os.PathLike[str]) -> None:
        """As SVG or PNG, by the name's ending."""
        Path(path).expanduser().write_bytes(self._fetch(format_of(path)))

    def _repr_png_(self) -> bytes:
        return self.png()

    def __repr__(self) -> str:
        return f"<Plot {self.name}: .save('{self.name}.png') writes it>"
