"""Priors by name, written as `"normal(0, 10)"` or as an object, and their form as Stan data."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, GetJsonSchemaHandler, model_validator

from stanward_core.arrays import Floats
from stanward_core.errors import InputError
from stanward_core.schema import Schema

Distribution = Literal[
    "normal", "student_t", "cauchy", "laplace", "lognormal", "exponential", "gamma", "inverse_gamma", "beta"
]
Support = Literal["real", "positive", "unit"]

# In the order that functions/priors.stan numbers them, each with its arguments in Stan's order.
KINDS: dict[str, tuple[str, ...]] = {
    "normal": ("mean", "sd"),
    "student_t": ("df", "location", "scale"),
    "cauchy": ("location", "scale"),
    "laplace": ("location", "scale"),
    "lognormal": ("log_mean", "log_sd"),
    "exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "inverse_gamma": ("shape", "scale"),
    "beta": ("alpha", "beta"),
}
# Log densities, up to a constant.
_KERNELS: dict[str, Callable[..., Floats]] = {
    "normal": lambda x, mean, sd: -(((x - mean) / sd) ** 2) / 2,
    "student_t": lambda x, df, location, scale: -(df + 1) / 2 * np.log1p(((x - location) / scale) ** 2 / df),
    "cauchy": lambda x, location, scale: -np.log1p(((x - location) / scale) ** 2),
    "laplace": lambda x, location, scale: -abs(x - location) / scale,
    "lognormal": lambda x, log_mean, log_sd: -(((np.log(x) - log_mean) / log_sd) ** 2) / 2 - np.log(x),
    "exponential": lambda x, rate: -rate * x,
    "gamma": lambda x, shape, rate: (shape - 1) * np.log(x) - rate * x,
    "inverse_gamma": lambda x, shape, scale: -(shape + 1) * np.log(x) - scale / x,
    "beta": lambda x, alpha, beta: (alpha - 1) * np.log(x) + (beta - 1) * np.log1p(-x),
}
_SIGNED = {"mean", "location", "log_mean"}
_ON_THE_LINE = ("normal", "student_t", "cauchy", "laplace")
_SUITED: dict[Support, tuple[str, ...]] = {
    "real": _ON_THE_LINE,
    "positive": (*_ON_THE_LINE, "lognormal", "exponential", "gamma", "inverse_gamma"),
    "unit": (*_ON_THE_LINE, "beta"),
}
_CALL = r"^\s*([A-Za-z_-]+)\s*\(([^()]*)\)\s*$"


class Prior(Schema):
    """A distribution in the user's units. On a bounded parameter it is cut off at the bounds."""

    distribution: Distribution
    parameters: list[float] = Field(min_length=1, max_length=3)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        call = re.match(_CALL, given)
        if not call:
            raise ValueError('write a prior as "normal(0, 10)"')
        name = call[1].lower().replace("-", "_").replace("inv_", "inverse_")
        numbers = [number.strip() for number in call[2].split(",")]
        if name.startswith("half_"):
            name = name.removeprefix("half_")
            if len(numbers) == len(KINDS.get(name, ())) - 1:
                numbers.insert(-1, "0")
        return {"distribution": name, "parameters": numbers}

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        names = KINDS[self.distribution]
        if len(self.parameters) != len(names):
            raise ValueError(f"{self.distribution} takes ({', '.join(names)})")
        for name, value in zip(names, self.parameters, strict=True):
            if name not in _SIGNED and value <= 0:
                raise ValueError(f"the {name} of {self.distribution} must be above 0")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {
            "anyOf": [{"type": "string", "pattern": _CALL, "examples": ["normal(0, 10)"]}, handler(schema)]
        }

    def __str__(self) -> str:
        return f"{self.distribution}({', '.join(f'{value:.4g}' for value in self.parameters)})"


def prior(distribution: Distribution, *parameters: float) -> Prior:
    return Prior(distribution=distribution, parameters=list(parameters))


def check_priors(priors: Mapping[str, Prior], supports: Mapping[str, Support]) -> None:
    """Refuse a prior for a parameter that the model lacks, or one that does not suit its range."""
    for name, given in priors.items():
        pointer = f"/model/priors/{name.replace('~', '~0').replace('/', '~1')}"
        if name not in supports:
            raise InputError(
                f"The model has no parameter {name!r}. It has {_some(supports)}.", pointer=pointer
            )
        suited = _SUITED[supports[name]]
        if given.distribution not in suited:
            raise InputError(f"A prior for {name!r} must be one of: {', '.join(suited)}.", pointer=pointer)


def stan_priors(priors: Sequence[Prior | None]) -> dict[str, Any]:
    """The data of `named_priors_lpdf`. None is no prior, for a parameter that gets one elsewhere."""
    return {
        "prior_kind": [list(KINDS).index(given.distribution) + 1 if given else 0 for given in priors],
        "prior_arguments": [[*(given.parameters if given else []), 0, 0, 0][:3] for given in priors],
    }


def joint_log_density(priors: Sequence[Prior | None]) -> Callable[[Floats], Floats]:
    """`named_priors_lpdf` in NumPy, for parameters along the last axis, and up to a constant."""
    by_kind: dict[str, dict[int, list[float]]] = {}
    for place, given in enumerate(priors):
        if given:
            by_kind.setdefault(given.distribution, {})[place] = given.parameters
    parts = [
        (_KERNELS[kind], np.array([*each]), np.array([*each.values()]).T) for kind, each in by_kind.items()
    ]
    return lambda x: sum(
        (kernel(x[..., places], *arguments).sum(axis=-1) for kernel, places, arguments in parts),
        np.zeros(x.shape[:-1]),
    )


def _some(names: Collection[str], most: int = 30) -> str:
    return ", ".join(list(names)[:most]) + (", …" if len(names) > most else "")
