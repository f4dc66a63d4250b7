"""Maximum likelihood for each number of classes, and the criteria that choose among them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from stanward_core.families.subtypes.density import PriorCounts
from stanward_core.families.subtypes.em import ROUGH_TOLERANCE, Modes, find_modes
from stanward_core.families.subtypes.identify import count_parameters
from stanward_core.families.subtypes.mixture import Mixture, membership, tally
from stanward_core.families.subtypes.patterns import Patterns
from stanward_core.families.subtypes.schema import SubtypesModel
from stanward_core.results import Statistic

_FEW_STARTS = 10


@dataclass(frozen=True)
class Candidate:
    modes: Modes
    bic: float
    statistics: dict[str, Statistic]


def maximise(patterns: Patterns, classes: int, model: SubtypesModel, seed: int) -> Candidate:
    rng = np.random.default_rng([seed, classes])
    modes = find_modes(patterns, PriorCounts.flat(patterns, classes), rng, model.starts, model.tolerance)
    log_likelihood = float(tally(modes.best, patterns).log_likelihood[0])
    parameters = count_parameters(patterns.layout, classes, patterns.terms)
    bic = _bic(modes.best, patterns)
    statistics: dict[str, Statistic] = {
        "classes": classes,
        "parameters": parameters,
        "log_likelihood": log_likelihood,
        "aic": 2 * parameters - 2 * log_likelihood,
        "bic": bic,
        "entropy": relative_entropy(modes.best, patterns),
        "starts": len(modes.heights),
        "starts_at_best": modes.at_best,
    }
    return Candidate(modes, bic, statistics)


def has_class_to_spare(patterns: Patterns, best: Mixture, rng: np.random.Generator) -> bool:
    """Whether BIC would choose one class fewer."""
    if best.classes == 1:
        return False
    fewer = find_modes(
        patterns, PriorCounts.flat(patterns, best.classes - 1), rng, _FEW_STARTS, ROUGH_TOLERANCE
    )
    return _bic(fewer.best, patterns) < _bic(best, patterns)


def _bic(mode: Mixture, patterns: Patterns) -> float:
    parameters = count_parameters(patterns.layout, mode.classes, patterns.terms)
    return float(parameters * np.log(patterns.counts.sum()) - 2 * tally(mode, patterns).log_likelihood[0])


def relative_entropy(mode: Mixture, patterns: Patterns) -> float | None:
    """1 where every patient's class is certain, and 0 where all classes are equally likely."""
    if mode.classes == 1:
        return None
    doubt = np.average(entr(membership(mode, patterns)).sum(axis=1), weights=patterns.counts)
    return float(1 - doubt / np.log(mode.classes))
