"""The regularised horseshoe (Piironen and Vehtari, 2017): its Stan data, and which covariates it keeps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.families.progression.terms import Terms
from stanward_core.results import summarise

NO_HORSESHOE: dict[str, Any] = {
    "n_shrunk": 0,
    "shrunk": [],
    "global_scale": 1,
    "slab_scale": 1,
    "information": [],
    "information_pull": [],
}


@dataclass(frozen=True)
class Horseshoe:
    terms: Terms
    shrunk: list[int]
    patients: int
    pilot: Floats
    """The coefficients without shrinkage, in standard units."""
    information: Floats
    """The inverse of their covariance."""

    @property
    def global_scale(self) -> float:
        options, count = self.terms.model.shrinkage, len(self.shrunk)
        if options.global_scale:
            return options.global_scale / self.terms.design.outcome_scale
        share = min(options.expected / count if options.expected else 0.2, 0.9)
        # Covariates are mostly fixed within a patient, so patients, not visits, are the sample.
        return share / (1 - share) / np.sqrt(self.patients)

    def stan_data(self) -> dict[str, Any]:
        slab = self.terms.model.shrinkage.slab_scale
        return {
            "n_shrunk": len(self.shrunk),
            "shrunk": np.add(self.shrunk, 1),
            "global_scale": self.global_scale,
            "slab_scale": slab / self.terms.design.outcome_scale if slab else 2,
            "information": self.information,
            "information_pull": self.information @ self.pilot,
        }

    def table(self, population: dict[str, Floats], variances: Floats, level: float) -> pl.DataFrame:
        """`signal` is the share of an effect's estimate that survives shrinkage, averaged over draws."""
        terms = self.terms
        strength = variances.reshape(-1, len(self.shrunk)) * np.diag(self.information)[self.shrunk]
        signal = np.ones(len(terms.coefficients))
        signal[self.shrunk] = (strength / (1 + strength)).mean(axis=0)
        names = terms.coefficients[terms.n_curve :]
        draws = np.column_stack([population[name].ravel() for name in names])
        table = {
            "column": [term.column for term in terms.covariates],
            "name": names,
            **summarise(draws, level),
            "signal": signal[terms.n_curve :],
        }
        selected = pl.col("signal").max().over("column") > 0.5
        return (
            pl.DataFrame(table)
            .with_columns(selected=selected)
            .sort("signal", descending=True, maintain_order=True)
        )
