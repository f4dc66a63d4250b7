"""From the best mode to draws: by NUTS, or for `map` from a normal approximation."""

from dataclasses import dataclass, replace

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.density import laplace_root
from stanward_core.families.subtypes.em import Modes, climb, find_modes
from stanward_core.families.subtypes.labels import order_by_size, order_like, relabel
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.parameters import to_population
from stanward_core.families.subtypes.patterns import Patterns
from stanward_core.families.subtypes.prior import SubtypesPrior
from stanward_core.families.subtypes.schema import SubtypesDesign, SubtypesModel
from stanward_core.families.subtypes.stan_data import Coordinates, stan_data
from stanward_core.inference.diagnostics import Posterior
from stanward_core.inference.engine import Draws, Engine, Nuts
from stanward_core.inference.sampling import sample_until_converged
from stanward_core.options import Sampler
from stanward_core.results import Diagnostics

_STARTS, _ROUGH_TOLERANCE = 20, 1e-5
_STRETCH = 1.5
_APPROXIMATE = (
    "Standard errors and intervals come from a normal approximation that was not checked against the "
    'posterior. It is rough for small classes and probabilities near 0 or 1; "method": "nuts" is exact.'
)


@dataclass(frozen=True)
class Problem:
    model: SubtypesModel
    design: SubtypesDesign
    patterns: Patterns
    prior: SubtypesPrior


@dataclass(frozen=True)
class Estimate:
    posterior: Posterior
    diagnostics: Diagnostics
    mode: Mixture


def sample(problem: Problem, sampler: Sampler, engine: Engine, guess: Mixture) -> Estimate:
    """`guess` is a start that is known to explain the data well."""
    prior, patterns = problem.prior, problem.patterns
    rng = np.random.default_rng(sampler.seed)
    seen = replace(patterns, counts=np.zeros(len(patterns))) if sampler.prior_only else patterns
    modes = find_modes(seen, prior.counts, rng, _STARTS, _ROUGH_TOLERANCE, _first_start(problem, guess))
    mode = _numbered(problem, modes.best)
    coordinates = _coordinates(mode, seen, prior)

    def read(draws: Draws) -> Posterior:
        standard = draws.variables["standard"]
        vectors = coordinates.vectors(standard.reshape(-1, standard.shape[-1]))
        mixture = Mixture.from_vectors(vectors, patterns.layout, mode.classes, patterns.terms)
        if not sampler.prior_only:
            mixture = _numbered(problem, relabel(mixture, mode, _groups(prior)))
        return _posterior(problem, mixture, len(standard))

    defaults = Nuts(
        inits=[{"standard": rng.uniform(-1, 1, len(coordinates.centre))} for _ in range(sampler.chains)],
        warmup=250,
        adapt_delta=0.9,
        max_treedepth=6,
        step_size=0.4,
        windows=(25, 175, 50),
    )
    if coordinates.stretch.any():
        # Moving between agreeing with a source and not takes many steps, rather than careful ones.
        defaults = replace(defaults, draws=2000, adapt_delta=0.8)
    data = stan_data(seen, prior, mode, coordinates)
    return Estimate(*sample_until_converged(engine, "subtypes", data, defaults, sampler, read), mode)


def approximate(problem: Problem, sampler: Sampler, most_likely: Modes) -> Estimate:
    """`most_likely` are the modes under a flat prior."""
    model, patterns, rng = problem.model, problem.patterns, np.random.default_rng(sampler.seed)
    counts, modes = problem.prior.counts.plus(-1), most_likely
    if model.priors or problem.prior.transfer:
        first = _first_start(problem, most_likely.best)
        modes = find_modes(patterns, counts, rng, model.starts, model.tolerance, first)
    mode = _numbered(problem, modes.best)

    # A probability of 0 has no log-odds. Half a patient in every cell gives it some, and a spread.
    smoothed = counts.plus(0.5)
    centre = climb(mode, patterns, smoothed).best
    root = laplace_root(centre, patterns, smoothed)
    noise = rng.standard_normal((sampler.chains * (sampler.draws or 1000), len(root)))
    vectors = centre.to_vectors(patterns.layout) + noise @ root
    draws = Mixture.from_vectors(vectors, patterns.layout, mode.classes, patterns.terms)

    faults = []
    if not modes.settled[0]:
        faults.append("EM was still climbing when it ran out of steps. Use fewer classes.")
    if modes.at_best == 1 and mode.classes > 1:
        faults.append(
            f"Only 1 of {len(modes.heights)} starts reached the best mode, so a better one may exist. "
            "Raise model.starts, or use fewer classes."
        )
    diagnostics = Diagnostics(converged=not faults, method="map", warnings=[*faults, _APPROXIMATE])
    return Estimate(_posterior(problem, draws, sampler.chains), diagnostics, mode)


def _first_start(problem: Problem, guess: Mixture) -> Mixture:
    """The source's classes, if there is a source."""
    if problem.prior.transfer is None:
        return guess
    expected = problem.patterns.layout.normalise(problem.prior.counts.answers)
    return Mixture(expected[None], np.zeros_like(guess.coefficients))


def _groups(prior: SubtypesPrior) -> Ints:
    """A robust prior that lets go of its source no longer tells the classes apart."""
    if prior.transfer and prior.transfer.is_robust:
        counts = prior.counts
        return replace(counts, answers=counts.answers[:, ~prior.transfer.borrowed]).groups()
    return prior.counts.groups()


def _numbered(problem: Problem, mixture: Mixture) -> Mixture:
    """In the source's order, or else by size."""
    transfer, groups = problem.prior.transfer, _groups(problem.prior)
    if transfer:
        order = order_like(transfer.probabilities, mixture.probabilities.mean(axis=0), groups)
    else:
        order = order_by_size(mixture.shares(problem.patterns).mean(axis=0), groups)
    return mixture.reorder(order)


def _posterior(problem: Problem, draws: Mixture, chains: int) -> Posterior:
    population = to_population(problem.design, draws, draws.shares(problem.patterns))
    return Posterior({name: values.reshape(chains, -1) for name, values in population.items()})


def _coordinates(mode: Mixture, patterns: Patterns, prior: SubtypesPrior) -> Coordinates:
    centre, root = mode.to_vectors(patterns.layout)[0], laplace_root(mode, patterns, prior.counts)
    stretch = np.zeros(len(centre))
    transfer = prior.transfer
    if transfer and transfer.is_robust:
        index, whiten = transfer.index, transfer.borrowing.whiten
        alone = replace(prior.counts, answers=np.where(transfer.borrowed, 1, prior.counts.answers))
        looser: Floats = np.diag(laplace_root(mode, patterns, alone))[index] * np.diag(whiten)
        # Where this study is the larger one, the source's peak hardly shapes the posterior.
        if np.median(looser) > 1:
            root[index] = root[:, index] = 0
            root[np.ix_(index, index)] = np.linalg.inv(whiten)
            centre[index], stretch[index] = transfer.borrowing.centre, (_STRETCH * looser - 1).clip(0, 100)
    return Coordinates(centre, root, stretch)
