"""Each patient's own level and slope, the fitted visits, and the outliers among both."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtr

from stanward_core.arrays import Floats, Ints
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.conditioning import Conditioned, condition
from stanward_core.families.progression.mixture import Mixture
from stanward_core.families.progression.terms import Parameters, Terms
from stanward_core.results import tails

OUTLYING_PATIENT = 0.01
OUTLYING_VISIT = 0.001


def at_centre(terms: Terms, draws: Mapping[str, Floats]) -> Parameters:
    """The posterior's medians, as a single draw."""
    medians = np.median([draws[name] for name in terms.names], axis=1, keepdims=True)
    return terms.parameters(dict(zip(terms.names, medians, strict=True)))


def own_lines(known: Conditioned, covariates: Floats, level: float) -> Floats:
    """(patient, 7): level and slope, each with its interval, and the p-value of their distance from 0."""
    terms, parameters = known.terms, known.parameters
    means = terms.lines(covariates) @ parameters.coefficients + known.effects[:, :2]
    covariance = known.line_covariance()
    sds = np.sqrt(covariance[:, [0, 1], [0, 1]])
    lines = Mixture(means.reshape(-1, len(parameters)), sds.reshape(-1, len(parameters)))
    summary = np.column_stack([lines.mean, *lines.quantiles(*tails(level))]).reshape(-1, 6)
    return np.column_stack([summary, _outlier_p(known, covariance)])


def _outlier_p(known: Conditioned, covariance: Floats) -> Floats:
    """Under the model, a patient's estimated effects vary by their prior covariance less their posterior one.

    So a patient with few visits, whose effects are shrunk hard, is judged as fairly as one with many.
    """
    sds, correlation = known.parameters.effect_sds[:2], known.parameters.correlation
    prior = sds[:, None] * sds * np.where(np.eye(2, dtype=bool)[..., None], 1, correlation)
    typical = sds.mean(axis=1)
    sizes, directions = np.linalg.eigh((prior - covariance).mean(axis=-1) / np.outer(typical, typical))
    estimate = known.effects[:, :2].mean(axis=-1) / typical
    informed = sizes > 1e-3
    distance = (np.einsum("pj,pjk->pk", estimate, directions) ** 2 / np.where(informed, sizes, np.inf)).sum(
        axis=1
    )
    return chdtrc(informed.sum(axis=1).clip(1), distance)


def patients_table(ids: pl.Series, visits: Ints, lines: Floats) -> pl.DataFrame:
    names = [f"{effect}{part}" for effect in ("level", "slope") for part in ("", "_lower", "_upper")]
    return pl.DataFrame(
        {
            "patient": ids,
            "visits": visits,
            **dict(zip([*names, "outlier_p"], lines.T, strict=True)),
            "outlier": lines[:, -1] < OUTLYING_PATIENT,
        }
    )


def fitted_patients(
    terms: Terms, parameters: Parameters, cohort: Cohort, ids: pl.Series, level: float
) -> pl.DataFrame:
    lines = np.empty((cohort.patients, 7))
    for patients, known in condition(terms, parameters, cohort):
        lines[patients] = own_lines(known, known.visits.covariates[:, 0], level)
    return patients_table(ids, cohort.counts, lines)


def fitted_visits(terms: Terms, centre: Parameters, cohort: Cohort, ids: pl.Series) -> pl.DataFrame:
    """`surprise` is a visit's distance, in SDs, from what the patient's other visits predict."""
    error, variance = np.empty((2, len(cohort), 1))
    for patients, known in condition(terms, centre, cohort):
        rows = cohort.rows_of(patients)
        error[rows], variance[rows] = known.left_out()
    fitted = cohort.outcome - (centre.sigma**2 * error / variance)[:, 0]
    surprise = (error / np.sqrt(variance))[:, 0]
    return pl.DataFrame(
        {
            "patient": ids.gather(cohort.patient),
            "time": cohort.time,
            "observed": cohort.outcome,
            "fitted": fitted.clip(terms.model.low, terms.model.high),
            "surprise": surprise,
            "outlier": 2 * ndtr(-np.abs(surprise)) < OUTLYING_VISIT,
        }
    )
