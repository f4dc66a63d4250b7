"""The model that a request describes, and the design that a fit keeps."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stanward_core import limits
from stanward_core.covariates import Covariate, CovariateDesign, Preparation
from stanward_core.families.subtypes.patterns import Layout
from stanward_core.model import Model
from stanward_core.schema import Name, Schema
from stanward_core.tables import category_key, name_key

ClassCount = Annotated[int, Field(ge=1, le=limits.CLASSES)]
PerClass = Annotated[
    list[Annotated[float, Field(ge=0, le=1e6)]], Field(min_length=1, max_length=limits.CLASSES)
]
PerCategory = Annotated[dict[Name, PerClass], Field(min_length=1, max_length=limits.ITEM_CATEGORIES)]
PerItem = Annotated[dict[Name, PerCategory], Field(min_length=1, max_length=limits.ITEMS)]


class SubtypeColumns(Schema):
    items: list[Name] = Field(min_length=1, max_length=limits.ITEMS)
    """The columns of answers or findings, each with two or more categories."""
    patient: Name | None = None
    """The column of ids. Without it, patients are numbered from 1 in the rows' order."""
    weight: Name | None = None
    """A column that says how many patients each row stands for."""

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        names = self.names()
        if len({name_key(name) for name in names}) < len(names):
            raise ValueError("a column is named twice")
        return self

    def names(self) -> list[str]:
        return [name for name in (self.patient, self.weight, *self.items) if name]


class PublishedSource(Schema):
    probabilities: PerItem
    """By item, then category: one for each class. One category per item may be left out."""
    standard_errors: PerItem
    """Laid out as `probabilities` is."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        shapes = [
            {
                (item, category): len(values)
                for item, each in part.items()
                for category, values in each.items()
            }
            for part in (self.probabilities, self.standard_errors)
        ]
        if shapes[0] != shapes[1]:
            raise ValueError("standard_errors must have the items, categories and classes of probabilities")
        if len(set(shapes[0].values())) > 1:
            raise ValueError("every category needs one probability for each class")
        if len({name_key(item) for item in self.probabilities}) < len(self.probabilities):
            raise ValueError("an item is named twice")
        for item, categories in self.probabilities.items():
            if len(set(map(category_key, categories))) < len(categories):
                raise ValueError(f"a category of {item!r} is named twice")
            if max(map(max, categories.values())) > 1:
                raise ValueError(f"a probability of {item!r} is above 1; give 35% as 0.35")
        return self


class SubtypesModel(Model):
    family: Literal["subtypes"]
    columns: SubtypeColumns
    classes: (
        ClassCount | Annotated[list[ClassCount], Field(min_length=1, max_length=limits.CLASSES)] | None
    ) = None
    """How many subtypes, or a list of numbers to choose from by BIC. A source or a card brings its own."""
    covariates: list[Covariate] = Field([], max_length=limits.COVARIATES)
    """Columns that change the chance of belonging to each class."""
    preparation: Preparation = Preparation()
    source: PublishedSource | None = None
    """Another study's published probabilities, to borrow from."""
    method: Literal["nuts", "map"] | None = None
    """`map` gives the mode with standard errors, as `sampler.method` does; otherwise it is sampled."""
    starts: int | None = Field(None, ge=1, le=limits.EM_STARTS)
    """Random starts of EM. The default is 50, and up to 200 until three agree on the best mode."""
    tolerance: float = Field(1e-8, gt=0, le=1e-3)
    """A start ends when an EM step raises the log-likelihood by less."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.source and self.prior_card:
            raise ValueError("give source or prior_card, not both")
        taken = set(map(name_key, self.columns.names()))
        for covariate in self.covariates:
            if name_key(covariate.column) in taken:
                raise ValueError(f"{covariate.column!r} cannot be a covariate: it is already in columns")
        return self


class Item(Schema):
    name: Name
    categories: list[Name] = Field(min_length=2, max_length=limits.ITEM_CATEGORIES)


class SubtypesDesign(Schema):
    classes: ClassCount
    items: list[Item] = Field(min_length=1, max_length=limits.ITEMS)
    covariates: CovariateDesign = CovariateDesign()
    mode: list[float] | None = Field(None, max_length=limits.CLASS_PARAMETERS)
    """Of a `map` fit, which classifies patients by it: the log-odds, then the standardised coefficients."""

    @cached_property
    def layout(self) -> Layout:
        return Layout([len(item.categories) for item in self.items])
