"""The model of one person: their swabs, their curve, and what the population expects of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from stanward_core.arrays import Flags, Floats, Ints

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
LARGEST_LOG = 30
"""Heavy-tailed priors reach rises and declines that would overflow."""
_FAR_SDS = 7
QUANTITIES = ("onset", "rise", "peak_day", "peak", "decline", "clearance_day", "duration")


@dataclass(frozen=True)
class Swabs:
    """In order of time for each person. A negative swab's `ct` is the limit that it did not reach."""

    time: Floats
    ct: Floats
    limit: Floats

    @cached_property
    def positive(self) -> Flags:
        return self.ct < self.limit

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.time[rows], self.ct[rows], self.limit[rows])

    def __len__(self) -> int:
        return len(self.time)

    def joined(self, other: Self) -> Self:
        time, ct, limit = np.hstack([(self.time, self.ct, self.limit), (other.time, other.ct, other.limit)])
        return type(self)(time, ct, limit)[np.lexsort((limit, ct, time))]


@dataclass(frozen=True)
class Cohort:
    swabs: Swabs
    person: Ints
    covariates: Floats
    """(person, term), counted from the terms' centres."""

    def __len__(self) -> int:
        return len(self.covariates)

    @cached_property
    def starts(self) -> Ints:
        return np.searchsorted(self.person, np.arange(len(self) + 1))

    @cached_property
    def first_positive(self) -> Floats:
        """For a cohort in which everyone has one."""
        positive = self.swabs.positive
        return self.swabs.time[positive][np.searchsorted(self.person[positive], np.arange(len(self)))]

    @property
    def last_swab(self) -> Floats:
        return self.swabs.time[self.starts[1:] - 1]

    def rows(self, person: int) -> slice:
        return slice(self.starts[person], self.starts[person + 1])

    def of(self, person: int) -> Swabs:
        return self.swabs[self.rows(person)]

    def only(self, kept: Flags) -> Self:
        rows = kept[self.person]
        return type(self)(self.swabs[rows], (kept.cumsum() - 1)[self.person[rows]], self.covariates[kept])


@dataclass(frozen=True)
class Curves:
    """Noise-free Ct curves. Both lines run on past `lod`, so far-off swabs are surely negative."""

    onset: Floats
    rise: Floats
    peak: Floats
    decline: Floats
    lod: float

    @cached_property
    def peak_day(self) -> Floats:
        return self.onset + self.rise

    @property
    def clearance_day(self) -> Floats:
        return self.climbs_past(self.lod)

    @property
    def duration(self) -> Floats:
        return self.clearance_day - self.onset

    def climbs_past(self, ct: float) -> Floats:
        """The day that the decline reaches `ct`, or the peak's day for a curve that never fell below it."""
        return self.peak_day + np.maximum(ct - self.peak, 0) / self.decline

    def expected(self, time: Floats) -> Floats:
        since_peak = time - self.peak_day
        fall = (self.peak - self.lod) / self.rise
        return self.peak + np.maximum(since_peak * fall, since_peak * self.decline)

    def shifted(self, shift: Floats) -> Self:
        """With amounts added to log rise, log decline and peak, and the onset kept."""
        longer, faster = np.exp(shift[:2].clip(-LARGEST_LOG, LARGEST_LOG))
        peak = np.minimum(self.peak + shift[2], self.lod)
        return type(self)(self.onset, self.rise * longer, peak, self.decline * faster, self.lod)

    def stacked(self) -> Floats:
        return np.stack([self.onset, self.rise, self.peak, self.decline])

    @classmethod
    def unstack(cls, stacked: Floats, lod: float) -> Self:
        onset, rise, peak, decline = np.asarray(stacked, dtype=float)
        return cls(onset, rise, peak, decline, lod)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(
            self.onset[index], self.rise[index], self.peak[index], self.decline[index], self.lod
        )


@dataclass(frozen=True)
class Assay:
    """Draws of how swabs stray from the curve."""

    sigma: Floats
    false_negative_rate: Floats

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.sigma[index], self.false_negative_rate[index])

    def chance_below(self, ct: Floats | float, expected: Floats) -> Floats:
        return (1 - self.false_negative_rate) * ndtr((ct - expected) / self.sigma)

    def log_negative(self, limit: Floats, expected: Floats) -> Floats:
        return np.log(np.maximum(1 - self.chance_below(limit, expected), 1e-300))

    def log_positive(self, squared_error: Floats, count: int | Ints = 1) -> Floats:
        each = np.log1p(-self.false_negative_rate) - np.log(self.sigma) - LOG_ROOT_2PI
        return count * each - squared_error / (2 * self.sigma**2)

    def log_likelihood(self, swabs: Swabs, expected: Floats) -> Floats:
        """Of each swab. The swabs' arrays must broadcast against `expected`."""
        positive = self.log_positive((swabs.ct - expected) ** 2)
        return np.where(swabs.positive, positive, self.log_negative(swabs.limit, expected))

    def measure(self, expected: Floats, limit: Floats | float, normal: Floats, uniform: Floats) -> Floats:
        """Swabs from the given noise. A negative one reads as the limit."""
        lost = uniform < self.false_negative_rate
        return np.where(lost, limit, np.minimum(expected + self.sigma * normal, limit))


@dataclass(frozen=True)
class PersonPrior:
    """What each population draw expects of a person with given covariates. Draws are the last axis."""

    mean: Floats
    """Of log rise, log decline and peak."""
    factor: Floats
    """Their covariance's lower Cholesky factor. Given the other two, the peak is cut off at `lod`."""
    assay: Assay
    onset_mean: float
    onset_sd: float
    lod: float

    def __getitem__(self, draws: Any) -> Self:
        picked = self.mean[:, draws], self.factor[:, :, draws], self.assay[draws]
        return type(self)(*picked, self.onset_mean, self.onset_sd, self.lod)

    def log_density(self, traits: Floats) -> Floats:
        """Of log rise, log decline and peak, up to a constant."""
        mean, factor = self.mean, self.factor
        rise = (traits[0] - mean[0]) / factor[0, 0]
        decline = (traits[1] - mean[1] - factor[1, 0] * rise) / factor[1, 1]
        centre = mean[2] + factor[2, 0] * rise + factor[2, 1] * decline
        squares = rise**2 + decline**2 + ((traits[2] - centre) / factor[2, 2]) ** 2
        below_limit = log_share_above((centre - self.lod) / factor[2, 2])
        return -squares / 2 - np.log(factor[0, 0] * factor[1, 1] * factor[2, 2]) - below_limit

    def people(self, normal: Floats) -> Curves:
        """The curves that four standard normals give. Each of the four broadcasts against the draws."""
        log_rise, log_decline, peak = (
            mean + row[0] * normal[0] + (row[1] * normal[1] if index else 0)
            for index, (mean, row) in enumerate(zip(self.mean, self.factor, strict=True))
        )
        peak = peak - self.factor[2, 2] * score_above((peak - self.lod) / self.factor[2, 2], normal[2])
        rise, decline = (np.exp(log.clip(-LARGEST_LOG, LARGEST_LOG)) for log in (log_rise, log_decline))
        onset = np.broadcast_to(self.onset_mean + self.onset_sd * normal[3], rise.shape)
        return Curves(onset, rise, np.minimum(peak, self.lod), decline, self.lod)


def score_above(floor: Floats, normal: Floats) -> Floats:
    """Standard normals, moved to the same quantiles of the part above `floor`."""
    score, near = np.broadcast_to(normal, floor.shape).copy(), floor > -_FAR_SDS
    score[near] = -ndtri_exp(log_ndtr(-score[near]) + log_ndtr(-floor[near]))
    return score


def log_share_above(floor: Floats) -> Floats:
    share, near = np.zeros(floor.shape), floor > -_FAR_SDS
    share[near] = log_ndtr(-floor[near])
    return share
