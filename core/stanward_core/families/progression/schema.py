"""The model that a request gives, and the design that a fit learns from the table."""

from typing import Any, Literal, Self

from pydantic import Field, GetJsonSchemaHandler, model_validator

from stanward_core import limits
from stanward_core.covariates import Covariate, CovariateDesign, Preparation
from stanward_core.fit import Fit
from stanward_core.schema import Name, Schema
from stanward_core.tables import name_key
from stanward_core.visits import VisitModel


class Choice(Schema):
    """Written as its `type` alone, or as an object with options."""

    @model_validator(mode="before")
    @classmethod
    def _from_type(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        types = list(cls.model_fields["type"].annotation.__args__)  # type: ignore[union-attr]
        return {"anyOf": [{"type": "string", "enum": types}, handler(schema)]}

    def _allow_options(self, allowed: dict[str, set[str]]) -> None:
        options = self.model_dump(exclude_defaults=True)
        kind = options.pop("type", None) or type(self).model_fields["type"].default
        if extra := sorted(set(options) - allowed.get(kind, set())):
            raise ValueError(f"{kind} does not take {', '.join(extra)}")


class Curve(Choice):
    type: Literal["linear", "quadratic", "spline", "cosine"] = "linear"
    terms: int | None = Field(None, ge=1, le=limits.CURVE_TERMS)
    """How many cosines (default 3), or inner knots of the spline (default 2)."""
    knots: list[float] | None = Field(None, min_length=3, max_length=limits.CURVE_TERMS + 2)
    """The spline's knots, with the two outer ones. The default is quantiles of the visits' times."""
    start: float | Name | None = None
    """Where the cosines' window starts: a time, or a column with each patient's. By default the cohort's."""
    end: float | Name | None = None
    """Where the window ends, likewise."""
    patient_effects: bool = False
    """Each patient has their own coefficient for each term of the curve."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        self._allow_options(
            {
                "quadratic": {"patient_effects"},
                "spline": {"patient_effects", "terms", "knots"},
                "cosine": {"patient_effects", "terms", "start", "end"},
            }
        )
        if self.knots and (self.terms or self.knots != sorted(set(self.knots))):
            raise ValueError("give either terms, or knots in rising order")
        return self

    @property
    def size(self) -> int:
        """Its terms beyond level and slope."""
        if self.knots:
            return len(self.knots) - 2
        return self.terms or {"linear": 0, "quadratic": 1, "spline": 2, "cosine": 3}[self.type]


class Shrinkage(Choice):
    type: Literal["none", "horseshoe"] = "none"
    expected: float | None = Field(None, gt=0)
    """A guess at how many of the covariates' coefficients matter. The default is a fifth."""
    global_scale: float | None = Field(None, gt=0)
    """The scale of a typical effect, in outcome units per SD of a covariate. It replaces `expected`."""
    slab_scale: float | None = Field(None, gt=0)
    """The scale of a large effect, in the same units. The default is twice the outcome's SD."""
    refit: bool = False
    """Fit again, without shrinkage, on the covariates that were selected."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        self._allow_options({"horseshoe": {"expected", "global_scale", "slab_scale", "refit"}})
        return self


class ProgressionCovariate(Covariate):
    on: list[Literal["level", "slope"]] = Field(["level", "slope"], min_length=1, max_length=2)
    """What the covariate acts on."""
    shrink: bool = True
    """False keeps it out of the horseshoe, and so in any refit."""


class Alsfrs(Schema):
    """An empty outcome (ALSFRS-R) becomes the older scale's total plus twice its respiratory item."""

    total: Name
    respiratory: Name


class Units(Schema):
    """Labels for plots. They also settle whether a card is in this study's units."""

    time: Name | None = None
    outcome: Name | None = None


class ProgressionModel(VisitModel):
    family: Literal["progression"] = "progression"
    bounds: tuple[float | None, float | None] | None = None
    """The lowest and highest possible outcome. Forecasts are clipped to them."""
    covariates: list[ProgressionCovariate] = Field([], max_length=limits.COVARIATES)
    curve: Curve = Curve()
    """The shape of the mean trajectory."""
    serial: Literal["brownian", "none"] = "brownian"
    """`brownian` lets each patient drift away from their own curve."""
    correlated: bool = True
    """Whether a patient's level and slope are correlated."""
    shrinkage: Shrinkage = Shrinkage()
    """`horseshoe` shrinks the covariates that do not matter to zero."""
    preparation: Preparation = Preparation()
    alsfrs: Alsfrs | None = None
    units: Units = Units()

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError("bounds must be [lowest, highest]")
        return self

    @model_validator(mode="after")
    def _check_covariates(self) -> Self:
        # An evaluation hides a scored row's covariates, but cannot hide these.
        taken = {name_key(column) for column in self.alsfrs_columns}
        if any(name_key(covariate.column) in taken for covariate in self.covariates):
            raise ValueError("the columns of alsfrs make the outcome, so they cannot be covariates")
        return self

    @property
    def alsfrs_columns(self) -> list[str]:
        """The older scale's columns, which stand in for the outcome."""
        return [self.alsfrs.total, self.alsfrs.respiratory] if self.alsfrs else []

    @property
    def low(self) -> float:
        return -float("inf") if self.bounds is None or self.bounds[0] is None else self.bounds[0]

    @property
    def high(self) -> float:
        return float("inf") if self.bounds is None or self.bounds[1] is None else self.bounds[1]


class ProgressionDesign(Schema):
    """Every number here is rounded, as it goes on the card."""

    covariates: CovariateDesign
    dated: bool = False
    """Whether the times were dates."""
    reference_time: float
    """Where the intercept and each patient's level are taken: 0, unless all visits are far from it."""
    drift_origin: float
    end: float
    """The end of the cohort's follow-up."""
    time_scale: float = Field(gt=0)
    visit_gap: float = Field(gt=0)
    outcome_centre: float
    outcome_scale: float = Field(gt=0)
    knots: list[float] = Field([], max_length=limits.CURVE_TERMS + 2)
    """The spline's knots, or the ends of the cohort's cosine window."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.end <= self.drift_origin or self.knots != sorted(set(self.knots)):
            raise ValueError("the follow-up and the knots must be in rising order")
        return self


ProgressionFit = Fit[ProgressionModel, ProgressionDesign]
