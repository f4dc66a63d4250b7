"""Metropolis's rule, for posteriors and conditional posteriors that are nearly normal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from stanward_core.arrays import Floats, Ints

Latent = TypeVar("Latent")
_FEWEST_DEGREES = 8


def held_proposals(log_ratios: Floats, rng: np.random.Generator) -> Ints:
    """Which of its independent proposals each chain holds at each step. Both are shaped (chain, step)."""
    held, chains = np.zeros(log_ratios.shape, dtype=int), np.arange(len(log_ratios))
    enough = log_ratios + rng.exponential(size=log_ratios.shape)
    for step in range(1, log_ratios.shape[1]):
        held[:, step] = np.where(
            enough[:, step] > log_ratios[chains, held[:, step - 1]], step, held[:, step - 1]
        )
    return held


@dataclass(frozen=True)
class Conditional:
    """A block's posterior given the rest. Vectors are shaped (chain, parameter)."""

    log_density: Callable[[Floats], Floats]
    """Exact, of whole vectors, and for any further leading axes."""
    information: Floats
    pull: Floats
    """Roughly, the density of the block's values v is exp(pull' v - v' information v / 2)."""


class Block(Generic[Latent]):
    """Proposes from a Student t about the rough density, and accepts by the exact one.

    A `carry` below 0 sends each proposal to the far side of the centre, which speeds a chain that has to
    drag latent values along.
    """

    def __init__(
        self, places: slice | list[int], given: Callable[[Floats, Latent], Conditional], carry: float = 0
    ) -> None:
        self._places, self._given, self._carry = places, given, carry
        self._corrections: list[Floats] = []
        self._correction = np.zeros((2, 1, 1))

    def calibrate(self, vector: Floats, latent: Latent) -> None:
        """Learn the slope and curvature that the rough density lacks, such as the priors'. Warm-up only."""
        conditional = self._given(vector, latent)
        values, own = vector[:, self._places], np.diagonal(conditional.information, axis1=1, axis2=2)
        step, middle = own**-0.5, conditional.log_density(vector)
        slope, curvature = np.empty((2, *values.shape))
        for index, place in enumerate(np.arange(vector.shape[1])[self._places]):
            moved = np.stack([vector, vector])
            moved[:, :, place] += np.outer([1, -1], step[:, index])
            above, below = conditional.log_density(moved)
            slope[:, index] = (above - below) / (2 * step[:, index])
            curvature[:, index] = (2 * middle - above - below) / step[:, index] ** 2
        curvature = np.maximum(curvature - own, 1e-6 * own)
        slope -= conditional.pull - np.matvec(conditional.information, values)
        self._corrections.append(np.stack([curvature, slope + curvature * values]))
        self._correction = np.mean(self._corrections[len(self._corrections) // 2 :], axis=0)

    def step(self, vector: Floats, latent: Latent, rng: np.random.Generator) -> Floats:
        conditional = self._given(vector, latent)
        values, (curvature, pull) = vector[:, self._places], self._correction
        chains, size = values.shape
        root = np.linalg.cholesky(conditional.information + curvature[:, None] * np.eye(size))
        unroot = np.linalg.inv(root)
        centre = np.matvec(unroot, conditional.pull + pull)
        z = np.vecmat(values, root) - centre

        # A t is a normal with a random scale. Given the scale, this move leaves that normal as it is.
        degrees = _FEWEST_DEGREES + size
        scale = np.sqrt((degrees + np.vecdot(z, z)) / rng.chisquare(degrees + size, chains))
        moved = self._carry * z + np.sqrt(1 - self._carry**2) * scale[:, None] * rng.normal(size=z.shape)
        both = np.stack([vector, vector])
        both[1][:, self._places] = np.vecmat(centre + moved, unroot)
        squares = np.square([z, moved]).sum(axis=2)
        before, after = conditional.log_density(both) + (degrees + size) / 2 * np.log1p(squares / degrees)
        return np.where((before - after < rng.exponential(size=chains))[:, None], both[1], vector)
