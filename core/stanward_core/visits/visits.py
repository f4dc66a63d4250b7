"""A long table in a fixed order, with each row's patient and time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.results import Change, DataReport
from stanward_core.tables.table import Table, compact


@dataclass(frozen=True, eq=False, repr=False)
class Visits:
    table: Table
    """Sorted by patient id, time, then content, so that shuffled rows give the same."""
    patient: Ints
    """Each row's index into `ids`."""
    ids: list[str]
    time: Floats
    """Days, where dates were given."""
    origins: pl.DataFrame | None = None
    """`patient` and `origin`, where times were counted from one. A fit keeps it, for later visits."""
    time_origin: str | None = None
    """What time 0 means, in words that hold no patient's date."""
    dated: bool = False
    """Whether the times were dates. A fit keeps it, to check the times of later requests."""
    changes: tuple[Change, ...] = ()

    @cached_property
    def starts(self) -> Ints:
        """Patient `i` has the rows from `starts[i]` up to `starts[i + 1]`."""
        return np.searchsorted(self.patient, np.arange(len(self.ids) + 1))

    def take(self, indices: Ints) -> "Visits":
        """Patients with no row left go, and the others are numbered anew."""
        return self._with_rows(self.table.take(indices), indices)

    def drop(self, mask: Flags, reason: str) -> "Visits":
        if not mask.any():
            return self
        return self._with_rows(self.table.drop(mask, reason), np.flatnonzero(~mask))

    def report(self, changes: Iterable[Change] = ()) -> DataReport:
        days = np.floor(self.time) if self.dated else self.time
        repeats = (self.patient[1:] == self.patient[:-1]) & (days[1:] == days[:-1])
        counts: dict[str, int | np.integer] = {
            "patients with one visit, kept": np.count_nonzero(np.diff(self.starts) == 1),
            "further rows of a patient on the same day or time, kept": np.count_nonzero(repeats),
            "ids that differ from another only by letter case, kept apart": (
                len(self.ids) - len(set(map(str.casefold, self.ids)))
            ),
        }
        noticed = [Change(change=what, count=int(count)) for what, count in counts.items() if count]
        return self.table.report(len(self.ids), [*self.changes, *noticed, *changes], self.time_origin)

    def _with_rows(self, table: Table, indices: Ints) -> "Visits":
        ids, patient = compact(self.ids, self.patient[indices])
        return replace(self, table=table, patient=patient, ids=ids, time=self.time[indices])
