"""Columns of dates. Whether the day or the month comes first is settled for the columns as a whole."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.errors import InputError
from stanward_core.options import DateOrder
from stanward_core.tables import Table
from stanward_core.tables.cells import FEW, NO_NUMBER
from stanward_core.tables.dates import DAY, WrittenDate, looks_like_date, seconds_since_1970, split_date
from stanward_core.tables.table import compact

_ORDERS: tuple[DateOrder, DateOrder] = ("day_first", "month_first")
# A year written 40 to 68 could be a birth in the last century or a visit in this one.
_UNCLEAR_YEARS = range(40, 69)
_YEARS = range(1900, 2200)
# What a spreadsheet shows for 1990 to 2064 once a column has lost its date format. As days of age, they
# start at 90 years.
_SERIAL_DATES = (32_874, 60_000)
_ISO_MOMENT = r"^(19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9]([.][0-9]+)?$"
_SERIAL = re.compile(r"[0-9]{5}([.,][0-9]*)?")
_SERIAL_ZERO = date(1899, 12, 30)


def holds_dates(table: Table, column: str, *, as_numbers: bool = True) -> bool:
    """`as_numbers` also counts a column that is all like 20260331, or all like a spreadsheet's 46112."""
    if not table.is_numeric(column):
        texts, _ = table.codes(column)
        return any(map(looks_like_date, texts[:: len(texts) // 100 + 1]))
    values = table.loose_numbers(column)
    values = values[~np.isnan(values)]
    if not as_numbers or not len(values) or values.min() < _SERIAL_DATES[0]:
        return False
    return values.max() < _SERIAL_DATES[1] or all(split_date(f"{x:.10g}") for x in np.unique(values)[:100])


def read_dates(table: Table, columns: list[str], order: DateOrder | None) -> list[Floats]:
    """Each column in seconds since 1970, NaN where missing."""
    if table.height > FEW:
        moments = [each for column in columns if (each := _iso_moments(table, column)) is not None]
        if len(moments) == len(columns):
            return moments
    written = [_Column(table, column) for column in columns]
    orders = [order] if order else [each for each in _ORDERS if all(c.allows(each) for c in written)]
    if not orders:
        # The commoner reading shows which row is the odd one.
        orders = [min(_ORDERS, key=lambda each: sum(int(c.invalid(each).sum()) for c in written))]
    for column in written:
        column.check(orders, is_stated=order is not None)
    return [column.readings[orders[0]][column.codes] for column in written]


def _iso_moments(table: Table, column: str) -> Floats | None:
    """Other dates are read once for each distinct text, but a machine's time stamps all differ."""
    cells = table.cells(column).cast(pl.String)
    if not cells.str.contains(_ISO_MOMENT).all():
        return None
    moments = cells.str.replace(" ", "T").str.to_datetime(
        "%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False
    )
    return moments.dt.epoch("us").to_numpy() / 1e6 if moments.count() == cells.count() else None


class _Column:
    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        texts, codes = table.codes(name)
        # Code 0 is the empty cell.
        texts, self.codes = compact(["na", *texts], codes + 1)
        self.filled = np.array([text.casefold() not in NO_NUMBER for text in texts], dtype=bool)
        self.dates = [_from_serial(text) or split_date(text) for text in texts]
        self.readings = {order: np.array([_seconds(each, order) for each in self.dates]) for order in _ORDERS}

    def invalid(self, order: DateOrder) -> Flags:
        return self.filled & np.isnan(self.readings[order])

    def allows(self, order: DateOrder) -> bool:
        return not self.invalid(order).any()

    def check(self, orders: list[DateOrder], is_stated: bool) -> None:
        self._refuse(
            np.array([each is not None and each.year in _UNCLEAR_YEARS for each in self.dates], dtype=bool),
            "the year has two digits, and its century is unclear. Write years with four digits.",
        )
        self._refuse(
            self.invalid("day_first") & self.invalid("month_first"),
            "expected a real date from 1900 on, such as 2026-03-31.",
        )
        cause = "`date_order` says" if is_stated else "the other dates are"
        self._refuse(
            self.invalid(orders[0]), f"this date cannot be read {orders[0].replace('_', ' ')}, as {cause}."
        )
        first, last = self.readings[orders[0]], self.readings[orders[-1]]
        self._refuse(
            self.filled & (first != last),
            'the dates could be day first or month first. Set `date_order` to "day_first" or "month_first".',
        )
        if not is_stated and self._could_be_year_first(first):
            name = self.table.name(self.name)
            raise InputError(
                f"Column '{name}': the dates have two-digit years, which could come first or last. "
                "Write years with four digits, or set `date_order` if they come last.",
                column=name,
            )

    def _could_be_year_first(self, year_last: Floats) -> bool:
        """26-03-14 and 26-03-28 are more likely two weeks apart than fourteen years."""
        short: Ints = np.flatnonzero([bool(d and not d.is_ordered and d.year < 100) for d in self.dates])
        year_first = [
            seconds_since_1970(_full_year(each.first), each.second, each.year)
            for each in (self.dates[index] for index in short)
            if each
        ]
        if not year_first or None in year_first:
            return False
        return bool(np.ptp(np.array(year_first)) <= np.ptp(year_last[short]))

    def _refuse(self, by_text: Flags, detail: str) -> None:
        if by_text.any():
            self.table.refuse(by_text[self.codes], self.name, detail)


def _from_serial(text: str) -> WrittenDate | None:
    if not _SERIAL.fullmatch(text):
        return None
    days, fraction = divmod(float(text.replace(",", ".")), 1)
    day = _SERIAL_ZERO + timedelta(days)
    return WrittenDate(day.year, day.month, day.day, True, round(fraction * DAY))


def _full_year(year: int) -> int:
    return year if year >= 100 else year + (2000 if year < _UNCLEAR_YEARS.start else 1900)


def _seconds(written: WrittenDate | None, order: DateOrder) -> float:
    if written is None or (year := _full_year(written.year)) not in _YEARS:
        return np.nan
    is_swapped = order == "day_first" and not written.is_ordered
    month, day = (written.second, written.first) if is_swapped else (written.first, written.second)
    midnight = seconds_since_1970(year, month, day)
    return np.nan if midnight is None else midnight + written.seconds
