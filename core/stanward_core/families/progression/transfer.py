"""Cards: rebuild a fit from one, or take one as the prior of a new study."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.cards.borrowing import Borrowing, require_same
from stanward_core.errors import InputError
from stanward_core.families.progression.schema import ProgressionDesign, ProgressionFit, ProgressionModel
from stanward_core.families.progression.terms import Terms
from stanward_core.tables import name_key

_ANOTHER_UNIT = 4.0  # Weeks and months differ by 4.3, and other units by more.
_POINTER = "/model/prior_card"


def restore(
    model: ProgressionModel, design: ProgressionDesign, population: Mapping[str, Floats]
) -> dict[str, Floats]:
    asked = {name_key(covariate.column) for covariate in model.covariates}
    knots = {"cosine": 2, "spline": model.curve.size + 2}.get(model.curve.type, 0)
    if len(design.knots) != knots or any(
        name_key(term.column) not in asked for term in design.covariates.terms
    ):
        raise InputError("The card's design does not match its model.", pointer="/design")
    terms = Terms(model, design)
    if sorted(population) != sorted(terms.names):
        raise InputError("The card's parameters do not match its model.", pointer="/posterior")
    ranges = dict.fromkeys(terms.sds, (0.0, np.inf)) | {"correlation": (-1.0, 1.0)}
    for name, (low, high) in ranges.items():
        if name in population and not low < population[name].min() <= population[name].max() < high:
            raise InputError(f"The card's {name} is out of range.", pointer="/posterior")
    standard = _standard(terms, {name: draws.ravel() for name, draws in population.items()})
    if (
        not (np.abs(standard) < 1e6).all()
        or standard[:, len(terms.coefficients) :][:, : len(terms.sds)].min() < 1e-12
    ):
        raise InputError("The card's parameters are out of scale with its design.", pointer="/posterior")
    return terms.population(population)


def require_same_model(source: ProgressionModel, own: ProgressionModel) -> None:
    if own.shrinkage.type != "none" or own.priors:
        raise InputError(
            "A prior_card is the prior of every parameter, so leave out priors and shrinkage.",
            pointer=_POINTER,
        )
    theirs, ours = _description(source), _description(own)
    for what in theirs:
        require_same(what, theirs[what], ours[what])
    for what, unit in source.units:
        if unit and (own_unit := getattr(own.units, what)):
            require_same(f"{what} unit", name_key(unit), name_key(own_unit))
    if source.bounds and own.bounds:
        require_same("range", list(source.bounds), list(own.bounds))


def _description(model: ProgressionModel) -> dict[str, object]:
    curve = model.curve
    window = [name_key(side) if isinstance(side, str) else side for side in (curve.start, curve.end)]
    covariates = [
        f"{name_key(each.column)} ({each.transform} transform, on {' and '.join(sorted(set(each.on)))})"
        for each in model.covariates
    ]
    return {
        "time column (see card_columns)": name_key(model.columns.time),
        "outcome column (see card_columns)": name_key(model.columns.outcome),
        "curve": curve.type,
        "number of curve terms": curve.size,
        "curve.knots": curve.knots,
        "cosine window": window,
        "curve.patient_effects": curve.patient_effects,
        "serial": model.serial,
        "correlated": model.correlated,
        "list of covariates": "; ".join(sorted(covariates)) or "empty",
    }


def adopt_design(
    source: ProgressionFit, model: ProgressionModel, own: ProgressionDesign, patients: int
) -> ProgressionDesign:
    """Refuse units that look different, unless both models name them."""
    theirs, units = source.design, source.model.units
    if not (units.time and model.units.time):
        ratios = np.array([own.time_scale / theirs.time_scale, own.visit_gap / theirs.visit_gap])
        if (ratios > _ANOTHER_UNIT).all() or (ratios < 1 / _ANOTHER_UNIT).all():
            raise _another_unit("time", "visits are about {:g} apart", theirs.visit_gap, own.visit_gap)
    span = theirs.end - theirs.drift_origin
    if own.drift_origin > theirs.end + span or own.end < theirs.drift_origin - span:
        raise InputError(
            f"The card's times run from {theirs.drift_origin:g} to {theirs.end:g}, but this study's from "
            f"{own.drift_origin:g} to {own.end:g}. Count time from the same event.",
            pointer=_POINTER,
        )
    ratio = own.outcome_scale / theirs.outcome_scale
    # A handful of patients may show far less spread than their population has.
    differs = ratio > _ANOTHER_UNIT or (ratio < 1 / _ANOTHER_UNIT and patients >= 5)
    if differs and not (units.outcome and model.units.outcome):
        raise _another_unit("outcome", "outcomes have an SD of {:g}", theirs.outcome_scale, own.outcome_scale)
    return theirs.model_copy(update={"dated": own.dated, "end": max(own.end, theirs.end)})


def _another_unit(what: str, figure: str, source: float, own: float) -> InputError:
    return InputError(
        f"The card seems to have another {what} unit: its {figure.format(source)}, but this study's "
        f"{figure.format(own)}. Convert the column, or name the same units.{what} in both models.",
        pointer=_POINTER,
    )


def borrow(terms: Terms, source: ProgressionFit | None) -> Borrowing:
    if source is None:
        return Borrowing.none()
    # An unrelated study's coefficients might differ by half the outcome's SD, and its SDs twofold.
    widths = np.array([np.log(2) if name in terms.sds else 0.5 for name in terms.names])
    draws = _unbounded(terms, source.draws())
    return Borrowing.from_draws(terms.names, draws, widths, terms.model.borrowing == "robust")


def conflicts(terms: Terms, source: ProgressionFit, fit: ProgressionFit, level: float) -> pl.DataFrame:
    theirs, own = (np.column_stack([each.draws()[name] for name in terms.names]) for each in (source, fit))
    return borrow(terms, source).conflicts(_unbounded(terms, fit.draws()), theirs, own, level)


def _standard(terms: Terms, draws: Mapping[str, Floats]) -> Floats:
    scale, shift = terms.units()
    return (np.column_stack([draws[name] for name in terms.names]) - shift) / scale


def _unbounded(terms: Terms, draws: Mapping[str, Floats]) -> Floats:
    """(draw, parameter), on the scales that the Stan program borrows on."""
    first = len(terms.coefficients)
    coefficients, sds, correlation = np.split(
        _standard(terms, draws), [first, first + len(terms.sds)], axis=1
    )
    return np.hstack([coefficients, np.log(sds), np.arctanh(correlation)])
