"""Sums and samples under importance weights."""

import numpy as np

from stanward_core.arrays import Floats, Ints


def resample(weight: Floats, size: int) -> Ints:
    """Systematic resampling, which loses the least of an importance sample. The picks are in order."""
    total = weight.cumsum()
    return np.searchsorted(total, (np.arange(size) + 0.5) * total[-1] / size)


def log_sum_exp(values: Floats, axis: int = -1) -> Floats:
    """SciPy's takes five times as long, which was most of the time of LOO."""
    largest = np.nan_to_num(values.max(axis=axis, keepdims=True), posinf=0, neginf=0)
    shifted = values - largest
    with np.errstate(divide="ignore"):
        return np.log(np.exp(shifted, out=shifted).sum(axis=axis)) + largest.squeeze(axis)
