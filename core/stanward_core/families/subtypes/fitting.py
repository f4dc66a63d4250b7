"""A fit from start to end: check the request, choose the classes, estimate, and report."""

from dataclasses import dataclass

import polars as pl

from stanward_core import limits
from stanward_core.errors import InputError, LimitError
from stanward_core.families.subtypes import summary
from stanward_core.families.subtypes.approximation import approximate
from stanward_core.families.subtypes.cautions import cautions
from stanward_core.families.subtypes.identify import count_parameters, why_unidentified
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.parameters import SubtypesFit, classifier, to_mixture, to_population
from stanward_core.families.subtypes.posterior import sample
from stanward_core.families.subtypes.prior import make_prior
from stanward_core.families.subtypes.problem import Estimate, Problem
from stanward_core.families.subtypes.residuals import residual_table
from stanward_core.families.subtypes.schema import SubtypesModel
from stanward_core.families.subtypes.selection import Candidate, maximise, relative_entropy
from stanward_core.families.subtypes.source import Source
from stanward_core.families.subtypes.study import Study, read_study
from stanward_core.families.subtypes.transfer import conflict_table, source_table
from stanward_core.family import StudyData
from stanward_core.fit import Fit
from stanward_core.inference.engine import Engine
from stanward_core.options import Sampler
from stanward_core.results import Result

_NO_ROBUST_MODE = (
    "The posterior was sampled, because a mode of robust borrowing would hide conflicts with the source. "
    'For the published mode, set "borrowing": "full".'
)


@dataclass(frozen=True)
class Plan:
    study: Study
    problems: dict[int, Problem]
    """By number of classes."""
    wants_mode: bool
    warnings: list[str]


def plan_fit(model: SubtypesModel, data: StudyData, sampler: Sampler, source: Source | None) -> Plan:
    """Everything that can refuse a request happens here."""
    counts = _class_counts(model, sampler, source)
    study = read_study(model, data, source)
    patterns, warnings = study.cohort.patterns, list(study.cohort.warnings)
    if (most := count_parameters(patterns.layout, counts[-1], patterns.terms)) > limits.CLASS_PARAMETERS:
        raise LimitError(
            f"The model has {most:,} parameters, above the limit of {limits.CLASS_PARAMETERS:,}.",
            pointer="/model/classes",
        )
    if source is None and not sampler.prior_only:
        reasons = {count: reason for count in counts if (reason := why_unidentified(patterns, count))}
        if len(reasons) == len(counts):
            advice = "Use fewer classes or more items, or borrow from a source."
            raise InputError(f"{reasons[counts[0]]} {advice}", pointer="/model/classes")
        warnings += [f"{reason} It was not fitted." for reason in reasons.values()]
        counts = [count for count in counts if count not in reasons]

    wants_mode = "map" in (model.method, sampler.method)
    if wants_mode and sampler.prior_only:
        raise InputError('A prior-only fit has no mode to report. Use "nuts".', pointer="/sampler/prior_only")
    if wants_mode and source and model.borrowing == "robust":
        wants_mode = False
        warnings.append(_NO_ROBUST_MODE)
    problems = {}
    for count in counts:
        design = study.design.model_copy(update={"classes": count})
        problems[count] = Problem(
            model, design, patterns, make_prior(model, design, patterns, source, wants_mode)
        )
    return Plan(study, problems, wants_mode, warnings)


def run_plan(plan: Plan, sampler: Sampler, engine: Engine) -> tuple[SubtypesFit, Result]:
    cohort = plan.study.cohort
    candidates: dict[int, Candidate] = {}
    for count, problem in plan.problems.items():
        engine.progress("finding modes", len(candidates) / len(plan.problems))
        candidates[count] = maximise(cohort.patterns, count, problem.model, sampler.seed)
    chosen = min(candidates, key=lambda count: candidates[count].bic)
    problem = plan.problems[chosen]

    design = problem.design
    if plan.wants_mode:
        estimate = approximate(problem, sampler, candidates[chosen].modes)
        design = design.model_copy(update={"mode": estimate.mode.to_vectors(design.layout)[0].tolist()})
    else:
        estimate = sample(problem, sampler, engine, candidates[chosen].modes)
    engine.progress("summarising")
    patterns = cohort.patterns
    fit = Fit(
        problem.model,
        design,
        estimate.posterior.population,
        cohort.report.patients,
        estimate.diagnostics,
        frames={
            "patients": pl.DataFrame([cohort.ids]).with_columns(pattern=cohort.pattern, weight=cohort.weights)
        },
        arrays={"codes": patterns.codes, "covariates": patterns.covariates, "counts": patterns.counts},
    )
    result = _result(plan, fit, estimate, candidates, sampler)
    # The probabilities of a tiny class are all but its patients' own answers.
    smallest_class = round(result.tables["classes"]["share"].to_numpy().min() * fit.patients)
    fit.smallest_group = min(plan.study.smallest_group, smallest_class)
    return fit, result


def _class_counts(model: SubtypesModel, sampler: Sampler, source: Source | None) -> list[int]:
    counts = sorted(set(model.classes if isinstance(model.classes, list) else [model.classes or 0]) - {0})
    if source and counts not in ([], [source.classes]):
        raise InputError(
            f"The source has {source.classes} classes, but this model asks for {model.classes}.",
            pointer="/model/classes",
        )
    if not (counts or source):
        raise InputError("Give the number of classes, or a list to choose from.", pointer="/model/classes")
    if len(counts) > 1 and (model.priors or sampler.prior_only):
        raise InputError("Named priors and prior_only need one number of classes.", pointer="/model/classes")
    return [source.classes] if source else counts


def _result(
    plan: Plan, fit: SubtypesFit, estimate: Estimate, candidates: dict[int, Candidate], sampler: Sampler
) -> Result:
    design, cohort, mode = fit.design, plan.study.cohort, estimate.mode
    patterns, transfer = cohort.patterns, plan.problems[design.classes].prior.transfer
    parameters = estimate.posterior.table(sampler.level, mixing=not plan.wants_mode)
    if plan.wants_mode:
        at_mode = to_population(design, mode, mode.shares(patterns))
        parameters = summary.with_mode(parameters, at_mode).with_columns(sd=estimate.errors)
    selection = [each.statistics | {"chosen": count == design.classes} for count, each in candidates.items()]
    tables = {
        "classes": summary.class_table(design, parameters),
        "items": summary.item_table(design, parameters),
        "parameters": parameters,
        "patients": summary.membership_table(classifier(fit), cohort),
        "selection": pl.DataFrame(selection, schema_overrides={"entropy": pl.Float64}),
    }
    result = Result(tables, dict(candidates[design.classes].statistics), cohort.report, plots=["profiles"])

    # Residuals judge the model at its best, unless a source holds it elsewhere.
    judged = candidates[design.classes].modes.best
    if transfer:
        draws, labels = to_mixture(design, fit.draws()), summary.probability_labels(design)
        judged = mode if plan.wants_mode else _mean(draws)
        tables["source"] = source_table(transfer, design, labels)
        tables["conflicts"] = conflict_table(transfer, design, draws, labels, sampler.level)
        result.statistics["entropy"] = relative_entropy(judged, patterns)
    tables["residuals"] = residual_table(design, judged, patterns)
    result.plots += ["heatmaps", "membership"] + ["selection"] * (len(candidates) > 1)
    result.warnings += plan.warnings
    if not sampler.prior_only:
        result.warnings += cautions(result, fit.diagnostics, patterns.counts.sum())
    return result


def _mean(draws: Mixture) -> Mixture:
    return Mixture(draws.probabilities.mean(axis=0)[None], draws.coefficients.mean(axis=0)[None])
