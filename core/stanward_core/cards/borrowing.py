"""Another study's posterior as a prior, for every family. functions/borrowing.stan is its Stan half.

The source is a multivariate normal on unbounded scales. Robust borrowing decorrelates it, keeping each
coordinate as close to its own parameter as can be, and lets each coordinate either agree with the source
or be far from it. The share that agrees is learned too, so one disagreement loosens the rest a little
and many loosen them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import softmax

from stanward_core.arrays import Floats
from stanward_core.cards.exchange import open_source, require_same
from stanward_core.errors import InputError
from stanward_core.inference.weights import log_sum_exp
from stanward_core.results import summarise

__all__ = ["Borrowing", "open_source", "require_same"]

# Before seeing the data: the studies are alike, differ in places, differ widely, or are unrelated.
_SHARES = np.array([0.99, 0.8, 0.5, 0.05])
_CHANCES = np.array([0.55, 0.25, 0.1, 0.1])
_NARROWEST_CONFLICT = 3.0


@dataclass(frozen=True)
class Borrowing:
    names: list[str]
    centre: Floats
    whiten: Floats
    width: Floats
    shares: Floats
    chances: Floats

    @classmethod
    def none(cls) -> "Borrowing":
        return cls([], np.zeros(0), np.zeros((0, 0)), np.zeros(0), np.ones(1), np.ones(1))

    @classmethod
    def from_draws(cls, names: Sequence[str], draws: Floats, widths: Floats, robust: bool) -> "Borrowing":
        """`draws` is (draw, parameter), on unbounded scales."""
        return cls.from_moments(
            names, draws.mean(axis=0), np.atleast_2d(np.cov(draws, rowvar=False)), widths, robust
        )

    @classmethod
    def from_moments(
        cls, names: Sequence[str], mean: Floats, covariance: Floats, widths: Floats, robust: bool
    ) -> "Borrowing":
        """`widths` say how far from the source, on each scale, an unrelated study might lie."""
        sd = np.sqrt(np.diag(covariance))
        if not (np.isfinite(covariance).all() and np.isfinite(mean).all() and (sd > 0).all()):
            raise InputError(
                "The source gives a parameter no spread, or none that is finite.", pointer="/model/prior_card"
            )
        sizes, directions = np.linalg.eigh(covariance / np.outer(sd, sd))
        whiten = (directions / np.sqrt(sizes.clip(1e-4))) @ directions.T / sd
        width = np.maximum(widths * np.diag(whiten), _NARROWEST_CONFLICT)
        shares, chances = (_SHARES, _CHANCES) if robust else (np.ones(1), np.ones(1))
        return cls(list(names), mean, whiten, width, shares, chances)

    def stan_data(self) -> dict[str, Any]:
        return {
            "n_borrowed": len(self.names),
            "borrowed_centre": self.centre,
            "borrowed_whiten": self.whiten,
            "borrowed_width": self.width,
            "n_shares": len(self.shares),
            "borrowed_share": self.shares,
            "borrowed_chance": self.chances,
        }

    def log_density(self, x: Floats) -> Floats:
        """For parameters along the last axis, up to a constant."""
        return log_sum_exp(self._given_share(x)[0], axis=0)

    def conflicts(
        self, draws: Floats, source_values: Floats, own_values: Floats, level: float = 0.95
    ) -> pl.DataFrame:
        """The table `conflicts`. Its `borrowed` is the posterior probability of agreeing with the source.

        `draws` is this fit's posterior (draw, parameter) on the borrowed scales. The other two are the
        source's and this fit's draws of the same parameters in the user's units.
        """
        log_joint, agreeing = self._given_share(draws)
        borrowed = np.einsum("sd,sdp->p", softmax(log_joint, axis=0), agreeing) / len(draws)
        own = summarise(own_values, level)
        return pl.DataFrame(
            {
                "name": self.names,
                "source": np.median(source_values, axis=0),
                "source_sd": source_values.std(axis=0, ddof=1),
                "estimate": own["median"],
                "lower": own["lower"],
                "upper": own["upper"],
                "borrowed": borrowed,
                "conflict": borrowed < 0.5,
            }
        )

    def _given_share(self, x: Floats) -> tuple[Floats, Floats]:
        """For each share: the log density, and each coordinate's probability of agreeing."""
        z = (x - self.centre) @ self.whiten.T
        shares = self.shares.reshape(-1, *[1] * z.ndim)
        with np.errstate(divide="ignore"):
            agree = np.log(shares) - 0.5 * (z**2 + np.log(2 * np.pi))
            conflict = (
                np.log1p(-shares) + np.log(0.375 / self.width) - 2.5 * np.log1p((z / self.width) ** 2 / 4)
            )
        either = np.logaddexp(agree, conflict)
        return either.sum(axis=-1) + np.log(self.chances).reshape(shares.shape[:-1]), np.exp(agree - either)
