"""The cells of one file, each column interpreted once and as a whole.

Tables are views of a source, so a subset of rows reads `1,234` and spells a category as the whole file does.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from stanward_core import limits
from stanward_core.arrays import Ints
from stanward_core.errors import InputError, LimitError
from stanward_core.schema import LONGEST_NAME, fits_a_name
from stanward_core.tables.cells import category_key, factorise, is_missing, name_key
from stanward_core.tables.numbers import Numbers, decimal_marks, read_numbers

BYTES_PER_CELL = 4
"""Roughly, as text: for weighing a table against a file."""


@dataclass
class Source:
    cells: dict[str, pl.Series]
    """Int64, Float64, or trimmed text that is null where empty."""
    rows: Ints
    separator: str | None = None
    known_marks: str | None = None
    """The file's decimal marks, where this is only a part of it."""
    pointed: list[str] = field(default_factory=list)
    """Text columns that also held true numbers with decimals, so that their points are decimal points."""
    stacked: tuple[str, list[str]] | None = None
    """A column that was made by stacking others end to end, and their names."""
    _numbers: dict[str, Numbers] = field(default_factory=dict)
    _texts: dict[str, tuple[list[str], Ints]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # polars takes a name such as `*` or `^a$` for a pattern, so the users' names stay outside it.
        self.cells = {name: cells.alias("cell") for name, cells in self.cells.items()}

    @cached_property
    def names(self) -> dict[str, str]:
        return {name_key(name): name for name in self.cells}

    def marks(self) -> str:
        if self.known_marks is None:
            self.known_marks = decimal_marks(self.cells.values())
        return self.known_marks

    def numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            self._numbers[name] = read_numbers(
                self.cells[name], self.separator, self.marks, name in self.pointed
            )
        return self._numbers[name]

    def texts(self, name: str) -> tuple[list[str], Ints]:
        if name not in self._texts:
            self._texts[name] = factorise(self.cells[name])
        return self._texts[name]

    def categories(self, name: str) -> list[str | None]:
        """For each distinct text, its category's commonest spelling. None where it means missing."""
        texts, codes = self.texts(name)
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:].tolist()
        keys = [None if is_missing(text) else category_key(text) for text in texts]
        spellings: dict[str | None, list[tuple[int, str]]] = defaultdict(list)
        for key, text, count in zip(keys, texts, counts, strict=True):
            spellings[key].append((count, text))
        labels = {key: _label(key, max(found)[1]) for key, found in spellings.items() if key is not None}
        return [None if key is None else labels[key] for key in keys]


def _label(key: str, spelling: str) -> str:
    """`1.0` and `1,0` are shown as `1`, so that a term's name does not depend on what saved the file."""
    is_respelled_number = key != name_key(spelling) and not key[-1:].isalpha()
    return key if is_respelled_number and not spelling.isdigit() else " ".join(spelling.split())


def check_size(rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, limits.ROWS, "rows"),
        (columns, limits.COLUMNS, "columns"),
        (rows * columns, limits.CELLS, "cells"),
    ):
        if count > limit:
            raise LimitError(f"The table has more than {limit:,} {what}, which is the limit.")


def check_unpacked(size: int) -> None:
    if size > limits.UNPACKED_BYTES:
        raise LimitError(f"The file unpacks to more than {limits.UNPACKED_BYTES:,} bytes, the limit.")


def check_names(names: Iterable[str]) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if not fits_a_name(name):
            raise InputError(
                f"The name of column {position} is longer than {LONGEST_NAME} characters or is not text."
            )
        first = seen.setdefault(name_key(name), position)
        if first != position:
            # In a file with no header, the name is a patient's value.
            raise InputError(
                f"Columns {first} and {position} have the same name (letter case and spaces aside). "
                "Rename one of them, and check that the table has a header row."
            )
