"""The parameters' public names, and the way from them to a Mixture and back."""

from collections.abc import Mapping

import numpy as np

from stanward_core import limits
from stanward_core.arrays import Floats
from stanward_core.errors import InputError
from stanward_core.families.subtypes.identify import count_parameters
from stanward_core.families.subtypes.mixture import TINY, Mixture
from stanward_core.families.subtypes.schema import SubtypesDesign, SubtypesModel
from stanward_core.fit import Fit
from stanward_core.tables import category_key, name_key

SubtypesFit = Fit[SubtypesModel, SubtypesDesign]
_PREDICTION_DRAWS = 1000


def share_names(design: SubtypesDesign, stem: str = "share") -> list[str]:
    return [f"{stem}[{number}]" for number in range(1, design.classes + 1) if design.classes > 1]


def typical_share_names(design: SubtypesDesign) -> list[str]:
    return share_names(design, "typical_share" if design.covariates.terms else "share")


def probability_names(design: SubtypesDesign) -> list[str]:
    """By class, then category."""
    return [
        f"{item.name}[{category}]:class[{number}]"
        for number in range(1, design.classes + 1)
        for item in design.items
        for category in item.categories
    ]


def coefficient_names(design: SubtypesDesign) -> list[str]:
    """By class from the second, then term."""
    terms = design.covariates.terms
    return [f"{term.name}:class[{number}]" for number in range(2, design.classes + 1) for term in terms]


def centres_and_scales(design: SubtypesDesign) -> tuple[Floats, Floats]:
    terms = design.covariates.terms
    return np.array([term.centre for term in terms]), np.array([term.scale for term in terms])


def to_population(design: SubtypesDesign, mixture: Mixture, shares: Floats) -> dict[str, Floats]:
    """Each parameter's value in each set. `shares` are averaged over the study's patients."""
    centres, scales = centres_and_scales(design)
    against_first = mixture.coefficients[:, 1:] - mixture.coefficients[:, :1]
    slopes = against_first[..., 1:] / scales
    intercepts = [f"intercept:class[{number}]" for number in range(2, design.classes + 1) if len(scales)]
    parts = (
        (typical_share_names(design), mixture.typical_shares),
        (share_names(design), shares),
        (intercepts, against_first[..., 0] - slopes @ centres),
        (coefficient_names(design), slopes),
        (probability_names(design), mixture.probabilities),
    )
    return {
        name: values
        for names, part in parts
        for name, values in zip(names, part.reshape(len(mixture), -1).T, strict=False)
    }


def to_mixture(design: SubtypesDesign, draws: Mapping[str, Floats]) -> Mixture:
    sets, terms = next(iter(draws.values())).size, len(design.covariates.terms)

    def columns(names: list[str]) -> Floats:
        return np.array([draws[name].ravel() for name in names]).reshape(len(names), sets).T

    coefficients = np.zeros((sets, design.classes, 1 + terms))
    if design.classes > 1:
        coefficients[..., 0] = np.log(np.maximum(columns(typical_share_names(design)), TINY))
        slopes = columns(coefficient_names(design)).reshape(sets, design.classes - 1, terms)
        coefficients[:, 1:, 1:] = slopes * centres_and_scales(design)[1]
    probabilities = np.maximum(columns(probability_names(design)), TINY).reshape(sets, design.classes, -1)
    return Mixture(design.layout.normalise(probabilities), coefficients)


def classifier(fit: SubtypesFit) -> Mixture:
    """What membership probabilities average over: the mode of a `map` fit, or else draws."""
    design = fit.design
    if design.mode is None:
        return to_mixture(design, fit.draws(_PREDICTION_DRAWS))
    terms = 1 + len(design.covariates.terms)
    return Mixture.from_vectors(np.array([design.mode]), design.layout, design.classes, terms)


def card_names(design: SubtypesDesign) -> list[str]:
    """All but the intercepts, and the first of any two probabilities that add up to 1."""
    implied = _implied(design)
    names = dict.fromkeys(name for group in _simplexes(design) for name in group if name not in implied)
    return [*names, *coefficient_names(design)]


def restore(design: SubtypesDesign, given: Mapping[str, Floats]) -> dict[str, Floats]:
    _check_design(design)
    if sorted(given) != sorted(card_names(design)):
        raise InputError("The card's parameters are not those of its design.", pointer="/posterior")
    draws = dict(given) | {name: 1 - given[other] for name, other in _implied(design).items()}
    for group in _simplexes(design):
        values = np.array([draws[name] for name in group])
        total = values.sum(axis=0)
        if values.min() < 0 or values.max() > 1 or abs(total.mean() - 1) > 0.05 or total.min() <= 0:
            raise InputError(
                f"The card's {group[0]} and its fellows are not probabilities that add up to 1.",
                pointer="/posterior",
            )
        draws.update(zip(group, values / total, strict=True))
    mixture = to_mixture(design, draws)
    if np.abs(mixture.coefficients).max() > 1e6:
        raise InputError("The card's coefficients are out of range.", pointer="/posterior")
    shares = np.array([draws[name].ravel() for name in share_names(design)]).T
    shape = next(iter(given.values())).shape
    return {name: values.reshape(shape) for name, values in to_population(design, mixture, shares).items()}


def _check_design(design: SubtypesDesign) -> None:
    count = count_parameters(design.layout, design.classes, 1 + len(design.covariates.terms))
    faults = {
        "too many parameters": count > limits.CLASS_PARAMETERS,
        "an item twice": len({name_key(item.name) for item in design.items}) < len(design.items),
        "a category twice": any(
            len(set(map(category_key, item.categories))) < len(item.categories) for item in design.items
        ),
        "a mode that does not suit it": design.mode is not None
        and (len(design.mode) != count or np.abs(design.mode).max() > 1e6),
    }
    for fault, found in faults.items():
        if found:
            raise InputError(f"The card's design has {fault}.", pointer="/design")


def _simplexes(design: SubtypesDesign) -> list[list[str]]:
    """The groups of parameters that add up to 1."""
    names, layout = probability_names(design), design.layout
    groups = [
        names[start : start + layout.width][layout.span(item)]
        for start in range(0, len(names), layout.width)
        for item in range(len(design.items))
    ]
    return [group for group in (share_names(design), typical_share_names(design), *groups) if group]


def _implied(design: SubtypesDesign) -> dict[str, str]:
    return {group[0]: group[1] for group in _simplexes(design) if len(group) == 2}
