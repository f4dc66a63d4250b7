import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from stanward_core.errors import InputError
from stanward_core.priors import Prior, check_priors, joint_log_density
from tests.core.prior_program import PROGRAM, program_data


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("normal(1, 2)", stats.norm(1, 2)),
        ("Half-Normal(2)", stats.norm(0, 2)),
        ("student_t(3, 1, 2)", stats.t(3, 1, 2)),
        ("half_student_t(3, 2)", stats.t(3, 0, 2)),
        ("half_cauchy(0.67)", stats.cauchy(0, 0.67)),
        ("laplace(-1, 2)", stats.laplace(-1, 2)),
        ("lognormal(0, 0.5)", stats.lognorm(0.5)),
        ("exponential(4)", stats.expon(scale=0.25)),
        ("gamma(2, 4)", stats.gamma(2, scale=0.25)),
        ("inv_gamma(2, 3)", stats.invgamma(2, scale=3)),
        ("beta(0.95, 9)", stats.beta(0.95, 9)),
    ],
)
def test_stan_and_numpy_read_each_prior_as_scipy_does(engine, text, reference):
    given, points = Prior.model_validate(text), np.array([[0.3, 5], [0.8, -1]])
    density = engine.log_density(PROGRAM, program_data([given]), {"x": [0.3]})
    assert density == pytest.approx(reference.logpdf(0.3))
    change = np.diff(joint_log_density([given, None])(points))
    assert change == pytest.approx(np.diff(reference.logpdf(points[:, 0])))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("normal(0, -1)", "sd of normal must be above 0"),
        ("normal(1)", r"normal takes \(mean, sd\)"),
        ("normal(0, nan)", "finite"),
        ("wishart(1, 2)", "Input should be 'normal'"),
        ("wide", "write a prior as"),
    ],
)
def test_a_bad_prior_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValidationError, match=cause):
        Prior.model_validate(text)


def test_a_prior_must_name_a_parameter_and_suit_its_range():
    gamma = Prior.model_validate("gamma(2, 1)")
    with pytest.raises(InputError, match="It has sigma"):
        check_priors({"sgima": gamma}, {"sigma": "positive"})
    with pytest.raises(InputError, match="must be one of"):
        check_priors({"time": gamma}, {"time": "real"})
