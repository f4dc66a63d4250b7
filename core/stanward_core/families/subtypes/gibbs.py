"""Sample the patients' classes and the probabilities in turn, for a model with a class to spare.

Such a class is either nearly empty and free, or half of a real class and held tight. NUTS has no step size
for both, while these steps need none.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

from stanward_core.arrays import Floats
from stanward_core.families.subtypes.mixture import TINY, Mixture
from stanward_core.families.subtypes.problem import Problem
from stanward_core.inference.sampling import doubling_runs
from stanward_core.options import Sampler

_WARMUP, _DRAWS = 500, 1000
_SWEEPS_PER_DRAW = 2
_RUNS = 6


def is_possible(problem: Problem) -> bool:
    """It needs Dirichlet priors alone, and whole patients to deal out."""
    patterns = problem.patterns
    return patterns.terms == 1 and not problem.prior.transfer and not (patterns.counts % 1).any()


def longer_runs(
    problem: Problem, starts: Mixture, sampler: Sampler, progress: Callable[[str, float], None]
) -> Iterator[Mixture]:
    """Each has one chain's draws after another's."""
    chains = Chains(problem, starts, sampler)
    chains.advance(sampler.warmup or _WARMUP)
    for probabilities, shares in doubling_runs(chains.advance, sampler.draws or _DRAWS, _RUNS, progress):
        yield Mixture(np.concatenate(list(probabilities)), np.log(shares).reshape(-1, starts.classes, 1))


class Chains:
    """All chains move at once. They take the starts in turn."""

    def __init__(self, problem: Problem, starts: Mixture, sampler: Sampler) -> None:
        self._rng = np.random.default_rng(sampler.seed)
        self._prior, self._layout = problem.prior.counts, problem.patterns.layout
        self._chosen = problem.patterns.chosen.astype(float)
        self._counts = problem.patterns.counts.astype(np.int64)
        starts = starts[np.arange(sampler.chains) % len(starts)]
        self.probabilities, self.shares = starts.probabilities, starts.typical_shares

    def advance(self, sweeps: int = _SWEEPS_PER_DRAW) -> tuple[Floats, Floats]:
        rng, prior = self._rng, self._prior
        for _ in range(sweeps):
            members = rng.multinomial(self._counts, self.resplit().mT).mT
            answers = rng.standard_gamma(members @ self._chosen + prior.answers) + TINY
            sizes = rng.standard_gamma(members.sum(axis=2) + prior.members) + TINY
            self.probabilities = self._layout.normalise(answers)
            self.shares = sizes / sizes.sum(axis=1, keepdims=True)
        return self.probabilities, self.shares

    def resplit(self) -> Floats:
        """Membership (chain, class, pattern), after a Metropolis step that divides two classes anew.

        Their joint share and mean answers stay. Dealing patients takes hundreds of sweeps to do as much.
        """
        rng, chains = self._rng, len(self.shares)
        one, other = rng.permutation(self.shares.shape[1])[:2]
        probabilities, shares = np.stack([self.probabilities] * 2), np.stack([self.shares] * 2)
        odds = np.log(self.shares[:, one] / self.shares[:, other])
        odds = np.stack([odds, odds + rng.normal(0, (0.3, 1)[rng.integers(2)], chains)])
        part, rest = expit(odds), expit(-odds)
        narrowing = part[0] * rest[0] / (part[1] * rest[1])
        # A power of 0 keeps the gap between the two classes, and a half keeps the items' covariances.
        widening = narrowing ** rng.uniform(0, 0.5)
        gap = self.probabilities[:, one] - self.probabilities[:, other]
        probabilities[1, :, one] += (rest[1] * widening - rest[0])[:, None] * gap
        probabilities[1, :, other] -= (part[1] * widening - part[0])[:, None] * gap
        both = self.shares[:, one] + self.shares[:, other]
        shares[1, :, one], shares[1, :, other] = both * part[1], both * rest[1]

        logs, log_shares = np.log(np.maximum(probabilities, TINY)), np.log(shares)
        joint = (logs.reshape(-1, self._layout.width) @ self._chosen.T).reshape(*shares.shape, -1)
        joint += log_shares[..., None]
        top = joint.max(axis=2, keepdims=True)
        joint = np.exp(joint - top)
        total = joint.sum(axis=2, keepdims=True)
        before, after = (
            (np.log(total) + top)[:, :, 0] @ self._counts
            + (logs * (self._prior.answers - 1)).sum(axis=(2, 3))
            + log_shares @ (self._prior.members - 1)
        )
        after += len(self._layout.free) * np.log(widening) - np.log(narrowing)
        taken = (before - after < rng.exponential(size=chains)) & (probabilities[1] > 0).all(axis=(1, 2))
        kept = taken.astype(int), np.arange(chains)
        self.probabilities, self.shares = probabilities[kept], shares[kept]
        return joint[kept] / total[kept]
