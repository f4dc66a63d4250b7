"""Default priors in standard units, and users' priors in their own, as the Stan program's data."""

from typing import Any

import numpy as np

from stanward_core.errors import InputError
from stanward_core.families.progression.terms import Terms
from stanward_core.priors import Prior, Support, check_priors, prior, stan_priors

COEFFICIENT = prior("normal", 0, 5)
# Its density vanishes at 0, which keeps the sampler out of the point where a correlation has no meaning.
SD = prior("gamma", 2, 2)
CORRELATION = prior("beta", 2, 2)


def check(terms: Terms) -> None:
    priors = terms.model.priors
    supports: dict[str, Support] = dict.fromkeys(["intercept", "time", *terms.coefficients], "real")
    supports |= dict.fromkeys(terms.sds, "positive")
    supports |= dict.fromkeys(["correlation"] * terms.model.correlated, "unit")
    check_priors(priors, supports | {"coefficients": "real", "sds": "positive"})
    for name in ("intercept", "time"):
        if name in priors and f"centred_{name}" in priors:
            raise InputError(
                f"Give a prior for {name} or for centred_{name}, not both.", pointer="/model/priors"
            )


def shrunk_columns(terms: Terms) -> list[int]:
    """The coefficients under the horseshoe."""
    if terms.model.shrinkage.type == "none":
        return []
    return [
        column
        for column, term in enumerate(terms.covariates, start=terms.n_curve)
        if terms.options[term.column].shrink and terms.coefficients[column] not in terms.model.priors
    ]


def prior_data(terms: Terms) -> dict[str, Any]:
    """A shrunk coefficient gets the default prior here, which serves its pilot fit."""
    given, shrunk = terms.model.priors, shrunk_columns(terms)
    scale, shift = terms.units()
    n_coefficients = len(terms.coefficients)
    in_user_units = np.column_stack([np.diag(scale), shift])
    at_zero = terms.at_zero() @ in_user_units[:n_coefficients]
    maps = np.eye(len(scale), len(scale) + 1)
    priors: list[Prior] = []
    for row, name in enumerate(terms.names):
        if row < n_coefficients:
            default, chosen = (
                COEFFICIENT,
                given.get(name, None if row in shrunk else given.get("coefficients")),
            )
        elif name in terms.sds:
            default, chosen = SD, given.get(name, given.get("sds"))
        else:
            default, chosen = CORRELATION, given.get(name)
        if chosen:
            maps[row] = in_user_units[row]
        if row < 2 and name not in given and (chosen := given.get(name.removeprefix("centred_"), chosen)):
            maps[row] = at_zero[row]
        priors.append(chosen or default)
    if priors[-1].distribution == "beta":
        maps[-1, -2:] = 0.5  # It is on (correlation + 1) / 2.
    return {"prior_map": maps[:, :-1], "prior_shift": maps[:, -1], **stan_priors(priors)}
