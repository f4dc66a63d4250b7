"""What a model family provides. Nothing outside a family's folder and the registry names one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import numpy as np
import polars as pl

from stanward_core.arrays import Floats, Ints
from stanward_core.fit import D, Fit, M
from stanward_core.inference.engine import Engine
from stanward_core.options import EvaluationOptions, PredictionOptions, Sampler
from stanward_core.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stanward_core.tables import Table


@dataclass(frozen=True)
class StudyData:
    table: Table
    covariates: Table | None = None
    """A second table of covariates, measured on days of their own."""


@dataclass(frozen=True)
class Example:
    """A simulated study and requests that run on it, for the docs, the demo and the web page."""

    rows: pl.DataFrame
    model: dict[str, Any]
    prediction: dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """A request that has been read and checked."""

    seconds: float
    """About how long it takes to run."""
    run: Callable[[], Result]


@dataclass(frozen=True)
class Pointwise:
    """One way to leave data out: by visit, or by patient."""

    units: pl.DataFrame
    """A row per unit, with the columns that identify it and its observed values, in a fixed order."""
    log_likelihood: Callable[[int, int], Floats]
    """For the units from `start` up to `stop`, shaped (draw, unit)."""
    refit_without: Callable[[Ints, Engine], Floats]
    """The same for the given units, under a new fit that leaves them out."""
    weights: Floats | None = None
    """How many observations each unit stands for."""


@dataclass(frozen=True)
class Check:
    """A statistic of the training data, and of data sets simulated from the fit."""

    statistic: str
    observed: float
    replicated: Floats


@dataclass(frozen=True)
class PlotSource(Generic[M, D]):
    fit: Fit[M, D]
    table: Callable[[str], pl.DataFrame]
    """Loads a table of the job being plotted."""
    patients: list[str] = field(default_factory=list)
    """The patients that the user asked to see. If none, the plot picks a few."""


Plot = Callable[[PlotSource[Any, Any]], "Figure"]


def plots_from(module: str, *names: str) -> dict[str, Plot]:
    """Functions of a module that is imported only to draw, since matplotlib is slow to import."""

    def plot(name: str) -> Plot:
        return lambda source: getattr(import_module(module), name)(source)

    return {name: plot(name) for name in names}


class Family(ABC, Generic[M, D]):
    name: ClassVar[str]
    summary: ClassVar[str]
    model_type: type[M]
    design_type: type[D]
    tables: ClassVar[Mapping[str, str]]
    """Each table that a fit or a prediction may have, with a sentence on what it holds."""
    plots: ClassVar[Mapping[str, Plot]]
    methods: ClassVar[tuple[str, ...]] = ("nuts",)
    assumptions: ClassVar[tuple[str, ...]] = ()
    """What the forecasts take for granted, in plain sentences for the report."""

    @abstractmethod
    def example(self) -> Example: ...

    @abstractmethod
    def check(self, model: M, data: StudyData, sampler: Sampler) -> None:
        """Raise InputError for whatever `fit` would refuse. It runs before queueing, so it is quick."""

    @abstractmethod
    def fit(
        self, model: M, data: StudyData, sampler: Sampler, engine: Engine
    ) -> tuple[Fit[M, D], Result]: ...

    @abstractmethod
    def plan_prediction(self, fit: Fit[M, D], data: StudyData, options: PredictionOptions) -> Plan:
        """Raise InputError for whatever is wrong. It runs before queueing, so it is quick."""

    @abstractmethod
    def check_score(self, fit: Fit[M, D], data: StudyData, options: EvaluationOptions) -> None:
        """Raise InputError for whatever `score` would refuse."""

    @abstractmethod
    def score(self, fit: Fit[M, D], data: StudyData, options: EvaluationOptions) -> Result:
        """Score forecasts of held-out data."""

    @abstractmethod
    def pointwise(self, fit: Fit[M, D]) -> dict[str, Pointwise]:
        """By unit, "visit" or "patient". The first gives `elpd_loo` and `waic`."""

    @abstractmethod
    def predictive_checks(self, fit: Fit[M, D], rng: np.random.Generator) -> list[Check]: ...

    def categories(self, fit: Fit[M, D]) -> dict[str, list[str]]:
        """Each categorical column, with the values that a new patient may have."""
        return {}

    def card_parameters(self, fit: Fit[M, D]) -> list[str]:
        """The parameters that go on a card: all but those that `restore` can derive."""
        return list(fit.population)

    @abstractmethod
    def restore(self, model: M, design: D, population: dict[str, Floats]) -> dict[str, Floats]:
        """Turn draws rebuilt from a card into a fit's `population`.

        A card is untrusted: raise InputError unless its model, design and parameters agree and lie in
        range. Mend joint constraints that the copula only nearly keeps, and add the derived parameters.
        """
