"""Run viral_kinetics.stan on a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from stanward_core.cards.borrowing import Borrowing
from stanward_core.errors import InferenceError
from stanward_core.families.viral_kinetics.coordinates import (
    Modes,
    choose_maps,
    divide_into_modes,
    start_values,
)
from stanward_core.families.viral_kinetics.curves import Cohort
from stanward_core.families.viral_kinetics.parameters import TRAITS, Layout
from stanward_core.families.viral_kinetics.pilot import run_pilot
from stanward_core.inference.diagnostics import Posterior
from stanward_core.inference.engine import Draws, Engine, Nuts
from stanward_core.inference.sampling import sample_until_converged
from stanward_core.options import Sampler
from stanward_core.priors import Prior, stan_priors
from stanward_core.results import Diagnostics

PROGRAM = "viral_kinetics"
_LEAST_SIGMA = 0.03


@dataclass(frozen=True)
class Problem:
    """A posterior to be sampled. Everyone in the cohort has a positive swab."""

    layout: Layout
    cohort: Cohort
    priors: Mapping[str, Prior]
    borrowing: Borrowing

    def sample(self, sampler: Sampler, engine: Engine) -> tuple[Posterior, Diagnostics]:
        engine.progress("finding start values")
        data, nuts, modes = self.prepare(sampler)
        return sample_until_converged(
            engine, PROGRAM, data, nuts, sampler, lambda draws: self.read(draws, modes, sampler.seed)
        )

    def prepare(self, sampler: Sampler) -> tuple[dict[str, Any], Nuts, Modes]:
        pilot = run_pilot(self.layout, self.cohort, sampler.seed)
        if pilot.sigma < _LEAST_SIGMA and "sigma" not in self.priors:
            raise InferenceError(
                "The swabs lie on straight lines with next to no noise, which no assay gives, and the "
                "sampler cannot follow. If they are truly measured, give a prior for sigma."
            )
        modes = divide_into_modes(pilot, self.cohort.first_positive)
        maps, z = choose_maps(pilot, modes)
        nuts = Nuts(
            start_values(pilot, modes, z, sampler.chains, sampler.seed),
            warmup=170,
            draws=750,
            # The kink at the peak costs accuracy in proportion to the step, so small steps pay poorly.
            adapt_delta=0.7,
            max_treedepth=8,
            step_size=0.15,
            windows=(20, 100, 50),
        )
        return (
            self._model_data(modes) | self._positive_data(modes) | self._negative_data(modes) | maps,
            nuts,
            modes,
        )

    def read(self, draws: Draws, modes: Modes, seed: int) -> Posterior:
        drawn = draws.variables
        population = self.layout.with_derived(self.layout.named(drawn["population"]))
        if not len(self.cohort):
            return Posterior(population)
        # Each draw has a curve for every mode. One of a person's, picked by its weight, is their draw.
        rng, lone = np.random.default_rng(seed), modes.lone
        picked = np.zeros((*population["sigma"].shape, len(self.cohort)), dtype=int)
        picked[..., modes.person[:lone]] = np.arange(lone)
        for first, stop in pairwise(modes.firsts[lone:]):
            log_weight = drawn["mode_log_weight"][..., first - lone : stop - lone]
            picked[..., modes.person[first]] = first + (
                log_weight + rng.gumbel(size=log_weight.shape)
            ).argmax(axis=-1)
        peak_time, rise, depth, decline = (
            np.take_along_axis(drawn[name], picked, axis=-1)
            for name in ("peak_time", "rise", "depth", "decline")
        )
        onset, peak = self.cohort.first_positive + peak_time - rise, self.layout.lod - depth
        return Posterior(population, {"onset": onset, "rise": rise, "peak": peak, "decline": decline})

    def _model_data(self, modes: Modes) -> dict[str, Any]:
        layout, borrowed = self.layout, self.borrowing.names
        priors = layout.default_priors() | dict(self.priors)
        terms = [layout.terms(trait, self.cohort.covariates[modes.person]) for trait in range(3)]
        return {
            "n_people": len(self.cohort),
            "n_modes": len(modes.person),
            "n_lone": modes.lone,
            "mode_person": modes.person + 1,
            "first_mode": modes.firsts[modes.lone :] + 1,
            "mode_end": modes.end,
            "mode_blur": modes.blur,
            "lod": layout.lod,
            "onset_mean": layout.onset[0] - self.cohort.first_positive[modes.person],
            "onset_sd": layout.onset[1],
            "correlated": int(layout.correlated),
            "n_terms": [matrix.shape[1] for matrix in terms],
            **{f"{trait}_terms": matrix for trait, matrix in zip(TRAITS, terms, strict=True)},
            "n_population": len(layout.names),
            **stan_priors([None if name in borrowed else priors[name] for name in layout.names]),
            "borrowed": [layout.names.index(name) + 1 for name in borrowed],
            **self.borrowing.stan_data(),
        }

    def _positive_data(self, modes: Modes) -> dict[str, Any]:
        before, after, ends = [np.zeros((5, 0))], [np.zeros((5, 0))], [np.zeros(0)]
        first_split, squares = [1], 0.0
        for person in range(len(self.cohort)):
            swabs = self.cohort.of(person)
            time = swabs.time[swabs.positive] - self.cohort.first_positive[person]
            depth = self.layout.lod - swabs.ct[swabs.positive]
            terms, zero = np.stack([np.ones_like(time), time, time**2, depth, time * depth]), np.zeros((5, 1))
            before.append(np.hstack([zero, terms.cumsum(axis=1)]))
            after.append(np.hstack([terms[:, ::-1].cumsum(axis=1)[:, ::-1], zero]))
            ends.append(np.append(time, np.inf))
            first_split.append(first_split[-1] + len(time) + 1)
            squares += float(depth @ depth)
        return {
            "n_positives": int(self.cohort.swabs.positive.sum()),
            "first_split": np.array(first_split)[modes.person],
            "split_end": np.concatenate(ends),
            "before": np.hstack(before),
            "after": np.hstack(after),
            "depth_squares": squares,
        }

    def _negative_data(self, modes: Modes) -> dict[str, Any]:
        cohort, swabs = self.cohort, self.cohort.swabs
        each = [
            cohort.starts[person] + np.flatnonzero(~cohort.of(person).positive) for person in modes.person
        ]
        rows, counts = np.concatenate([np.zeros(0, dtype=int), *each]), [len(own) for own in each]
        return {
            "n_negatives": len(rows),
            "first_negative": np.cumsum([1, *counts]),
            "negative_mode": np.repeat(np.arange(len(each)), counts) + 1,
            "negative_time": swabs.time[rows] - self.cohort.first_positive[cohort.person[rows]],
            "negative_depth": self.layout.lod - swabs.limit[rows],
        }
