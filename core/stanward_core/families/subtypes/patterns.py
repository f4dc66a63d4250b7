"""Patients collapsed to their distinct response patterns, which is all that the likelihood needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stanward_core.arrays import Floats, Ints

Codes = NDArray[np.int8]
MISSING = -1
# Work arrays of about this many numbers stay in the processor's cache.
_BLOCK_NUMBERS = 100_000


class Layout:
    """Every item's categories, side by side on one axis."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = np.array(sizes, dtype=np.int64)
        self.first = np.cumsum(self.sizes) - self.sizes
        self.item = np.repeat(np.arange(len(sizes)), self.sizes)
        self.width = len(self.item)
        self.free = np.delete(np.arange(self.width), self.first)
        """The categories that have log-odds, against their item's first."""

    def span(self, item: int) -> slice:
        return slice(self.first[item], self.first[item] + self.sizes[item])

    def sums(self, values: Floats) -> Floats:
        """Per item, along the last axis."""
        return np.add.reduceat(values, self.first, axis=-1)

    def normalise(self, values: Floats) -> Floats:
        return values / self.sums(values)[..., self.item]

    def log_odds(self, probabilities: Floats) -> Floats:
        logs = np.log(probabilities)
        return (logs - logs[..., self.first[self.item]])[..., self.free]


@dataclass(frozen=True)
class Patterns:
    layout: Layout
    codes: Codes
    """(pattern, item): the category's place in its item, or MISSING."""
    covariates: Floats
    """(pattern, term): a column of ones, then the standardised covariates."""
    counts: Floats

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def terms(self) -> int:
        return self.covariates.shape[1]

    @cached_property
    def chosen(self) -> np.ndarray:
        """(pattern, category): true for each answer given."""
        places = np.arange(self.layout.width) - self.layout.first[self.layout.item]
        return self.codes[:, self.layout.item] == places.astype(self.codes.dtype)

    def blocks(self, numbers_per_pattern: int = 1) -> Iterator[tuple[slice, Floats]]:
        """Runs of patterns, each with its part of `chosen` as numbers."""
        length = max(64, _BLOCK_NUMBERS // max(numbers_per_pattern, self.layout.width))
        for start in range(0, len(self), length):
            block = slice(start, start + length)
            yield block, self.chosen[block].astype(float)

    def take(self, index: Ints | slice) -> "Patterns":
        return Patterns(self.layout, self.codes[index], self.covariates[index], self.counts[index])

    def collapse(self) -> tuple["Patterns", Ints]:
        """The distinct patterns, in an order that the rows' order does not affect, and each row's."""
        key, span = np.zeros(len(self), dtype=np.int64), 1
        columns = [(codes + 1, size + 1) for codes, size in zip(self.codes.T, self.layout.sizes, strict=True)]
        columns += [(_ranks(values), len(self)) for values in self.covariates.T[1:]]
        for digits, base in columns:
            if span * int(base) >= 2**63:
                key, span = _ranks(key), len(self)
            key *= base
            key += digits
            span *= int(base)
        pattern = _ranks(key)
        # Rounding hides the order in which fractional weights were added.
        counts = np.bincount(pattern, self.counts).astype(float).round(9)
        example = np.empty(len(counts), dtype=np.int64)
        example[pattern] = np.arange(len(self))
        return Patterns(self.layout, self.codes[example], self.covariates[example], counts), pattern


def _ranks(values: np.ndarray) -> Ints:
    return np.unique(values, return_inverse=True)[1]
