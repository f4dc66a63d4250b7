"""The likelihood of each visit given the patient's others, and of each patient's visits together."""

from collections.abc import Callable

import numpy as np
import polars as pl

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.errors import InferenceError
from stanward_core.families.progression.cases import training_cohort
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.conditioning import condition
from stanward_core.families.progression.sampling import sample
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.families.progression.terms import Parameters, Terms
from stanward_core.family import Pointwise
from stanward_core.inference.diagnostics import as_matrix
from stanward_core.inference.engine import Engine
from stanward_core.options import Sampler

_LARGE_STUDY = 3_000
"""With more visits, leaving one out hardly moves the posterior, and 1,000 draws are plenty."""


def pointwise(fit: ProgressionFit, source: Callable[[], ProgressionFit | None]) -> dict[str, Pointwise]:
    terms, cohort, ids = Terms(fit.model, fit.design), training_cohort(fit), fit.frames["patients"]["patient"]
    parameters = terms.parameters(
        fit.draws(1000 if len(cohort) > _LARGE_STUDY or cohort.counts.max() > 500 else None)
    )

    def refit(left_out: Flags, engine: Engine) -> Parameters:
        sampled = sample(
            terms, cohort.take(~left_out), source(), Sampler(seed=int(left_out.argmax())), engine
        )
        if not sampled.diagnostics.converged:
            raise InferenceError("A refit did not converge.")
        population = sampled.posterior.population
        return terms.parameters(dict(zip(population, as_matrix(population).T, strict=True)))

    def without_visits(rows: Ints, engine: Engine) -> Floats:
        return by_visit(terms, refit(np.isin(np.arange(len(cohort)), rows), engine), cohort, rows)

    def without_patients(patients: Ints, engine: Engine) -> Floats:
        return by_patient(terms, refit(np.isin(cohort.patient, patients), engine), cohort.select(patients))

    visits = pl.DataFrame(
        {"patient": ids.gather(cohort.patient), "time": cohort.time, "observed": cohort.outcome}
    )
    means = np.bincount(cohort.patient, cohort.outcome) / cohort.counts
    return {
        "visit": Pointwise(
            visits,
            lambda start, stop: by_visit(terms, parameters, cohort, np.arange(start, stop)),
            without_visits,
        ),
        "patient": Pointwise(
            pl.DataFrame({"patient": ids, "visits": cohort.counts, "mean_observed": means}),
            lambda start, stop: by_patient(terms, parameters, cohort.select(np.arange(start, stop))),
            without_patients,
        ),
    }


def by_patient(terms: Terms, parameters: Parameters, cohort: Cohort) -> Floats:
    values = np.empty((cohort.patients, len(parameters)))
    for patients, known in condition(terms, parameters, cohort):
        values[patients] = known.log_likelihood()
    return values.T


def by_visit(terms: Terms, parameters: Parameters, cohort: Cohort, rows: Ints) -> Floats:
    """For the given rows of the cohort."""
    owners, owner = np.unique(cohort.patient[rows], return_inverse=True)
    part = cohort.select(owners)
    values = np.empty((len(part), len(parameters)))
    for patients, known in condition(terms, parameters, part):
        error, variance = known.left_out()
        values[part.rows_of(patients)] = -0.5 * (np.log(2 * np.pi * variance) + error**2 / variance)
    return values[part.starts[owner] + rows - cohort.starts[owners][owner]].T
