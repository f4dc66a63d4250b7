"""Patients' rows as plain numbers, and batches of patients for array work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stanward_core.arrays import Flags, Floats, Ints

_ARRAYS = ("patient", "time", "outcome", "covariates", "window")
_BATCH_CELLS = 100_000  # Small enough that a batch's arrays stay in the processor's cache.


@dataclass(frozen=True)
class Cohort:
    """Visits, or rows to forecast, sorted by patient and then time. A patient may have none."""

    patients: int
    patient: Ints
    time: Floats
    outcome: Floats
    covariates: Floats
    """(row, term), transformed but not centred."""
    window: Floats
    """(row, 2): the start and end of the cosines' window. It has no columns for other curves."""

    def __len__(self) -> int:
        return len(self.time)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _ARRAYS}

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.patient, minlength=self.patients)

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate([[0], self.counts.cumsum()])

    def take(self, rows: Ints | Flags | slice) -> "Cohort":
        """`rows` may have any shape, which the arrays then take."""
        return Cohort(self.patients, **{name: values[rows] for name, values in self.arrays().items()})

    def rows_of(self, patients: Ints) -> Ints:
        """(patient, row), for patients with equally many rows."""
        return self.starts[patients, None] + np.arange(self.counts[patients[0]])

    def select(self, patients: Ints) -> "Cohort":
        """These patients alone, numbered in this order."""
        counts = self.counts[patients]
        rows = np.repeat(self.starts[patients] - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        renumbered = np.repeat(np.arange(len(patients)), counts)
        return replace(self.take(rows), patients=len(patients), patient=renumbered)

    def sorted(self) -> "Cohort":
        return self.take(np.lexsort((self.time, self.patient)))

    def joined(self, other: "Cohort") -> "Cohort":
        theirs = other.arrays()
        both = {name: np.concatenate([values, theirs[name]]) for name, values in self.arrays().items()}
        return Cohort(self.patients, **both).sorted()


def batches(draws: int, *counts: Ints) -> Iterator[Ints]:
    """Groups of patients that are equal in each of the `counts`, so that their rows make a rectangle."""
    order = np.lexsort(counts)
    keys = np.column_stack(counts)[order]
    edges = [0, *np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1)) + 1, len(order)]
    for start, stop in zip(edges, edges[1:] if len(order) else [], strict=False):
        rows = max(1, int(keys[start].max()))
        size = max(1, _BATCH_CELLS // (rows * max(rows, draws)))
        for first in range(start, stop, size):
            yield order[first : min(first + size, stop)]
