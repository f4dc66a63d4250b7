"""EM from many starts at once, accelerated by SQUAREM (Varadhan and Roland, 2008)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stanward_core.arrays import Flags, Floats
from stanward_core.families.subtypes.density import PriorCounts
from stanward_core.families.subtypes.mixture import TINY, Mixture, tally
from stanward_core.families.subtypes.patterns import Patterns

TOLERANCE, ROUGH_TOLERANCE = 1e-8, 1e-5
SAME_HEIGHT = 1e-3
_CYCLES = 2000
_STARTS = 50
_ROUNDS = 4
_REPEATS = 3


@dataclass(frozen=True)
class Modes:
    """Where each start ended, highest first."""

    mixtures: Mixture
    heights: Floats
    settled: Flags

    @property
    def best(self) -> Mixture:
        return self.mixtures[:1]

    @property
    def at_best(self) -> int:
        return int((self.heights > self.heights[0] - SAME_HEIGHT).sum())


def find_modes(
    patterns: Patterns,
    prior: PriorCounts,
    rng: np.random.Generator,
    starts: int | None = None,
    tolerance: float = TOLERANCE,
    guess: Mixture | None = None,
) -> Modes:
    """Climb from random starts. Unless `starts` is given, add more while few have reached the best mode."""
    found: list[Modes] = []
    for _ in range(1 if starts else _ROUNDS):
        shape = (starts or _STARTS, len(prior.members))
        probabilities = patterns.layout.normalise(rng.uniform(0.02, 1, (*shape, patterns.layout.width)))
        coefficients = np.zeros((*shape, patterns.terms))
        if guess and not found:
            probabilities[0], coefficients[0] = guess.probabilities[0], guess.coefficients[0]
        found.append(climb(Mixture(probabilities, coefficients), patterns, prior, tolerance))
        modes = _ranked(
            np.concatenate([_to_state(each.mixtures) for each in found]),
            np.concatenate([each.heights for each in found]),
            np.concatenate([each.settled for each in found]),
            patterns,
        )
        if modes.at_best >= _REPEATS:
            break
    return modes


def climb(starts: Mixture, patterns: Patterns, prior: PriorCounts, tolerance: float = TOLERANCE) -> Modes:
    """A start is done, and leaves the batch, once a plain EM step gains less than `tolerance`."""
    step = _em_step(patterns, prior)
    state = _to_state(starts)
    ends, heights = state.copy(), np.empty(len(state))
    climbing, reach = np.arange(len(state)), np.full(len(state), 2.0)
    for _ in range(_CYCLES):
        before, once = step(state)
        height, twice = step(once)
        ends[climbing], heights[climbing] = once, height
        going = height - before >= max(tolerance, 1e-14 * abs(height[0]))
        climbing, height, reach = climbing[going], height[going], reach[going]
        state, once, twice = state[going], once[going], twice[going]
        if not climbing.size:
            break
        pace, bend = once - state, twice - 2 * once + state
        length = np.sqrt((pace**2).sum(axis=(1, 2)) / ((bend**2).sum(axis=(1, 2)) + TINY)).clip(1, reach)
        leap = length[:, None, None]
        landed, steadied = step(state + 2 * leap * pace + leap**2 * bend)
        gained = landed >= height
        state = np.where(gained[:, None, None], steadied, twice)
        reach = np.where(gained, np.maximum(reach, 2 * length), np.maximum(2, length / 4))
    return _ranked(ends, heights, ~np.isin(np.arange(len(ends)), climbing), patterns)


def _em_step(patterns: Patterns, prior: PriorCounts) -> Callable[[Floats], tuple[Floats, Floats]]:
    """A function from states to their log posteriors and the states one step on."""
    # Böhning's (1992) bound on the coefficients' curvature is constant, so its steps never overshoot.
    classes = len(prior.members)
    spread = patterns.covariates.T * patterns.counts @ patterns.covariates
    spread[0, 0] += prior.members.sum()
    bound = np.kron((np.eye(classes - 1) - 1 / classes) / 2, spread)
    inverse = np.linalg.inv(bound + prior.precision)

    def step(state: Floats) -> tuple[Floats, Floats]:
        mixture = _from_state(state, patterns)
        counted = tally(mixture, patterns)
        if patterns.terms == 1:
            coefficients = np.log(counted.members + prior.members + TINY)[..., None]
            coefficients -= np.log(patterns.counts.sum() + prior.members.sum())
        else:
            coefficients = mixture.coefficients.copy()
            change = prior.coefficient_gradient(mixture, counted) @ inverse
            coefficients[:, 1:] += change.reshape(len(state), classes - 1, patterns.terms)
        probabilities = patterns.layout.normalise(counted.answers + prior.answers + TINY)
        height = counted.log_likelihood + prior.log_density(mixture)
        return height, _to_state(Mixture(probabilities, coefficients))

    return step


def _to_state(mixture: Mixture) -> Floats:
    # Square roots can be extrapolated past 0 and still square to probabilities.
    return np.concatenate([np.sqrt(mixture.probabilities), mixture.coefficients], axis=2)


def _from_state(state: Floats, patterns: Patterns) -> Mixture:
    width = patterns.layout.width
    return Mixture(patterns.layout.normalise(state[..., :width] ** 2 + TINY), state[..., width:])


def _ranked(states: Floats, heights: Floats, settled: Flags, patterns: Patterns) -> Modes:
    order = np.argsort(-heights, kind="stable")
    return Modes(_from_state(states[order], patterns), heights[order], settled[order])
