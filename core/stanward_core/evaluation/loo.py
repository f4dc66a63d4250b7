"""PSIS-LOO and WAIC, a chunk of units at a time, with refits where the approximation fails."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.errors import StanwardError
from stanward_core.family import Pointwise
from stanward_core.inference.engine import Engine
from stanward_core.inference.psis import smooth
from stanward_core.inference.weights import log_sum_exp

_CHUNK = 200
_MOST_REFITS = 5


@dataclass(frozen=True)
class Loo:
    table: pl.DataFrame
    """The units, each with elpd_loo, p_loo, elpd_waic, p_waic, pareto_k and refitted."""
    weights: Floats
    high_pareto_k: float

    def total(self, column: str) -> tuple[float, float]:
        return total_with_error(self.table[column].to_numpy(), self.weights)

    @property
    def unreliable(self) -> int:
        return int(((self.table["pareto_k"] > self.high_pareto_k) & ~self.table["refitted"]).sum())


def total_with_error(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = np.average(values, weights=weights)
    return float(weights @ values), float(np.sqrt(weights @ (values - mean) ** 2))


def leave_one_out(pointwise: Pointwise, engine: Engine, refit: bool) -> Loo:
    count = pointwise.units.height
    chunks = []
    for start in range(0, count, _CHUNK):
        engine.progress("cross-validating", start / count)
        log_likelihood = pointwise.log_likelihood(start, min(start + _CHUNK, count))
        chunks.append(_approximate(log_likelihood))
    fitted, elpd, pareto_k, p_waic = np.hstack(chunks)

    high_k = min(0.7, 1 - 1 / np.log10(max(len(log_likelihood), 100)))  # Fewer draws need lighter tails.
    refitted = np.zeros(count, dtype=bool)
    high = np.flatnonzero(pareto_k > high_k) if refit else np.zeros(0, dtype=int)
    # Beyond a few, the units share refits, as in K-fold cross-validation.
    for fold in range(min(len(high), _MOST_REFITS)):
        left_out = high[fold::_MOST_REFITS]
        try:
            elpd[left_out] = _log_mean_exp(pointwise.refit_without(left_out, engine))
        except StanwardError:
            continue  # Too little data is left. The units stay marked as unreliable.
        refitted[left_out] = True

    columns = {
        "elpd_loo": elpd,
        "p_loo": fitted - elpd,
        "elpd_waic": fitted - p_waic,
        "p_waic": p_waic,
        "pareto_k": pareto_k,
        "refitted": refitted,
    }
    weights = np.ones(count) if pointwise.weights is None else pointwise.weights
    return Loo(pointwise.units.hstack(pl.DataFrame(columns)), weights, high_k)


def _approximate(log_likelihood: Floats) -> Floats:
    # Neighbours with the same data, as among rows of a few binary items, are worked out once.
    differs = np.r_[True, (log_likelihood[:, 1:] != log_likelihood[:, :-1]).any(axis=0)]
    by_unit = log_likelihood.T[differs]
    log_weights, pareto_k = smooth(-by_unit)
    elpd = log_sum_exp(log_weights + by_unit)
    return np.stack([_log_mean_exp(by_unit.T), elpd, pareto_k, by_unit.var(axis=1)])[:, differs.cumsum() - 1]


def _log_mean_exp(log_likelihood: Floats) -> Floats:
    return log_sum_exp(log_likelihood, axis=0) - np.log(len(log_likelihood))
