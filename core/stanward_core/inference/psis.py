"""Pareto-smoothed importance sampling (Vehtari et al., 2024), for many sets of weights at once.

ArviZ smooths one set at a time, and fails on equal weights. A test holds the two together.
"""

import numpy as np
from scipy.special import softmax

from stanward_core.arrays import Floats
from stanward_core.inference.weights import log_sum_exp


def smooth(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Normalised log weights and Pareto k, for log ratios shaped (set, draw)."""
    draws = log_ratios.shape[1]
    size = int(np.ceil(min(draws / 5, 3 * np.sqrt(draws))))
    log_weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    pareto_k = np.full(len(log_ratios), np.inf)
    if size >= 5:
        top = np.argpartition(log_weights, -size - 1, axis=1)[:, -size - 1 :]
        top = np.take_along_axis(top, np.take_along_axis(log_weights, top, axis=1).argsort(axis=1), axis=1)
        largest = np.take_along_axis(log_weights, top, axis=1)
        cutoff = np.exp(largest[:, :1])
        with np.errstate(all="ignore"):
            shape, scale = _fit_pareto(np.exp(largest[:, 1:]) - cutoff)
            quantiles = scale * np.expm1(-shape * np.log1p(-(np.arange(size) + 0.5) / size)) / shape
            smoothed = np.log(cutoff + quantiles).clip(max=0)
        fitted = np.isfinite(smoothed).all(axis=1)
        np.put_along_axis(
            log_weights, top[:, 1:], np.where(fitted[:, None], smoothed, largest[:, 1:]), axis=1
        )
        # Ties defeat the fit. They are harmless if the largest weights are all alike.
        pareto_k = np.where(fitted, shape[:, 0], np.where(cutoff[:, 0] > 0.1, 0, np.inf))
    return log_weights - log_sum_exp(log_weights)[:, None], pareto_k


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Zhang and Stephens's (2009) estimates for sorted rows, with the shape drawn a little towards 0.5."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    quartile = excess[:, [int(size / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-each[:, None] * excess).mean(axis=1) for each in grid.T])
    rate = (grid * softmax(size * (np.log(-grid / shapes) - shapes - 1), axis=1)).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    return (size * shape + 5) / (size + 10), -shape / rate
