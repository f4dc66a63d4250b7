"""Whether a study can tell a model's parameters apart."""

import math

import numpy as np

from stanward_core.families.subtypes.patterns import Layout, Patterns

_PATIENTS_PER_CLASS = 5
# Tables with more cells than this identify every number of classes that a request may ask for.
_LARGEST_TABLE = 1024


def count_parameters(layout: Layout, classes: int, terms: int = 1) -> int:
    return classes * len(layout.free) + (classes - 1) * terms


def why_unidentified(patterns: Patterns, classes: int) -> str | None:
    """The reason, if there is one."""
    if classes == 1:
        return None
    sizes = patterns.layout.sizes.tolist()
    parameters = count_parameters(patterns.layout, classes)
    if parameters > (free := math.prod(sizes) - 1):
        return (
            f"A model of {classes} classes cannot be identified: it has {parameters} parameters, "
            f"and the answers to {len(sizes)} items have only {free} degrees of freedom."
        )
    if not _has_full_rank([min(size, classes) for size in sizes], classes):
        return (
            f"A model of {classes} classes cannot be identified from these {len(sizes)} items: "
            "different values of its parameters give every response pattern the same probability."
        )
    if (patients := patterns.counts.sum()) < _PATIENTS_PER_CLASS * classes:
        return (
            f"A model of {classes} classes cannot be identified: it has {parameters} parameters, and "
            f"{patients:.4g} patients are fewer than {_PATIENTS_PER_CLASS} to a class."
        )
    return None


def _has_full_rank(sizes: list[int], classes: int) -> bool:
    """Goodman's (1974) test: the Jacobian of the patterns' probabilities, at an arbitrary point.

    Categories beyond the number of classes do not change its answer, so callers leave them out.
    """
    if math.prod(sizes) > _LARGEST_TABLE:
        return True
    layout = Layout(sizes)
    chosen = np.indices(sizes).reshape(len(sizes), -1).T + layout.first
    probabilities = layout.normalise(np.random.default_rng(0).uniform(0.05, 1, (classes, layout.width)))
    # A class's slopes in its share and log-odds span its likelihood times 1 and times each free indicator.
    indicators = (chosen[:, layout.item] == np.arange(layout.width))[:, layout.free]
    spanning = np.column_stack([np.ones(len(chosen)), indicators])
    jacobian = np.hstack([row[chosen].prod(axis=1)[:, None] * spanning for row in probabilities])
    return bool(np.linalg.matrix_rank(jacobian) == jacobian.shape[1])
