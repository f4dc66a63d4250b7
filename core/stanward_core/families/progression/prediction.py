"""A prediction's tables: forecasts, thresholds, crossing times, scenarios and each patient's own line."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from stanward_core import limits
from stanward_core.arrays import Flags, Floats
from stanward_core.errors import InputError, LimitError
from stanward_core.families.progression.cases import Cases, gather, stored_visits
from stanward_core.families.progression.conditioning import condition
from stanward_core.families.progression.crossing import crossing_table, past_is_below, trend
from stanward_core.families.progression.forecasts import forecast_draws, mixtures
from stanward_core.families.progression.mixture import Mixture
from stanward_core.families.progression.reading import drop_copies, read_outcome
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.families.progression.summaries import own_lines, patients_table
from stanward_core.family import Plan, StudyData
from stanward_core.options import PredictionOptions
from stanward_core.results import DataReport, Result
from stanward_core.tables import Table
from stanward_core.visits.fitted import read_for_fit

SUMMARY = ("mean", "median", "lower", "upper")
_UNUSUAL = 6
_FURTHEST = 1e6  # In follow-ups of the cohort.
_NO_TREND = (
    "The population's mean neither clearly falls nor rises, so past a threshold means on its far side from "
    'where each patient began. To choose, give "direction": "below" or "above".'
)


def read_request(
    fit: ProgressionFit, data: StudyData, options: PredictionOptions
) -> tuple[Cases, dict[str, Cases], DataReport]:
    """The cases as they are, and under each scenario."""
    model, times = fit.model, np.unique(options.times)
    if any(not model.low <= threshold <= model.high for threshold in options.thresholds):
        raise InputError(
            f"A threshold is outside the bounds, {model.low:g} to {model.high:g}.", pointer="/thresholds"
        )
    visits = read_for_fit(fit, data.table, options)
    furthest = _FURTHEST * (fit.design.end - fit.design.drift_origin)
    if (np.abs(times - fit.design.end) > furthest).any():
        raise InputError("A time is too far from the fit's follow-up.", pointer="/times")
    outcome, changes = read_outcome(visits, model)
    visits, outcome = drop_copies(visits, outcome, model, by_patient=True)
    is_history = ~np.isnan(outcome)
    is_target = ~is_history & ~np.isnan(visits.time)
    stored = stored_visits(fit, visits, is_history) if options.known else None

    def under(scenario: Mapping[str, float | str] | None) -> Cases:
        return gather(fit, data, visits, outcome, is_history, is_target, stored, times, scenario)

    cases = under(None)
    if len(cases.targets) * max(len(options.scenarios), len(options.thresholds)) > limits.FORECAST_ROWS:
        raise LimitError(
            f"Scenarios and thresholds each give at most {limits.FORECAST_ROWS:,} rows.", pointer="/times"
        )
    scenarios = {scenario.name: under(scenario.set) for scenario in options.scenarios}
    return cases, scenarios, visits.report(changes + cases.changes)


def plan(fit: ProgressionFit, data: StudyData, options: PredictionOptions) -> Plan:
    cases, scenarios, report = read_request(fit, data, options)
    visits = cases.history.counts.astype(float)
    rows = len(cases.targets) * (1 + len(scenarios)) + len(visits) * (1 + 5 * len(options.thresholds))
    seconds = 2e-4 * rows + 2e-5 * visits.sum() + 1e-9 * (visits**3).sum() * (fit.model.serial == "brownian")
    return Plan(seconds, lambda: replace(_predict(fit, data, options, cases, scenarios), data=report))


def _predict(
    fit: ProgressionFit,
    data: StudyData,
    options: PredictionOptions,
    cases: Cases,
    scenarios: dict[str, Cases],
) -> Result:
    terms, parameters = forecast_draws(fit)
    targets, thresholds = cases.targets, options.thresholds
    lines = np.empty((targets.patients, 7))
    summaries = np.empty((1 + len(scenarios), len(SUMMARY), len(targets)))
    chances = np.empty((len(targets), len(thresholds)))
    for patients, known in condition(terms, parameters, cases.history, targets.counts):
        lines[patients] = own_lines(known, cases.first.covariates[patients], options.level)
        for summary, variant in zip(summaries, (cases, *scenarios.values()), strict=True):
            for rows, mixture in mixtures(known, variant.targets, patients):
                summary[:, rows] = _summary(mixture, options.level)
                for k, threshold in enumerate(thresholds if variant is cases else ()):
                    chances[rows, k] = mixture.below(threshold)

    keys = {"patient": cases.ids.gather(targets.patient), "time": targets.time}
    forecasts = [pl.DataFrame(keys | dict(zip(SUMMARY, summary, strict=True))) for summary in summaries]
    tables = {
        "predictions": forecasts[0],
        "patients": patients_table(cases.ids, cases.history.counts, lines),
        "inputs": _inputs(fit, cases),
    }
    warnings = _warnings(fit, data.table, cases)
    if thresholds:
        direction = options.direction or trend(fit)
        below = past_is_below(fit, cases, np.array(thresholds), direction)
        tables["thresholds"] = _thresholds(
            fit, forecasts[0], np.array(thresholds), chances, below[targets.patient]
        )
        tables["crossings"] = crossing_table(fit, cases, options, below)
        warnings += [_NO_TREND] * (direction is None)
        if beyond := tables["crossings"]["extrapolated"].sum():
            warnings.append(
                f"{beyond} of the crossings extrapolate: their time or its interval reaches past the end of "
                f"the fit's follow-up, {fit.design.end:g}."
            )
    if scenarios:
        tables["scenarios"] = pl.concat(
            table.select(
                pl.lit(name).alias("scenario"), pl.all(), change=pl.col("mean") - forecasts[0]["mean"]
            )
            for name, table in zip(scenarios, forecasts[1:], strict=True)
        )
    return Result(tables, warnings=warnings, plots=["forecast"])


def _summary(mixture: Mixture, level: float) -> list[Floats]:
    summary = mixture.summary(level)
    return [summary[column] for column in SUMMARY]


def _thresholds(
    fit: ProgressionFit, forecasts: pl.DataFrame, thresholds: Floats, under: Floats, below: Flags
) -> pl.DataFrame:
    """A measurement at a threshold counts as past it, which matters only at a bound."""
    at_or_below = np.where(thresholds >= fit.model.high, 1, under).ravel()
    at_or_above = np.where(thresholds <= fit.model.low, 1, 1 - under).ravel()
    return forecasts[np.arange(forecasts.height).repeat(len(thresholds)), ["patient", "time"]].with_columns(
        threshold=np.tile(thresholds, forecasts.height),
        direction=pl.Series(np.where(below, "below", "above").ravel(), dtype=pl.String),
        probability=np.where(below.ravel(), at_or_below, at_or_above),
        probability_below=at_or_below,
        probability_above=at_or_above,
    )


def _inputs(fit: ProgressionFit, cases: Cases) -> pl.DataFrame:
    """What the model saw, after preparation. The forecast plot is drawn from it."""
    rows = cases.history.joined(cases.targets)
    if not (rows.counts > 0).all():
        rows = rows.joined(cases.latest.take(rows.counts == 0))
    terms = fit.design.covariates.terms
    return pl.DataFrame(
        {
            "patient": cases.ids.gather(rows.patient),
            "time": rows.time,
            "observed": rows.outcome,
            **{
                f"covariate:{term.name}": values
                for term, values in zip(terms, rows.covariates.T, strict=True)
            },
            **dict(zip(("window_start", "window_end"), rows.window.T, strict=False)),
        },
        nan_to_null=True,
    )


def _warnings(fit: ProgressionFit, table: Table, cases: Cases) -> list[str]:
    design, time, warnings = fit.design, cases.targets.time, []
    columns = fit.model.columns
    if table.has(columns.time) and not (table.has(columns.outcome) or fit.model.alsfrs):
        warnings.append(f"The data has no column {columns.outcome!r}, so no row was taken as history.")
    if not len(time):
        warnings.append("Nothing was forecast. Give `times`, or rows that have a time and no outcome.")
    if outside := int(((time < design.drift_origin) | (time > design.end)).sum()):
        follow_up = f"{design.drift_origin:g} to {design.end:g}"
        warnings.append(f"{outside} of the forecasts extrapolate beyond the fit's follow-up, {follow_up}.")
    categorical = design.covariates.categories()
    for term, values in zip(design.covariates.terms, cases.latest.covariates.T, strict=True):
        far = int((np.abs(values - term.centre) > _UNUSUAL * term.scale).sum())
        if far and term.column not in categorical:
            warnings.append(
                f"For {far} of the patients, {term.column!r} is over {_UNUSUAL} SDs from the fit's mean. "
                "Check its unit."
            )
    return warnings
