"""The bodies of the requests that start jobs."""

from typing import TYPE_CHECKING, Annotated, Any, Self, Union

from pydantic import Field, model_validator

from stanward_core import limits
from stanward_core.families.registry import FAMILIES
from stanward_core.model import Model
from stanward_core.options import EvaluationOptions, PredictionOptions, Sampler
from stanward_core.schema import Name, Schema

if TYPE_CHECKING:
    AnyModel = Model
else:
    _MODELS = tuple(family.model_type for family in FAMILIES.values())
    AnyModel = Annotated[Union[_MODELS], Field(discriminator="family")]  # noqa: UP007


class DataSource(Schema):
    """An uploaded dataset, or rows given inline."""

    dataset: Name | None = None
    rows: list[dict[str, Any]] | None = Field(None, min_length=1, max_length=limits.ROWS, fail_fast=True)

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.dataset is None) == (self.rows is None):
            raise ValueError("give either dataset or rows")
        return self


class _WithData(Schema):
    name: Name | None = None
    covariate_data: DataSource | None = None
    """A second table, with covariates measured on days of their own."""


class FitRequest(_WithData):
    data: DataSource
    model: AnyModel
    sampler: Sampler = Field(default_factory=Sampler)


class PredictionRequest(PredictionOptions, _WithData):
    data: DataSource


class EvaluationRequest(EvaluationOptions, _WithData):
    data: DataSource | None = None
    """Held-out rows to score. Without them, the fit's own rows are cross-validated."""


class ComparisonRequest(Schema):
    name: Name | None = None
    fits: list[Name] = Field(min_length=2, max_length=limits.COMPARED_FITS)
    refit: bool = True
    """Refit without the units whose Pareto k is too high for PSIS-LOO."""
    allow_unconverged: bool = False

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if len(set(self.fits)) < len(self.fits):
            raise ValueError("a fit is listed twice")
        return self
