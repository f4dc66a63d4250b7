"""Rank-normalised split R-hat (Vehtari and others, 2021). ArviZ's is too slow for many patients."""

import numpy as np
from scipy.special import ndtri

from stanward_core.arrays import Floats

_AT_ONCE = 32


def rhat(draws: Floats) -> Floats:
    """For draws shaped (parameter, chain, draw). It is NaN where they never move, or are not all finite."""
    parts = [_ranked(draws[start : start + _AT_ONCE]) for start in range(0, len(draws), _AT_ONCE)]
    return np.concatenate(parts)


def _ranked(draws: Floats) -> Floats:
    half = draws.shape[2] // 2
    halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1).reshape(len(draws), -1)
    with np.errstate(all="ignore"):
        folded = abs(halves - np.median(halves, axis=1, keepdims=True))
        scores = _normal_scores(np.vstack([halves, folded])).reshape(2, len(draws), -1, half)
        between, within = scores.mean(axis=3).var(axis=2, ddof=1), scores.var(axis=3, ddof=1).mean(axis=2)
        worst = np.fmax(*np.sqrt(between / within + (half - 1) / half))
    return np.where(np.isfinite(halves).all(axis=1), worst, np.nan)


def _normal_scores(rows: Floats) -> Floats:
    """Equal values share their mean rank."""
    order, size = rows.argsort(axis=1), rows.shape[1]
    ordered = np.take_along_axis(rows, order, axis=1)
    starts = np.flatnonzero(np.diff(ordered, axis=1, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=rows.size)
    by_half_rank = ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(rows.shape)
    each = by_half_rank[2 * (starts % size) + lengths - 1].repeat(lengths)
    np.put_along_axis(scores, order, each.reshape(rows.shape), axis=1)
    return scores
