"""An equal mixture of normals, one per draw, clipped to bounds. Nothing here is simulated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from stanward_core.arrays import Floats
from stanward_core.results import tails

_ROOT_TWO_PI = np.sqrt(2 * np.pi)
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(24)
_MOST_STEPS = 100


@dataclass(frozen=True)
class Mixture:
    """One distribution for each row. `means` and `sds` are (row, draw)."""

    means: Floats
    sds: Floats
    low: float = -np.inf
    high: float = np.inf

    def summary(self, level: float) -> dict[str, Floats]:
        median, lower, upper = self.quantiles(0.5, *tails(level))
        return {"mean": self.mean, "median": median, "lower": lower, "upper": upper}

    @cached_property
    def mean(self) -> Floats:
        floored = self.low + self._excess(self.low) if np.isfinite(self.low) else self.means.mean(axis=1)
        return (floored - self._excess(self.high)).clip(self.low, self.high)

    def quantiles(self, *probabilities: float) -> Floats:
        """(probability, row). Newton's method on the probit scale, where the mixture is nearly a line."""
        count = len(self.means)
        row, score = np.tile(np.arange(count), len(probabilities)), ndtri(probabilities).repeat(count)
        centre, spread = self._moments
        guess = centre[row] + score * spread[row]
        narrowest, widest = self.sds.min(axis=1)[row], self.sds.max(axis=1)[row]
        below = self.means.min(axis=1)[row] + np.minimum(score * narrowest, score * widest)
        above = self.means.max(axis=1)[row] + np.maximum(score * narrowest, score * widest)
        # Each row stops on its own, so that its answer does not depend on the others.
        active = np.arange(len(row))
        for _ in range(_MOST_STEPS):
            at, sds = guess[active], self.sds[row[active]]
            z = (at[:, None] - self.means[row[active]]) / sds
            reached = ndtri(ndtr(z).mean(axis=1))
            miss = reached - score[active]
            with np.errstate(all="ignore"):
                stepped = at - miss * np.exp(-0.5 * reached**2) / (np.exp(-0.5 * z * z) / sds).mean(axis=1)
            below[active] = floor = np.where(miss < 0, at, below[active])
            above[active] = ceiling = np.where(miss > 0, at, above[active])
            close = np.abs(stepped - at) < 2e-3 * narrowest[active]
            guess[active] = np.where(
                close | (floor < stepped) & (stepped < ceiling), stepped, (floor + ceiling) / 2
            )
            if not len(active := active[~close]):
                break
        return guess.reshape(len(probabilities), count).clip(self.low, self.high)

    def below(self, value: Floats | float) -> Floats:
        """The probability of lying below `value`, before clipping."""
        return ndtr((np.reshape(value, (-1, 1)) - self.means) / self.sds).mean(axis=1)

    def around(self, value: Floats) -> tuple[Floats, Floats]:
        """The probabilities of lying below `value`, and at or below it. They differ at a bound."""
        below = self.below(value)
        return np.where(value <= self.low, 0, below), np.where(value >= self.high, 1, below)

    def crps(self, observed: Floats) -> Floats:
        """E|X - y| in closed form, less E|X - X'| / 2, which is the integral of F (1 - F)."""
        distance = 2 * (self._excess(observed) - self._excess(self.high)) - (self.mean - observed)
        centre, spread = self._moments
        start, end = ((centre + side * spread).clip(self.low, self.high) for side in (-6, 6))
        below = np.column_stack([self.below(start + (end - start) * (node + 1) / 2) for node in _NODES])
        return distance - (end - start) / 2 * (below * (1 - below) * _NODE_WEIGHTS).sum(axis=1)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        return self.means.mean(axis=1), np.sqrt(self.means.var(axis=1) + (self.sds**2).mean(axis=1))

    def _excess(self, value: Floats | float) -> Floats:
        """E max(X - value, 0), before clipping."""
        if np.all(value == np.inf):
            return np.zeros(len(self.means))
        z = (self.means - np.reshape(value, (-1, 1))) / self.sds
        return (self.sds * (z * ndtr(z) + np.exp(-0.5 * z * z) / _ROOT_TWO_PI)).mean(axis=1)
