"""The patients of a prediction or an evaluation: their histories, and the rows to forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stanward_core import limits
from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.covariates import apply_covariates
from stanward_core.errors import LimitError
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.reading import read_windows, refuse_long_histories
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.family import StudyData
from stanward_core.results import Change
from stanward_core.visits import Visits
from stanward_core.visits.fitted import places_in_fit


@dataclass(frozen=True)
class Cases:
    ids: pl.Series
    history: Cohort
    targets: Cohort
    first: Cohort
    """Each patient's first row, whose covariates set their level and slope."""
    latest: Cohort
    """Each patient's last visit, or with no history their first row."""
    changes: list[Change]


def training_cohort(fit: ProgressionFit) -> Cohort:
    return Cohort(fit.patients, **fit.arrays)


def stored_visits(fit: ProgressionFit, visits: Visits, has_outcome: Flags) -> Cohort:
    """The training visits of these patients, all of whom the fit must hold."""
    cohort, ids = training_cohort(fit), fit.frames["patients"]["patient"].to_list()
    return cohort.select(places_in_fit(fit, visits, has_outcome, ids, cohort.patient, cohort.time))


def gather(
    fit: ProgressionFit,
    data: StudyData,
    visits: Visits,
    outcome: Floats,
    is_history: Flags,
    is_target: Flags,
    stored: Cohort | None,
    times: Floats,
    scenario: Mapping[str, float | str] | None = None,
) -> Cases:
    """The targets are the marked rows, and each of `times` for every patient."""
    patients, rows = len(visits.ids), len(visits.time)
    if is_target.sum() + patients * len(times) > limits.FORECAST_ROWS:
        raise LimitError(f"A request forecasts at most {limits.FORECAST_ROWS:,} rows.", pointer="/times")
    last = stored.take(stored.starts[1:] - 1) if stored else None
    covariates, changes = apply_covariates(
        fit.design.covariates,
        visits,
        is_history,
        data.covariates,
        fit.model,
        times=times,
        last_known=last.covariates if last else None,
        scenario=scenario,
    )
    patient = np.concatenate([visits.patient, np.arange(patients).repeat(len(times))])
    time = np.concatenate([visits.time, np.tile(times, patients)])
    windows = read_windows(visits, fit.model, fit.design, last.window if last else None)
    outcome = np.concatenate([outcome, np.full(len(time) - rows, np.nan)])
    everything = Cohort(patients, patient, time, outcome, covariates, windows[patient])

    history, targets = everything.take(np.flatnonzero(is_history)), everything.take(np.flatnonzero(is_target))
    if stored:
        history = stored.joined(history)
    refuse_long_histories(history.counts, fit.model)
    if len(times):
        added = everything.take(slice(rows, None))
        if len(targets):
            added = added.take(
                ~np.isin(_keys(added.patient, added.time), _keys(targets.patient, targets.time))
            )
        targets = targets.joined(added)

    # Where a patient has no history, their first row in the request stands in.
    stand_ins = everything.take(visits.starts[:-1]).take(history.counts == 0)
    anchors = history.joined(replace(stand_ins, time=np.full(len(stand_ins), fit.design.reference_time)))
    first, latest = anchors.take(anchors.starts[:-1]), anchors.take(anchors.starts[1:] - 1)
    return Cases(pl.Series("patient", visits.ids, pl.String), history, targets, first, latest, changes)


def _keys(patient: Ints, time: Floats) -> np.ndarray:
    return patient + 1j * time
