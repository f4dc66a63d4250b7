"""The modes that hold a real part of the posterior. Chains that all start at one would never see another."""

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.density import PriorCounts, laplace_root
from stanward_core.families.subtypes.em import ROUGH_TOLERANCE, Modes, climb
from stanward_core.families.subtypes.labels import order_like
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.problem import Problem

_MOST_MODES = 8
_SAME_PROBABILITY = 0.05
# Less than this would fit in one tail of a 95% interval.
_LEAST_MASS = 0.025
_NEARLY_AS_HIGH = 6


def weighty_modes(problem: Problem, *found: Modes) -> Mixture:
    """The posterior's modes near those `found`, heaviest first by Laplace's estimate of their mass."""
    patterns, groups = problem.patterns, problem.groups
    starts = Mixture.joined(
        [problem.numbered(mode) for each in found for mode in _distinct(each.mixtures, groups)]
    )
    modes, masses = [], []
    for counts in filter(None, (problem.prior.counts, problem.counts_alone)):
        for mode in map(
            problem.numbered, _distinct(climb(starts, patterns, counts, ROUGH_TOLERANCE).mixtures, groups)
        ):
            modes.append(mode)
            masses.append(_log_mass(problem, mode, counts))
    order = np.argsort(masses)[::-1]
    weighty = [modes[each] for each in order if masses[each] - max(masses) > np.log(_LEAST_MASS)]
    return Mixture.joined(_distinct(Mixture.joined(weighty), groups))


def has_rival(problem: Problem, modes: Modes) -> bool:
    """A quicker question, of the modes that are nearly as high as the best."""
    near = modes.heights > modes.heights[0] - _NEARLY_AS_HIGH
    modes = Modes(modes.mixtures[near], modes.heights[near], modes.settled[near])
    return len(_distinct(modes.mixtures, problem.groups)) > 1 and len(weighty_modes(problem, modes)) > 1


def _log_mass(problem: Problem, mode: Mixture, counts: PriorCounts) -> float:
    volume = np.linalg.slogdet(laplace_root(mode, problem.patterns, counts))[1]
    return float(problem.log_posterior(mode)[0] + volume)


def _distinct(modes: Mixture, groups: Ints) -> list[Mixture]:
    """The first few that differ by more than their classes' numbering."""
    kept: list[Mixture] = []
    for number, probabilities in enumerate(modes.probabilities):
        if not any(_is_same(other.probabilities[0], probabilities, groups) for other in kept):
            kept.append(modes[number : number + 1])
        if len(kept) == _MOST_MODES:
            break
    return kept


def _is_same(one: Floats, other: Floats, groups: Ints) -> bool:
    return bool(np.abs(one - other[order_like(one, other, groups)]).max() < _SAME_PROBABILITY)
