"""Cut a person's posterior, by the day of the peak, into pieces that are each nearly normal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.proposal import moments

_MOST_MODES = 4
_LEAST_GAIN = 0.04
"""In nats: how much better two normals must fit than one."""
_FEWEST_PARTICLES = 25
_LEAST_SHARE = 0.002


@dataclass(frozen=True)
class Mode:
    """It takes what peaks before a blurred `end`, of all that the modes before it have left."""

    end: float
    blur: float
    weight: Floats


def find_modes(peak_time: Floats, points: Floats, weight: Floats) -> list[Mode]:
    """For weighted particles, with `points` in the coordinates that should look normal."""
    pieces = [np.argsort(peak_time)]
    cuts: list[tuple[float, float]] = []
    while pieces and len(cuts) + 1 < _MOST_MODES:
        piece = pieces.pop(0)
        if at := _best_cut(points[:, piece], weight[piece]):
            pieces += [piece[:at], piece[at:]]
            cuts.append(_boundary(peak_time, weight, *pieces[-2:]))
    modes, left = [], weight
    for end, blur in sorted(cuts):
        modes.append(Mode(end, blur, left * expit((end - peak_time) / blur)))
        left = left * expit((peak_time - end) / blur)
    return [*modes, Mode(np.inf, 1, left)]


def _best_cut(points: Floats, weight: Floats) -> int | None:
    if weight.sum() < 2 * _LEAST_SHARE:
        return None
    terms = np.vstack([np.ones(len(weight)), points - points.mean(axis=1, keepdims=True)])
    before = np.cumsum(terms[:, None] * (terms * weight), axis=2).T
    squares = np.cumsum(weight**2)
    sides = np.stack([before, before[-1] - before])
    mass = sides[:, :, 0, 0]
    enough = (mass > _LEAST_SHARE) & (
        mass**2 > _FEWEST_PARTICLES * np.stack([squares, squares[-1] - squares])
    )
    candidates = np.flatnonzero(enough.all(axis=0))[::4]
    if not len(candidates):
        return None
    gain = _fit(sides[:, candidates]).sum(axis=0) - _fit(before[-1])
    return int(candidates[gain.argmax()]) + 1 if gain.max() > _LEAST_GAIN * weight.sum() ** 0.5 else None


def _fit(sums: Floats) -> Floats:
    """A piece's part in a mixture's log-likelihood, from its weighted sums of products."""
    mass = sums[..., 0, 0]
    return mass * (np.log(mass) - np.linalg.slogdet(sums / mass[..., None, None] + 1e-9 * np.eye(4))[1] / 2)


def _boundary(peak_time: Floats, weight: Floats, *pieces: np.ndarray) -> tuple[float, float]:
    """A day equally many SDs from both pieces, and a blur that follows their overlap."""
    means, variances = zip(*(moments(peak_time[None, piece], weight[piece]) for piece in pieces), strict=True)
    (early, late), sds = np.ravel(means), np.sqrt(np.ravel(variances)) + 1e-9
    return (early * sds[1] + late * sds[0]) / sds.sum(), max(
        sds.prod() / (late - early + 1e-9), 0.5 * sds.min()
    )
