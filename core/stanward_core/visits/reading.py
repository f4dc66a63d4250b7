"""From a user's table, long or wide, to visits."""

import numpy as np
import polars as pl

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.errors import InputError
from stanward_core.options import DateOrder
from stanward_core.results import Change
from stanward_core.tables import Table, category_key, name_key
from stanward_core.tables.cells import is_missing
from stanward_core.visits.schema import VisitModel
from stanward_core.visits.timing import Clock
from stanward_core.visits.visits import Visits


def read_visits(
    table: Table,
    model: VisitModel,
    *,
    origins: pl.DataFrame | None = None,
    dated: bool | None = None,
    date_order: DateOrder | None = None,
    for_prediction: bool = False,
    timed_rows: bool = True,
) -> Visits:
    """The outcome is left for the family to read.

    With a fit in hand, pass its `Visits.dated`, and its `origins` only if the patients are known to it.
    `for_prediction`: the time and outcome columns may be absent, and a row with no outcome may have no
    time (NaN, sorted last), since it can still give covariates.
    `timed_rows=False`: a second table on the clock of the visits whose `origins` are given. Any of its rows
    may have no time.
    """
    columns = model.columns
    table, changes = _lengthen(table, model, for_prediction) if timed_rows else (table, ())
    if not for_prediction:
        for column in (columns.time, columns.outcome):
            table.name(column)
    if dated is None and origins is not None:
        dated = origins["origin"].dtype == pl.Datetime
    elif dated is None and not timed_rows:
        dated = False
    ids, patient = table.ids(columns.patient)
    timing = Clock(table, columns, ids, patient, origins, dated, date_order or model.date_order).read()
    order = _order(table, columns.outcome, patient, timing.time)
    visits = Visits(
        table.take(order),
        patient[order],
        ids,
        timing.time[order],
        timing.origins,
        timing.time_origin,
        timing.dated,
        changes,
    )
    untimed = np.isnan(visits.time)
    if not for_prediction:
        return visits.drop(untimed, "empty time")
    if timed_rows and untimed.any() and table.has(columns.outcome):
        measured = _is_filled(visits.table, columns.outcome)
        visits.table.refuse(untimed & measured, columns.time, "the row has an outcome but no time.")
    return visits


def _lengthen(table: Table, model: VisitModel, for_prediction: bool) -> tuple[Table, tuple[Change, ...]]:
    """A model made for wide tables takes long ones too, and a prediction may hold only some visits."""
    columns = model.columns
    wide = model.wide or {}
    present = {name: time for name, time in wide.items() if table.has(name)}
    if not wide or (not present and (for_prediction or table.has(columns.outcome))):
        return table, ()
    if not for_prediction:
        for name in wide:
            table.name(name)
    for name in (columns.time, columns.outcome):
        if table.has(name) and name_key(name) not in map(name_key, present):
            raise InputError(
                f"The table is wide, so '{name}' names a column that is made from it, but it has one "
                "already. Choose another name in `columns`.",
                column=table.name(name),
            )
    times = pl.Series(columns.time, list(present.values()), pl.Float64)
    long = table.stack(list(present), columns.outcome, times)
    change = f"wide rows, each counted as {len(present)} rows: one for each visit column"
    return long, (Change(change=change, count=table.height),)


def _is_filled(table: Table, column: str) -> Flags:
    texts, codes = table.codes(column)
    return np.array([*(not is_missing(text) for text in texts), False])[codes]


def _order(table: Table, outcome: str, patient: Ints, time: Floats) -> Ints:
    time = np.where(np.isnan(time), np.inf, time)
    step = np.diff(patient)
    if not ((step == 0) & (time[1:] <= time[:-1])).any() and np.count_nonzero(step) == patient.max(initial=0):
        # Each patient's rows are together and in order, as in most files.
        return np.argsort(patient, kind="stable")
    order = np.lexsort((time, patient))
    same = (np.diff(patient[order]) == 0) & (time[order][1:] == time[order][:-1])
    if same.any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        rows = order[tied]
        ties = table.take(rows)
        names = sorted(table.columns, key=lambda name: (name_key(name) != name_key(outcome), name_key(name)))
        keys = [patient[rows], time[rows], *(key for name in names for key in _sort_keys(ties, name))]
        order[tied] = rows[np.lexsort(keys[::-1])]
    return order


def _sort_keys(table: Table, column: str) -> list[np.ndarray]:
    """By meaning and not by spelling, so that the order does not depend on what saved the file."""
    numbers = table.loose_numbers(column) if table.is_numeric(column) else np.full(table.height, np.nan)
    if not np.isnan(numbers).any():
        return [numbers]
    texts, codes = table.codes(column)
    used, position = np.unique(np.where(np.isnan(numbers), codes, -1), return_inverse=True)
    words = ["" if code < 0 or is_missing(texts[code]) else category_key(texts[code]) for code in used]
    ranks = {word: rank for rank, word in enumerate(sorted(set(words)))}
    return [numbers, np.array([ranks[word] for word in words])[position]]
