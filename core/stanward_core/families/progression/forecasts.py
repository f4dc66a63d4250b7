"""Forecast distributions for many patients, a cache-sized piece at a time."""

from collections.abc import Iterator

import numpy as np

from stanward_core.arrays import Ints
from stanward_core.errors import InputError
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.conditioning import Conditioned
from stanward_core.families.progression.mixture import Mixture
from stanward_core.families.progression.schema import ProgressionFit
from stanward_core.families.progression.terms import Parameters, Terms

_ROWS_AT_ONCE = 100


def forecast_draws(fit: ProgressionFit) -> tuple[Terms, Parameters]:
    """Enough draws that thinning moves a forecast by about 1% of its SD at most.

    The fewer the patients, the more of a forecast's spread lies between the draws.
    """
    terms = Terms(fit.model, fit.design)
    return terms, terms.parameters(fit.draws(400 if fit.patients >= 200 and not fit.prior_only else 1000))


def mixtures(
    known: Conditioned, targets: Cohort, patients: Ints, *, noise: bool = True
) -> Iterator[tuple[Ints, Mixture]]:
    """The patients' rows of `targets`, with the distribution of a measurement there or of the trajectory."""
    model, parameters = known.terms.model, known.parameters
    everything = targets.rows_of(patients)
    for start in range(0, everything.shape[1], _ROWS_AT_ONCE):
        rows = everything[:, start : start + _ROWS_AT_ONCE]
        mean, variance = known.forecast(targets.take(rows))
        sd = np.sqrt(variance + noise * parameters.sigma**2)
        if not (np.isfinite(mean).all() and np.isfinite(sd).all()):
            raise InputError("A time or a covariate is too far from the fit's to forecast.", pointer="/data")
        yield (
            rows.ravel(),
            Mixture(mean.reshape(rows.size, -1), sd.reshape(rows.size, -1), model.low, model.high),
        )
