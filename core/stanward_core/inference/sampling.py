"""Sample, judge, and try again with stronger settings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from stanward_core import limits
from stanward_core.inference.diagnostics import MAX_DIVERGENT_SHARE, Posterior, judge_chains
from stanward_core.inference.engine import Draws, Engine, Nuts, Values
from stanward_core.options import Sampler
from stanward_core.results import Diagnostics

Verdict = Callable[[Diagnostics], bool]
ATTEMPTS = 3
ADVICE = (
    "The fit did not converge, so its numbers are not to be relied on. Raise sampler.draws and "
    "sampler.warmup, or sampler.adapt_delta if draws diverged; or use a simpler model or firmer priors."
)


def sample_until_converged(
    engine: Engine,
    program: str,
    data: Values,
    defaults: Nuts,
    sampler: Sampler,
    read: Callable[[Draws], Posterior],
    is_hopeless: Verdict | None = None,
) -> tuple[Posterior, Diagnostics]:
    """`read` turns Stan's variables into named parameters in the user's units."""
    chosen = sampler.model_dump(
        include={"seed", "chains", "draws", "warmup", "adapt_delta"}, exclude_none=True
    )

    def runs(nuts: Nuts) -> Iterator[tuple[Posterior, int]]:
        for _ in range(ATTEMPTS):
            draws = engine.sample(program, data, nuts)
            yield read(draws), draws.divergences
            nuts = _stronger(
                nuts, diverged=draws.divergences > MAX_DIVERGENT_SHARE * nuts.chains * nuts.draws
            )

    return first_converged(runs(replace(defaults, **chosen)), "nuts", engine, is_hopeless)


def first_converged(
    runs: Iterable[tuple[Posterior, int]], method: str, engine: Engine, is_hopeless: Verdict | None = None
) -> tuple[Posterior, Diagnostics]:
    """Of ever stronger runs, each with its number of divergences. If none converges, the last."""
    for attempt, (posterior, divergences) in enumerate(runs, start=1):
        engine.progress("checking convergence")
        diagnostics = judge_chains(posterior, divergences, method)
        diagnostics.attempts = attempt
        if diagnostics.converged:
            return posterior, diagnostics
        if is_hopeless and is_hopeless(diagnostics):
            break
    diagnostics.warnings.append(ADVICE)
    return posterior, diagnostics


def doubling_runs(
    advance: Callable[[], Sequence[np.ndarray]], draws: int, runs: int, progress: Callable[[str, float], None]
) -> Iterator[list[np.ndarray]]:
    """Each run doubles the chains' length, and keeps `draws` from all of it, in arrays that the next reuses.

    `advance` moves the chains and returns their state, as arrays shaped (chain, ...).
    """
    kept = [np.empty((len(part), draws, *part.shape[1:]), part.dtype) for part in advance()]
    for run in range(runs):
        for draw in range(draws // 2 if run else 0, draws):
            for _ in range(2**run):
                state = advance()
            for each, part in zip(kept, state, strict=True):
                each[:, draw] = part
            progress("sampling", (draw + 1) / draws)
        yield kept
        for each in kept:
            each[:, : draws // 2] = each[:, 1::2]


def _stronger(nuts: Nuts, *, diverged: bool) -> Nuts:
    return replace(
        nuts,
        seed=(nuts.seed + 1_000_003) % 2**31,
        warmup=min(2 * nuts.warmup, limits.DRAWS),
        draws=min(2 * nuts.draws, limits.DRAWS),
        adapt_delta=1 - (1 - nuts.adapt_delta) / (4 if diverged else 1.5),
        max_treedepth=nuts.max_treedepth + 1,
        windows=None,
    )
