"""Small Ct studies drawn from exactly the model's prior, for simulation-based calibration."""

from functools import partial

import numpy as np
import polars as pl
from scipy import stats

from stanward_core.families.viral_kinetics.parameters import CORRELATIONS, TRAITS
from stanward_core.families.viral_kinetics.simulate import simulate
from validation.viral_studies import MODEL

DAYS = np.arange(0.0, 15)
PRIORS = {
    "false_negative_rate": ("beta", 3, 30),
    "sigma": ("lognormal", 0.9, 0.2),
    "rise_log_mean": ("normal", 1, 0.3),
    "rise_log_sd": ("lognormal", -0.7, 0.3),
    "peak_mean": ("normal", 19, 2),
    "peak_sd": ("lognormal", 0.8, 0.3),
    "decline_log_mean": ("normal", 0.7, 0.2),
    "decline_log_sd": ("lognormal", -0.9, 0.3),
}
PINNED_DOWN = PRIORS | {
    "sigma": ("lognormal", 0.6, 0.2),
    "rise_log_sd": ("lognormal", -0.7, 0.15),
    "peak_sd": ("lognormal", 1.1, 0.15),
}
"""Spreads far enough from 0 that a fit of 130 people chooses Gibbs sampling."""
EFFECTS = {f"group[b]:{trait}": ("normal", 0, sd) for trait, sd in zip(TRAITS, (0.3, 0.3, 2), strict=True)}


def draw_study(rng, priors=PRIORS, lod=40, people=8, onset=(0, 3), **options):
    """A study is drawn again, truth and all, until everyone has a positive swab.

    That choice looks only at the data, so it leaves each study's posterior as it is.
    """
    in_b, lod = np.arange(people) % 2, np.resize(lod, people)
    while True:
        truth = {name: float(getattr(rng, kind)(*numbers)) for name, (kind, *numbers) in priors.items()}
        if options.get("correlated"):
            matrix = stats.wishart(6, np.eye(3)).rvs(random_state=rng)  # Its correlations are LKJ(2).
            matrix /= np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
            truth |= dict(zip(CORRELATIONS, matrix[np.triu_indices(3, 1)].tolist(), strict=True))
        shift = np.outer([truth.get(name, 0) for name in EFFECTS], in_b - 0.5)
        rows = simulate(rng, people, truth, days=DAYS, onset=onset, lod=lod, shift=shift).with_columns(
            group=np.repeat(np.array(["a", "b"])[in_b], len(DAYS)),
            limit=np.repeat(lod, len(DAYS)),
        )
        if rows.filter(pl.col("ct") < pl.col("limit"))["person"].n_unique() == people:
            break
    written = {name: f"{kind}({first}, {second})" for name, (kind, first, second) in priors.items()}
    return rows, MODEL | {"lod": "limit", "priors": written | {"onset": f"normal{onset}"}} | options, truth


CASES = {
    "plain": draw_study,
    "covariate": partial(draw_study, priors=PRIORS | EFFECTS, covariates=["group"]),
    "correlated": partial(draw_study, correlated=True),
    "two assays, weak peaks": partial(
        draw_study,
        priors=PRIORS | {"peak_mean": ("normal", 29, 2), "peak_sd": ("lognormal", 1.5, 0.2)},
        lod=[40.0, 36.0],
    ),
    "gibbs: 130 people, covariate, two assays": partial(
        draw_study,
        priors=PINNED_DOWN | EFFECTS,
        lod=[40.0, 36.0],
        people=130,
        onset=(3, 1),
        covariates=["group"],
    ),
}
