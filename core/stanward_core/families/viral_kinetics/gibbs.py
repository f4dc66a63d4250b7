"""Sample people and the population in turn, at a cost in proportion to the number of people.

Given the population, people are independent. Each is offered a curve from the mixture that forecasts use,
which covers all their modes, and takes it or keeps their own by Metropolis's rule.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import log_softmax

from stanward_core.arrays import Floats, Ints
from stanward_core.families.viral_kinetics.conditioning import Particles, Person
from stanward_core.families.viral_kinetics.curves import PersonPrior
from stanward_core.families.viral_kinetics.noise import DRAWS, random_noise
from stanward_core.families.viral_kinetics.parameters import SDS
from stanward_core.families.viral_kinetics.pilot import Pilot
from stanward_core.families.viral_kinetics.population import People, Population
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.inference.diagnostics import Posterior
from stanward_core.inference.metropolis import Block
from stanward_core.inference.sampling import doubling_runs
from stanward_core.options import Sampler

_WARMUP, _DRAWS = 60, 750
_SWEEPS_PER_DRAW = 4
_RUNS = 4
_SETTLING_SWEEPS = 20
_CALIBRATIONS = 12
_CARRY = -0.85
_ENOUGH_TAKEN = 0.55
"""Whoever takes a smaller share of their offers in warm-up gets offers picked from several tries."""
_MOST_TRIES = 48
_WIDENING = 1.25


def longer_runs(
    problem: Problem, pilot: Pilot, sampler: Sampler, progress: Callable[[str, float], None]
) -> Iterator[Posterior]:
    progress("sampling", 0)
    chains, layout = Chains(problem, pilot, sampler), problem.layout
    chains.warm_up(sampler.warmup or _WARMUP)
    for vectors, *curves in doubling_runs(chains.advance, sampler.draws or _DRAWS, _RUNS, progress):
        by_name = dict(zip(("onset", "rise", "peak", "decline"), curves, strict=True))
        yield Posterior(layout.with_derived(layout.named(vectors)), by_name)


class Chains:
    """All chains move at once."""

    def __init__(self, problem: Problem, pilot: Pilot, sampler: Sampler) -> None:
        self._problem, self._people, self._seed = problem, pilot.people, sampler.seed
        self._rng = np.random.default_rng(sampler.seed)
        self._population = population = Population(problem, pilot)
        self._assay = Block(population.assay_places, population.assay_given, _CARRY / 2)
        self._spread = Block(population.spread_places, population.spread_given, _CARRY)
        self._coefficients = Block(population.coefficient_places, population.coefficients_given, _CARRY)
        self._vector = (
            pilot.centre + self._rng.normal(size=(sampler.chains, len(pilot.centre))) @ pilot.spread.T
        )
        self._taken, self._offered = np.ones(len(self._people)), 1
        self._start_people(pilot.centre, np.ones(len(self._people), dtype=int))

    def warm_up(self, draws: int) -> None:
        seen = []
        for draw in range(draws):
            if draw % max(1, draws // _CALIBRATIONS) == 0:
                for block in (self._assay, self._spread, self._coefficients):
                    block.calibrate(self._vector, _people(self._held))
            self.advance()
            seen.append(self._vector)
        # The pilot knows nothing of the priors, so the offers are aimed again.
        centre = np.mean(seen[draws // 2 :], axis=(0, 1))
        for person, prior in zip(self._people, self._priors(centre), strict=True):
            person.adapt(prior, self._seed)
        reluctance = _ENOUGH_TAKEN * self._offered / self._taken
        self._start_people(centre, (reluctance**2).round().clip(1, _MOST_TRIES).astype(int))

    def advance(self) -> list[np.ndarray]:
        """The new vectors, and the curves' four parts. The assay costs most, so it moves least often."""
        for people in self._sweeps(_SWEEPS_PER_DRAW):
            self._vector = self._spread.step(self._vector, people, self._rng)
            self._vector = self._coefficients.step(self._vector, people, self._rng)
        self._vector = self._assay.step(self._vector, people, self._rng)
        return [self._vector, *people.curves(self._problem.layout.lod).stacked().astype(np.float32)]

    def _start_people(self, centre: Floats, tries: Ints) -> None:
        self._offers = self._offers_about(centre, tries)
        self._held = next(self._offers)
        for _ in self._sweeps(_SETTLING_SWEEPS):
            pass

    def _sweeps(self, count: int) -> Iterator[People]:
        """Each makes everyone an offer. Between them, anything but the assay may move."""
        population, assay = self._population, self._population.assay(self._vector)

        def log_weight(rows: Floats) -> Floats:
            people = _people(rows)
            positives = assay.log_positive(people.squared_error, population.positives)
            return rows[5] + positives + population.log_negatives(assay, people)

        held = log_weight(self._held)
        for _ in range(count):
            offer, prior = next(self._offers), population.expectation(self._vector)
            offered = log_weight(offer)
            loss = held + prior.log_density(self._held[:3]) - offered - prior.log_density(offer[:3])
            taken = loss < self._rng.exponential(size=loss.shape)
            self._held, held = np.where(taken, offer, self._held), np.where(taken, offered, held)
            self._taken, self._offered = self._taken + taken.sum(axis=0), self._offered + len(taken)
            yield _people(self._held)

    def _priors(self, vector: Floats) -> Iterator[PersonPrior]:
        """Widened, since a chain sticks at any likely curve that it is seldom offered."""
        layout = self._problem.layout
        population = layout.named(vector[None])
        population |= {name: _WIDENING * population[name] for name in SDS}
        return (layout.person_prior(population, own) for own in self._problem.cohort.covariates)

    def _offers_about(self, vector: Floats, tries: Ints) -> Iterator[Floats]:
        """A curve for each chain and person at a time. They are made ahead, many for one person at once."""
        chains, priors = len(self._vector), list(self._priors(vector))
        batch = np.empty((6, len(priors), DRAWS // chains, chains), np.float32)
        while True:
            for index, (person, prior) in enumerate(zip(self._people, priors, strict=True)):
                offers = _offers(person, prior, tries[index], batch[0, 0].size, self._rng)
                batch[:, index] = offers.reshape(6, -1, chains)
            for sweep in range(batch.shape[2]):
                yield batch[:, :, sweep].mT.astype(float, order="C")


def _offers(person: Person, prior: PersonPrior, tries: int, count: int, rng: np.random.Generator) -> Floats:
    """Rows of `People`, then the part of a curve's log weight that the population has no say in."""
    particles, positives = person.propose(prior, random_noise(rng, tries * count)), person.positives
    if tries > 1:
        # Each offer is picked by weight from several, and carries their total, which keeps the chain exact.
        log_weight = (particles.log_weight + person.log_negatives(prior, particles)).reshape(count, tries)
        picked = (log_weight + rng.gumbel(size=log_weight.shape)).argmax(axis=1) + tries * np.arange(count)
        log_chance = log_softmax(log_weight, axis=1).ravel()
        particles = Particles(
            particles.values[:, picked], (particles.log_weight - log_chance)[picked], prior.lod
        )
    errors = positives.ct[:, None] - particles.curves.expected(positives.time[:, None])
    traits, squared_error = particles.values[[0, 1, 4]], np.einsum("jn,jn->n", errors, errors)
    own = prior.log_density(traits) + prior.assay.log_positive(squared_error, len(positives))
    return np.vstack([traits, particles.values[3], squared_error, particles.log_weight - own])


def _people(rows: Floats) -> People:
    return People(rows[:3], rows[3], rows[4])
