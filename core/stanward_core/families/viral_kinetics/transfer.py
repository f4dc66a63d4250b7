"""Cards: a source study's posterior as the prior, and a card's draws as a fit's."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.cards.borrowing import Borrowing, require_same
from stanward_core.errors import InputError
from stanward_core.families.viral_kinetics.parameters import CORRELATIONS, MEANS, SDS, Layout, Population
from stanward_core.families.viral_kinetics.schema import Design, ViralModel, layout_of
from stanward_core.families.viral_kinetics.stored import ViralFit
from stanward_core.tables import name_key

# How far an unrelated study might lie, on the unbounded scales.
_WIDTHS = {
    "false_negative_rate": 1.0,
    **dict.fromkeys(CORRELATIONS, 1.0),
    **dict.fromkeys(("sigma", *SDS), 0.5),
    **dict(zip(MEANS, (0.6, 0.5, 4.0), strict=True)),
}
_LARGEST = 1e6


@dataclass(frozen=True)
class Source:
    borrowing: Borrowing
    population: Population
    patients: int

    def conflicts(self, layout: Layout, population: Population, level: float) -> pl.DataFrame:
        names, own = self.borrowing.names, {name: draws.ravel() for name, draws in population.items()}
        unbounded = layout.unbounded(own)[:, [layout.names.index(name) for name in names]]
        theirs, ours = (np.column_stack([draws[name] for name in names]) for draws in (self.population, own))
        return self.borrowing.conflicts(unbounded, theirs, ours, level)


def require_same_model(source: ViralFit, model: ViralModel) -> None:
    require_same("`correlated`", source.model.correlated, model.correlated)
    require_same("set of covariates", _covariates(source.model), _covariates(model))


def borrow(source: ViralFit, model: ViralModel, design: Design) -> Source:
    """For a design that adopted the source's covariates. A parameter with its own prior is not borrowed."""
    require_same("limit of detection", source.design.lod, design.lod)
    layout, population = layout_of(model, design), source.draws()
    names = [name for name in layout.names if name not in model.priors]
    if not names:
        raise InputError(
            "Every parameter has its own prior, so nothing is left to borrow.", pointer="/model/priors"
        )
    defaults = layout.default_priors()
    widths = np.array([_WIDTHS.get(name) or defaults[name].parameters[1] for name in names])
    draws = layout.unbounded(population)[:, [layout.names.index(name) for name in names]]
    return Source(
        Borrowing.from_draws(names, draws, widths, model.borrowing == "robust"), population, source.patients
    )


def restore(model: ViralModel, design: Design, population: dict[str, Floats]) -> dict[str, Floats]:
    layout = layout_of(model, design)
    columns = {name_key(each.column) for each in model.covariates}
    if any(name_key(term.column) not in columns for term in design.covariates.terms):
        raise InputError("The card's design has a covariate that its model lacks.", pointer="/design")
    if not isinstance(model.lod, str) and model.lod != design.lod:
        raise InputError("The card's model and design differ in `lod`.", pointer="/design/lod")
    if sorted(population) != sorted(layout.names):
        raise InputError("The card's parameters are not those of its model.", pointer="/posterior")
    ranges: dict[str, tuple[float, float]] = {
        "false_negative_rate": (0, 1),
        **dict.fromkeys(CORRELATIONS, (-1, 1)),
    }
    ranges |= dict.fromkeys(("sigma", *SDS), (1e-12, _LARGEST))
    for name, draws in population.items():
        low, high = ranges.get(name, (-_LARGEST, _LARGEST))
        if not low < draws.min() <= draws.max() < high:
            raise InputError(f"The card's {name} is out of range.", pointer="/posterior")
    # The round trip mends correlations that no covariance has.
    return layout.with_derived(layout.named(layout.unbounded(population)))


def _covariates(model: ViralModel) -> list[str]:
    return sorted(
        f"{name_key(each.column)} (transform {each.transform}, on {', '.join(sorted(set(each.on)))})"
        for each in model.covariates
    )
