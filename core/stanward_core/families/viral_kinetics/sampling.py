"""Choose a sampler for a cohort, and run it until it converges."""

import numpy as np

from stanward_core.errors import InferenceError
from stanward_core.families.viral_kinetics import gibbs, program
from stanward_core.families.viral_kinetics.pilot import Pilot, run_pilot
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.inference.diagnostics import MIN_ESS, Posterior
from stanward_core.inference.engine import Engine
from stanward_core.inference.sampling import first_converged, sample_until_converged
from stanward_core.options import Sampler
from stanward_core.results import Diagnostics

_LEAST_SIGMA = 0.03
_WIDEST_LOG, _WIDEST_LOGIT = 0.09, 0.14


def sample(problem: Problem, sampler: Sampler, engine: Engine) -> tuple[Posterior, Diagnostics]:
    engine.progress("finding start values")
    pilot = run_pilot(problem.layout, problem.cohort, sampler.seed)
    if pilot.sigma < _LEAST_SIGMA and "sigma" not in problem.priors:
        raise InferenceError(
            "The swabs lie on straight lines with next to no noise, which no assay gives, and the "
            "sampler cannot follow. If they are truly measured, give a prior for sigma."
        )
    if sampler.is_open and _suits_gibbs(problem, pilot):
        runs = gibbs.longer_runs(problem, pilot, sampler, engine.progress)
        posterior, diagnostics = first_converged(((run, 0) for run in runs), "gibbs", engine, _is_stuck)
        if diagnostics.converged:
            return posterior, diagnostics
    data, nuts, modes = program.prepare(problem, pilot, sampler)
    return sample_until_converged(
        engine,
        program.NAME,
        data,
        nuts,
        sampler,
        lambda draws: program.read(problem, draws, modes, sampler.seed),
        _is_in_a_funnel if problem.hides_noise else None,
    )


def _is_stuck(run: Diagnostics) -> bool:
    return (run.max_rhat or np.inf) > 1.3


def _is_in_a_funnel(run: Diagnostics) -> bool:
    """Where sigma may be near 0, stronger runs take ten times as long and seldom get through."""
    return (run.min_ess_bulk or 0) < MIN_ESS / 4 and (run.divergences or 0) > 10


def _suits_gibbs(problem: Problem, pilot: Pilot) -> bool:
    """It crawls where an SD may be near 0 or a correlation near 1, so the cohort must pin them down."""
    if len(problem.borrowing.shares) > 1 or not problem.cohort.covariates.any(axis=0).all():
        return False  # Its steps cannot follow a robust card's peak and base, or a term that no one has.
    sds, units = pilot.spread.diagonal(), problem.layout.units
    return bool((sds[1:units] < _WIDEST_LOGIT).all() and (sds[units : units + 4] < _WIDEST_LOG).all())
