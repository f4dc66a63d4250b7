import arviz
import numpy as np
import polars as pl
import pytest
from scipy import stats

from stanward_core.errors import InputError
from stanward_core.evaluation.comparison import compare, require_same_rows
from stanward_core.evaluation.cross_validation import summary
from stanward_core.evaluation.loo import leave_one_out
from stanward_core.family import Pointwise

DRAWS = 4000


def normal_mean(y, sd=1.0):
    """A normal's mean under a flat prior, whose posterior and leave-one-out densities are known exactly."""

    def log_likelihood(fitted, scored):
        means = fitted.mean() + sd / np.sqrt(len(fitted)) * np.random.default_rng(1).standard_normal(DRAWS)
        return stats.norm.logpdf(scored, means[:, None], sd)

    return Pointwise(
        pl.DataFrame({"y": y}),
        lambda start, stop: log_likelihood(y, y[start:stop]),
        lambda left_out, _: log_likelihood(np.delete(y, left_out), y[left_out]),
    )


def exact_loo(y):
    others = (y.sum() - y) / (len(y) - 1)
    return stats.norm.logpdf(y, others, np.sqrt(1 + 1 / (len(y) - 1)))


@pytest.fixture
def y():
    return np.random.default_rng(2).standard_normal(30)


def test_loo_and_waic_agree_with_arviz_and_the_exact_formula(y, engine):
    pointwise = normal_mean(y)
    loo = leave_one_out(pointwise, engine, refit=False)
    draws = arviz.from_dict(log_likelihood={"y": pointwise.log_likelihood(0, len(y))[None]})
    theirs, ours = arviz.loo(draws, reff=1, pointwise=True), summary(loo)
    assert (ours["elpd_loo"], ours["elpd_loo_se"]) == pytest.approx((theirs.elpd_loo, theirs.se), abs=1e-3)
    assert ours["waic"] == pytest.approx(arviz.waic(draws, scale="deviance").elpd_waic)
    assert loo.table["pareto_k"].to_numpy() == pytest.approx(theirs.pareto_k.values, abs=0.02)
    assert loo.table["elpd_loo"].to_numpy() == pytest.approx(exact_loo(y), abs=0.02)


def test_a_unit_with_high_pareto_k_is_refitted_or_flagged(y, engine):
    y[0] = 25
    flagged, refitted = (leave_one_out(normal_mean(y), engine, refit) for refit in (False, True))
    assert (flagged.unreliable, refitted.unreliable) == (1, 0)
    errors = [abs(loo.table["elpd_loo"][0] - exact_loo(y)[0]) for loo in (flagged, refitted)]
    assert errors[1] < errors[0]


def test_a_unit_that_no_draw_affects_is_reliable(engine):
    constant = Pointwise(pl.DataFrame({"y": [0]}), lambda *_: np.full((DRAWS, 1), -2.0), None)
    loo = leave_one_out(constant, engine, refit=True)
    assert (loo.table["elpd_loo"][0], loo.unreliable) == (pytest.approx(-2), 0)


def test_a_comparison_ranks_the_true_model_first(y, engine):
    fits = {"wide": {"visit": normal_mean(y, sd=4)}, "true": {"visit": normal_mean(y)}}
    best, worst = compare(fits, {"wide": None, "true": "ours"}, False, engine).tables["comparison"].to_dicts()
    assert (best["fit"], best["elpd_diff"]) == ("true", 0)
    assert worst["elpd_diff"] == pytest.approx(worst["elpd_loo"] - best["elpd_loo"])
    assert worst["elpd_diff"] < -4 * worst["elpd_diff_se"] < 0


def test_fits_of_different_rows_are_refused(y):
    with pytest.raises(InputError, match="different rows"):
        require_same_rows({"a": {"visit": normal_mean(y)}, "b": {"visit": normal_mean(y + 1)}})
