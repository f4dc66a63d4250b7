"""The mixture from which importance sampling draws a person's log rise, log decline and timing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import gamma

from stanward_core.arrays import Floats, Ints
from stanward_core.families.viral_kinetics.curves import PersonPrior
from stanward_core.families.viral_kinetics.noise import DEGREES

_T_HEIGHT = gamma((DEGREES + 3) / 2) / gamma(DEGREES / 2) / (DEGREES * np.pi) ** 1.5
_EARLY_DAYS = 3.0
_LEVELLED = 10
_INERTIA = 1.5
"""How many particles' worth of its last shape a component keeps."""


@dataclass(frozen=True)
class Proposal:
    """A multivariate t for each stretch of time that the peak may lie in.

    A posterior's modes differ in which swabs come before the peak. Each component adapts to its own
    stretch, however poor that looks at first, and so climbs to a mode that plain adaptation would miss.
    """

    share: Floats
    centre: Floats
    covariance: Floats

    @classmethod
    def wide(cls, prior: PersonPrior, ends: Floats) -> Self:
        """`ends` divide the stretches, in days from the first."""
        mean = np.median(prior.mean[:2], axis=1)
        sd = 1.4 * np.median(np.linalg.norm(prior.factor[:2], axis=1), axis=1)
        starts = ends / np.exp(mean[0])
        edges = np.minimum([-1.5, *starts, starts[-1] + 1], [np.inf, *(0.5 * np.arange(len(ends))), 2])
        centre = [[*mean, middle] for middle in (edges[1:] + edges[:-1]) / 2]
        covariance = [np.diag([*sd, 0.4 * width]) ** 2 for width in np.diff(edges).clip(0.2)]
        return cls(np.full(len(centre), 1 / len(centre)), np.array(centre), np.array(covariance))

    @cached_property
    def _factor(self) -> Floats:
        return np.linalg.cholesky(0.9 * self.covariance + 1e-12 * np.eye(3)).astype(float)

    def draw(self, choice: Floats, student: Floats) -> Floats:
        component = np.searchsorted(self.share.cumsum()[:-1], choice)
        spread = np.einsum("...ij,j...->i...", self._factor[component], student)
        return np.moveaxis(self.centre[component], -1, 0) + spread

    def density(self, points: Floats) -> Floats:
        z = np.linalg.inv(self._factor) @ (points.reshape(3, -1) - self.centre[:, :, None])
        log_kernel = np.log(1 + np.einsum("kin,kin->kn", z, z) / DEGREES) * -(DEGREES + 3) / 2
        height = self.share * _T_HEIGHT / np.linalg.det(self._factor)
        return (height @ np.exp(log_kernel)).reshape(points.shape[1:])

    def refitted(self, points: Floats, log_weight: Floats, stretch: Ints, exploring: bool) -> Self:
        centre, covariance, count = self.centre.copy(), self.covariance.copy(), len(self.share)
        for index in range(count):
            inside = stretch == index
            if inside.sum() > _LEVELLED:
                # Levelling the largest weights tempers a poor batch, so that the next one is still wide.
                own = log_weight[inside]
                weight = np.exp(np.minimum(own - np.partition(own, -_LEVELLED)[-_LEVELLED], 0))
                centre[index], seen = moments(points[:, inside], weight)
                covariance[index] += (seen - covariance[index]) * weight.sum() / (weight.sum() + _INERTIA)
        mass = np.bincount(stretch, np.exp(log_weight - log_weight.max()), count)
        share = (mass / mass.sum()) ** 0.6 + (0.3 if exploring else 0.01)
        return type(self)(share / share.sum(), centre, covariance)


def moments(points: Floats, weight: Floats) -> tuple[Floats, Floats]:
    weight = weight / weight.sum()
    centre = points @ weight
    apart = points - centre[:, None]
    return centre, (apart * weight) @ apart.T


def timing_unit(lead: Floats, rise: Floats) -> Floats:
    """A peak after the first positive is timed in shares of the rise, which that swab pins down."""
    return np.where(lead > 0, rise, _EARLY_DAYS)
