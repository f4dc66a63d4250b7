"""The population's posterior given everyone's curves, in three blocks, for the Gibbs sampler."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, log_expit

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.curves import LOG_ROOT_2PI, Assay, Curves, PersonPrior
from stanward_core.families.viral_kinetics.pilot import Pilot
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.inference.metropolis import Conditional
from stanward_core.priors import joint_log_density

_NUDGE = 1e-5


@dataclass(frozen=True)
class People:
    """Everyone's curve in each chain, shaped (..., chain, person)."""

    traits: Floats
    """Log rise, log decline and peak."""
    onset: Floats
    squared_error: Floats
    """Of the positives."""

    def curves(self, lod: float) -> Curves:
        return Curves(self.onset, np.exp(self.traits[0]), self.traits[2], np.exp(self.traits[1]), lod)


class Population:
    """Its vectors are unbounded, in the layout's order, and shaped (..., chain, parameter)."""

    def __init__(self, problem: Problem, pilot: Pilot) -> None:
        self._problem, layout, cohort = problem, problem.layout, problem.cohort
        self._pilot = pilot
        self.assay_places = [0, layout.units]
        self.spread_places = [*range(1, layout.units), *range(layout.units + 1, layout.units + 4)]
        self.coefficient_places = slice(layout.units + 4, None)

        terms = [layout.terms(trait, cohort.covariates) for trait in range(3)]
        self._terms = np.hstack(terms)
        self._crossed_terms = self._terms.T @ self._terms
        self._trait_of_term = np.repeat(np.arange(3), [matrix.shape[1] for matrix in terms])
        self._on_trait = self._trait_of_term == np.arange(3)[:, None]

        positive = cohort.swabs.positive
        self.positives = np.bincount(cohort.person[positive])
        self._negatives, self._negatives_each = (
            cohort.swabs[~positive],
            np.diff(cohort.starts) - self.positives,
        )
        self._has_negatives = np.flatnonzero(self._negatives_each)
        self._first_negatives = (self._negatives_each.cumsum() - self._negatives_each)[self._has_negatives]
        self._named_priors = joint_log_density(problem.named_priors)

    def assay(self, vector: Floats) -> Assay:
        return Assay(np.exp(vector[..., self._problem.layout.units, None]), expit(vector[..., :1]))

    def expectation(self, vector: Floats) -> PersonPrior:
        """Of each person, along a last axis."""
        layout = self._problem.layout
        mean = (vector[..., None, self.coefficient_places] * self._on_trait) @ self._terms.T
        factor = layout.factor(np.moveaxis(vector, -1, 0))[..., None]
        return PersonPrior(np.moveaxis(mean, -2, 0), factor, self.assay(vector), *layout.onset, layout.lod)

    def log_negatives(self, assay: Assay, people: People) -> Floats:
        """The likelihood of each person's negative swabs."""
        each = assay.log_negative(self._negatives.limit, self._at_negatives(people))
        total = np.zeros((*each.shape[:-1], len(self.positives)))
        total[..., self._has_negatives] = np.add.reduceat(each, self._first_negatives, axis=-1)
        return total

    def _at_negatives(self, people: People) -> Floats:
        lod = self._problem.layout.lod
        curves = Curves.unstack(people.curves(lod).stacked().repeat(self._negatives_each, axis=-1), lod)
        return curves.expected(self._negatives.time)

    def log_prior(self, vector: Floats) -> Floats:
        units, natural = self._problem.layout.units, vector.copy()
        logits, logs = vector[..., :units], vector[..., units : units + 4]
        natural[..., :units], natural[..., units : units + 4] = expit(logits), np.exp(logs)
        # A borrowed parameter's prior is on this very scale, and so needs no Jacobian.
        jacobian = np.concatenate([2 * log_expit(logits) - logits, logs], axis=-1) @ self._has_named_prior
        total = self._named_priors(natural) + jacobian
        if self._problem.borrowing.names:
            total += self._problem.borrowing.log_density(vector[..., self._problem.borrowed])
        return total

    @cached_property
    def _has_named_prior(self) -> Floats:
        return np.array([bool(each) for each in self._problem.named_priors[: self._problem.layout.units + 4]])

    def assay_given(self, vector: Floats, people: People) -> Conditional:
        squared_error, positives = people.squared_error.sum(axis=-1), self.positives.sum()
        limit, expected = self._negatives.limit, self._at_negatives(people)

        def log_density(vector: Floats) -> Floats:
            assay = self.assay(vector)
            log_positives = assay.log_positive(squared_error[:, None], positives)[..., 0]
            return self.log_prior(vector) + log_positives + assay.log_negative(limit, expected).sum(axis=-1)

        # The negatives enter by their slopes at the pilot's assay.
        usual = self.assay(self._pilot.centre)
        below, z = usual.chance_below(limit, expected), (limit - expected) / usual.sigma
        rate = usual.false_negative_rate
        lost = rate * (below / (1 - below)).sum(axis=-1)
        blurred = (1 - rate) * (z * np.exp(-(z**2) / 2 - LOG_ROOT_2PI) / (1 - below)).sum(axis=-1)
        information = np.array([self._pilot.spread[0, 0] ** -2, 2 * positives])
        pull = np.stack([lost, blurred + positives * np.log(squared_error / positives)], axis=1)
        return Conditional(log_density, np.diag(information)[None], pull)

    def spread_given(self, vector: Floats, people: People) -> Conditional:
        layout, places = self._problem.layout, self.spread_places
        apart = np.moveaxis(people.traits - self.expectation(vector).mean, 0, 1)
        best, count = vector.copy(), apart.shape[-1]
        best[:, places] = layout.spread(apart @ apart.mT / count)

        # Fisher's information, from how each parameter moves the covariance's factor.
        nudges = np.vstack([np.zeros(vector.shape[1]), _NUDGE * np.eye(vector.shape[1])[places]])
        factors = layout.factor((best[:, None] + nudges).T).T.mT
        moves = np.linalg.solve(factors[:, :1], factors[:, 1:] - factors[:, :1]) / _NUDGE
        moves = (moves + moves.mT).reshape(len(vector), len(places), 9)
        information = count / 2 * moves @ moves.mT
        return Conditional(
            partial(self._log_traits, people=people), information, np.matvec(information, best[:, places])
        )

    def coefficients_given(self, vector: Floats, people: People) -> Conditional:
        factor = np.moveaxis(self._problem.layout.factor(vector.T), -1, 0)
        precision = np.linalg.inv(factor @ factor.mT)[:, self._trait_of_term]
        return Conditional(
            partial(self._log_traits, people=people),
            precision[:, :, self._trait_of_term] * self._crossed_terms,
            np.einsum("ckt,tck->ck", precision, people.traits @ self._terms),
        )

    def _log_traits(self, vector: Floats, people: People) -> Floats:
        return self.log_prior(vector) + self.expectation(vector).log_density(people.traits).sum(axis=-1)
