"""The model's parameters and likelihood, for many sets of parameters at once: EM starts, or draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.patterns import Layout, Patterns

# Stands for a probability of 0, whose logarithm would turn the matrix products into NaN.
TINY = 1e-30


@dataclass(frozen=True)
class Mixture:
    probabilities: Floats
    """(set, class, category): the chance of each answer."""
    coefficients: Floats
    """(set, class, term): of the classes' log shares. Only differences between classes matter."""

    def __len__(self) -> int:
        return len(self.probabilities)

    def __getitem__(self, sets: np.ndarray | slice) -> "Mixture":
        return Mixture(self.probabilities[sets], self.coefficients[sets])

    @staticmethod
    def joined(parts: Sequence["Mixture"]) -> "Mixture":
        probabilities = np.concatenate([part.probabilities for part in parts])
        return Mixture(probabilities, np.concatenate([part.coefficients for part in parts]))

    @property
    def classes(self) -> int:
        return self.probabilities.shape[1]

    @property
    def typical_shares(self) -> Floats:
        """(set, class): the shares where every covariate is at its centre."""
        return np.exp(_log_normalise(self.coefficients[..., 0]))

    def log_shares(self, covariates: Floats) -> Floats:
        """(set, class, pattern). Without covariates, one pattern stands for all."""
        if covariates.shape[1] == 1:
            return _log_normalise(self.coefficients)
        return _log_normalise(_product(self.coefficients, covariates.T))

    def shares(self, patterns: Patterns) -> Floats:
        """(set, class): averaged over the patients."""
        if patterns.terms == 1:
            return self.typical_shares
        total = sum(
            np.exp(self.log_shares(patterns.covariates[block])) @ patterns.counts[block]
            for block, _ in patterns.blocks(len(self) * self.classes)
        )
        return total / patterns.counts.sum()

    def reorder(self, order: Ints) -> "Mixture":
        """`order[set, class]` is the old class that gets each number. One row serves all sets."""
        sets = np.arange(len(self))[:, None]
        return Mixture(self.probabilities[sets, order], self.coefficients[sets, order])

    def to_vectors(self, layout: Layout) -> Floats:
        """(set, parameter), unbounded: each class's log-odds, then coefficients against the first class."""
        parts = layout.log_odds(self.probabilities), self.coefficients[:, 1:] - self.coefficients[:, :1]
        return np.hstack([part.reshape(len(self), -1) for part in parts])

    @staticmethod
    def from_vectors(vectors: Floats, layout: Layout, classes: int, terms: int) -> "Mixture":
        sets, split = len(vectors), classes * len(layout.free)
        odds = np.ones((sets, classes, layout.width))
        odds[..., layout.free] = np.exp(vectors[:, :split].clip(-60, 60)).reshape(sets, classes, -1)
        coefficients = np.zeros((sets, classes, terms))
        coefficients[:, 1:] = vectors[:, split:].reshape(sets, classes - 1, terms)
        return Mixture(layout.normalise(odds), coefficients)


@dataclass(frozen=True)
class Tally:
    """EM's expected counts."""

    log_likelihood: Floats
    """(set,)"""
    answers: Floats
    """(set, class, category): patients in the class who gave the answer."""
    members: Floats
    """(set, class): patients in the class."""
    surplus: Floats
    """(set, class, term): the gradient of the log-likelihood in the coefficients."""


@dataclass(frozen=True)
class Block:
    """Bayes' rule on a run of patterns."""

    patterns: slice
    chosen: Floats
    log_shares: Floats
    membership: Floats
    """(set, class, pattern)"""
    log_likelihood: Floats
    """(set, pattern)"""


def classify(mixture: Mixture, patterns: Patterns) -> Iterator[Block]:
    logs = np.log(np.maximum(mixture.probabilities, TINY))
    for block, chosen in patterns.blocks(len(mixture) * mixture.classes):
        log_shares = mixture.log_shares(patterns.covariates[block])
        joint = _product(logs, chosen.T)
        joint += log_shares
        top = joint.max(axis=1, keepdims=True)
        joint -= top
        np.exp(joint, out=joint)
        total = joint.sum(axis=1, keepdims=True)
        joint /= total
        yield Block(block, chosen, log_shares, joint, (np.log(total) + top)[:, 0])


def tally(mixture: Mixture, patterns: Patterns) -> Tally:
    log_likelihood = np.zeros(len(mixture))
    answers = np.zeros(mixture.probabilities.shape)
    held, expected = np.zeros((2, *mixture.coefficients.shape))
    for block in classify(mixture, patterns):
        counts = patterns.counts[block.patterns]
        weighted = patterns.covariates[block.patterns] * counts[:, None]
        log_likelihood += block.log_likelihood @ counts
        answers += _product(block.membership, block.chosen * counts[:, None])
        held += _product(block.membership, weighted)
        shares = np.exp(block.log_shares)
        expected += shares * counts.sum() if patterns.terms == 1 else _product(shares, weighted)
    return Tally(log_likelihood, answers, held[..., 0], held - expected)


def membership(mixture: Mixture, patterns: Patterns) -> Floats:
    """(pattern, class): averaged over the sets."""
    return np.vstack([block.membership.mean(axis=0).T for block in classify(mixture, patterns)])


def log_likelihoods(mixture: Mixture, patterns: Patterns) -> Floats:
    """(set, pattern): of one patient with the pattern."""
    return np.hstack([block.log_likelihood for block in classify(mixture, patterns)])


def _product(stacked: Floats, matrix: Floats) -> Floats:
    """One matrix product for all sets and classes, where `@` would make one per set."""
    return (stacked.reshape(-1, stacked.shape[-1]) @ matrix).reshape(*stacked.shape[:-1], -1)


def _log_normalise(logs: Floats) -> Floats:
    """Across classes. SciPy's log_softmax takes longer to check its input than an EM step takes."""
    logs = logs - logs.max(axis=1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))
