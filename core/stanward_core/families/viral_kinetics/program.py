"""Run viral_kinetics.stan on a cohort."""

from itertools import pairwise
from typing import Any

import numpy as np

from stanward_core.families.viral_kinetics.coordinates import (
    Modes,
    choose_maps,
    divide_into_modes,
    start_values,
)
from stanward_core.families.viral_kinetics.parameters import TRAITS
from stanward_core.families.viral_kinetics.pilot import Pilot
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.inference.diagnostics import Posterior
from stanward_core.inference.engine import Draws, Nuts
from stanward_core.options import Sampler
from stanward_core.priors import stan_priors

NAME = "viral_kinetics"


def prepare(problem: Problem, pilot: Pilot, sampler: Sampler) -> tuple[dict[str, Any], Nuts, Modes]:
    modes = divide_into_modes(pilot, problem.cohort.first_positive)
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
        _model_data(problem, modes) | _positive_data(problem, modes) | _negative_data(problem, modes) | maps,
        nuts,
        modes,
    )


def read(problem: Problem, draws: Draws, modes: Modes, seed: int) -> Posterior:
    drawn = draws.variables
    population = problem.layout.with_derived(problem.layout.named(drawn["population"]))
    if not len(problem.cohort):
        return Posterior(population)
    # Each draw has a curve for every mode. One of a person's, picked by its weight, is their draw.
    rng, lone = np.random.default_rng(seed), modes.lone
    picked = np.zeros((*population["sigma"].shape, len(problem.cohort)), dtype=int)
    picked[..., modes.person[:lone]] = np.arange(lone)
    for first, stop in pairwise(modes.firsts[lone:]):
        log_weight = drawn["mode_log_weight"][..., first - lone : stop - lone]
        picked[..., modes.person[first]] = first + (log_weight + rng.gumbel(size=log_weight.shape)).argmax(
            axis=-1
        )
    peak_time, rise, depth, decline = (
        np.take_along_axis(drawn[name], picked, axis=-1) for name in ("peak_time", "rise", "depth", "decline")
    )
    onset, peak = problem.cohort.first_positive + peak_time - rise, problem.layout.lod - depth
    return Posterior(population, {"onset": onset, "rise": rise, "peak": peak, "decline": decline})


def _model_data(problem: Problem, modes: Modes) -> dict[str, Any]:
    layout = problem.layout
    terms = [layout.terms(trait, problem.cohort.covariates[modes.person]) for trait in range(3)]
    return {
        "n_people": len(problem.cohort),
        "n_modes": len(modes.person),
        "n_lone": modes.lone,
        "mode_person": modes.person + 1,
        "first_mode": modes.firsts[modes.lone :] + 1,
        "mode_end": modes.end,
        "mode_blur": modes.blur,
        "lod": layout.lod,
        "onset_mean": layout.onset[0] - problem.cohort.first_positive[modes.person],
        "onset_sd": layout.onset[1],
        "correlated": int(layout.correlated),
        "n_terms": [matrix.shape[1] for matrix in terms],
        **{f"{trait}_terms": matrix for trait, matrix in zip(TRAITS, terms, strict=True)},
        "n_population": len(layout.names),
        **stan_priors(problem.named_priors),
        "borrowed": [place + 1 for place in problem.borrowed],
        **problem.borrowing.stan_data(),
    }


def _positive_data(problem: Problem, modes: Modes) -> dict[str, Any]:
    before, after, ends = [np.zeros((5, 0))], [np.zeros((5, 0))], [np.zeros(0)]
    first_split, squares = [1], 0.0
    for person in range(len(problem.cohort)):
        swabs = problem.cohort.of(person)
        time = swabs.time[swabs.positive] - problem.cohort.first_positive[person]
        depth = problem.layout.lod - swabs.ct[swabs.positive]
        terms, zero = np.stack([np.ones_like(time), time, time**2, depth, time * depth]), np.zeros((5, 1))
        before.append(np.hstack([zero, terms.cumsum(axis=1)]))
        after.append(np.hstack([terms[:, ::-1].cumsum(axis=1)[:, ::-1], zero]))
        ends.append(np.append(time, np.inf))
        first_split.append(first_split[-1] + len(time) + 1)
        squares += float(depth @ depth)
    return {
        "n_positives": int(problem.cohort.swabs.positive.sum()),
        "first_split": np.array(first_split)[modes.person],
        "split_end": np.concatenate(ends),
        "before": np.hstack(before),
        "after": np.hstack(after),
        "depth_squares": squares,
    }


def _negative_data(problem: Problem, modes: Modes) -> dict[str, Any]:
    cohort, swabs = problem.cohort, problem.cohort.swabs
    each = [cohort.starts[person] + np.flatnonzero(~cohort.of(person).positive) for person in modes.person]
    rows, counts = np.concatenate([np.zeros(0, dtype=int), *each]), [len(own) for own in each]
    return {
        "n_negatives": len(rows),
        "first_negative": np.cumsum([1, *counts]),
        "negative_mode": np.repeat(np.arange(len(each)), counts) + 1,
        "negative_time": swabs.time[rows] - problem.cohort.first_positive[cohort.person[rows]],
        "negative_depth": problem.layout.lod - swabs.limit[rows],
    }
