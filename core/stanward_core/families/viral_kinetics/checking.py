"""Evaluation on the training swabs: leave-one-out likelihoods, and posterior predictive checks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from stanward_core.arrays import Floats, Ints
from stanward_core.errors import InferenceError
from stanward_core.families.viral_kinetics.conditioning import Person
from stanward_core.families.viral_kinetics.curves import Cohort, Swabs
from stanward_core.families.viral_kinetics.noise import DRAWS, noise
from stanward_core.families.viral_kinetics.people import by_patient
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.families.viral_kinetics.sampling import sample
from stanward_core.families.viral_kinetics.stored import Stored
from stanward_core.family import Check, Pointwise
from stanward_core.inference.engine import Engine
from stanward_core.inference.weights import resample
from stanward_core.options import Sampler

_REPLICATES = 256
_LARGE_COHORT = 200
"""With so many people, leaving one out hardly moves the posterior, and a quarter of the draws will do."""


def by_person(stored: Stored, problem: Callable[[], Problem]) -> Pointwise:
    """How well the fit foresees all the swabs of someone whom it has not seen."""
    cohort = stored.cohort
    every = 4 if len(cohort) >= _LARGE_COHORT else 1

    def marginals(fitted: Stored, people: Ints) -> Floats:
        priors = (fitted.prior(cohort.covariates[person]) for person in people)
        # A seed for each person keeps their small errors from adding up.
        return np.column_stack(
            [
                Person(cohort.of(i), prior).log_marginal(prior, i % 16, every)
                for i, prior in zip(people, priors, strict=True)
            ]
        )

    def refit_without(people: Ints, engine: Engine) -> Floats:
        rest = replace(problem(), cohort=cohort.only(~np.isin(np.arange(len(cohort)), people)))
        posterior, diagnostics = sample(rest, Sampler(seed=1), engine)
        if not diagnostics.converged:
            raise InferenceError("A refit did not converge.")
        return marginals(Stored(replace(stored.fit, population=posterior.population)), people)

    rows = [
        {"swabs": [len(swabs)], "mean_ct": [swabs.ct.mean()]} for swabs in map(cohort.of, range(len(cohort)))
    ]
    return Pointwise(
        by_patient(stored.ids, rows),
        lambda start, stop: marginals(stored, np.arange(start, stop)),
        refit_without,
    )


def by_swab(stored: Stored) -> Pointwise:
    """How well the fit foresees one swab, given the person's others. It uses the people's sampled curves."""
    cohort = stored.cohort

    def log_likelihood(start: int, stop: int) -> Floats:
        swabs = cohort.swabs[start:stop, None]
        expected = stored.curves(cohort.person[start:stop]).expected(swabs.time)
        return stored.prior().assay.log_likelihood(swabs, expected).T

    def refit_without(rows: Ints, engine: Engine) -> Floats:
        """A swab matters through its own person's curve, so only that is drawn again."""
        refitted = []
        for person in np.unique(cohort.person[rows]):
            swabs, prior = cohort.of(person), stored.prior(cohort.covariates[person])
            unseen = -Person(swabs, prior).log_marginal(prior, 0)
            for row in rows[cohort.person[rows] == person] - cohort.starts[person]:
                if len(others := swabs[np.arange(len(swabs)) != row]):
                    particles = Person(others, prior).condition(prior, 0, unseen)
                    picked = resample(particles.weight, 4 * DRAWS)
                    curves, draw = particles.curves[picked], picked % DRAWS
                else:
                    draw = resample(softmax(unseen), 4 * DRAWS)
                    curves = prior[draw].people(noise(0, 0, 4 * DRAWS).people)
                refitted.append(
                    prior.assay[draw].log_likelihood(swabs[[row]], curves.expected(swabs.time[row]))
                )
        return np.column_stack(refitted)

    return Pointwise(
        stored.fit.frames["swabs"].select("patient", "time", "ct"), log_likelihood, refit_without
    )


def predictive_checks(stored: Stored, rng: np.random.Generator) -> list[Check]:
    """Each replicate swabs the same people, with their fitted curves, on the same days."""
    cohort, assay, swabs = stored.cohort, stored.prior().assay, stored.cohort.swabs
    replicated = []
    for draw in range(0, DRAWS, DRAWS // _REPLICATES):
        expected = stored.curves(slice(None), draw)[cohort.person].expected(swabs.time)
        ct = assay[draw].measure(expected, swabs.limit, rng.normal(size=len(swabs)), rng.random(len(swabs)))
        replicated.append(_statistics(cohort, Swabs(swabs.time, ct, swabs.limit)))
    return [
        Check(name, value, np.array([each[name] for each in replicated]))
        for name, value in _statistics(cohort, swabs).items()
    ]


def _statistics(cohort: Cohort, swabs: Swabs) -> dict[str, float]:
    positive, firsts = swabs.positive, cohort.starts[:-1]
    ct = swabs.ct[positive] if positive.any() else swabs.ct
    same_person = cohort.person[1:] == cohort.person[:-1]
    steps = np.diff(swabs.ct)[same_person & positive[1:] & positive[:-1]]
    lowest = np.minimum.reduceat(swabs.ct, firsts)
    return {
        "share of swabs that are positive": positive.mean(),
        "mean Ct of positives": ct.mean(),
        "SD of positives' Ct": ct.std(),
        "mean of each person's lowest Ct": lowest.mean(),
        "SD of each person's lowest Ct": lowest.std(),
        "mean change between consecutive positives, unsigned": abs(steps).sum() / max(len(steps), 1),
        "positives that follow a negative, per person": (same_person & positive[1:] & ~positive[:-1]).sum()
        / len(cohort),
        "share of people positive at their last swab": positive[cohort.starts[1:] - 1].mean(),
    }
