"""Draw from the posterior: find its mode, whiten it there, and sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.linalg import block_diag

from stanward_core.arrays import Floats
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.horseshoe import NO_HORSESHOE, Horseshoe
from stanward_core.families.progression.likelihood import least_squares, likelihood_data
from stanward_core.families.progression.priors import prior_data, shrunk_columns
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.families.progression.study import LEAST_NOISE, no_noise
from stanward_core.families.progression.terms import Terms
from stanward_core.families.progression.transfer import borrow
from stanward_core.inference.diagnostics import Posterior, judge_chains, judge_importance
from stanward_core.inference.engine import Draws, Engine, Laplace, Nuts
from stanward_core.inference.metropolis import held_proposals
from stanward_core.inference.sampling import sample_until_converged
from stanward_core.inference.weights import resample
from stanward_core.options import Sampler
from stanward_core.results import Diagnostics

PROGRAM = "progression"
_PILOT_DRAWS = 40
_DRAWS = 1000
_FEWEST_FOR_METROPOLIS = 200
_METROPOLIS_WARMUP = 20
_MOST_MISFIT = 0.25
"""Beyond this, normal proposals reach the posterior's tails too seldom to match NUTS's intervals."""


@dataclass(frozen=True)
class Sampled:
    posterior: Posterior
    diagnostics: Diagnostics
    covariates: pl.DataFrame | None = None
    """Under the horseshoe, which covariates matter."""


def stan_data(terms: Terms, cohort: Cohort, source: ProgressionFit | None = None) -> dict[str, Any]:
    """The data of the pilot fit. It has no horseshoe, and is whitened by the card or by least squares."""
    borrowing, count = borrow(terms, source), len(terms.names)
    data = likelihood_data(terms, cohort) | prior_data(terms) | NO_HORSESHOE | borrowing.stan_data()
    data |= {
        "n_free": count,
        "free_centre": np.zeros(count),
        "free_root": np.eye(count),
        "borrowed_stretch": 1,
    }
    if source is None:
        coefficients, root = least_squares(data)
        data["free_centre"] = np.r_[
            coefficients, np.full(len(terms.sds), -1.0), [0.0] * terms.model.correlated
        ]
        data["free_root"][: len(root), : len(root)] = root
        return data
    if terms.model.borrowing == "robust":
        # Away from the source, the posterior is as wide as this study alone would make it.
        data["borrowed_stretch"] = np.sqrt(max(1, source.patients / cohort.patients))
    return data | {"prior_kind": [0] * count}


def sample(
    terms: Terms, cohort: Cohort, source: ProgressionFit | None, sampler: Sampler, engine: Engine
) -> Sampled:
    engine.progress("finding the mode")
    data = stan_data(terms, cohort.take(slice(0)) if sampler.prior_only else cohort, source)
    approximate, metropolis = sampler.method == "laplace", _may_be_normal(terms, data, sampler)
    count = _PILOT_DRAWS
    if approximate:
        count = sampler.chains * (sampler.draws or _DRAWS)
    elif metropolis:
        count = sampler.chains * ((sampler.warmup or _METROPOLIS_WARMUP) + (sampler.draws or _draws(data)))
    start = {"standard": np.zeros(data["n_free"])}
    pilot = engine.laplace(PROGRAM, data, start, draws=count, seed=sampler.seed)
    if pilot.mode["natural"][terms.names.index("sigma")] < LEAST_NOISE / 10 and not sampler.prior_only:
        raise no_noise(terms.model)
    rng = np.random.default_rng(sampler.seed)
    if pilot.covariance is not None and (approximate or (metropolis and _misfit(pilot) < _MOST_MISFIT)):
        sampled = (_by_importance if approximate else _by_metropolis)(terms, pilot, sampler, rng)
        if sampled.diagnostics.converged:
            return sampled

    data, horseshoe = _whitened(terms, cohort.patients, data, pilot)
    nuts = _settings(data, pilot, sampler, rng)
    last: list[Draws] = []

    def read(draws: Draws) -> Posterior:
        last[:] = [draws]
        population = _population(terms, draws.variables["natural"])
        if horseshoe:
            scale = horseshoe.global_scale * terms.design.outcome_scale
            population["shrinkage_scale"] = scale * draws.variables["global"][..., 0]
        return Posterior(population)

    posterior, diagnostics = sample_until_converged(engine, PROGRAM, data, nuts, sampler, read)
    if approximate:
        diagnostics.warnings.append("The Laplace approximation was too poor, so NUTS was run instead.")
    if not horseshoe:
        return Sampled(posterior, diagnostics)
    variances = last[0].variables["shrunk_variance"]
    return Sampled(posterior, diagnostics, horseshoe.table(posterior.population, variances, sampler.level))


def _may_be_normal(terms: Terms, data: dict[str, Any], sampler: Sampler) -> bool:
    is_plain = not shrunk_columns(terms) and data["n_shares"] == 1
    return sampler.is_open and is_plain and data["n_patients"] >= _FEWEST_FOR_METROPOLIS


def _misfit(pilot: Laplace) -> float:
    """The SD of the log ratio of the posterior to its normal approximation."""
    return float(pilot.log_ratios.std()) if np.isfinite(pilot.log_ratios).all() else np.inf


def _by_importance(terms: Terms, pilot: Laplace, sampler: Sampler, rng: np.random.Generator) -> Sampled:
    weights, diagnostics = judge_importance(pilot.log_ratios, "laplace")
    picked = rng.permutation(resample(weights, len(weights))).reshape(sampler.chains, -1)
    return Sampled(Posterior(_population(terms, pilot.variables["natural"][picked])), diagnostics)


def _by_metropolis(terms: Terms, pilot: Laplace, sampler: Sampler, rng: np.random.Generator) -> Sampled:
    """A draw costs one density, where NUTS takes about seven gradients."""
    held = held_proposals(pilot.log_ratios.reshape(sampler.chains, -1), rng)
    picked = (held + held.shape[1] * np.arange(sampler.chains)[:, None])[
        :, sampler.warmup or _METROPOLIS_WARMUP :
    ]
    posterior = Posterior(_population(terms, pilot.variables["natural"][picked]))
    return Sampled(posterior, judge_chains(posterior, 0, "metropolis"))


def _draws(data: dict[str, Any]) -> int:
    """Fewer serve a large study, unless so many R-hats are judged that one would fail by chance."""
    return 700 if data["n_visits"] > 10_000 and data["n_free"] <= 20 else _DRAWS


def _population(terms: Terms, natural: Floats) -> dict[str, Floats]:
    scale, shift = terms.units()
    sampled = dict(zip(terms.names, np.moveaxis(natural * scale + shift, -1, 0), strict=True))
    if terms.model.correlated:
        # Stan prints few digits, and a correlation rounded to 1 would leave the effects without a density.
        sampled["correlation"] = sampled["correlation"].clip(-1 + 1e-8, 1 - 1e-8)
    return terms.population(sampled)


def _whitened(
    terms: Terms, patients: int, data: dict[str, Any], pilot: Laplace
) -> tuple[dict[str, Any], Horseshoe | None]:
    """The data under which the posterior is close to standard normal."""
    root = data["free_root"]
    centre = data["free_centre"] + root @ pilot.mode["standard"]
    if data["borrowed_stretch"] > 1:
        return data | {"free_centre": centre}, None  # The curvature at one mode says little of the others.
    rough = np.eye(len(root)) / max(1, data["n_patients"])
    root = root @ np.linalg.cholesky(rough if pilot.covariance is None else pilot.covariance)
    data = data | {"free_centre": centre, "free_root": root}
    if not (shrunk := shrunk_columns(terms)):
        return data, None
    count, covariance = len(terms.coefficients), root @ root.T
    information = np.linalg.inv(covariance[:count, :count])
    horseshoe = Horseshoe(terms, shrunk, patients, centre[:count], (information + information.T) / 2)
    return data | horseshoe.stan_data() | {
        "free_root": block_diag(np.eye(count), np.linalg.cholesky(covariance[count:, count:])),
        "prior_kind": [0 if row in shrunk else kind for row, kind in enumerate(data["prior_kind"])],
    }, horseshoe


def _settings(data: dict[str, Any], pilot: Laplace, sampler: Sampler, rng: np.random.Generator) -> Nuts:
    shrunk = data["n_shrunk"]
    scales = {"local": np.ones(shrunk), "global": [1.0], "slab": [1.0]} if shrunk else {}
    inits = [{"standard": rng.normal(size=data["n_free"]), **scales} for _ in range(sampler.chains)]
    is_normal = pilot.covariance is not None and _misfit(pilot) < 1
    if is_normal and not (shrunk or data["n_shares"] > 1):
        # The pilot's metric beats any that a short warm-up could estimate, so only the step size adapts.
        return Nuts(inits, warmup=100, draws=_draws(data), step_size=0.6, windows=(0, 0, 100))
    if data["borrowed_stretch"] > 1 and data["n_free"] <= 30:
        # Letting go of a source changes the correlations too, and no pilot has measured them.
        return Nuts(inits, warmup=600, draws=_DRAWS, step_size=0.3, adapt_delta=0.92, metric="dense_e")
    return Nuts(inits, warmup=300, draws=_DRAWS, step_size=0.3, adapt_delta=0.9, windows=(30, 70, 60))
