"""Each kind of job, for any family: the check before queueing, and the work itself."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import polars as pl

from stanward_core import limits
from stanward_core.cards.caveats import caveats
from stanward_core.cards.document import Card
from stanward_core.cards.exchange import read_card, write_card
from stanward_core.errors import ConflictError, InputError, LimitError
from stanward_core.evaluation.comparison import compare, require_same_rows
from stanward_core.evaluation.cross_validation import cross_validate
from stanward_core.families.registry import FAMILIES
from stanward_core.family import Family, Plan, PlotSource, StudyData
from stanward_core.fit import AnyFit
from stanward_core.inference.diagnostics import Posterior
from stanward_core.inference.engine import Engine
from stanward_core.requests import ComparisonRequest, EvaluationRequest, FitRequest, PredictionRequest
from stanward_core.results import Result

_UNCONVERGED = "The fit did not converge, so these numbers are not to be relied on."
_PRIOR_ONLY = "The fit is prior-only: it has learned nothing from the patients' outcomes."


def family_of(fit: AnyFit) -> Family[Any, Any]:
    return FAMILIES[fit.model.family]


@cache
def versions() -> dict[str, str]:
    return {package: version(package) for package in ("stanward", "cmdstanpy", "numpy")}


def check_fit(request: FitRequest, data: StudyData) -> None:
    family = FAMILIES[request.model.family]
    if request.sampler.method not in (None, *family.methods):
        raise InputError(
            f"{family.name} is fitted by: {', '.join(family.methods)}.", pointer="/sampler/method"
        )
    if request.model.card_columns and request.model.prior_card is None:
        raise InputError("card_columns needs a prior_card.", pointer="/model/card_columns")
    family.check(request.model, data, request.sampler)


def run_fit(request: FitRequest, data: StudyData, engine: Engine) -> tuple[AnyFit, Result]:
    start = engine.cpu_seconds()
    fit, result = FAMILIES[request.model.family].fit(request.model, data, request.sampler, engine)
    fit.diagnostics.cpu_seconds = engine.cpu_seconds() - start
    fit.prior_only = request.sampler.prior_only
    fit.diagnostics.warnings += result.warnings + [_PRIOR_ONLY] * fit.prior_only
    fit.diagnostics.warnings += caveats(request.model.prior_card)
    if "conflicts" in result.tables:
        result.statistics["borrowed"] = float(result.tables["conflicts"]["borrowed"].to_numpy().mean())
    plots = result.plots + (["forest", "trace", "rank"] if fit.diagnostics.has_chains else ["forest"])
    tables = result.tables | _categories(fit)
    return fit, replace(result, tables=tables, diagnostics=fit.diagnostics, warnings=[], plots=plots)


def plan_prediction(fit: AnyFit, request: PredictionRequest, data: StudyData) -> Plan:
    _require_usable(fit, request.allow_unconverged, needs_patients=request.known)
    if len({scenario.name for scenario in request.scenarios}) < len(request.scenarios):
        raise InputError("Two scenarios have one name.", pointer="/scenarios")
    if data.table.height > limits.FORECAST_ROWS:
        raise LimitError(f"A prediction takes at most {limits.FORECAST_ROWS:,} rows.", pointer="/data")
    plan = family_of(fit).plan_prediction(fit, data, request)
    return Plan(plan.seconds, lambda: _with_diagnostics(plan.run(), fit))


def run_prediction(fit: AnyFit, request: PredictionRequest, data: StudyData) -> Result:
    return plan_prediction(fit, request, data).run()


def check_evaluation(fit: AnyFit, request: EvaluationRequest, data: StudyData | None) -> None:
    _require_usable(fit, request.allow_unconverged, needs_patients=request.known or data is None)
    if data is not None:
        family_of(fit).check_score(fit, data, request)
    elif request.known or request.history_until is not None or request.covariate_data:
        raise InputError("known, history_until and covariate_data need held-out data.", pointer="/data")
    else:
        _require_posterior(fit)


def run_evaluation(fit: AnyFit, request: EvaluationRequest, data: StudyData | None, engine: Engine) -> Result:
    family = family_of(fit)
    if data is not None:
        engine.progress("scoring")
        return _with_diagnostics(family.score(fit, data, request), fit)
    checks = family.predictive_checks(fit, np.random.default_rng(request.seed))
    return _with_diagnostics(cross_validate(family.pointwise(fit), checks, request, engine), fit)


def check_comparison(fits: Mapping[str, AnyFit], request: ComparisonRequest) -> None:
    if len({fit.model.family for fit in fits.values()}) > 1:
        raise InputError("Fits of different families cannot be compared.", pointer="/fits")
    for fit in fits.values():
        _require_usable(fit, request.allow_unconverged, needs_patients=True)
        _require_posterior(fit)
    require_same_rows({id: family_of(fit).pointwise(fit) for id, fit in fits.items()})


def run_comparison(
    fits: Mapping[str, AnyFit], names: Mapping[str, str | None], request: ComparisonRequest, engine: Engine
) -> Result:
    result = compare(
        {id: family_of(fit).pointwise(fit) for id, fit in fits.items()}, names, request.refit, engine
    )
    worst = min(fits.values(), key=lambda fit: (fit.diagnostics.converged, fit.diagnostics.min_ess_bulk or 0))
    result.diagnostics = worst.diagnostics.model_copy(update={"warnings": []})
    # Any fit's caveat bears on the ranking, such as covariates that were selected on these same rows.
    result.warnings += [f"Fit {id}: {each}" for id, fit in fits.items() for each in fit.diagnostics.warnings]
    converged = pl.col("fit").replace_strict({id: fit.diagnostics.converged for id, fit in fits.items()})
    result.tables = {name: table.with_columns(converged=converged) for name, table in result.tables.items()}
    return _with_diagnostics(result, worst)


def export_card(fit: AnyFit, allow_unconverged: bool = False) -> Card:
    _require_usable(fit, allow_unconverged)
    return write_card(fit, family_of(fit))


def import_card(card: Card) -> tuple[AnyFit, Result]:
    if card.family not in FAMILIES:
        raise InputError(f"The card's family is not one of: {', '.join(FAMILIES)}.", pointer="/family")
    fit = read_card(card, FAMILIES[card.family])
    # The draws are rebuilt, so their own R-hat and ESS would say nothing of the source's chains.
    parameters = Posterior(fit.population).table(mixing=False)
    result = Result(
        {"parameters": parameters} | _categories(fit), {"source_patients": fit.patients}, plots=["forest"]
    )
    return fit, _with_diagnostics(result, fit)


def draw_plot(name: str, source: PlotSource[Any, Any], format: Literal["svg", "png"]) -> bytes:
    from stanward_core.plots import common, style  # matplotlib is slow to import.

    figure = {**common.PLOTS, **family_of(source.fit).plots}[name](source)
    if not source.fit.diagnostics.converged:
        style.stamp(figure, "NOT CONVERGED")
    return style.render(figure, format)


def _categories(fit: AnyFit) -> dict[str, pl.DataFrame]:
    rows = [(column, each) for column, levels in family_of(fit).categories(fit).items() for each in levels]
    return {"categories": pl.DataFrame(rows, ["column", "category"], orient="row")} if rows else {}


def _require_usable(fit: AnyFit, allow_unconverged: bool, needs_patients: bool = False) -> None:
    if not (fit.diagnostics.converged or allow_unconverged):
        raise ConflictError(
            'The fit did not converge. Fit again, or accept the risk with "allow_unconverged": true.'
        )
    if needs_patients and not (fit.frames or fit.arrays):
        raise ConflictError("This fit was imported from a card, so it holds no patients.")


def _require_posterior(fit: AnyFit) -> None:
    if fit.prior_only:
        raise ConflictError("A prior-only fit cannot be cross-validated: it has seen no outcomes.")


def _with_diagnostics(result: Result, fit: AnyFit) -> Result:
    own = result.diagnostics or fit.diagnostics
    warnings = own.warnings + result.warnings + ([] if fit.diagnostics.converged else [_UNCONVERGED])
    changed = {"warnings": warnings, "converged": own.converged and fit.diagnostics.converged}
    return replace(result, diagnostics=own.model_copy(update=changed), warnings=[])
