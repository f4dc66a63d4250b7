"""A finished fit, in the forms that forecasts and evaluations use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.curves import Cohort, Curves, PersonPrior, Swabs
from stanward_core.families.viral_kinetics.noise import DRAWS
from stanward_core.families.viral_kinetics.parameters import Layout
from stanward_core.families.viral_kinetics.schema import Design, ViralModel, layout_of
from stanward_core.fit import Fit

ViralFit = Fit[ViralModel, Design]


def thinned(draws: Floats) -> Floats:
    """Exactly DRAWS evenly spaced draws from (chain, draw, ...), some repeated if there are fewer."""
    flat = draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])
    return flat[np.linspace(0, len(flat) - 1, DRAWS).round().astype(int)]


def swab_table(ids: list[str], cohort: Cohort) -> pl.DataFrame:
    swabs = cohort.swabs
    patient = pl.Series(ids, dtype=pl.String).gather(cohort.person)
    return pl.DataFrame(
        {
            "patient": patient,
            "time": swabs.time,
            "ct": swabs.ct,
            "limit": swabs.limit,
            "positive": swabs.positive,
        }
    )


@dataclass(frozen=True)
class Stored:
    fit: ViralFit

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.fit.model, self.fit.design)

    @cached_property
    def population(self) -> dict[str, Floats]:
        return {name: thinned(draws) for name, draws in self.fit.population.items()}

    def prior(self, covariates: Floats | None = None) -> PersonPrior:
        return self.layout.person_prior(self.population, covariates)

    @cached_property
    def ids(self) -> list[str]:
        return self.fit.frames["swabs"]["patient"].unique(maintain_order=True).to_list()

    @cached_property
    def cohort(self) -> Cohort:
        frame = self.fit.frames["swabs"]
        swabs = Swabs(*(frame[column].to_numpy() for column in ("time", "ct", "limit")))
        return Cohort(
            swabs, frame["patient"].rle_id().to_numpy().astype(np.int64), self.fit.arrays["covariates"]
        )

    def curves(self, people: int | slice | np.ndarray, draws: int | slice = slice(None)) -> Curves:
        """The sampler's draws, along a last axis that matches `population`."""
        return Curves.unstack(self.fit.arrays["curves"][:, people, draws], self.layout.lod)
