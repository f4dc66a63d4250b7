"""What every job returns: diagnostics, an account of the rows, scalar statistics and tidy tables."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from pydantic import Field

from stanward_core.arrays import Floats
from stanward_core.schema import Schema

Statistic = float | int | str | bool | None


class Diagnostics(Schema):
    converged: bool
    method: str
    max_rhat: float | None = None
    min_ess_bulk: float | None = None
    min_ess_tail: float | None = None
    divergences: int | None = None
    pareto_k: float | None = None
    attempts: int = 1
    cpu_seconds: float = 0
    warnings: list[str] = []

    @property
    def has_chains(self) -> bool:
        return self.method not in ("laplace", "map")


class Dropped(Schema):
    reason: str
    rows: int


class Change(Schema):
    """Something that preparation did to a column, or noticed in it."""

    column: str | None = None
    change: str
    count: int | None = None


class DataReport(Schema):
    """`rows_read` equals `rows_used` plus the rows in `dropped`."""

    rows_read: int
    rows_used: int
    patients: int
    dropped: list[Dropped] = []
    changes: list[Change] = []
    time_origin: str | None = Field(None, description="What time 0 means.")


@dataclass
class Result:
    tables: dict[str, pl.DataFrame]
    statistics: dict[str, Statistic] = field(default_factory=dict)
    data: DataReport | None = None
    diagnostics: Diagnostics | None = None
    """For a job that uses a fit, None stands for that fit's diagnostics."""
    warnings: list[str] = field(default_factory=list)
    """They join the diagnostics' warnings."""
    plots: list[str] = field(default_factory=list)


def tails(level: float) -> tuple[float, float]:
    return (1 - level) / 2, (1 + level) / 2


def summarise(draws: Floats, level: float = 0.95) -> dict[str, Floats]:
    """The contract's summary columns, for draws along the first axis."""
    low, high = tails(level)
    median, lower, upper = np.quantile(draws, [0.5, low, high], axis=0)
    return {
        "mean": draws.mean(axis=0),
        "sd": draws.std(axis=0, ddof=1),
        "median": median,
        "lower": lower,
        "upper": upper,
    }
