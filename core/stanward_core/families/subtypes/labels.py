"""Giving the classes numbers that mean the same in every draw."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.mixture import TINY, Mixture

_ROUNDS = 10
_FORBIDDEN = -1e12


def relabel(draws: Mixture, pivot: Mixture, groups: Ints) -> Mixture:
    """Undo label switching among the classes of each group.

    Each draw takes the numbering under which it best explains the pivot's patients, with their classes
    known. The mean of the draws then becomes the pivot, until no draw changes.
    """
    shares, probabilities = pivot.typical_shares[0], pivot.probabilities[0]
    for _ in range(_ROUNDS):
        fit = probabilities @ np.log(draws.probabilities + TINY).transpose(0, 2, 1)
        fit += np.log(draws.typical_shares + TINY)[:, None]
        order = np.array([_best_order(each) for each in shares[:, None] * fit + _barrier(groups)])
        if (order == np.arange(draws.classes)).all():
            break
        draws = draws.reorder(order)
        shares, probabilities = draws.typical_shares.mean(axis=0), draws.probabilities.mean(axis=0)
    return draws


def order_by_size(shares: Floats, groups: Ints) -> Ints:
    """Largest first, among the classes of each group."""
    order = np.empty(len(shares), dtype=np.int64)
    order[np.argsort(groups, kind="stable")] = np.lexsort((-shares, groups))
    return order


def order_like(source: Floats, probabilities: Floats, groups: Ints) -> Ints:
    """The numbering that puts the (class, category) probabilities nearest the source's, which may be NaN."""
    return _best_order(_barrier(groups) - np.nansum((source[:, None] - probabilities) ** 2, axis=2))


def _barrier(groups: Ints) -> Floats:
    return np.where(groups[:, None] == groups, 0, _FORBIDDEN)


def _best_order(fit: Floats) -> Ints:
    return linear_sum_assignment(fit, maximize=True)[1]
