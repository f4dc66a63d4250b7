"""Score forecasts of held-out visits."""

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.evaluation.holdout import hold_out
from stanward_core.evaluation.pit import randomised_pit
from stanward_core.evaluation.scores import score_result
from stanward_core.families.progression.cases import Cases, gather, stored_visits
from stanward_core.families.progression.conditioning import condition
from stanward_core.families.progression.forecasts import forecast_draws, mixtures
from stanward_core.families.progression.reading import drop_copies, read_outcome, require_outcome
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.family import StudyData
from stanward_core.options import EvaluationOptions
from stanward_core.results import DataReport, Result
from stanward_core.visits.fitted import read_for_fit


def read_held_out(
    fit: ProgressionFit, data: StudyData, options: EvaluationOptions
) -> tuple[Cases, Floats, DataReport]:
    """The cases, and each target's horizon."""
    model, visits = fit.model, read_for_fit(fit, data.table, options)
    require_outcome(visits.table, model)
    visits, outcome = drop_copies(visits, read_outcome(visits, model)[0], fit.model, by_patient=True)
    has_outcome = ~np.isnan(outcome)
    stored = stored_visits(fit, visits, has_outcome) if options.known else None
    keep = [model.curve.start, model.curve.end, *model.alsfrs_columns]
    held = hold_out(
        visits,
        has_outcome,
        options,
        model,
        last_fitted=stored.time[stored.starts[1:] - 1] if stored else None,
        keep=tuple(column for column in keep if isinstance(column, str)),
    )
    outcome, changes = read_outcome(held.visits, model)
    if stored and len(held.visits.ids) < len(visits.ids):
        stored = stored_visits(fit, held.visits, held.is_scored)
    cases = gather(fit, data, held.visits, outcome, held.is_history, held.is_scored, stored, np.zeros(0))
    return cases, held.horizon[held.is_scored], held.visits.report(changes + cases.changes)


def score(fit: ProgressionFit, data: StudyData, options: EvaluationOptions) -> Result:
    cases, horizon, report = read_held_out(fit, data, options)
    targets = cases.targets
    columns = {name: np.empty(len(targets)) for name in ("mean", "median", "lower", "upper", "crps")}
    pit, at_most = np.empty((2, len(targets)))
    for patients, known in condition(*forecast_draws(fit), cases.history, targets.counts):
        for rows, mixture in mixtures(known, targets, patients):
            observed = targets.outcome[rows]
            pit[rows], at_most[rows] = mixture.around(observed)
            for name, values in (mixture.summary(options.level) | {"crps": mixture.crps(observed)}).items():
                columns[name][rows] = values
    for patient in np.unique(targets.patient[at_most > pit]).tolist():
        own = slice(*targets.starts[patient : patient + 2])
        pit[own] = randomised_pit(pit[own], at_most[own], cases.ids[patient], options.seed)
    columns["pit"] = pit
    keys = {"patient": cases.ids.gather(targets.patient), "time": targets.time, "horizon": horizon}
    return score_result(pl.DataFrame(keys | {"observed": targets.outcome} | columns), options.level, report)
