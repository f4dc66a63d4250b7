import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core.inference.psis import smooth


@given(st.integers(0, 1000), st.sampled_from([0.01, 1, 5]), st.sampled_from([30, 400, 1000]))
def test_weights_and_pareto_k_agree_with_arviz(seed, spread, draws):
    log_ratios = spread * np.random.default_rng(seed).standard_normal((3, draws))
    for ours, theirs in zip(smooth(log_ratios), arviz.psislw(log_ratios), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)


def test_a_few_draws_that_outweigh_the_rest_are_unreliable():
    log_ratios = np.r_[np.full(995, -1000.0), np.zeros(5)]
    assert smooth(log_ratios[None])[1][0] == np.inf
