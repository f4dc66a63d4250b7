"""A person's curve given their swabs, by adaptive importance sampling across the population's draws.

Log rise, log decline and the peak's timing come from a mixture that adapts to the person. The peak's level
is then drawn from its exact normal given the positives. Everyone gets the same quasi-random numbers, so an
answer depends on the person's own swabs and the seed, and on nothing else.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.errors import InferenceError
from stanward_core.families.viral_kinetics.curves import (
    LARGEST_LOG,
    LOG_ROOT_2PI,
    Assay,
    Curves,
    PersonPrior,
    Swabs,
    log_share_above,
    score_above,
)
from stanward_core.families.viral_kinetics.noise import DRAWS, Noise, noise
from stanward_core.families.viral_kinetics.proposal import Proposal, timing_unit
from stanward_core.inference.weights import log_sum_exp

ENOUGH = 2000
TOO_FEW = 200
"""Effective particles: the number aimed for, and the number below which no answer is given."""
_MOST_BATCHES = 256
_MOST_ADAPTATIONS = 25
_EXPLORATIONS = 2
_PRIOR_SHARE = 0.125


@dataclass(frozen=True)
class Particles:
    """Particle m belongs to population draw m % DRAWS."""

    values: Floats
    """Log rise, log decline, timing, onset, peak, and the peak's normal score given the positives."""
    log_weight: Floats
    lod: float

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        values = np.concatenate([part.values for part in parts], axis=1)
        return cls(values, np.concatenate([part.log_weight for part in parts]), parts[0].lod)

    @cached_property
    def weight(self) -> Floats:
        weight = np.exp(self.log_weight - self.log_weight.max())
        return weight / weight.sum()

    @property
    def effective(self) -> float:
        return float(1 / (self.weight @ self.weight))

    @cached_property
    def curves(self) -> Curves:
        log_rise, log_decline, _, onset, peak, _ = self.values
        return Curves(onset, np.exp(log_rise), peak, np.exp(log_decline), self.lod)


class Person:
    """Someone with at least one swab."""

    def __init__(self, swabs: Swabs, prior: PersonPrior) -> None:
        self.positives, self.negatives, self.lod = swabs[swabs.positive], swabs[~swabs.positive], prior.lod
        days = np.unique((self.positives if len(self.positives) else swabs).time)
        self._stretch_ends = np.unique([*days[:2], days[-1]])
        self._proposal = Proposal.wide(prior, self._stretch_ends - days[0])
        self._adaptations = 0

    def condition(self, prior: PersonPrior, seed: int, offset: Floats | float = 0) -> Particles:
        """`offset` is added to the log weight of each population draw."""
        self.adapt(prior, seed)
        done = ENOUGH // DRAWS + 2
        particles = self.batches(prior, seed, range(done), offset)
        while particles.effective < ENOUGH and done < _MOST_BATCHES:
            wanted = min(int(done * ENOUGH / particles.effective) + 1, 4 * done, _MOST_BATCHES)
            particles = Particles.join([particles, self.batches(prior, seed, range(done, wanted), offset)])
            done = wanted
        if not particles.effective >= TOO_FEW:
            raise InferenceError(
                "One person's swabs are too unlike those of the fitted people to give a reliable curve."
            )
        return particles

    def adapt(self, prior: PersonPrior, seed: int) -> Particles:
        """Improve the proposal until that no longer pays, and return the last batch."""
        before = 0.0
        for _ in range(_MOST_ADAPTATIONS):
            batch = self._sample(prior, noise(seed, _MOST_BATCHES + self._adaptations))
            self._adaptations += 1
            exploring = self._adaptations <= _EXPLORATIONS and batch.effective < 0.2 * DRAWS
            stretch = np.searchsorted(self._stretch_ends, batch.curves.peak_day)
            self._proposal = self._proposal.refitted(batch.values[:3], batch.log_weight, stretch, exploring)
            settled = batch.effective > 0.15 * DRAWS or 0.05 * DRAWS < batch.effective < 1.2 * before
            if settled and not exploring:
                break
            before = batch.effective
        return batch

    def batches(self, prior: PersonPrior, seed: int, numbers: range, offset: Floats | float = 0) -> Particles:
        return Particles.join([self._sample(prior, noise(seed, number), offset) for number in numbers])

    def log_marginal(self, prior: PersonPrior, seed: int, every: int = 1) -> Floats:
        """The log density of the swabs under each population draw, or under one in `every`."""
        level = self.condition(prior, seed).log_weight
        shape = log_sum_exp(
            self._sample(prior[::every], noise(seed, 0, 64).for_every_draw()).log_weight, axis=0
        )
        # A few particles that all draws share get the draws' ratios right, and the many set the level.
        return shape - log_sum_exp(shape) + np.log(len(shape)) + log_sum_exp(level) - np.log(len(level))

    def _sample(self, prior: PersonPrior, noise: Noise, offset: Floats | float = 0) -> Particles:
        particles = self.propose(prior, noise)
        log_weight = offset + particles.log_weight + self.log_negatives(prior, particles)
        return Particles(particles.values, log_weight, self.lod)

    def log_negatives(self, prior: PersonPrior, particles: Particles) -> Floats:
        negatives = self.negatives[(..., *[None] * particles.log_weight.ndim)]
        return prior.assay.log_negative(negatives.limit, particles.curves.expected(negatives.time)).sum(
            axis=0
        )

    def propose(self, prior: PersonPrior, noise: Noise) -> Particles:
        """Weighted by the positive swabs alone."""
        mean, factor, anchor = prior.mean, prior.factor, self._stretch_ends[0]
        # A share comes from the prior, which bounds the weights.
        from_prior = noise.choice < _PRIOR_SHARE
        adapted = self._proposal.draw((noise.choice - _PRIOR_SHARE) / (1 - _PRIOR_SHARE), noise.student)
        rise_z = np.where(from_prior, noise.normal[0], (adapted[0] - mean[0]) / factor[0, 0])
        decline_mean = mean[1] + factor[1, 0] * rise_z
        decline_z = np.where(from_prior, noise.normal[1], (adapted[1] - decline_mean) / factor[1, 1])
        logs = np.stack([mean[0] + factor[0, 0] * rise_z, decline_mean + factor[1, 1] * decline_z])
        logs = logs.clip(-LARGEST_LOG, LARGEST_LOG)
        rise, decline = np.exp(logs)
        onset = np.where(
            from_prior,
            prior.onset_mean + prior.onset_sd * noise.normal[2],
            anchor + adapted[2] * timing_unit(adapted[2], rise) - rise,
        )
        lead = onset + rise - anchor
        unit = timing_unit(lead, rise)
        points = np.concatenate([logs, [lead / unit]])

        squares = rise_z**2 + decline_z**2 + ((onset - prior.onset_mean) / prior.onset_sd) ** 2
        log_prior = (
            np.log(unit / (factor[0, 0] * factor[1, 1] * prior.onset_sd)) - squares / 2 - 3 * LOG_ROOT_2PI
        )
        mixture = _PRIOR_SHARE * np.exp(log_prior) + (1 - _PRIOR_SHARE) * self._proposal.density(points)
        depth_mean = self.lod - mean[2] - factor[2, 0] * rise_z - factor[2, 1] * decline_z
        depth, score, log_positives = self._draw_depth(
            onset + rise, rise, decline, depth_mean, factor[2, 2], prior.assay, noise.depth
        )
        log_weight = log_prior - np.log(mixture + 1e-300) + log_positives
        return Particles(np.concatenate([points, [onset, self.lod - depth, score]]), log_weight, self.lod)

    def _draw_depth(
        self,
        peak_day: Floats,
        rise: Floats,
        decline: Floats,
        mean: Floats,
        sd: Floats,
        assay: Assay,
        z: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        """The peak's distance below the limit, its normal score, and the positives' density without it."""
        positives = self.positives[(..., *[None] * rise.ndim)]
        since_peak = positives.time - peak_day
        share = np.minimum(since_peak, 0) / rise + 1
        seen = np.maximum(since_peak, 0) * decline + (self.lod - positives.ct)
        precision = np.einsum("j...,j...->...", share, share) / assay.sigma**2 + sd**-2
        centre = (np.einsum("j...,j...->...", share, seen) / assay.sigma**2 + mean / sd**2) / precision
        seen -= share * centre
        root = np.sqrt(precision)
        log_density = assay.log_positive(np.einsum("j...,j...->...", seen, seen), len(positives))
        log_density -= ((centre - mean) / sd) ** 2 / 2 + np.log(sd * root)
        log_density += log_share_above(-centre * root) - log_share_above(-mean / sd)
        score = score_above(-centre * root, z)
        return np.maximum(centre + score / root, 1e-12), score, log_density
