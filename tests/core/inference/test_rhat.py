import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core.inference.rhat import rhat


@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(20, 101), st.sampled_from([0, 1, 12]))
def test_rhat_is_arvizs_with_ties_and_odd_lengths(seed, chains, length, decimals):
    rng = np.random.default_rng(seed)
    draws = rng.normal(rng.normal(size=(3, chains, 1)), [[[1]], [[3]], [[30]]], (3, chains, length)).round(
        decimals
    )
    assert rhat(draws) == pytest.approx([arviz.rhat(each) for each in draws])


def test_draws_that_never_move_or_are_not_finite_have_none():
    draws = np.random.default_rng(1).normal(size=(40, 4, 100))
    draws[3], draws[37, 2, 50] = 1, np.nan
    assert np.flatnonzero(np.isnan(rhat(draws))).tolist() == [3, 37]


def test_a_lone_chain_is_judged_by_its_halves():
    steady = np.random.default_rng(1).normal(size=1000)
    assert (rhat(np.array([[steady], [steady + np.linspace(0, 2, 1000)]])) < 1.05).tolist() == [True, False]
