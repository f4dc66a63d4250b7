"""Tell copied rows from repeated measurements that happen to agree.

Copies look like measurements with no noise, so a fit would shrink sigma towards 0. No single tie shows which
it is. But the repeats that differ show how often honest ones tie, and ties far beyond that are copies.
"""

import numpy as np

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.visits.visits import Visits

COPY = "copy of another row's patient, time and outcome"
_SLACK = 5  # Where some patients are steadier than others, ties are several times what one bell curve gives.


def find_copies(visits: Visits, outcome: Floats, *, by_patient: bool, censored: Flags) -> Flags:
    """`outcome` is NaN where a row has none. `censored` outcomes, such as those at a limit, tie by nature.

    A forecast judges `by_patient`, so that it does not depend on the others in its request.
    """
    copies, rows = np.zeros(len(outcome), dtype=bool), np.flatnonzero(~np.isnan(outcome))
    is_first = _changes(visits.patient[rows]) | _changes(visits.time[rows])
    if is_first.all():
        return copies
    visit = is_first.cumsum()
    rows = rows[np.lexsort((censored[rows], outcome[rows], visit))]
    is_tie = ~(is_first | _changes(outcome[rows]) | _changes(censored[rows]))
    group = visits.patient[rows] * by_patient
    for each in np.flatnonzero(np.bincount(group, is_tie) > 1):
        own = slice(*np.searchsorted(group, [each, each + 1]))
        copies[rows[own]] = _copies(
            visit[own] - visit[own][0], outcome[rows[own]], censored[rows[own]], is_tie[own]
        )
    return copies


def _copies(visit: Ints, outcome: Floats, censored: Flags, is_tie: Flags) -> Flags:
    """For rows sorted by visit and outcome. A tie equals the row before it."""
    first = np.flatnonzero(~is_tie)
    counts = np.diff(first, append=len(is_tie))
    times_over = np.gcd.reduce(counts)
    if times_over > 1 and (~censored[first]).sum() > 1:
        # The whole table is there several times.
        kept = np.arange(len(is_tie)) % times_over == 0
        copies = ~kept
        copies[kept] = _copies(visit[kept], outcome[kept], censored[kept], is_tie[kept])
        return copies

    copies = np.zeros_like(is_tie)
    first, counts = first[~censored[first]], counts[~censored[first]]
    tied_pairs = (counts * (counts - 1) // 2).sum()
    if tied_pairs <= 1:
        return copies
    expected = _honest_ties(visit[first], outcome[first], counts)
    visits = len(np.unique(visit[first]))
    # One visit's pairs share their measurements, so their count varies more than a Poisson one.
    if tied_pairs <= 1 + _SLACK * expected + 3 * np.sqrt(expected * counts.sum() / visits):
        return copies

    # Dropping the honest ties too would overstate the noise, so their number stays. Copies swell a visit.
    honest = _honest_ties(visit[first], outcome[first], np.ones_like(counts))
    ties = np.flatnonzero(is_tie)
    ties = ties[np.argsort(np.bincount(visit)[visit[ties]], kind="stable")]
    copies[ties[~censored[ties]][int(honest) :]] = True
    # Censored rows are taken to be copied as often as the others. If that explains their ties, all go.
    as_many, ties = copies.sum() / (~censored).sum() * censored.sum(), ties[censored[ties]][::-1]
    copies[ties if len(ties) <= 1.25 * as_many + 3 * np.sqrt(as_many) else ties[: round(as_many)]] = True
    return copies


def _honest_ties(visit: Ints, outcome: Floats, counts: Ints) -> float:
    """How many pairs of one visit's measurements should tie, given its distinct outcomes and their counts.

    The pairs that are 0, 1 and 2 steps of the scale apart lie on a bell curve, which the last two fix.
    The step is the commonest difference: in value, or in rank for an uneven scale such as a score's log.
    """
    lower = [np.flatnonzero(visit[lag:] == visit[:-lag]) for lag in (1, 2)]
    low, high = np.concatenate(lower), np.concatenate([lower[0] + 1, lower[1] + 2])
    if not len(low):
        return 0
    pairs, estimates = counts[low] * counts[high], []
    for scale in (outcome, np.unique(outcome, return_inverse=True)[1]):
        apart = scale[high] - scale[low]
        sizes, size = np.unique((apart / apart.max()).round(9), return_inverse=True)
        found = np.bincount(size, pairs)
        one, two = found.max(), found[np.isclose(sizes, 2 * sizes[found.argmax()])].sum()
        # Where all are one step apart, the more of them there are, the narrower the bell may be.
        estimates.append(one / 2 * np.cbrt(one / (two + 1) if len(sizes) > 1 else one**3))
    return max(estimates)


def _changes(values: np.ndarray) -> Flags:
    return np.append(True, values[1:] != values[:-1])[: len(values)]
