"""The prior: weak defaults, replaced where the user names a parameter or a source has the item."""

from dataclasses import dataclass, replace

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.errors import InputError
from stanward_core.families.subtypes.density import PriorCounts
from stanward_core.families.subtypes.parameters import (
    centres_and_scales,
    coefficient_names,
    probability_names,
    typical_share_names,
)
from stanward_core.families.subtypes.patterns import Patterns
from stanward_core.families.subtypes.schema import SubtypesDesign, SubtypesModel
from stanward_core.families.subtypes.source import Source
from stanward_core.families.subtypes.transfer import Transfer, make_transfer
from stanward_core.priors import Prior, Support, check_priors

COEFFICIENT_SD = 2.0


@dataclass(frozen=True)
class SubtypesPrior:
    counts: PriorCounts
    """The concentrations. Where a source is mixed in by Stan, they are a stand-in to start from."""
    transfer: Transfer | None


def make_prior(
    model: SubtypesModel, design: SubtypesDesign, patterns: Patterns, source: Source | None, for_mode: bool
) -> SubtypesPrior:
    """For a mode the coefficients' default is flat too, which makes it the maximum-likelihood estimate."""
    supports: dict[str, Support] = dict.fromkeys(typical_share_names(design), "unit")
    supports |= dict.fromkeys(coefficient_names(design), "real")
    check_priors(model.priors, supports | dict.fromkeys(probability_names(design), "unit"))

    layout = design.layout
    transfer = make_transfer(source, design, model.borrowing == "robust", for_mode) if source else None
    answers = np.ones((design.classes, layout.width))
    names = np.array(probability_names(design), dtype=object).reshape(answers.shape)
    for item in range(len(design.items)):
        span = layout.span(item)
        if transfer and transfer.borrowed[span].any():
            answers[:, span] = transfer.concentrations[:, span]
            if named := [name for name in names[:, span].ravel() if name in model.priors]:
                raise InputError(f"The source is already the prior of {named[0]!r}.", pointer="/model/priors")
        else:
            answers[:, span] = [_dirichlet(model, list(each)) for each in names[:, span]]
    # Under flat shares a class too many empties out. Firmer ones split a real class, and chains then stall.
    members = _dirichlet(model, typical_share_names(design) or [""])
    flat = PriorCounts.flat(patterns, design.classes)
    counts = _with_normal_coefficients(
        replace(flat, answers=answers, members=members), model, design, for_mode
    )
    return SubtypesPrior(counts, transfer)


def _dirichlet(model: SubtypesModel, names: list[str]) -> Floats:
    """The concentrations under which each named probability has the Beta prior that the user gave."""
    given = {name: _of_kind(model.priors[name], name, "beta") for name in names if name in model.priors}
    if not given:
        return np.ones(len(names))
    totals = np.array([alpha + beta for alpha, beta in given.values()])
    rest, others = totals[0] - sum(alpha for alpha, _ in given.values()), len(names) - len(given)
    if not np.allclose(totals, totals[0]) or (rest <= 0 if others else abs(rest) > 1e-5 * totals[0]):
        raise InputError(
            f"The priors of {', '.join(map(repr, given))} contradict each other, as these probabilities add "
            "up to 1. Give each the same alpha + beta, which is the sum of the alphas of all of them.",
            pointer="/model/priors",
        )
    return np.array([given[name][0] if name in given else rest / others for name in names])


def _with_normal_coefficients(
    counts: PriorCounts, model: SubtypesModel, design: SubtypesDesign, for_mode: bool
) -> PriorCounts:
    scales, later = centres_and_scales(design)[1], design.classes - 1
    slopes = np.flatnonzero(np.tile(np.arange(1 + len(scales)) > 0, later))
    # These correlations give the contrast of any two classes the same prior, whichever is numbered first.
    covariance = np.kron((np.eye(later) + 1) / 2, np.eye(len(scales))) * COEFFICIENT_SD**2
    if for_mode:
        covariance = np.diag(1 / counts.precision[slopes, slopes])
    centre, precision = counts.centre.copy(), counts.precision.copy()
    for number, (name, scale) in enumerate(
        zip(coefficient_names(design), np.tile(scales, later), strict=True)
    ):
        if name in model.priors:
            mean, sd = _of_kind(model.priors[name], name, "normal")
            covariance[number] = covariance[:, number] = 0
            centre[slopes[number]], covariance[number, number] = mean * scale, (sd * scale) ** 2
    precision[np.ix_(slopes, slopes)] = np.linalg.inv(covariance)
    return replace(counts, centre=centre, precision=precision)


def _of_kind(prior: Prior, name: str, distribution: str) -> list[float]:
    if prior.distribution != distribution:
        raise InputError(f"A prior for {name!r} must be a {distribution}.", pointer="/model/priors")
    if not (max(map(abs, prior.parameters)) <= 1e12 and prior.parameters[1] >= 1e-12):
        raise InputError(f"The prior for {name!r} is too extreme to compute with.", pointer="/model/priors")
    return prior.parameters
