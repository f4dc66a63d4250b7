import numpy as np
import pytest

from stanward_core.inference.diagnostics import Posterior, judge_chains, judge_importance
from stanward_core.inference.engine import Nuts
from stanward_core.inference.sampling import ADVICE, ATTEMPTS, sample_until_converged
from stanward_core.options import Sampler
from stanward_core.priors import prior
from tests.core.prior_program import PROGRAM, program_data


def sample_normal(engine, **settings):
    return sample_until_converged(
        engine,
        PROGRAM,
        program_data([prior("normal", 3, 2)]),
        Nuts(inits=[{"x": [0]}]),
        Sampler(seed=1, **settings),
        lambda draws: Posterior({"x": draws.variables["x"][..., 0]}),
    )


def independent(*shape):
    return np.random.default_rng(1).standard_normal(shape)


def test_the_sampler_recovers_a_known_distribution_and_repeats_by_seed(engine):
    posterior, diagnostics = sample_normal(engine)
    row = posterior.table().row(0, named=True)
    assert diagnostics.converged
    assert (row["mean"], row["lower"], row["upper"]) == pytest.approx((3, -0.92, 6.92), abs=0.3)
    assert np.array_equal(posterior.population["x"], sample_normal(engine)[0].population["x"])


def test_a_short_run_is_retried_until_it_converges(engine):
    _, diagnostics = sample_normal(engine, draws=150)
    assert diagnostics.converged
    assert diagnostics.attempts > 1


def test_a_hopeless_run_says_so_with_advice(engine):
    _, diagnostics = sample_normal(engine, draws=5, warmup=5)
    assert (diagnostics.converged, diagnostics.attempts, diagnostics.warnings[-1]) == (
        False,
        ATTEMPTS,
        ADVICE,
    )


@pytest.mark.parametrize(
    ("population", "patients", "divergences"),
    [
        (independent(4, 1000) + np.arange(4)[:, None], {}, 0),
        (np.ones((4, 1000)), {}, 0),
        (independent(4, 50), {}, 0),
        (np.sort(independent(1, 4000)), {}, 0),
        (independent(4, 1000), {"peak": independent(4, 1000, 2) + np.arange(4)[:, None, None]}, 0),
        (independent(4, 1000), {}, 5),
    ],
    ids=["apart", "stuck", "short", "one drifting chain", "patients apart", "divergent"],
)
def test_each_fault_fails_convergence(population, patients, divergences):
    diagnostics = judge_chains(Posterior({"x": population}, patients), divergences)
    assert not diagnostics.converged
    assert diagnostics.warnings


def test_a_rare_divergence_is_a_warning():
    diagnostics = judge_chains(Posterior({"x": independent(4, 1000)}), 1)
    assert (diagnostics.converged, diagnostics.warnings) == (True, ["1 of 4000 draws diverged."])


@pytest.mark.parametrize(("target_sd", "trusted"), [(0.9, True), (4, False)])
def test_an_approximation_is_trusted_only_where_it_covers_the_target(target_sd, trusted):
    draws = independent(4000)
    weights, diagnostics = judge_importance(0.5 * draws**2 * (1 - target_sd**-2), "laplace")
    assert diagnostics.converged == trusted
    assert (abs(np.sqrt(weights @ draws**2) / target_sd - 1) < 0.03) == trusted
