"""When a patient's noise-free trajectory first passes a threshold."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.covariates.align import align
from stanward_core.families.progression.cases import Cases
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.conditioning import condition
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.families.progression.terms import Terms
from stanward_core.options import PredictionOptions
from stanward_core.results import tails

PATHS = 1000
# Shares of the horizon. The steps are short at first, where a patient near the threshold crosses it.
_GRID = np.linspace(0, 1, 41) ** 1.5
_NEGLIGIBLE = 0.2  # In SDs of patients' own changes. Below it, over 42% of them move the other way.


def trend(fit: ProgressionFit) -> Literal["below", "above"] | None:
    """Where the typical patient's mean heads over the follow-up. None if that is uncertain or negligible."""
    terms, design = Terms(fit.model, fit.design), fit.design
    parameters, span = terms.parameters(fit.draws()), design.end - design.drift_origin
    first, last = terms.columns(terms.typical(np.array([design.drift_origin, design.end])))
    change = (last - first) @ parameters.coefficients
    spread = np.median(np.hypot(parameters.effect_sds[1] * span, parameters.drift * np.sqrt(span)))
    if abs(change.mean()) <= max(2 * change.std(), _NEGLIGIBLE * spread):
        return None
    return "below" if change.mean() < 0 else "above"


def past_is_below(fit: ProgressionFit, cases: Cases, thresholds: Floats, direction: str | None) -> Flags:
    """(patient, threshold). With no direction, past is the far side from where the patient began."""
    if direction:
        return np.full((len(cases.ids), len(thresholds)), direction == "below")
    terms = Terms(fit.model, fit.design)
    expected = terms.columns(cases.first) @ [fit.population[name].mean() for name in terms.coefficients]
    began = np.where(cases.history.counts > 0, cases.first.outcome, expected)
    return (began[:, None] >= thresholds) & (thresholds < fit.model.high)


def crossing_table(
    fit: ProgressionFit, cases: Cases, options: PredictionOptions, below: Flags
) -> pl.DataFrame:
    """Simulates paths onward from each patient's last visit. All patients share the random numbers."""
    terms, rng = Terms(fit.model, fit.design), np.random.default_rng(options.seed)
    parameters = terms.parameters({name: np.resize(draws, PATHS) for name, draws in fit.draws(PATHS).items()})
    normals = _antithetic(rng, terms.n_effects + 1)
    elapsed = _GRID * (fit.design.end - fit.design.drift_origin)
    variances = np.diff(elapsed)[:, None] * parameters.drift**2
    drift = np.vstack(
        [np.zeros(PATHS), np.cumsum(np.sqrt(variances) * _antithetic(rng, len(variances)), axis=0)]
    )
    # A Brownian bridge between distances a and b touches the threshold with chance exp(-2ab / variance).
    reach = variances / 2 * rng.exponential(size=variances.shape)

    start = np.maximum(cases.latest.time, fit.design.drift_origin)
    course, in_force = _course(cases, start, elapsed)
    shape = (len(start), len(options.thresholds))
    chance, quantiles = np.empty(shape), np.empty((3, *shape))
    for patients, known in condition(terms, parameters, cases.history, np.full(len(start), len(_GRID))):
        rows = course.take(in_force[patients])
        columns = terms.columns(replace(rows, time=start[patients, None] + elapsed))
        effects, drifted = known.sample_state(start[patients], normals)
        paths = (
            columns @ parameters.coefficients + columns[..., : terms.n_effects] @ effects + drifted + drift
        )
        for k, threshold in enumerate(options.thresholds):
            distance = paths - threshold
            distance[~below[patients, k]] *= -1
            wait = _first_passage(distance, reach, elapsed)
            chance[patients, k] = np.isfinite(wait).mean(axis=1)
            found = np.quantile(wait, [0.5, *tails(options.level)], axis=1, method="inverted_cdf")
            quantiles[:, patients, k] = start[patients] + np.where(np.isfinite(found), found, np.nan)

    patient = np.arange(shape[0]).repeat(shape[1])
    return pl.DataFrame(
        {
            "patient": cases.ids.gather(patient),
            "threshold": np.tile(options.thresholds, shape[0]),
            "direction": np.where(below, "below", "above").ravel(),
            "start": start[patient],
            "horizon": start[patient] + elapsed[-1],
            "probability": chance.ravel(),
            **dict(zip(("median", "lower", "upper"), quantiles.reshape(3, -1), strict=True)),
            "extrapolated": (quantiles > fit.design.end).any(axis=0).ravel(),
        },
        nan_to_null=True,
    )


def _course(cases: Cases, start: Floats, elapsed: Floats) -> tuple[Cohort, Ints]:
    """The last visit and the rows to forecast after it, and whose covariates hold at each (patient, step)."""
    ahead = cases.targets.take(cases.targets.time >= start[cases.targets.patient])
    rows = replace(cases.latest, time=start).joined(ahead)
    patient, time = np.arange(len(start)).repeat(len(elapsed)), (start[:, None] + elapsed).ravel()
    numbers = np.arange(len(rows), dtype=float)[:, None]
    found, _ = align(numbers, rows.patient, rows.time, patient, time)
    return rows, found.astype(np.int64).reshape(len(start), len(elapsed))


def _first_passage(distance: Floats, reach: Floats, elapsed: Floats) -> Floats:
    """The wait until `distance` (patient, step, path) first reaches 0, or infinity."""
    crosses = distance[:, :-1] * distance[:, 1:] <= reach
    step = crosses.argmax(axis=1)[:, None]
    before, after = (np.abs(np.take_along_axis(distance, at, axis=1))[:, 0] for at in (step, step + 1))
    wait = elapsed[step[:, 0]] + np.diff(elapsed)[step[:, 0]] * before / (before + after)
    return np.where(distance[:, 0] <= 0, 0, np.where(crosses.any(axis=1), wait, np.inf))


def _antithetic(rng: np.random.Generator, rows: int) -> Floats:
    half = rng.normal(size=(rows, PATHS // 2))
    return np.hstack([half, -half])
