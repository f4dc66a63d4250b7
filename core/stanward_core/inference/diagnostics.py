"""The contract's test of convergence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.inference.psis import smooth
from stanward_core.inference.rhat import rhat
from stanward_core.results import Diagnostics, summarise

MAX_RHAT = 1.01
MAX_PATIENT_RHAT = 1.05
MIN_ESS = 400
MAX_DIVERGENT_SHARE = 0.001
MAX_PARETO_K = 0.5
MIN_IMPORTANCE_ESS = 1000


@dataclass
class Posterior:
    population: dict[str, Floats]
    """Each population parameter by its public name, in the user's units, shaped (chain, draw)."""
    patients: dict[str, Floats] = field(default_factory=dict)
    """Patient parameters that the sampler drew, shaped (chain, draw, patient)."""

    @cached_property
    def mixing(self) -> pl.DataFrame:
        return mixing_table(self.population)

    def table(self, level: float = 0.95, mixing: bool = True) -> pl.DataFrame:
        """The `parameters` table. Draws that no chain made have no R-hat or ESS: `mixing=False`."""
        summary = pl.DataFrame(
            {"name": list(self.population), **summarise(as_matrix(self.population), level)}
        )
        if not mixing:
            return summary.with_columns(
                **dict.fromkeys(("rhat", "ess_bulk", "ess_tail"), pl.lit(None, pl.Float64))
            )
        return summary.hstack(self.mixing.drop("name").fill_nan(None))


def as_matrix(population: Mapping[str, Floats]) -> Floats:
    """All chains' draws in rows, and the parameters in columns."""
    return np.column_stack([draws.ravel() for draws in population.values()])


def mixing_table(population: Mapping[str, Floats]) -> pl.DataFrame:
    from arviz_stats.base import array_stats  # It takes a second to import, and only a fit needs it.

    draws = np.stack(list(population.values()))
    with np.errstate(all="ignore"):
        return pl.DataFrame(
            {
                "name": list(population),
                "rhat": rhat(draws),
                "ess_bulk": array_stats.ess(draws, method="bulk"),
                "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            }
        )


def judge_chains(posterior: Posterior, divergences: int, method: str = "nuts") -> Diagnostics:
    mixing = posterior.mixing
    # A parameter that never moved has no R-hat, and must not pass for want of one.
    rhats = np.nan_to_num(mixing["rhat"].to_numpy(), nan=np.inf, posinf=np.inf)
    bulk, tail = (np.nan_to_num(mixing[column].to_numpy()) for column in ("ess_bulk", "ess_tail"))
    total = next(iter(posterior.population.values())).size
    faults = []
    if rhats.max() > MAX_RHAT:
        name = mixing["name"][int(rhats.argmax())]
        faults.append(f"The chains disagree on {name}: R-hat is {rhats.max():.3f}, above {MAX_RHAT}.")
    if (ess := np.minimum(bulk, tail)).min() < MIN_ESS:
        name = mixing["name"][int(ess.argmin())]
        faults.append(f"{name} has {ess.min():.0f} effective draws, below {MIN_ESS}.")
    for name, draws in posterior.patients.items():
        if unmixed := int((~(rhat(np.moveaxis(draws, -1, 0)) <= MAX_PATIENT_RHAT)).sum()):
            faults.append(
                f"The chains disagree on {name} for {unmixed} patients (R-hat above {MAX_PATIENT_RHAT})."
            )
    return Diagnostics(
        converged=not faults and divergences <= MAX_DIVERGENT_SHARE * total,
        method=method,
        max_rhat=float(rhats.max()) if np.isfinite(rhats.max()) else None,
        min_ess_bulk=float(bulk.min()),
        min_ess_tail=float(tail.min()),
        divergences=divergences,
        warnings=faults + ([f"{divergences} of {total} draws diverged."] if divergences else []),
    )


def is_good_approximation(pareto_k: float | None, ess: float | None) -> bool:
    return pareto_k is not None and bool(pareto_k < MAX_PARETO_K and (ess or 0) >= MIN_IMPORTANCE_ESS)


def judge_importance(log_ratios: Floats, method: str) -> tuple[Floats, Diagnostics]:
    """Smoothed weights for an approximation's draws, and whether they can be trusted."""
    finite = np.isfinite(log_ratios)
    (log_weights,), (k,) = smooth(log_ratios[None, finite])
    weights = np.zeros(len(log_ratios))
    weights[finite] = np.exp(log_weights)
    ess = float(1 / np.sum(weights**2))
    converged = is_good_approximation(k, ess)
    fault = f"The approximation is poor: Pareto k is {float(k):.2f}, with {ess:.0f} effective draws."
    return weights / weights.sum(), Diagnostics(
        converged=converged,
        method=method,
        pareto_k=float(k) if np.isfinite(k) else None,
        min_ess_bulk=ess,
        warnings=[] if converged else [fault],
    )
