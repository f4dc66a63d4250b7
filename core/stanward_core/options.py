"""What a request may ask of a fit, a prediction or an evaluation, apart from its data."""

import secrets
from typing import Literal

from pydantic import Field

from stanward_core import limits
from stanward_core.schema import Level, Name, Schema, Seed

DateOrder = Literal["day_first", "month_first"]


class Sampler(Schema):
    """Settings left out are chosen by the family."""

    seed: Seed = Field(default_factory=lambda: secrets.randbelow(2**31))
    chains: int = Field(4, ge=1, le=limits.CHAINS)
    draws: int | None = Field(None, ge=4, le=limits.DRAWS)
    """Draws kept per chain."""
    warmup: int | None = Field(None, ge=1, le=limits.DRAWS)
    adapt_delta: float | None = Field(None, gt=0, lt=1)
    method: Literal["nuts", "laplace", "map"] | None = None
    prior_only: bool = False
    """Ignore the outcomes, to see what the priors imply."""
    level: Level = 0.95

    @property
    def is_open(self) -> bool:
        """Whether the family may choose a method other than NUTS."""
        return self.method is None and self.adapt_delta is None


class Scenario(Schema):
    name: Name
    set: dict[Name, float | Name] = Field(min_length=1, max_length=limits.COVARIATES)
    """Covariate values that replace each patient's own."""


class FitUse(Schema):
    known: bool = False
    """The ids are patients of the fit, whose stored visits join their history."""
    level: Level = 0.95
    seed: Seed = 0
    date_order: DateOrder | None = None
    """How to read dates such as 03/04/2026 in this request. The default is the fit's."""
    allow_unconverged: bool = False


class PredictionOptions(FitUse):
    times: list[float] = Field([], max_length=limits.FORECAST_TIMES)
    thresholds: list[float] = Field([], max_length=limits.THRESHOLDS)
    direction: Literal["below", "above"] | None = None
    """Which side of a threshold is past it. By default the fit decides, and the tables say which."""
    scenarios: list[Scenario] = Field([], max_length=limits.SCENARIOS)
    """What-if forecasts, returned in the table `scenarios`."""


class EvaluationOptions(FitUse):
    history_until: float | None = None
    """Visits up to this time are each new patient's history; later ones are scored."""
    refit: bool = True
    """Refit without the units whose Pareto k is too high for PSIS-LOO."""
