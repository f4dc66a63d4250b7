import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stanward_core.evaluation.pit import randomised_pit
from stanward_core.families.progression.mixture import Mixture


def random_mixture(seed, spread, *bounds):
    rng = np.random.default_rng(seed)
    return Mixture(rng.normal(0, spread, (3, 50)), rng.lognormal(0, min(spread, 2), (3, 50)), *bounds)


@given(st.integers(0, 1000), st.floats(0, 100), st.floats(1e-4, 1 - 1e-4))
def test_quantiles_invert_the_distribution_however_far_from_normal(seed, spread, probability):
    mixture = random_mixture(seed, spread)
    (found,) = mixture.quantiles(probability)
    reached = stats.norm(mixture.means, mixture.sds).cdf(found[:, None]).mean(axis=1)
    np.testing.assert_allclose(reached, probability, atol=2e-6)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-0.5, np.inf), (-np.inf, 0.2), (-1, 2), (9, 12)])
def test_mean_and_crps_match_integration_of_the_clipped_distribution(bounds):
    mixture = random_mixture(1, 0.25, *bounds)
    observed = np.clip([-3, 0.1, 1.5], *bounds)
    step = 0.001
    grid = np.arange(-15, 15, step) + step / 2
    for row in range(3):
        below = stats.norm(mixture.means[row], mixture.sds[row]).cdf(grid[:, None]).mean(axis=1)
        below = np.select([grid < bounds[0], grid > bounds[1]], [0, 1], below)
        assert mixture.mean[row] == pytest.approx(15 - below.sum() * step, abs=1e-5)
        crps = ((below - (grid > observed[row])) ** 2).sum() * step
        assert mixture.crps(observed)[row] == pytest.approx(crps, abs=1e-4)


def test_a_perfect_forecast_has_a_uniform_pit_with_mass_at_both_bounds():
    rng = np.random.default_rng(0)
    means = rng.normal(4, 1.5, (20_000, 1))
    observed = rng.normal(means[:, 0], 5).clip(0, 8)
    pit = randomised_pit(*Mixture(means, np.full_like(means, 5), 0, 8).around(observed), "A", seed=0)
    np.testing.assert_allclose(np.histogram(pit, 10, (0, 1))[0] / len(pit), 0.1, atol=0.007)
