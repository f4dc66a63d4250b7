"""The prior as pseudo-patients, and the log posterior's gradient and curvature under it."""

from dataclasses import dataclass, replace

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.mixture import TINY, Mixture, Tally, tally
from stanward_core.families.subtypes.patterns import Patterns

# Keeps a maximum-likelihood coefficient finite where a covariate separates the classes.
_FLAT_SD = 100.0


@dataclass(frozen=True)
class PriorCounts:
    """Dirichlet priors on the probabilities and typical shares, and a normal one on the coefficients.

    Counts equal to the concentrations give the density of the log-odds, which Stan samples.
    Counts one lower give the density of the probabilities, whose mode `map` reports.
    """

    answers: Floats
    """(class, category)"""
    members: Floats
    """(class,)"""
    centre: Floats
    """Of the coefficients against the first class, flattened from (class, term)."""
    precision: Floats

    @staticmethod
    def flat(patterns: Patterns, classes: int) -> "PriorCounts":
        return PriorCounts(
            np.zeros((classes, patterns.layout.width)),
            np.zeros(classes),
            np.zeros((classes - 1) * patterns.terms),
            np.diag(np.tile(np.arange(patterns.terms) > 0, classes - 1) / _FLAT_SD**2),
        )

    def plus(self, count: float) -> "PriorCounts":
        return replace(
            self, answers=np.maximum(self.answers + count, 0), members=np.maximum(self.members + count, 0)
        )

    def groups(self) -> Ints:
        """A number per class, equal for classes that the counts do not tell apart."""
        return np.unique(np.column_stack([self.answers, self.members]), axis=0, return_inverse=True)[1]

    def log_density(self, mixture: Mixture) -> Floats:
        offset = self._offset(mixture)
        return (
            (self.answers * np.log(np.maximum(mixture.probabilities, TINY))).sum(axis=(1, 2))
            + np.log(np.maximum(mixture.typical_shares, TINY)) @ self.members
            - 0.5 * (offset @ self.precision * offset).sum(axis=1)
        )

    def coefficient_gradient(self, mixture: Mixture, counted: Tally) -> Floats:
        """Of the log posterior, flattened as `centre` is."""
        surplus = counted.surplus.copy()
        surplus[..., 0] += self.members - self.members.sum() * mixture.typical_shares
        return surplus[:, 1:].reshape(len(mixture), -1) - self._offset(mixture) @ self.precision

    def _offset(self, mixture: Mixture) -> Floats:
        against_first = mixture.coefficients[:, 1:] - mixture.coefficients[:, :1]
        return against_first.reshape(len(mixture), -1) - self.centre


def gradient(mixture: Mixture, patterns: Patterns, prior: PriorCounts) -> Floats:
    """Of the log posterior, in the order of `Mixture.to_vectors`."""
    layout, counted = patterns.layout, tally(mixture, patterns)
    answers = counted.answers + prior.answers
    surplus = answers - mixture.probabilities * layout.sums(answers)[..., layout.item]
    return np.hstack(
        [surplus[..., layout.free].reshape(len(mixture), -1), prior.coefficient_gradient(mixture, counted)]
    )


def laplace_root(mode: Mixture, patterns: Patterns, prior: PriorCounts) -> Floats:
    """The symmetric square root of the covariance that the curvature at a mode implies."""
    centre = mode.to_vectors(patterns.layout)
    step = 1e-6
    nudged = np.vstack([centre, centre + step * np.eye(centre.shape[1])])
    slopes = gradient(
        Mixture.from_vectors(nudged, patterns.layout, mode.classes, patterns.terms), patterns, prior
    )
    hessian = (slopes[1:] - slopes[0]) / step
    curvature, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
    # Along a ridge the curvature is near 0, though log-odds cannot plausibly differ by more than a few.
    return axes / np.sqrt(np.maximum(curvature, 0.25)) @ axes.T
