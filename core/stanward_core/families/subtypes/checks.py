"""Posterior predictive checks: features of the answers that the model was not made to match."""

import numpy as np

from stanward_core.arrays import Ints
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.patterns import MISSING, Codes, Patterns
from stanward_core.families.subtypes.simulate import draw_answers
from stanward_core.family import Check

REPLICATES = 200
_MOST_PATIENTS = 5000


def predictive_checks(draws: Mixture, patterns: Patterns, rng: np.random.Generator) -> list[Check]:
    """Each replicate has the real patients' covariates and missing answers."""
    patients = patterns.take(_patients(patterns, rng))
    observed = _statistics(patients.codes, patterns)
    replicated = []
    for number in range(len(draws)):
        codes = draw_answers(draws[number : number + 1], patterns.layout, patients.covariates, rng)[0]
        replicated.append(_statistics(np.where(patients.codes == MISSING, MISSING, codes), patterns))
    return [
        Check(name, value, np.array([each[name] for each in replicated])) for name, value in observed.items()
    ]


def _patients(patterns: Patterns, rng: np.random.Generator) -> Ints:
    """A pattern per patient; of a large study, for a random sample of its patients."""
    ends = np.cumsum(patterns.counts)
    total = max(2, round(ends[-1]))
    chosen = rng.choice(total, min(total, _MOST_PATIENTS), replace=False)
    return np.searchsorted(ends, (chosen + 0.5) * ends[-1] / total)


def _statistics(codes: Codes, patterns: Patterns) -> dict[str, float]:
    """An item's score runs from 0 for its first category to 1 for its last."""
    answered = codes != MISSING
    scores = np.where(answered, codes, 0) / (patterns.layout.sizes - 1)
    centred = (scores - scores.sum(axis=0) / answered.sum(axis=0).clip(1)) * answered
    centred /= np.linalg.norm(centred, axis=0).clip(1e-9)
    correlations = np.abs(np.triu(centred.T @ centred, 1))
    repeats = Patterns(patterns.layout, codes, np.ones((len(codes), 1)), np.ones(len(codes))).collapse()[0]
    return {
        "distinct response patterns": float(len(repeats)),
        "share with the commonest pattern": float(repeats.counts.max() / len(codes)),
        "share with every answer in its first category": float((codes <= 0).all(axis=1).mean()),
        "SD of the total score": float(scores.sum(axis=1).std()),
        "largest correlation of two items": float(correlations.max()),
        "sum of squared correlations": float((correlations**2).sum()),
    }
