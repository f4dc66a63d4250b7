"""The tables about each person's own curve, which a fit and a prediction both have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.curves import QUANTITIES, Curves, Swabs
from stanward_core.results import tails

Columns = dict[str, Any]
_MOST_DAYS_BEYOND = 21
_MOST_POINTS = 100


def quantiles(draws: Floats, levels: Iterable[float]) -> Floats:
    """Along the last axis, which becomes the first. A sort is far quicker than `np.quantile`."""
    count = draws.shape[-1]
    at = np.clip(np.array([*levels]) * count - 0.5, 0, count - 1)
    ordered, below = np.sort(draws, axis=-1), np.floor(at).astype(int)
    low, high = ordered[..., below], ordered[..., np.ceil(at).astype(int)]
    return np.moveaxis(low + (high - low) * (at - below), -1, 0)


def interval(draws: Floats, level: float, prefix: str = "") -> Columns:
    names = (f"{prefix}{name}" for name in ("median", "lower", "upper"))
    return dict(zip(names, quantiles(draws, (0.5, *tails(level))), strict=True))


def describe(curves: Curves, swabs: Swabs, level: float) -> Columns:
    """A row of the table `patients`."""
    last_swab = swabs.time[-1] if len(swabs) else np.nan
    summaries = quantiles(np.stack([getattr(curves, name) for name in QUANTITIES]), (0.5, *tails(level)))
    names = (f"{name}{part}" for name in QUANTITIES for part in ("", "_lower", "_upper"))
    row = {
        "swabs": len(swabs),
        "positives": swabs.positive.sum(),
        "last_swab": last_swab,
        **dict(zip(names, summaries.T.ravel(), strict=True)),
        "probability_past_peak": np.mean(curves.peak_day < last_swab) if len(swabs) else np.nan,
        "extrapolated": not summaries[0, QUANTITIES.index("clearance_day")] <= last_swab,
    }
    return {name: np.array([value]) for name, value in row.items()}


def fitted_curve(curves: Curves, swabs: Swabs, level: float) -> Columns:
    """The person's rows of the table `fitted`: their noise-free curve, by half days."""
    first, last = swabs.time[[0, -1]] if len(swabs) else (0, 0)
    start = np.clip(quantiles(curves.onset, [0.1])[0], first - _MOST_DAYS_BEYOND, first)
    end = np.clip(
        quantiles(curves.clearance_day, [0.9])[0], last, last + _MOST_DAYS_BEYOND + 14 * (not len(swabs))
    )
    step = np.ceil(2 * (end - start + 1) / _MOST_POINTS) / 2
    time = np.arange(np.floor(start), np.ceil(end) + step / 2, step)
    bands = quantiles(curves.expected(time[:, None]), (0.5, 0.25, 0.75, *tails(level))).clip(max=curves.lod)
    return {
        "time": time,
        **dict(zip(("median", "lower_50", "upper_50", "lower", "upper"), bands, strict=True)),
        "level": np.full(len(time), level),
        "extrapolated": (time < first) | (time > last) | (not len(swabs)),
    }


def by_patient(ids: list[str], parts: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """One table from each person's columns."""
    lengths = [len(next(iter(part.values()))) for part in parts]
    patient = pl.Series(ids, dtype=pl.String).gather(np.repeat(np.arange(len(ids)), lengths))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pl.DataFrame({"patient": patient, **columns}, nan_to_null=True)
