"""Read a training table into a study, refusing whatever cannot be fitted."""

from dataclasses import dataclass

import numpy as np

from stanward_core.arrays import Flags, Floats
from stanward_core.covariates import CovariateDesign, Learned, adopt_covariates, learn_covariates
from stanward_core.errors import InputError
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.design import learn_design
from stanward_core.families.progression.reading import (
    drop_copies,
    read_outcome,
    read_windows,
    refuse_long_histories,
)
from stanward_core.families.progression.schema import ProgressionFit, ProgressionModel
from stanward_core.families.progression.terms import Terms
from stanward_core.families.progression.transfer import adopt_design
from stanward_core.family import StudyData
from stanward_core.results import Change, DataReport
from stanward_core.visits import Visits, read_visits

FEWEST_PATIENTS = 5
LEAST_NOISE = 1e-5
"""As a share of the outcome's SD. Below it, rounding errors swamp the likelihood."""


@dataclass(frozen=True)
class Study:
    terms: Terms
    cohort: Cohort
    visits: Visits
    report: DataReport
    smallest_group: int | None


def read_study(
    model: ProgressionModel, data: StudyData, source: ProgressionFit | None, prior_only: bool
) -> Study:
    """With a `source`, the study takes its design, so that their parameters mean the same."""
    rows = read_visits(data.table, model)
    outcome, changes = read_outcome(rows, model)
    rows, outcome = drop_copies(rows, outcome, model, by_patient=False)
    is_visit = ~np.isnan(outcome)
    visits, outcome = rows.drop(~is_visit, "empty outcome"), outcome[is_visit]
    fewest = 1 if source else FEWEST_PATIENTS
    if len(visits.ids) < fewest:
        raise InputError(
            f"Too few patients: {len(visits.ids)} have an outcome, and a fit needs at least {fewest}.",
            column=model.columns.patient,
        )
    for column in model.alsfrs_columns:
        visits.table.name(column)

    learned = _covariates(model, data, rows, is_visit, source.design.covariates if source else None)
    design = learn_design(model, visits.patient, visits.time, outcome, learned.design)
    design.dated = visits.dated
    if source:
        design = adopt_design(source, model, design, len(visits.ids))
    windows = read_windows(rows, model, design)[rows.patient[is_visit]]
    cohort = Cohort(len(visits.ids), visits.patient, visits.time, outcome, learned.matrix[is_visit], windows)
    terms = Terms(model, design)
    refuse_long_histories(cohort.counts, model)
    _refuse_clashing_names(terms)
    if not (source or prior_only):
        _refuse_unidentified(terms, cohort)
        _refuse_noiseless(terms, cohort)
    if design.reference_time:
        moved = f"far from 0, so the intercept and patients' levels are taken at {design.reference_time:.10g}"
        changes.append(Change(column=model.columns.time, change=moved))
    return Study(terms, cohort, visits, visits.report(changes + learned.changes), learned.smallest_group)


def _covariates(
    model: ProgressionModel, data: StudyData, rows: Visits, is_visit: Flags, given: CovariateDesign | None
) -> Learned:
    if given:
        return adopt_covariates(
            given, model.covariates, model.preparation, rows, data.covariates, model, is_visit=is_visit
        )
    return learn_covariates(
        model.covariates,
        model.preparation,
        rows,
        data.covariates,
        model,
        is_visit=is_visit,
        allow_collinear=model.shrinkage.type == "horseshoe" and len(model.covariates) >= len(rows.ids) - 1,
    )


def _refuse_clashing_names(terms: Terms) -> None:
    names = [*terms.coefficients[2:], *terms.sds, "intercept", "time", "centred_intercept", "centred_time"]
    names += ["correlation", "shrinkage_scale", "coefficients", "sds"]
    for name, term in zip(terms.coefficients[terms.n_curve :], terms.covariates, strict=True):
        if names.count(name) > 1:
            raise InputError(
                f"Two parameters would have the name {name!r}. Rename the column {term.column!r}.",
                column=term.column,
            )


def _refuse_unidentified(terms: Terms, cohort: Cohort) -> None:
    columns = terms.model.columns
    if np.ptp(cohort.outcome) == 0:
        raise InputError(
            "The outcome is the same on every row, so there is nothing to fit.", column=columns.outcome
        )
    if not (cohort.time[cohort.starts[1:] - 1] > cohort.time[cohort.starts[:-1]]).any():
        raise InputError(
            "No patient has visits at two different times, so progression cannot be learned.",
            column=columns.time,
        )
    if (distinct := len(np.unique(cohort.time))) < terms.n_curve:
        raise InputError(
            f"A {terms.model.curve.type} curve of this size needs visits at {terms.n_curve} different times, "
            f"but there are {distinct}.",
            column=columns.time,
        )
    time = (cohort.time - cohort.time.mean()) / cohort.time.std()
    for term, values in zip(terms.design.covariates.terms, cohort.covariates.T, strict=True):
        if "level" in terms.options[term.column].on and np.mean(time * values) ** 2 > 0.9999 * values.var():
            raise InputError(
                f"The covariate {term.column!r} is collinear with time. Remove it.", column=term.column
            )


def _refuse_noiseless(terms: Terms, cohort: Cohort) -> None:
    def per_patient(values: Floats) -> Floats:
        return np.add.reduceat(values, cohort.starts[:-1])[cohort.patient]

    visits = cohort.counts[cohort.patient]
    time, outcome = (values - per_patient(values) / visits for values in (cohort.time, cohort.outcome))
    off_line = outcome - time * per_patient(time * outcome) / per_patient(time**2).clip(1e-300)
    freedom = (cohort.counts - 2).clip(0).sum()
    if (
        freedom >= FEWEST_PATIENTS
        and off_line @ off_line < freedom * (LEAST_NOISE * terms.design.outcome_scale) ** 2
    ):
        raise no_noise(terms.model)


def no_noise(model: ProgressionModel) -> InputError:
    return InputError(
        "The outcomes have no measurement noise: they lie exactly on each patient's curve. "
        "The model cannot be fitted to them. Give the values as they were measured.",
        column=model.columns.outcome,
    )
