"""A posterior to be sampled, as both samplers see it."""

from collections.abc import Mapping
from dataclasses import dataclass

from stanward_core.cards.borrowing import Borrowing
from stanward_core.families.viral_kinetics.curves import Cohort
from stanward_core.families.viral_kinetics.parameters import Layout
from stanward_core.priors import Prior

_FEWEST_POSITIVES_EACH = 2.5


@dataclass(frozen=True)
class Problem:
    """Everyone in the cohort has a positive swab."""

    layout: Layout
    cohort: Cohort
    priors: Mapping[str, Prior]
    borrowing: Borrowing

    @property
    def named_priors(self) -> list[Prior | None]:
        """In the vector's order. A borrowed parameter has none."""
        priors = self.layout.default_priors() | dict(self.priors)
        return [None if name in self.borrowing.names else priors[name] for name in self.layout.names]

    @property
    def hides_noise(self) -> bool:
        """Whether curves could pass through nearly all the positives, with no prior against it."""
        is_sparse = self.cohort.swabs.positive.sum() < _FEWEST_POSITIVES_EACH * len(self.cohort)
        return bool(is_sparse) and "sigma" not in self.priors and not self.borrowing.names

    @property
    def borrowed(self) -> list[int]:
        """Places in the vector."""
        return [self.layout.names.index(name) for name in self.borrowing.names]
