"""Posterior predictive checks: new patients, simulated on the training visits' schedule."""

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.families.progression.cases import training_cohort
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.families.progression.terms import Parameters, Terms
from stanward_core.family import Check

_REPLICATES = 200


def predictive_checks(fit: ProgressionFit, rng: np.random.Generator) -> list[Check]:
    terms, cohort = Terms(fit.model, fit.design), training_cohort(fit)
    parameters, columns = terms.parameters(fit.draws(_REPLICATES)), terms.columns(cohort)
    replicated = [
        _statistics(terms, cohort, replicate(terms, parameters, draw, cohort, columns, rng))
        for draw in range(len(parameters))
    ]
    return [
        Check(name, observed, np.array([each[name] for each in replicated]))
        for name, observed in _statistics(terms, cohort, cohort.outcome).items()
    ]


def replicate(
    terms: Terms, parameters: Parameters, draw: int, cohort: Cohort, columns: Floats, rng: np.random.Generator
) -> Floats:
    """Outcomes for the cohort's rows, whose design matrix is `columns`."""
    effects, correlation = rng.normal(size=(cohort.patients, terms.n_effects)), parameters.correlation[draw]
    effects[:, 1] = correlation * effects[:, 0] + np.sqrt(1 - correlation**2) * effects[:, 1]
    own = np.vecdot(columns[:, : terms.n_effects], (effects * parameters.effect_sds[:, draw])[cohort.patient])
    first = cohort.starts[:-1]
    waits = np.diff(cohort.time, prepend=0)
    waits[first] = np.abs(cohort.time[first] - terms.design.drift_origin)
    steps = parameters.drift[draw] * np.sqrt(waits) * rng.normal(size=len(cohort))
    walk = steps.cumsum()
    drift = walk - (walk - steps)[first][cohort.patient]
    noise = parameters.sigma[draw] * rng.normal(size=len(cohort))
    return (columns @ parameters.coefficients[:, draw] + own + drift + noise).clip(
        terms.model.low, terms.model.high
    )


def _statistics(terms: Terms, cohort: Cohort, outcome: Floats) -> dict[str, float]:
    first, last = outcome[cohort.starts[:-1]], outcome[cohort.starts[1:] - 1]
    statistics = {
        "mean": outcome.mean(),
        "sd": outcome.std(),
        "sd of first visits": first.std(),
        "mean change from first to last visit": (last - first).mean(),
        "sd of change from first to last visit": (last - first).std(),
    }
    owner = cohort.patient[1:][within := np.diff(cohort.patient) == 0]
    steps = np.diff(outcome)[within]
    if (runs := np.diff(owner) == 0).any():
        spread = steps.std()
        standard = (steps - steps.mean()) / (spread or 1)
        squares = standard * standard
        statistics |= {
            "sd of steps between visits": spread,
            "skewness of steps": (squares * standard).mean(),
            "kurtosis of steps": (squares * squares).mean(),
            "correlation of successive steps": (standard[1:] * standard[:-1])[runs].mean(),
        }
    if terms.model.bounds:
        statistics["share at a bound"] = np.mean((outcome <= terms.model.low) | (outcome >= terms.model.high))
    return statistics
