"""A fit from end to end: read the study, sample, select and refit, and summarise."""

import numpy as np
import polars as pl

from stanward_core.cards.caveats import AFTER_SELECTION
from stanward_core.errors import InputError
from stanward_core.families.progression import priors, summaries, transfer
from stanward_core.families.progression.sampling import Sampled, sample
from stanward_core.families.progression.schema import ProgressionFit, ProgressionModel, Shrinkage
from stanward_core.families.progression.study import Study, read_study
from stanward_core.family import StudyData
from stanward_core.fit import Fit
from stanward_core.inference.engine import Engine
from stanward_core.options import Sampler
from stanward_core.results import Result

_MANY_AT_A_BOUND = 0.1
_SUMMARY_DRAWS = 20_000
"""Divided by the number of patients: the more there are, the less their own uncertainty varies by draw."""


def prepare(
    model: ProgressionModel, data: StudyData, source: ProgressionFit | None, sampler: Sampler
) -> Study:
    if source:
        transfer.require_same_model(source.model, model)
        if model.borrowing == "robust" and sampler.method not in (None, "nuts"):
            raise InputError(
                "Robust borrowing is far from normal, so it needs nuts.", pointer="/sampler/method"
            )
    if model.shrinkage.type == "horseshoe":
        if not model.covariates:
            raise InputError("The horseshoe needs covariates to shrink.", pointer="/model/shrinkage")
        if sampler.method not in (None, "nuts"):
            raise InputError("The horseshoe is far from normal, so it needs nuts.", pointer="/sampler/method")
        if sampler.prior_only and model.shrinkage.refit:
            raise InputError("A prior-only fit cannot select covariates.", pointer="/model/shrinkage/refit")
    study = read_study(model, data, source, sampler.prior_only)
    priors.check(study.terms)
    return study


def fit(
    model: ProgressionModel, data: StudyData, source: ProgressionFit | None, sampler: Sampler, engine: Engine
) -> tuple[ProgressionFit, Result]:
    study = prepare(model, data, source, sampler)
    report = study.report
    sampled = sample(study.terms, study.cohort, source, sampler, engine)
    selection = sampled.covariates
    refitted = selection is not None and model.shrinkage.refit and sampled.diagnostics.converged
    if selection is not None and refitted:
        study = read_study(_selected_model(study, selection), data, None, prior_only=False)
        sampled = sample(study.terms, study.cohort, None, sampler, engine)

    engine.progress("summarising")
    fit = _stored(study, sampled)
    result = _summary(study, fit, sampled, sampler)
    result.data = report
    if selection is not None:
        result.tables["covariates"] = selection
        kept = selection.filter("selected")["column"].unique(maintain_order=True)
        result.statistics |= {"selected": ", ".join(kept), "after_selection": refitted}
        result.warnings += [AFTER_SELECTION] * refitted
    if source:
        result.tables["conflicts"] = transfer.conflicts(study.terms, source, fit, sampler.level)
        result.statistics["source_patients"] = source.patients
    return fit, result


def _selected_model(study: Study, selection: pl.DataFrame) -> ProgressionModel:
    model, kept = study.terms.model, set(selection.filter("selected")["column"])
    gone = set(selection.filter(~pl.col("selected"))["name"])
    return model.model_copy(
        update={
            "covariates": [covariate for covariate in model.covariates if covariate.column in kept],
            "shrinkage": Shrinkage(),
            "priors": {name: prior for name, prior in model.priors.items() if name not in gone},
        }
    )


def _stored(study: Study, sampled: Sampled) -> ProgressionFit:
    frames = {"patients": pl.DataFrame({"patient": study.visits.ids})}
    if study.visits.origins is not None:
        frames["origins"] = study.visits.origins
    return Fit(
        study.terms.model,
        study.terms.design,
        sampled.posterior.population,
        study.cohort.patients,
        sampled.diagnostics,
        frames,
        study.cohort.arrays(),
        study.smallest_group,
    )


def _summary(study: Study, fit: ProgressionFit, sampled: Sampled, sampler: Sampler) -> Result:
    terms, cohort, ids, model = study.terms, study.cohort, fit.frames["patients"]["patient"], fit.model
    at_bound = float(np.mean((cohort.outcome <= model.low) | (cohort.outcome >= model.high)))
    result = Result(
        {"parameters": sampled.posterior.table(sampler.level, mixing=sampled.diagnostics.has_chains)},
        {"reference_time": fit.design.reference_time, "drift_origin": fit.design.drift_origin},
        plots=["population"],
    )
    if model.bounds:
        result.statistics["share_at_bound"] = at_bound
    if sampler.prior_only:
        return result
    draws = fit.draws(max(100, _SUMMARY_DRAWS // cohort.patients))
    patients = summaries.fitted_patients(terms, terms.parameters(draws), cohort, ids, sampler.level)
    fitted = summaries.fitted_visits(terms, summaries.at_centre(terms, fit.draws()), cohort, ids)
    result.tables |= {"patients": patients, "fitted": fitted}
    result.statistics |= {
        "training_mae": float(np.abs(cohort.outcome - fitted["fitted"].to_numpy()).mean()),
        "outlying_patients": int(patients["outlier"].sum()),
        "outlying_visits": int(fitted["outlier"].sum()),
    }
    result.plots.insert(0, "trajectories")
    if at_bound > _MANY_AT_A_BOUND:
        result.warnings.append(
            f"{at_bound:.0%} of the outcomes are at a bound. The likelihood takes them at face value, "
            "so slopes and noise near it are understated."
        )
    if len(np.unique(cohort.time)) <= 2 or cohort.counts.max() <= 2:
        result.warnings.append(
            "No patient has more than two visits, so sigma, drift and slope_sd are hard to tell apart. "
            "They, and forecasts beyond the visits, lean on the priors."
        )
    return result
