"""Scores of forecasts of held-out swabs. A negative swab counts as a Ct at its limit."""

from dataclasses import dataclass

import numpy as np

from stanward_core.evaluation.holdout import HeldOut, hold_out
from stanward_core.evaluation.pit import randomised_pit
from stanward_core.evaluation.scores import score_result
from stanward_core.families.viral_kinetics.curves import Swabs
from stanward_core.families.viral_kinetics.history import (
    Histories,
    Outlook,
    forecast_warnings,
    known_places,
)
from stanward_core.families.viral_kinetics.people import Columns, by_patient, interval
from stanward_core.families.viral_kinetics.predict import swab_moments
from stanward_core.families.viral_kinetics.reading import read_swabs
from stanward_core.families.viral_kinetics.stored import Stored
from stanward_core.family import StudyData
from stanward_core.options import EvaluationOptions
from stanward_core.results import Result
from stanward_core.visits.fitted import read_for_fit


@dataclass(frozen=True)
class Scoring:
    """A request that has been read and checked."""

    held: HeldOut
    histories: Histories
    options: EvaluationOptions

    @classmethod
    def read(cls, stored: Stored, data: StudyData, options: EvaluationOptions) -> "Scoring":
        model = stored.fit.model
        whole = read_swabs(read_for_fit(stored.fit, data.table, options, for_prediction=False), model)
        whole = whole.without_copies(by_patient=True)
        last_fitted = None
        if options.known:
            last_fitted = stored.cohort.last_swab[known_places(stored, whole)]
        keep = (model.lod,) if isinstance(model.lod, str) else ()
        held = hold_out(whole.visits, whole.swabbed, options, model, last_fitted=last_fitted, keep=keep)
        histories = Histories.of(stored, read_swabs(held.visits, model), held.is_history, data, options.known)
        histories.covariates()
        return cls(held, histories, options)

    def run(self) -> Result:
        reading, options = self.histories.reading, self.options
        visits = reading.visits
        ids, parts, only_negative, effective = [], [], [], []
        for person in np.unique(visits.patient[self.held.is_scored]):
            rows = np.arange(*visits.starts[person : person + 2])
            rows = rows[self.held.is_scored[rows]]
            swabs = reading.swabs[rows]
            outlook = self.histories.outlook(person, options.seed)
            scores = _score(outlook, swabs, options, visits.ids[person])
            only_negative.append(not self.histories.swabs(person).joined(swabs).positive.any())
            effective.append(outlook.effective)
            ids.append(visits.ids[person])
            parts.append(
                {"time": swabs.time, "horizon": self.held.horizon[rows], "observed": swabs.ct, **scores}
            )
        forecasts = by_patient(ids, parts)
        result = score_result(
            forecasts, options.level, visits.report([*reading.changes, *self.histories.covariates()[1]])
        )
        missed_by = forecasts["probability_positive"].to_numpy() - forecasts["positive"].to_numpy()
        result.statistics["brier"] = float(np.mean(missed_by**2))
        result.warnings += forecast_warnings(np.array(only_negative), np.array(effective))
        return result


def _score(outlook: Outlook, swabs: Swabs, options: EvaluationOptions, person: str) -> Columns:
    expected = outlook.curves.expected(swabs.time[:, None])
    future = np.sort(outlook.swabs(expected, swabs.limit[:, None], options.seed), axis=1)
    mean, positive = swab_moments(outlook, expected, swabs.limit)
    count = future.shape[1]
    half_spread = future @ (2 * np.arange(count) + 1 - count) / count**2
    below = outlook.assay.chance_below(swabs.ct[:, None], expected).mean(axis=1)
    below = np.where(swabs.positive, below, positive)
    return {
        "mean": mean,
        **interval(future, options.level),
        "crps": abs(future - swabs.ct[:, None]).mean(axis=1) - half_spread,
        "pit": randomised_pit(below, np.where(swabs.positive, below, 1), person, options.seed),
        "positive": swabs.positive,
        "probability_positive": positive,
        "effective_draws": np.full(len(swabs), float(outlook.effective)),
    }
