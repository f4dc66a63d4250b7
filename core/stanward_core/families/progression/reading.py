"""The columns that this family reads itself: the outcome, and the cosines' window."""

import numpy as np

from stanward_core import limits
from stanward_core.arrays import Floats, Ints
from stanward_core.errors import LimitError
from stanward_core.families.progression.schema import ProgressionDesign, ProgressionModel
from stanward_core.results import Change
from stanward_core.tables import Table
from stanward_core.visits import Visits
from stanward_core.visits.copies import COPY, find_copies

_LARGEST = 1e50  # Beyond it, the powers that the curves and variances need overflow.
_OLD_TOTAL, _RESPIRATORY_ITEM = 40, 4


def read_outcome(visits: Visits, model: ProgressionModel) -> tuple[Floats, list[Change]]:
    """NaN where a row has none."""
    table, column = visits.table, model.columns.outcome
    outcome, changes = _optional(table, column), []
    if model.alsfrs:
        total, item = _optional(table, model.alsfrs.total), _optional(table, model.alsfrs.respiratory)
        table.refuse((total < 0) | (total > _OLD_TOTAL), model.alsfrs.total, "an ALSFRS total is 0 to 40.")
        table.refuse((item < 0) | (item > _RESPIRATORY_ITEM), model.alsfrs.respiratory, "an item is 0 to 4.")
        converted = np.isnan(outcome) & ~np.isnan(total + item)
        table.refuse(converted & np.isnan(visits.time), model.alsfrs.total, "the row has no time.")
        outcome = np.where(converted, total + 2 * item, outcome)
        if converted.any():
            changes.append(Change(column=column, change="converted from ALSFRS", count=int(converted.sum())))
    outside = (outcome < model.low) | (outcome > model.high)
    table.refuse(outside, column, f"the outcome is outside the bounds, {model.low:g} to {model.high:g}.")
    for name, values in ((column, outcome), (model.columns.time, visits.time)):
        table.refuse(np.abs(values) > _LARGEST, name, "the number is too large.")
    return outcome, changes


def drop_copies(
    visits: Visits, outcome: Floats, model: ProgressionModel, *, by_patient: bool
) -> tuple[Visits, Floats]:
    at_bound = (outcome <= model.low) | (outcome >= model.high)
    copies = find_copies(visits, outcome, by_patient=by_patient, censored=at_bound)
    return visits.drop(copies, COPY), outcome[~copies]


def read_windows(
    visits: Visits, model: ProgressionModel, design: ProgressionDesign, stored: Floats | None = None
) -> Floats:
    """(patient, 2) for cosines, else (patient, 0). Known patients keep their `stored` windows."""
    curve, patients = model.curve, len(visits.ids)
    if curve.type != "cosine":
        return np.zeros((patients, 0))
    windows = np.tile(design.knots, (patients, 1)) if stored is None else stored.copy()
    for side, column in enumerate((curve.start, curve.end)):
        if not isinstance(column, str) or (stored is not None and not visits.table.has(column)):
            continue
        given = visits.table.numbers(column)
        if stored is None:
            windows[:, side] = np.nan
            np.fmax.at(windows[:, side], visits.patient, given)
        own = windows[visits.patient, side]
        visits.table.refuse(np.isnan(own), column, "the patient has no value on any row.")
        visits.table.refuse(np.abs(given - own) > 0, column, "the patient already has another value.")
    empty = (windows[:, 1] <= windows[:, 0])[visits.patient]
    if empty.any():
        column = curve.end if isinstance(curve.end, str) else str(curve.start)
        visits.table.refuse(empty, column, "the cosines' window must end after it starts.")
    return windows


def require_outcome(table: Table, model: ProgressionModel) -> None:
    """Refuse a table that was meant to hold outcomes, but lacks their column."""
    if not (model.alsfrs and table.has(model.alsfrs.total)):
        table.name(model.columns.outcome)


def refuse_long_histories(counts: Ints, model: ProgressionModel) -> None:
    drifting, plain = limits.DRIFTING_VISITS_PER_PATIENT, limits.VISITS_PER_PATIENT
    if counts.max(initial=0) > (drifting if model.serial == "brownian" else plain):
        raise LimitError(
            f"A patient may have at most {drifting:,} visits with drift, and {plain:,} without. "
            "Average visits that are close in time.",
            column=model.columns.patient,
        )


def _optional(table: Table, column: str) -> Floats:
    return table.numbers(column) if table.has(column) else np.full(table.height, np.nan)
