"""A rough fit by Monte Carlo EM. It only chooses the sampler's coordinates and starts, never the answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.conditioning import Particles, Person
from stanward_core.families.viral_kinetics.curves import Assay, Cohort, PersonPrior, Swabs
from stanward_core.families.viral_kinetics.parameters import EFFECT_SDS, MEANS, SDS, Layout
from stanward_core.inference.weights import resample

_START = {
    "false_negative_rate": 0.07,
    "sigma": 3.0,
    **dict(zip(MEANS, (1.0, 0.7, 19.0), strict=True)),
    **dict(zip(SDS, (0.65, 0.5, 2.5), strict=True)),
}
_START_WEIGHT = 4
"""How many people's worth of pull the start keeps on the SDs."""
_MEAN_SDS = (0.9, 0.5, 5.0)
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class Pilot:
    centre: Floats
    spread: Floats
    """The unbounded population vector, and a Cholesky factor of its covariance."""
    mean: Floats
    sd: Floats
    """What that population expects of each trait: (trait, person) and (trait,)."""
    sigma: float
    lod: float
    particles: Callable[[], Iterator[Particles]]
    """Each person's curves under that population, made as they are asked for."""
    people: list[Person]


def run_pilot(layout: Layout, cohort: Cohort, seed: int) -> Pilot:
    values = dict.fromkeys(layout.names, 0.0) | _START

    def priors() -> Iterator[PersonPrior]:
        draws = {name: np.array([value]) for name, value in values.items()}
        return (layout.person_prior(draws, covariates) for covariates in cohort.covariates)

    def particles() -> Iterator[Particles]:
        return (person.batches(prior, seed, range(2)) for person, prior in zip(people, priors(), strict=True))

    people = [Person(cohort.of(index), prior) for index, prior in enumerate(priors())]
    for _ in range(_MOST_ROUNDS):
        batches = (person.adapt(prior, seed) for person, prior in zip(people, priors(), strict=True))
        before, (values, spread) = values, _maximise(layout, cohort, batches, values)
        if max(abs(_vector(layout, values) - _vector(layout, before)) / _tolerances(layout)) < 1:
            break
    mean = [
        layout.terms(trait, cohort.covariates) @ _coefficients(layout, trait, values) for trait in range(3)
    ]
    sd = np.array([values[name] for name in SDS])
    return Pilot(
        _vector(layout, values), spread, np.array(mean), sd, values["sigma"], layout.lod, particles, people
    )


def _vector(layout: Layout, values: dict[str, float]) -> Floats:
    return layout.unbounded({name: np.array([value]) for name, value in values.items()})[0]


def _coefficients(layout: Layout, trait: int, values: dict[str, float]) -> Floats:
    return np.array([values[name] for name in layout.coefficients(trait)])


def _tolerances(layout: Layout) -> Floats:
    settled = {"sigma": 0.06, "peak_mean": 0.5, **dict.fromkeys((*SDS, *MEANS[:2]), 0.08)}
    return np.array([settled.get(name, np.inf) for name in layout.names])


def _maximise(
    layout: Layout, cohort: Cohort, batches: Iterator[Particles], values: dict[str, float]
) -> tuple[dict[str, float], Floats]:
    """The next population, and its rough uncertainty."""
    summaries = np.array([_summarise(cohort.of(index), batch, values) for index, batch in enumerate(batches)])
    summaries = summaries.reshape(len(cohort), 8).T
    means, variances, (squared_error, lost) = summaries[:3], summaries[3:6], summaries[6:].sum(axis=1)
    positives = cohort.swabs.positive.sum()
    new = values | {
        "sigma": float(np.sqrt((squared_error + values["sigma"] ** 2) / (positives + 1))),
        "false_negative_rate": (lost + 1) / (lost + positives + 10),
    }
    sd_information, blocks = [], []
    for trait, name in enumerate(SDS):
        terms, old = layout.terms(trait, cohort.covariates), values[name] ** 2
        steps = [effect.step / EFFECT_SDS[trait] for effect in layout.effects[trait]]
        ridge = np.diag(np.square([1 / _MEAN_SDS[trait], *steps]))
        pull = terms.T @ means[trait] / old + ridge[0] * _START[MEANS[trait]]
        coefficients = np.linalg.solve(terms.T @ terms / old + ridge, pull)
        squares = np.sum((means[trait] - terms @ coefficients) ** 2 + variances[trait])
        variance = (squares + _START_WEIGHT * _START[name] ** 2) / (len(cohort) + _START_WEIGHT)
        new |= {name: np.sqrt(variance), **dict(zip(layout.coefficients(trait), coefficients, strict=True))}
        learned = (1 - variances[trait] / old).clip(0.02)
        sd_information.append(2 * learned @ learned + 1)
        blocks.append(np.linalg.cholesky(np.linalg.inv((terms.T * learned) @ terms / variance + ridge)))
    correlations = np.full(layout.units - 1, 1 + min(sd_information) / 6)
    information = np.r_[0.7 * lost + 1, correlations, 2 * max(positives - 2 * len(cohort), 1), sd_information]
    return new, block_diag(np.diag(information**-0.5), *blocks)


def _summarise(swabs: Swabs, batch: Particles, values: dict[str, float]) -> list[float]:
    """The traits' means and variances, the positives' squared error, and the number of false negatives."""
    kept = resample(batch.weight, 128)
    traits = batch.values[[0, 1, 4]] @ batch.weight, batch.values[[0, 1, 4]] ** 2 @ batch.weight
    expected = batch.curves[kept].expected(swabs.time[:, None])
    errors = (swabs.ct[:, None] - expected)[swabs.positive]
    assay = Assay(np.array(values["sigma"]), np.array(values["false_negative_rate"]))
    negative = 1 - assay.chance_below(swabs.limit[:, None], expected)[~swabs.positive]
    lost = assay.false_negative_rate * ((1 - negative) / (1 - assay.false_negative_rate)) / negative
    return [*traits[0], *(traits[1] - traits[0] ** 2), np.sum(errors**2) / len(kept), lost.sum() / len(kept)]
