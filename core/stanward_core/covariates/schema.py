"""How a request names covariates, and what a fit keeps of them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, GetJsonSchemaHandler, model_validator

from stanward_core import limits
from stanward_core.schema import Name, Schema

Transform = Literal["none", "log", "sqrt"]
LARGEST = 1e50  # Beyond it, the squares that variances need may overflow.
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]


class Covariate(Schema):
    """A column's name, or an object with options."""

    column: Name
    transform: Transform = "none"
    type: Literal["auto", "numeric", "categorical"] = "auto"
    """`categorical` reads codes such as 1, 2, 3 as categories."""
    reference: Name | None = None
    """The category that the others are compared with. The default is the first in sorted order."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.transform != "none" and (self.type == "categorical" or self.reference):
            raise ValueError("a categorical covariate takes no transform")
        if self.type == "numeric" and self.reference:
            raise ValueError("a numeric covariate takes no reference")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [{"type": "string", "minLength": 1}, handler(schema)]}


class Preparation(Schema):
    max_missing: float = Field(0.35, ge=0, le=1)
    """A covariate that is missing on a larger share of rows, after alignment, is dropped."""
    impute: Literal["median", "chained", "none"] = "median"
    """`chained` predicts a missing value from the other covariates; `none` refuses it."""
    align: Literal["carry", "interpolate"] = "carry"
    """How measurements on other days reach a visit. A forecast always carries the last one forward."""


class Term(Schema):
    """A column of the design matrix: a number, or the indicator of one category."""

    name: str = Field(max_length=1000)
    column: Name
    centre: Number
    scale: float = Field(ge=1 / LARGEST, le=LARGEST)
    fill: Number
    """Stands for a missing value: the median, or the commonest category's indicator."""


class Encoding(Schema):
    column: Name
    transform: Transform = "none"
    levels: list[Name] | None = Field(None, min_length=2, max_length=limits.CATEGORIES)
    """The categories, with the reference first."""

    def term_names(self) -> list[str]:
        if self.levels is None:
            return [self.column]
        return [f"{self.column}[{level}]" for level in self.levels[1:]]


class CovariateDesign(Schema):
    preparation: Preparation = Preparation()
    encodings: list[Encoding] = Field([], max_length=limits.COVARIATES)
    terms: list[Term] = Field([], max_length=limits.COVARIATES)
    equations: list[list[Number]] | None = None
    """For chained imputation: each standardised term's coefficients on the others, then its intercept."""

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        expected = [(name, each.column) for each in self.encodings for name in each.term_names()]
        if [(term.name, term.column) for term in self.terms] != expected:
            raise ValueError("the terms do not match the encodings")
        count = len(self.terms)
        if self.equations is not None and [len(row) for row in self.equations] != [count + 1] * count:
            raise ValueError("the equations do not match the terms")
        return self

    def categories(self) -> dict[str, list[str]]:
        return {each.column: each.levels for each in self.encodings if each.levels}
