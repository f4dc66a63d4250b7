import numpy as np
import pytest
from scipy import stats

from stanward_core.cards.borrowing import Borrowing
from tests.core.prior_program import PROGRAM, program_data

MEAN = np.array([1.0, -2.0, 0.5])
COVARIANCE = np.array([[0.04, 0.01, 0.0], [0.01, 0.09, -0.02], [0.0, -0.02, 0.01]])
NEAR, FAR = MEAN + 0.05, MEAN + np.array([3.0, 0, 0])


def borrowing(robust):
    return Borrowing.from_moments("abc", MEAN, COVARIANCE, np.full(3, 2.0), robust)


def test_full_borrowing_is_the_sources_joint_normal():
    reference = stats.multivariate_normal(MEAN, COVARIANCE)
    ratio = borrowing(False).log_density(NEAR) - borrowing(False).log_density(FAR)
    assert ratio == pytest.approx(reference.logpdf(NEAR) - reference.logpdf(FAR))


def test_the_robust_prior_is_a_proper_density():
    one = Borrowing.from_moments("a", MEAN[:1], COVARIANCE[:1, :1], np.ones(1), True)
    grid = np.linspace(-200, 200, 40001)
    assert np.trapezoid(np.exp(one.log_density(grid[:, None])), grid) * one.whiten[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("robust", [True, False])
def test_stan_and_numpy_agree(engine, robust):
    data = program_data([None] * 3, borrowing(robust))
    near, far = (engine.log_density(PROGRAM, data, {"x": x}) for x in (NEAR, FAR))
    assert near - far == pytest.approx(
        borrowing(robust).log_density(NEAR) - borrowing(robust).log_density(FAR)
    )


def test_the_conflict_table_singles_out_the_parameter_that_differs():
    independent = Borrowing.from_moments("abc", MEAN, np.diag(np.diag(COVARIANCE)), np.full(3, 2.0), True)
    draws = FAR + 0.05 * np.random.default_rng(1).standard_normal((200, 3))
    assert independent.conflicts(draws, draws, draws)["conflict"].to_list() == [True, False, False]
