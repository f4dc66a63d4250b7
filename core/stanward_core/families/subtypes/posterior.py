"""From the modes to draws of the posterior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stanward_core.families.subtypes import gibbs
from stanward_core.families.subtypes.density import laplace_root
from stanward_core.families.subtypes.em import ROUGH_TOLERANCE, Modes, find_modes
from stanward_core.families.subtypes.labels import relabel
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.patterns import Patterns
from stanward_core.families.subtypes.problem import Estimate, Problem
from stanward_core.families.subtypes.rivals import weighty_modes
from stanward_core.families.subtypes.selection import has_class_to_spare
from stanward_core.families.subtypes.stan_data import Coordinates, stan_data
from stanward_core.inference.diagnostics import Posterior, judge_chains
from stanward_core.inference.engine import Draws, Engine, Nuts
from stanward_core.inference.sampling import first_converged, sample_until_converged
from stanward_core.options import Sampler
from stanward_core.results import Diagnostics

_STARTS = 20
_STRETCH = 2.0
_GIBBS_RUNS_TO_MEET = 3
_RIVAL_CLASSES = (
    "Different ways to divide the patients into classes fit about equally well, and the chains stay at "
    "different ones. The numbers blend them, so they are not to be relied on, and more draws will not help. "
    "Try another number of classes: give a list, to choose by BIC."
)
_RIVAL_SOURCE = (
    "The data fit about equally well with different parts of the source, and the chains stay at different "
    "ones. The numbers blend them, so they are not to be relied on, and more draws seldom help. "
    "Fit without the source, and compare the two studies' classes."
)
_TORN = (
    "Chains mix slowly when the data leave open whether the source is right. "
    "More draws usually settle it: set sampler.draws to 20000."
)
_TOO_MANY_CLASSES = (
    "Chains mix poorly when the data do not support this many classes. "
    "Give classes as a list, such as [1, 2, 3], to choose by BIC."
)


class _ChainsApartError(Exception):
    """Chains that started at different modes never met, which no longer run would mend."""

    def __init__(self, posterior: Posterior, divergences: int, method: str) -> None:
        self.posterior, self.diagnostics = posterior, judge_chains(posterior, divergences, method)


def sample(problem: Problem, sampler: Sampler, engine: Engine, most_likely: Modes) -> Estimate:
    """`most_likely` are the modes under a flat prior."""
    patterns, rng = problem.patterns, np.random.default_rng(sampler.seed)
    seen = replace(patterns, counts=np.zeros(len(patterns))) if sampler.prior_only else patterns
    first = problem.first_start(most_likely.best)
    modes = find_modes(seen, problem.prior.counts, rng, _STARTS, ROUGH_TOLERANCE, first)
    starts = (
        problem.numbered(modes.best) if sampler.prior_only else weighty_modes(problem, modes, most_likely)
    )
    sampler = sampler.model_copy(update={"chains": max(sampler.chains, len(starts))})
    may_gibbs = sampler.is_open and problem.model.method is None and gibbs.is_possible(problem)
    # Finding out takes a run of EM, so it is asked only where the answer is used.
    matters = (may_gibbs or len(starts) > 1) and not (problem.prior.transfer or sampler.prior_only)
    has_spare = matters and has_class_to_spare(patterns, most_likely.best, rng)
    try:
        if may_gibbs and has_spare:
            runs = _gibbs_runs(problem, starts, sampler, engine)
            posterior, diagnostics = first_converged(runs, "gibbs", engine)
            if diagnostics.converged:
                return Estimate(posterior, diagnostics, starts[:1])
        # A class to spare can hold NUTS in one place for a whole run, with no barrier.
        may_part = len(starts) > 1 and not has_spare
        posterior, diagnostics = _by_nuts(problem, seen, starts, may_part, sampler, engine)
        advice = _TORN if problem.prior.transfer else _TOO_MANY_CLASSES
    except _ChainsApartError as apart:
        posterior, diagnostics = apart.posterior, apart.diagnostics
        advice = _RIVAL_SOURCE if problem.prior.transfer else _RIVAL_CLASSES
    if not (diagnostics.converged or sampler.prior_only):
        diagnostics.warnings.append(advice)
    return Estimate(posterior, diagnostics, starts[:1])


def _gibbs_runs(
    problem: Problem, starts: Mixture, sampler: Sampler, engine: Engine
) -> Iterator[tuple[Posterior, int]]:
    for run, draws in enumerate(gibbs.longer_runs(problem, starts, sampler, engine.progress), start=1):
        posterior = _relabelled(problem, draws, starts[:1], sampler.chains)
        if run >= _GIBBS_RUNS_TO_MEET and len(starts) > 1 and _are_apart(posterior):
            raise _ChainsApartError(posterior, 0, "gibbs")
        yield posterior, 0


def _by_nuts(
    problem: Problem, seen: Patterns, starts: Mixture, may_part: bool, sampler: Sampler, engine: Engine
) -> tuple[Posterior, Diagnostics]:
    mode, layout = starts[:1], seen.layout
    coordinates = _coordinates(problem, mode, seen)

    def read(draws: Draws) -> Posterior:
        standard = draws.variables["standard"]
        vectors = coordinates.vectors(standard.reshape(-1, standard.shape[-1]))
        mixture = Mixture.from_vectors(vectors, layout, mode.classes, seen.terms)
        if sampler.prior_only:
            return problem.posterior(mixture, sampler.chains)
        posterior = _relabelled(problem, mixture, mode, sampler.chains)
        if may_part and _are_apart(posterior):
            raise _ChainsApartError(posterior, draws.divergences, "nuts")
        return posterior

    inits = coordinates.standard(starts.to_vectors(layout))[np.arange(sampler.chains) % len(starts)]
    if len(starts) == 1:
        inits += np.random.default_rng(sampler.seed).uniform(-1, 1, inits.shape)
    defaults = Nuts(
        inits=[{"standard": each} for each in inits],
        warmup=250,
        adapt_delta=0.9,
        max_treedepth=6,
        step_size=0.4,
        windows=(25, 175, 50),
    )
    if coordinates.stretch > 1:
        # Moving between agreeing with a source and not takes many steps, rather than careful ones.
        defaults = replace(defaults, draws=2000, adapt_delta=0.8)
    data = stan_data(seen, problem.prior, mode, coordinates)
    return sample_until_converged(engine, "subtypes", data, defaults, sampler, read)


def _relabelled(problem: Problem, draws: Mixture, pivot: Mixture, chains: int) -> Posterior:
    return problem.posterior(problem.numbered(relabel(draws, pivot, problem.groups)), chains)


def _are_apart(posterior: Posterior) -> bool:
    """Whether two chains' central 90% ranges of some parameter do not touch, over a run of fair length."""
    draws = np.stack(list(posterior.population.values()))
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=2)
    return draws.shape[2] >= 500 and bool((lower.max(axis=1) > upper.min(axis=1)).any())


def _coordinates(problem: Problem, mode: Mixture, seen: Patterns) -> Coordinates:
    centre, root = mode.to_vectors(seen.layout)[0], laplace_root(mode, seen, problem.prior.counts)
    transfer, alone = problem.prior.transfer, problem.counts_alone
    if transfer and alone:
        index, whiten = transfer.index, transfer.borrowing.whiten
        looser = float(np.median(np.diag(laplace_root(mode, seen, alone))[index] * np.diag(whiten)))
        # Where this study is the larger one, the source's peak hardly shapes the posterior.
        if looser > 1:
            root[index] = root[:, index] = 0
            root[np.ix_(index, index)] = np.linalg.inv(whiten)
            centre[index] = transfer.borrowing.centre
            return Coordinates(centre, root, index, min(_STRETCH * looser, 100))
    return Coordinates(centre, root, np.zeros(0, dtype=np.int64), 1)
