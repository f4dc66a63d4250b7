"""`map`: the mode, its standard errors, and draws that are checked against the posterior."""

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.families.subtypes.density import laplace_root
from stanward_core.families.subtypes.em import Modes, climb, find_modes
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.problem import Estimate, Problem
from stanward_core.families.subtypes.rivals import has_rival
from stanward_core.inference.diagnostics import as_matrix, judge_importance
from stanward_core.inference.weights import resample
from stanward_core.options import Sampler
from stanward_core.results import Diagnostics

_DEGREES = 30
_NEAR_THE_PEAK = 1e-3
_TRIAL, _OFFERS = 500, 4000
_LEAST_TRIAL_ESS = 75
_RIVAL = (
    "Another way to divide the patients into classes fits about as well as this mode, and the intervals "
    "leave it out."
)
_ROUGH = (
    "The mode stands, but its standard errors and intervals, and any LOO or card, come from a normal "
    'approximation that failed its check against the posterior. Sample for exact ones: leave out "method".'
)


def approximate(problem: Problem, sampler: Sampler, most_likely: Modes) -> Estimate:
    """`most_likely` are the modes under a flat prior."""
    model, patterns, rng = problem.model, problem.patterns, np.random.default_rng(sampler.seed)
    counts, modes = problem.prior.counts.plus(-1), most_likely
    if model.priors or problem.prior.transfer:
        first = problem.first_start(most_likely.best)
        modes = find_modes(patterns, counts, rng, model.starts, model.tolerance, first)
    mode = problem.numbered(modes.best)

    # A probability of 0 has no log-odds. Half a patient in every cell gives it some, and a spread.
    smoothed = counts.plus(0.5)
    centre = climb(mode, patterns, smoothed).best
    root = laplace_root(centre, patterns, smoothed)
    total = sampler.chains * (sampler.draws or 1000)
    normal = _around(problem, centre, root, rng.standard_normal((total, len(root))))
    posterior = problem.posterior(normal, sampler.chains)
    errors = as_matrix(posterior.population).std(axis=0, ddof=1)

    draws, check = _importance_draws(problem, centre, total, rng)
    if check.converged:
        posterior = problem.posterior(draws, sampler.chains)
    faults = _faults(modes)
    warnings = faults + [_RIVAL] * has_rival(problem, modes) + [_ROUGH] * (not check.converged)
    diagnostics = check.model_copy(update={"converged": not faults, "warnings": warnings})
    return Estimate(posterior, diagnostics, mode, errors)


def _importance_draws(
    problem: Problem, start: Mixture, total: int, rng: np.random.Generator
) -> tuple[Mixture, Diagnostics]:
    """Resampled from a Student t about the posterior's peak, whose tails a normal would miss."""
    centre = climb(start, problem.patterns, problem.prior.counts, _NEAR_THE_PEAK).best
    root = laplace_root(centre, problem.patterns, problem.prior.counts)
    # A short trial spares the rest where the check has no hope.
    for size in (_TRIAL, max(total, _OFFERS)):
        noise = rng.standard_normal((size, len(root))) * np.sqrt(
            _DEGREES / rng.chisquare(_DEGREES, (size, 1))
        )
        offers = _around(problem, centre, root, noise)
        log_offered = -(_DEGREES + len(root)) / 2 * np.log1p((noise**2).sum(axis=1) / _DEGREES)
        weights, check = judge_importance(problem.log_posterior(offers) - log_offered, "map")
        if (check.min_ess_bulk or 0) < _LEAST_TRIAL_ESS:
            break
    return offers[rng.permutation(resample(weights, total))], check


def _around(problem: Problem, centre: Mixture, root: Floats, noise: Floats) -> Mixture:
    layout, terms = problem.patterns.layout, problem.patterns.terms
    return Mixture.from_vectors(centre.to_vectors(layout) + noise @ root, layout, centre.classes, terms)


def _faults(modes: Modes) -> list[str]:
    faults = []
    if not modes.settled[0]:
        faults.append("EM was still climbing when it ran out of steps. Use fewer classes.")
    if modes.at_best == 1 and modes.best.classes > 1:
        faults.append(
            f"Only 1 of {len(modes.heights)} starts reached the best mode, so a better one may exist. "
            "Raise model.starts, or use fewer classes."
        )
    return faults
