"""The card's JSON document. It comes from other sites, so every part of it is bounded."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stanward_core import limits
from stanward_core.results import Diagnostics
from stanward_core.schema import Name, Schema

QUANTILES = 25
Bounded = Annotated[float, Field(ge=-1e30, le=1e30)]


class Marginal(Schema):
    name: str = Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")
    """It may join a column's name to a category's."""
    quantiles: list[Bounded] = Field(min_length=QUANTILES, max_length=QUANTILES)
    """At the normal scores -3, -2.75, ..., 3. The middle one is the median."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.quantiles != sorted(self.quantiles):
            raise ValueError("quantiles must not decrease")
        return self


class CardPosterior(Schema):
    """The joint posterior as a Gaussian copula."""

    parameters: list[Marginal] = Field(min_length=1, max_length=limits.CARD_PARAMETERS)
    correlations: list[list[Annotated[float, Field(ge=-1, le=1)]]]
    """Of the normal scores. Row i has parameter i's correlations with the i parameters before it."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if [len(row) for row in self.correlations] != list(range(len(self.parameters))):
            raise ValueError("correlations must have a row per parameter, of lengths 0, 1, 2, ...")
        if len({parameter.name for parameter in self.parameters}) < len(self.parameters):
            raise ValueError("two parameters have one name")
        return self


class Card(Schema):
    format: Literal["stanward-card"]
    version: Literal[1]
    family: Name
    model: dict[str, Any]
    design: dict[str, Any]
    """What preparation learned: levels, centres, scales, knots and imputation values."""
    patients: int = Field(ge=limits.SMALLEST_SHARED_GROUP, le=10**9)
    posterior: CardPosterior
    diagnostics: Diagnostics

    @model_validator(mode="after")
    def _check_diagnostics(self) -> Self:
        given = self.diagnostics
        if not (given.method.isidentifier() and len(given.method) <= 30):
            raise ValueError("diagnostics.method must be a method's name")
        if not all(0 <= count <= 10**9 for count in (given.attempts, given.divergences or 0)):
            raise ValueError("a count in diagnostics is out of range")
        return self
