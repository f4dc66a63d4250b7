"""Divide held-out visits into history and scored rows. Nothing after a forecast's origin reaches it."""

from dataclasses import dataclass, replace

import numpy as np

from stanward_core.arrays import Flags, Floats
from stanward_core.covariates.align import last_times
from stanward_core.errors import InputError
from stanward_core.options import EvaluationOptions
from stanward_core.visits import VisitModel, Visits


@dataclass(frozen=True)
class HeldOut:
    visits: Visits
    """Rows that serve no purpose are dropped. Scored rows keep their outcomes, but no covariates."""
    is_history: Flags
    is_scored: Flags
    horizon: Floats
    """Each row's time since the forecast's origin."""


def hold_out(
    visits: Visits,
    has_outcome: Flags,
    options: EvaluationOptions,
    model: VisitModel,
    *,
    last_fitted: Floats | None = None,
    keep: tuple[str, ...] = (),
) -> HeldOut:
    """The origin is a patient's last visit in the history, or their first visit if they have none.

    `last_fitted` has each known patient's last training time. `keep` names columns that describe a
    measurement and not the patient, such as its limit of detection.
    """
    patient, time, patients = visits.patient, visits.time, len(visits.ids)
    first = -last_times(patient[has_outcome], -time[has_outcome], patients)
    until = options.history_until
    early = np.zeros(len(time), dtype=bool) if until is None else ~(time > until)
    origin = last_times(patient[early & has_outcome], time[early & has_outcome], patients)
    if last_fitted is not None:
        origin = np.maximum(origin, last_fitted)
    if until is None and not options.known:
        origin = first
    # With no history, the first visit's covariates are what was known on the day.
    informs = early if until is not None or options.known else ~(time > first[patient])
    is_scored = has_outcome & ~early
    no_history = np.isneginf(origin[patient]) & (not options.known)
    # The fit has seen what came after such a visit, so its score would be no forecast's.
    passed = is_scored & (time < origin[patient])
    if not (is_scored & ~no_history & ~passed).any():
        raise InputError("No row is left to score: none has an outcome after a history.", pointer="/data")

    roles = [name for name in (*model.columns.model_dump().values(), *keep) if isinstance(name, str)]
    spared = {visits.table.name(name) for name in roles if visits.table.has(name)}
    covariates = [column for column in visits.table.columns if column not in spared]
    visits = replace(visits, table=visits.table.blank(covariates, ~informs))
    kept = np.ones(len(time), dtype=bool)
    for reason, unused in {
        "empty outcome": ~has_outcome & ~informs,
        "patient with no visit up to history_until": no_history,
        "visit before the patient's last one in the fit": passed,
    }.items():
        visits, kept = visits.drop(unused[kept], reason), kept & ~unused
    horizon = time - np.where(np.isfinite(origin), origin, first)[patient]
    return HeldOut(visits, (early & has_outcome)[kept], is_scored[kept], horizon[kept])
