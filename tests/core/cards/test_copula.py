import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core.cards.copula import compress, rebuild
from stanward_core.errors import InputError


@given(scale=st.sampled_from([1e-8, 1, 1e8]), shift=st.sampled_from([0, 1e4]), rho=st.floats(-0.99, 0.99))
def test_skewed_and_correlated_draws_survive_a_card(scale, shift, rho):
    first, noise = np.random.default_rng(1).standard_normal((2, 4, 1000))
    second = rho * first + np.sqrt(1 - rho**2) * noise
    population = {"level": scale * (shift + first), "spread": scale * np.exp(second)}
    rebuilt = rebuild(compress(population))
    for name, draws in population.items():
        for share in (0.025, 0.5, 0.975):
            assert np.mean(draws < np.quantile(rebuilt[name], share)) == pytest.approx(share, abs=0.025)
    assert rebuilt["spread"].min() > 0
    assert np.corrcoef(rebuilt["level"].ravel(), np.log(rebuilt["spread"].ravel()))[0, 1] == pytest.approx(
        rho, abs=0.04
    )


def test_impossible_correlations_are_refused():
    posterior = compress(dict(zip("abc", np.random.default_rng(1).standard_normal((3, 4, 50)), strict=True)))
    posterior.correlations = [[], [0.9], [0.9, -0.9]]
    with pytest.raises(InputError, match="contradict"):
        rebuild(posterior)
