"""A fit, from its study to its result."""

import numpy as np

from stanward_core.cards.borrowing import Borrowing
from stanward_core.families.viral_kinetics import summaries
from stanward_core.families.viral_kinetics.cautions import cautions
from stanward_core.families.viral_kinetics.curves import Cohort
from stanward_core.families.viral_kinetics.noise import DRAWS
from stanward_core.families.viral_kinetics.people import by_patient, describe, fitted_curve
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.families.viral_kinetics.sampling import sample
from stanward_core.families.viral_kinetics.schema import ViralModel
from stanward_core.families.viral_kinetics.stored import Stored, ViralFit, swab_table, thinned
from stanward_core.families.viral_kinetics.study import Study
from stanward_core.families.viral_kinetics.transfer import Source
from stanward_core.fit import Fit
from stanward_core.inference.diagnostics import Posterior
from stanward_core.inference.engine import Engine
from stanward_core.options import Sampler
from stanward_core.results import Result


def fit_study(
    model: ViralModel, study: Study, source: Source | None, sampler: Sampler, engine: Engine
) -> tuple[ViralFit, Result]:
    cohort = study.cohort
    seen = cohort.only(np.full(len(cohort), not sampler.prior_only))
    problem = Problem(study.layout, seen, model.priors, source.borrowing if source else Borrowing.none())
    posterior, diagnostics = sample(problem, sampler, engine)
    engine.progress("summarising")
    fit = Fit(
        model,
        study.design,
        posterior.population,
        len(cohort),
        diagnostics,
        frames={"swabs": swab_table(study.ids, cohort)}
        | ({} if study.origins is None else {"origins": study.origins}),
        arrays={"covariates": cohort.covariates},
        smallest_group=study.smallest_group,
    )
    fit.arrays["curves"] = _curves(Stored(fit), cohort, posterior, sampler.seed).astype(np.float32)
    result = _summarise(Stored(fit), posterior, sampler.level)
    result.data = study.report
    result.warnings = study.warnings + (
        [] if sampler.prior_only else cautions(Stored(fit), problem.hides_noise)
    )
    if source:
        result.tables["conflicts"] = source.conflicts(study.layout, fit.population, sampler.level)
        result.statistics["source_patients"] = source.patients
    return fit, result


def _curves(stored: Stored, cohort: Cohort, posterior: Posterior, seed: int) -> np.ndarray:
    """Shaped (4, person, draw). A prior-only fit has sampled none, so they come from the population."""
    if posterior.patients:
        return np.stack([thinned(draws).T for draws in posterior.patients.values()])
    rng = np.random.default_rng(seed)
    each = [stored.prior(own).people(rng.normal(size=(4, DRAWS))).stacked() for own in cohort.covariates]
    return np.stack(each, axis=1)


def _summarise(stored: Stored, posterior: Posterior, level: float) -> Result:
    cohort = stored.cohort
    rows, curves = [], []
    for person in range(len(cohort)):
        own, swabs = stored.curves(person), cohort.of(person)
        rows.append(describe(own, swabs, level))
        curves.append(fitted_curve(own, swabs, level))
    patients = by_patient(stored.ids, rows)
    followed_for = (patients["last_swab"] - patients["onset"]).to_numpy()
    people = summaries.new_people(stored)
    tables = {
        "parameters": posterior.table(level),
        "patients": patients,
        "fitted": by_patient(stored.ids, curves),
        "swabs": stored.fit.frames["swabs"],
        "new_patient": summaries.new_patient(people, level),
        "still_positive": summaries.still_positive(people, followed_for, level),
        **summaries.group_tables(stored, level),
    }
    if stored.fit.model.reference:
        tables["reference"] = summaries.reference_table(stored, level)
    statistics = {
        "lod": stored.layout.lod,
        "positives": int(cohort.swabs.positive.sum()),
        "negatives": int((~cohort.swabs.positive).sum()),
        "share_extrapolated": float(patients["extrapolated"].to_numpy().mean()),
    }
    return Result(tables, {**statistics}, plots=["trajectories", "still_positive"])
