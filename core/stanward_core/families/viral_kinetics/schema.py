"""What a request says of the model, and what a fit learns from the table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stanward_core import limits
from stanward_core.covariates import Covariate, CovariateDesign, Preparation
from stanward_core.errors import InputError
from stanward_core.families.viral_kinetics.parameters import DEFAULT_PRIORS, DERIVED, TRAITS, Effect, Layout
from stanward_core.priors import check_priors
from stanward_core.schema import Name, Schema
from stanward_core.tables import name_key
from stanward_core.visits import VisitModel

LOWEST_LIMIT, HIGHEST_LIMIT = 10, 100
Limit = Annotated[float, Field(ge=LOWEST_LIMIT, le=HIGHEST_LIMIT)]
Meaning = Literal["missing", "negative"]


class CurveCovariate(Covariate):
    on: list[Literal["rise", "peak", "decline"]] = Field(
        ["rise", "peak", "decline"], min_length=1, max_length=3
    )
    """The parts of the curve that it acts on."""


class Reference(Schema):
    """Another study's value of a parameter, with its 95% interval if it has one."""

    study: Name = "reference"
    name: Name
    estimate: float = Field(ge=-1e6, le=1e6)
    lower: float | None = Field(None, ge=-1e6)
    upper: float | None = Field(None, le=1e6)

    @model_validator(mode="after")
    def _check_interval(self) -> Self:
        if (self.lower is None) != (self.upper is None):
            raise ValueError("give both lower and upper, or neither")
        if (
            self.lower is not None
            and self.upper is not None
            and not self.lower <= self.estimate <= self.upper
        ):
            raise ValueError("the estimate must lie between lower and upper")
        return self


class ViralModel(VisitModel):
    """Times are in days, with day 0 near each person's infection."""

    family: Literal["viral_kinetics"]
    lod: Limit | Name
    """The limit of detection, such as 40, or the column that holds it. A Ct at or above it is negative."""
    empty: Meaning | None = None
    """What an empty or N/A Ct means. Needed if there are any."""
    zero: Meaning | None = None
    """What a Ct of 0 means. Needed if there are any."""
    covariates: list[CurveCovariate] = Field([], max_length=limits.COVARIATES)
    """Facts about each person, such as variant, vaccination or age."""
    preparation: Preparation = Preparation()
    correlated: bool = False
    """Let each person's rise, peak and decline be correlated."""
    reference: list[Reference] = Field([], max_length=100)
    """Other studies' values, to compare with."""


class Design(Schema):
    lod: Limit
    """Where curves start and end: the highest limit of detection in the training data."""
    follow_up: float
    """The day after which few people were swabbed, rounded."""
    dated: bool = False
    covariates: CovariateDesign = CovariateDesign()


def layout_of(model: ViralModel, design: Design) -> Layout:
    acts_on = {name_key(covariate.column): covariate.on for covariate in model.covariates}
    categorical = design.covariates.categories()
    effects = tuple(
        tuple(
            Effect(f"{term.name}:{trait}", index, 1 if term.column in categorical else 2 * term.scale)
            for index, term in enumerate(design.covariates.terms)
            if trait in acts_on.get(name_key(term.column), ())
        )
        for trait in TRAITS
    )
    return Layout(design.lod, model.correlated, effects, onset_prior(model))


def onset_prior(model: ViralModel) -> tuple[float, float]:
    onset = model.priors.get("onset", DEFAULT_PRIORS["onset"])
    if onset.distribution != "normal":
        raise InputError("The prior for 'onset' must be normal.", pointer="/model/priors/onset")
    return onset.parameters[0], onset.parameters[1]


def check_names(model: ViralModel, layout: Layout) -> None:
    check_priors(model.priors, layout.supports())
    names = [*layout.names, *DERIVED]
    for index, reference in enumerate(model.reference):
        if reference.name not in names:
            raise InputError(
                f"The model has no parameter {reference.name!r}. It has {', '.join(names[:40])}.",
                pointer=f"/model/reference/{index}/name",
            )
