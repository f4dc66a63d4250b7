"""A fit's tables about the population."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.curves import QUANTITIES, Curves
from stanward_core.families.viral_kinetics.noise import standard_people, swab_noise
from stanward_core.families.viral_kinetics.parameters import typical_values
from stanward_core.families.viral_kinetics.people import interval
from stanward_core.families.viral_kinetics.stored import Stored
from stanward_core.results import summarise

_FOLLOWED_SHARE = 0.25
_MOST_PAIRED_GROUPS = 8
_COMPARED = ("rise_median", "peak_mean", "decline_median", "duration_median", "duration_mean")


def new_people(stored: Stored) -> Curves:
    """For each draw, people with the cohort's mix of covariates, shaped (person, draw)."""
    normal, covariates = standard_people(), stored.cohort.covariates
    mix = covariates[np.arange(normal.shape[1]) * len(covariates) // normal.shape[1]]
    prior = stored.prior()
    return replace(prior, mean=prior.mean[:, None] + stored.layout.shift(stored.population, mix)).people(
        normal
    )


def new_patient(people: Curves, level: float) -> pl.DataFrame:
    draws = np.column_stack([getattr(people, name)[:, ::8].ravel() for name in QUANTITIES])
    return pl.DataFrame({"name": QUANTITIES, **summarise(draws, level)})


def still_positive(people: Curves, followed_for: Floats, level: float) -> pl.DataFrame:
    """By days since each person's own onset. `followed_for` has the days from there to each last swab."""
    duration = people.duration
    days = np.arange(np.clip(np.ceil(np.quantile(duration[:, ::8], 0.98) / 5) * 5, 30, 120) + 1)
    share = np.stack([(duration > day).mean(axis=0) for day in days])
    followed = (followed_for >= days[:, None]).mean(axis=1)
    return pl.DataFrame(
        {
            "day": days,
            "mean": share.mean(axis=1),
            **interval(share, level),
            "level": level,
            "followed": followed,
            "extrapolated": followed < _FOLLOWED_SHARE,
        }
    )


def group_tables(stored: Stored, level: float) -> dict[str, pl.DataFrame]:
    """Each covariate's groups and their differences, with the other covariates at the cohort's average."""
    groups, contrasts = [], []
    for column, settings in _settings(stored).items():
        values = {}
        for group, covariates in settings.items():
            prior = stored.prior(covariates)
            typical = typical_values(prior) | {"peak_mean": prior.mean[2]}
            values[group] = np.stack([typical[name] for name in _COMPARED])
            labels = {"covariate": column, "group": group, "name": _COMPARED}
            groups.append(pl.DataFrame(labels | interval(values[group], level)))
        for versus, group in combinations(values, 2):
            if len(values) <= _MOST_PAIRED_GROUPS or versus == next(iter(values)):
                difference = values[group] - values[versus]
                labels = {"covariate": column, "group": group, "versus": versus, "name": _COMPARED}
                above = {"probability_above": (difference > 0).mean(axis=1)}
                contrasts.append(pl.DataFrame(labels | interval(difference, level) | above))
    return {"groups": pl.concat(groups), "contrasts": pl.concat(contrasts)} if groups else {}


def reference_table(stored: Stored, level: float) -> pl.DataFrame:
    """The difference's interval counts both studies' uncertainty."""
    rows = []
    for given in stored.fit.model.reference:
        own = stored.population[given.name]
        low, high = (given.estimate if end is None else end for end in (given.lower, given.upper))
        z = swab_noise(0, len(own))[0] / 1.96
        difference = own - given.estimate - z * np.where(z > 0, high - given.estimate, given.estimate - low)
        rows.append(
            {
                "study": given.study,
                "name": given.name,
                "reference": given.estimate,
                "reference_lower": given.lower,
                "reference_upper": given.upper,
                **interval(stored.fit.population[given.name].ravel(), level),
                **interval(difference, level, "difference_"),
                "probability_above": np.mean(difference > 0),
            }
        )
    return pl.DataFrame(
        rows, schema_overrides=dict.fromkeys(("reference_lower", "reference_upper"), pl.Float64)
    )


def _settings(stored: Stored) -> dict[str, dict[str, Floats]]:
    """The centred covariates of each category, or of a number one SD either side of its mean."""
    design = stored.fit.design.covariates
    settings: dict[str, dict[str, Floats]] = {}
    for encoding in design.encodings:
        own = np.array([term.column == encoding.column for term in design.terms])
        terms = [term for term in design.terms if term.column == encoding.column]
        if encoding.levels:
            values = dict(zip(encoding.levels, np.eye(len(encoding.levels))[:, 1:], strict=True))
        else:
            ends = terms[0].centre + terms[0].scale * np.array([[-1], [1]])
            shown = {"log": np.exp, "sqrt": np.square}.get(encoding.transform, np.positive)(ends[:, 0])
            values = {f"{label:.6g}": end for label, end in zip(shown, ends, strict=True)}
        settings[encoding.column] = {group: np.zeros(len(own)) for group in values}
        for group, value in values.items():
            settings[encoding.column][group][own] = value - [term.centre for term in terms]
    return settings
