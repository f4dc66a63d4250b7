"""What is to be estimated, and what sampling and `map` both need of it."""

from dataclasses import dataclass, replace

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.density import PriorCounts
from stanward_core.families.subtypes.labels import order_by_size, order_like
from stanward_core.families.subtypes.mixture import Mixture, classify
from stanward_core.families.subtypes.parameters import to_population
from stanward_core.families.subtypes.patterns import Patterns
from stanward_core.families.subtypes.prior import SubtypesPrior
from stanward_core.families.subtypes.schema import SubtypesDesign, SubtypesModel
from stanward_core.inference.diagnostics import Posterior
from stanward_core.results import Diagnostics


@dataclass(frozen=True)
class Problem:
    model: SubtypesModel
    design: SubtypesDesign
    patterns: Patterns
    prior: SubtypesPrior

    @property
    def groups(self) -> Ints:
        """A number per class, equal for classes that the prior does not tell apart."""
        return (self.counts_alone or self.prior.counts).groups()

    @property
    def counts_alone(self) -> PriorCounts | None:
        """Of a robust prior that has let go of its source."""
        counts, transfer = self.prior.counts, self.prior.transfer
        if transfer and transfer.is_robust:
            return replace(counts, answers=np.where(transfer.borrowed, 1, counts.answers))
        return None

    def first_start(self, guess: Mixture) -> Mixture:
        """The source's classes, if there is a source."""
        if self.prior.transfer is None:
            return guess
        expected = self.patterns.layout.normalise(self.prior.counts.answers)
        return Mixture(expected[None], np.zeros_like(guess.coefficients))

    def numbered(self, mixture: Mixture) -> Mixture:
        """In the source's order, or else by size."""
        if transfer := self.prior.transfer:
            order = order_like(transfer.probabilities, mixture.probabilities.mean(axis=0), self.groups)
        else:
            order = order_by_size(mixture.shares(self.patterns).mean(axis=0), self.groups)
        return mixture.reorder(order)

    def posterior(self, draws: Mixture, chains: int) -> Posterior:
        population = to_population(self.design, draws, draws.shares(self.patterns))
        return Posterior({name: values.reshape(chains, -1) for name, values in population.items()})

    def log_posterior(self, mixture: Mixture) -> Floats:
        """(set,): the density of `Mixture.to_vectors`, up to a constant."""
        patterns, counts, transfer = self.patterns, self.prior.counts, self.prior.transfer
        total = np.zeros(len(mixture))
        if transfer and not transfer.is_conjugate:
            counts = replace(counts, answers=np.where(transfer.borrowed, 0, counts.answers))
            total += transfer.borrowing.log_density(mixture.to_vectors(patterns.layout)[:, transfer.index])
        for block in classify(mixture, patterns):
            total += block.log_likelihood @ patterns.counts[block.patterns]
        return total + counts.log_density(mixture)


@dataclass(frozen=True)
class Estimate:
    posterior: Posterior
    diagnostics: Diagnostics
    mode: Mixture
    errors: Floats | None = None
    """Of a `map` fit: each parameter's standard error under the normal approximation."""
