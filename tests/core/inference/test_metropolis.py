import numpy as np
import pytest
from scipy import stats

from stanward_core.inference.metropolis import Block, Conditional, held_proposals


@pytest.mark.parametrize("carry", [0, -0.85])
def test_a_block_draws_the_exact_density_from_a_rough_one_that_is_off(carry):
    """The first value is the log of a gamma(4), and the last is normal about it. The middle one stays."""

    def log_density(vector):
        return 4 * vector[..., 0] - np.exp(vector[..., 0]) - (vector[..., 2] - vector[..., 0]) ** 2 / 2

    rough = Conditional(log_density, np.array([[[3.0, -1], [-1, 1]]]), np.array([[9.0, 0]]))
    block, rng = Block([0, 2], lambda *_: rough, carry), np.random.default_rng(1)
    vector = np.tile([1.0, 7, 1], (5000, 1))
    block.calibrate(vector, None)
    for _ in range(60):
        vector = block.step(vector, None, rng)
    assert stats.kstest(np.exp(vector[:, 0]), stats.gamma(4).cdf).pvalue > 0.001
    assert stats.kstest(vector[:, 2] - vector[:, 0], "norm").pvalue > 0.001
    assert (vector[:, 1] == 7).all()


def test_held_proposals_turn_a_wide_normal_into_the_target():
    rng = np.random.default_rng(1)
    proposals = rng.normal(0, 2, (4000, 40))
    log_ratios = stats.norm(1, 0.7).logpdf(proposals) - stats.norm(0, 2).logpdf(proposals)
    held = np.take_along_axis(proposals, held_proposals(log_ratios, rng), axis=1)
    assert stats.kstest(held[:, -1], stats.norm(1, 0.7).cdf).pvalue > 0.001
