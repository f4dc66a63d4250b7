"""A finished fit: all that predictions, evaluations and cards need."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.model import Model
from stanward_core.results import Diagnostics
from stanward_core.schema import Schema

M = TypeVar("M", bound=Model)
D = TypeVar("D", bound=Schema)


@dataclass
class Fit(Generic[M, D]):
    model: M
    design: D
    """What was learned from the table, apart from the posterior. It goes on the card as it is."""
    population: dict[str, Floats]
    """Each population parameter by its public name, in the user's units, shaped (chain, draw)."""
    patients: int
    diagnostics: Diagnostics
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    """Patients' data, such as the training visits. A fit imported from a card has none."""
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """Numbers about patients, such as their draws. A fit imported from a card has none."""
    smallest_group: int | None = None
    """The fewest patients in any category that the design or a parameter names."""
    prior_only: bool = False

    def draws(self, most: int | None = None) -> dict[str, Floats]:
        """The population draws with chains joined, evenly thinned to at most `most`."""
        total = next(iter(self.population.values())).size
        kept = np.linspace(0, total - 1, min(total, most or total)).round().astype(int)
        return {name: draws.ravel()[kept] for name, draws in self.population.items()}


AnyFit = Fit[Any, Any]
