"""Each row's time: numbers as they are, or counted from each patient's origin."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stanward_core.arrays import Floats, Ints
from stanward_core.errors import InputError
from stanward_core.options import DateOrder
from stanward_core.tables import Table
from stanward_core.tables.dates import DAY
from stanward_core.visits.calendar import holds_dates, read_dates
from stanward_core.visits.schema import VisitColumns

# Against a fit made with dates, a number is days. Ninety years of them is a date that lost its format.
_MOST_DAYS = 32_873


@dataclass(frozen=True)
class Timing:
    time: Floats
    origins: pl.DataFrame | None
    time_origin: str
    dated: bool


@dataclass(frozen=True)
class Clock:
    """Reads the times of one table."""

    table: Table
    columns: VisitColumns
    ids: list[str]
    patient: Ints
    stored: pl.DataFrame | None
    """Origins that are already fixed."""
    fit_is_dated: bool | None
    order: DateOrder | None

    def read(self) -> Timing:
        table, name = self.table, self.columns.time
        if table.has(name) and holds_dates(table, name, as_numbers=self.fit_is_dated is not False):
            if self.fit_is_dated is False:
                raise self._error("holds dates, but the fit's times were numbers. Give numbers in its unit.")
            return self._from_dates()
        time = table.numbers(name) if table.has(name) else np.full(table.height, np.nan)
        if self.fit_is_dated:
            table.refuse(
                time > _MOST_DAYS,
                name,
                "this looks like a spreadsheet's code for a date. Give dates, or days since time 0.",
            )
            return Timing(time, self.stored, self._days_since(), True)
        if self.columns.origin is None:
            return Timing(time, None, f"0 in column '{name}'", False)
        return self._from_numbers(time, self.columns.origin)

    def _from_numbers(self, time: Floats, column: str) -> Timing:
        given = None
        if self.table.has(column):
            if holds_dates(self.table, column, as_numbers=False):
                raise self._error(
                    f"holds numbers, but the origin '{column}' holds dates. If the numbers already count "
                    "from the origin, leave out `columns.origin`."
                )
            given = self.table.numbers(column)
        origin = self._origins(time, given)
        words = f"each patient's value in column '{column}'"
        return Timing(
            time - origin[self.patient], self._frame(pl.Series(origin, nan_to_null=True)), words, False
        )

    def _from_dates(self) -> Timing:
        column = self.columns.origin
        names = [self.columns.time, column] if column and self.table.has(column) else [self.columns.time]
        moment, *given = read_dates(self.table, names, self.order)
        origin = self._origins(moment, given[0] if given else None)
        stamps = pl.Series(np.round(origin * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
        return Timing((moment - origin[self.patient]) / DAY, self._frame(stamps), self._days_since(), True)

    def _origins(self, time: Floats, given: Floats | None) -> Floats:
        """For each patient: the stored origin, else the origin column's, else the first time."""
        origin = self._stored_origins()
        column = self.columns.origin
        if column is None:
            return np.where(np.isnan(origin), self._earliest(time), origin)
        if given is not None:
            expected = np.where(np.isnan(origin), self._earliest(given), origin)
            differs = np.abs(given - expected[self.patient]) > 1e-6
            is_stored = ~np.isnan(origin)[self.patient]
            self.table.refuse(
                differs & is_stored, column, "the origin is not the one this patient already has."
            )
            self.table.refuse(differs, column, "the patient has another origin on another row.")
            origin = expected
        lacking = np.isnan(origin)[self.patient] & ~np.isnan(time)
        if lacking.any():
            self.table.refuse(lacking, self.table.name(column), "the patient has no origin on any row.")
        return origin

    def _stored_origins(self) -> Floats:
        if self.stored is None:
            return np.full(len(self.ids), np.nan)
        origins = self.stored["origin"]
        if origins.dtype == pl.Datetime:
            values = origins.dt.epoch("us").to_numpy() / 1e6
        else:
            values = origins.to_numpy()
        by_id = dict(zip(self.stored["patient"].to_list(), values.tolist(), strict=True))
        return np.array([by_id.get(patient, np.nan) for patient in self.ids], dtype=np.float64)

    def _earliest(self, values: Floats) -> Floats:
        earliest = np.full(len(self.ids), np.nan)
        np.fmin.at(earliest, self.patient, values)
        return earliest

    def _frame(self, origins: pl.Series) -> pl.DataFrame:
        return pl.DataFrame({"patient": pl.Series(self.ids, dtype=pl.String), "origin": origins})

    def _days_since(self) -> str:
        if self.columns.origin:
            return f"days since each patient's date in column '{self.columns.origin}'"
        first = f"days since each patient's first date in column '{self.columns.time}'"
        return first if self.stored is None else f"{first}, as the fit stored it"

    def _error(self, detail: str) -> InputError:
        name = self.table.name(self.columns.time)
        return InputError(f"Column '{name}' {detail}", column=name)
