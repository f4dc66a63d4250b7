"""What a family needs from CmdStan. The workers supply it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from stanward_core.arrays import Floats

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Nuts:
    """One run of the sampler. A family gives its defaults, and the user's settings replace them."""

    inits: Sequence[Values]
    """Start values. Chains take them in turn."""
    warmup: int = 500
    draws: int = 1000
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    metric: Literal["diag_e", "dense_e"] = "diag_e"
    inv_metric: Floats | None = None
    step_size: float | None = None
    windows: tuple[int, int, int] | None = None
    """Warm-up's first, metric and last phases. Used while they fit within `warmup`."""
    chains: int = 4
    seed: int = 0


@dataclass(frozen=True)
class Draws:
    variables: dict[str, Floats]
    """Each Stan variable, shaped (chain, draw, ...)."""
    divergences: int


@dataclass(frozen=True)
class Laplace:
    mode: dict[str, Floats]
    covariance: Floats | None
    """Of the unconstrained parameters."""
    variables: dict[str, Floats]
    """Draws from the approximation, shaped (draw, ...)."""
    log_ratios: Floats
    """Each draw's log importance ratio."""


class Engine(Protocol):
    """Each method takes a program's name, and raises InferenceError where CmdStan fails."""

    def sample(self, program: str, data: Values, nuts: Nuts) -> Draws: ...

    def laplace(self, program: str, data: Values, init: Values, *, draws: int, seed: int) -> Laplace: ...

    def log_density(self, program: str, data: Values, parameters: Values) -> float:
        """Without the Jacobian, and without the constants that `~` drops."""

    def progress(self, stage: str, fraction: float = 0) -> None: ...

    def cpu_seconds(self) -> float:
        """A clock of this process's and its children's CPU time that stops while compiling."""
