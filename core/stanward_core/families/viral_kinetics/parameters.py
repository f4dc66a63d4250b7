"""The population's parameters: their names, their default priors, and their form in Stan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.curves import LARGEST_LOG, Assay, PersonPrior
from stanward_core.families.viral_kinetics.noise import standard_people
from stanward_core.priors import Prior, Support, prior

TRAITS = ("rise", "decline", "peak")
MEANS = ("rise_log_mean", "decline_log_mean", "peak_mean")
SDS = ("rise_log_sd", "decline_log_sd", "peak_sd")
CORRELATIONS = ("rise_decline_correlation", "rise_peak_correlation", "decline_peak_correlation")
DERIVED = ("rise_median", "rise_mean", "decline_median", "decline_mean", "duration_median", "duration_mean")
_REPORTED_FIRST = ("false_negative_rate", "sigma", MEANS[0], SDS[0], MEANS[2], SDS[2], MEANS[1], SDS[1])

DEFAULT_PRIORS = {
    "onset": prior("normal", 0, 5),
    "false_negative_rate": prior("beta", 0.95, 9),
    "sigma": prior("cauchy", 0, 0.67),
    "rise_log_mean": prior("normal", np.log(3), np.log(2.5)),
    "rise_log_sd": prior("cauchy", 0, 0.67),
    "peak_mean": prior("normal", 17, 5),
    "peak_sd": prior("cauchy", 0, 4),
    "decline_log_mean": prior("normal", np.log(3.5), np.log(1.4)),
    "decline_log_sd": prior("cauchy", 0, 0.67),
}
EFFECT_SDS = (0.5, 0.5, 3.0)
"""The default priors' SD for a change of category, or of two SDs in a number."""
# On the partial correlations, these make LKJ(2).
_CORRELATION_PRIORS = (prior("beta", 2.5, 2.5), prior("beta", 2.5, 2.5), prior("beta", 2, 2))

Population = Mapping[str, Floats]


@dataclass(frozen=True)
class Effect:
    name: str
    term: int
    step: float
    """A large but usual change in the term."""


@dataclass(frozen=True)
class Layout:
    """The parameters of one model."""

    lod: float
    correlated: bool = False
    effects: tuple[tuple[Effect, ...], ...] = ((), (), ())
    """On each of TRAITS."""
    onset: tuple[float, float] = (0, 5)

    @cached_property
    def names(self) -> list[str]:
        """In the order of Stan's vector."""
        coefficients = [name for trait in range(3) for name in self.coefficients(trait)]
        return ["false_negative_rate", *CORRELATIONS[: self.units - 1], "sigma", *SDS, *coefficients]

    @property
    def units(self) -> int:
        return 4 if self.correlated else 1

    def coefficients(self, trait: int) -> list[str]:
        return [MEANS[trait], *(effect.name for effect in self.effects[trait])]

    def terms(self, trait: int, covariates: Floats) -> Floats:
        """The columns that the trait's coefficients multiply, for covariates shaped (person, term)."""
        return np.column_stack(
            [np.ones(len(covariates)), covariates[:, [e.term for e in self.effects[trait]]]]
        )

    def supports(self) -> dict[str, Support]:
        """The parameters that take a prior."""
        positive: dict[str, Support] = dict.fromkeys(("sigma", *SDS), "positive")
        real: dict[str, Support] = dict.fromkeys(("onset", *self.names[self.units + 4 :]), "real")
        return {"false_negative_rate": "unit", **positive, **real}

    def default_priors(self) -> dict[str, Prior]:
        effects = {
            effect.name: prior("normal", 0, sd / effect.step)
            for sd, on_trait in zip(EFFECT_SDS, self.effects, strict=True)
            for effect in on_trait
        }
        return DEFAULT_PRIORS | effects | dict(zip(CORRELATIONS, _CORRELATION_PRIORS, strict=True))

    def named(self, vector: Floats) -> dict[str, Floats]:
        """From Stan's vector, which lies along the last axis."""
        values = np.moveaxis(vector, -1, 0).copy()
        values[0] = expit(values[0]).clip(1e-300, 1 - 1e-16)
        values[self.units : self.units + 4] = np.exp(values[self.units : self.units + 4])
        if self.correlated:
            first, second, partial = np.tanh(values[1:4] / 2)
            values[1:4] = first, second, first * second + partial * np.sqrt((1 - first**2) * (1 - second**2))
        named = dict(zip(self.names, values, strict=True))
        return {name: named[name] for name in _REPORTED_FIRST} | named

    def unbounded(self, population: Population) -> Floats:
        values = np.stack([population[name] for name in self.names])
        values[0] = logit(values[0])
        values[self.units : self.units + 4] = np.log(values[self.units : self.units + 4])
        if self.correlated:
            values[1:4] = 2 * np.arctanh(_partial_correlations(population))
        return np.moveaxis(values, 0, -1)

    def person_prior(self, population: Population, covariates: Floats | None = None) -> PersonPrior:
        """For flat draws. Covariates count from their centres, so None is the average person."""
        mean = np.stack([population[name] for name in MEANS])
        if covariates is not None:
            mean += self.shift(population, covariates)
        partials = _partial_correlations(population) if self.correlated else np.zeros(0)
        factor = _factor(np.stack([population[name] for name in SDS]), partials)
        assay = Assay(population["sigma"], population["false_negative_rate"])
        return PersonPrior(mean, factor, assay, *self.onset, self.lod)

    def factor(self, values: Floats) -> Floats:
        """A `PersonPrior`'s, from Stan's vector along the first axis."""
        return _factor(np.exp(values[self.units + 1 : self.units + 4]), np.tanh(values[1 : self.units] / 2))

    def spread(self, covariance: Floats) -> Floats:
        """The vector's correlations, if it has any, and SDs, for covariances shaped (chain, trait, trait)."""
        sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        if not self.correlated:
            return np.log(sds)
        correlations = (covariance / sds[:, None] / sds[:, :, None]).T[np.triu_indices(3, 1)]
        partials = _partial_correlations(dict(zip(CORRELATIONS, correlations, strict=True)))
        return np.column_stack([*2 * np.arctanh(partials), np.log(sds)])

    def shift(self, population: Population, covariates: Floats) -> Floats:
        """What covariates shaped (..., term) add to the traits, shaped (trait, ..., draw)."""
        shift = np.zeros((3, *covariates.shape[:-1], len(population["sigma"])))
        for trait, effects in enumerate(self.effects):
            for effect in effects:
                shift[trait] += population[effect.name] * covariates[..., effect.term, None]
        return shift

    def with_derived(self, population: Population) -> dict[str, Floats]:
        shape = population["sigma"].shape
        typical = typical_values(
            self.person_prior({name: draws.ravel() for name, draws in population.items()})
        )
        return {**population, **{name: draws.reshape(shape) for name, draws in typical.items()}}


def typical_values(person: PersonPrior) -> dict[str, Floats]:
    """Medians and means across people, for each draw."""
    normal = standard_people()
    with_decline = np.einsum("ijs,js->is", person.factor, person.factor[1])
    rise_mean, decline_mean, days_per_ct = (
        np.exp(np.minimum(log_mean + variance / 2, LARGEST_LOG))
        for log_mean, variance in (
            (person.mean[0], person.factor[0, 0] ** 2),
            (person.mean[1], with_decline[1]),
            (-person.mean[1], with_decline[1]),
        )
    )
    # Weighting people by 1 / decline shifts their normal, which leaves no heavy tail to average over.
    weighted = replace(person, mean=person.mean - with_decline).people(normal)
    return {
        "rise_median": np.exp(np.minimum(person.mean[0], LARGEST_LOG)),
        "rise_mean": rise_mean,
        "decline_median": np.exp(np.minimum(person.mean[1], LARGEST_LOG)),
        "decline_mean": decline_mean,
        "duration_median": np.median(person.people(normal).duration, axis=0),
        "duration_mean": rise_mean + days_per_ct * (person.lod - weighted.peak).mean(axis=0),
    }


def _factor(sds: Floats, partials: Floats) -> Floats:
    factor = np.zeros((3, *sds.shape))
    factor[0, 0], factor[1, 1], factor[2, 2] = sds
    for (row, column), partial in zip(((1, 0), (2, 0), (2, 1)), partials, strict=False):
        factor[row, column] = factor[row, row] * partial
        factor[row, row] *= np.sqrt(1 - partial**2)
    return factor


def _partial_correlations(population: Population) -> Floats:
    """Clipped, so that any three numbers give a valid covariance."""
    first, second, third = (population[name].clip(-1 + 1e-9, 1 - 1e-9) for name in CORRELATIONS)
    partial = (third - first * second) / np.sqrt((1 - first**2) * (1 - second**2))
    return np.stack([first, second, partial.clip(-0.9999, 0.9999)])
