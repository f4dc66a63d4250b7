"""Predictions, evaluations and plots."""

import numpy as np
import polars as pl
import pytest
from scipy.special import logsumexp

from benchmarks.subtypes_studies import ORGANS, of_present, published
from stanward_core import operations
from stanward_core.errors import InputError
from stanward_core.families.subtypes.family import FAMILY
from stanward_core.family import PlotSource
from stanward_core.requests import ComparisonRequest
from tests.core.families.subtypes.support import chances, evaluate, plain_joint, predict


def test_new_patients_get_bayes_rule_on_the_items_that_they_have(mode):
    fitted, result = mode
    answers = np.full((3, 8), np.nan)
    answers[0, :2], answers[1, 0] = (1, 0), 1
    new = predict(
        fitted, {"cardiac": ["yes", "TRUE", None], "respiratory": [0, None, None], "other": [1, 2, 3]}
    )
    joint = plain_joint(answers, result.tables["classes"]["share"].to_numpy(), of_present(result))
    assert chances(new.tables["predictions"]) == pytest.approx(joint / joint.sum(axis=1, keepdims=True))
    assert new.tables["predictions"]["class"].to_list() == (joint.argmax(axis=1) + 1).tolist()
    assert any("'gut'" in warning for warning in new.diagnostics.warnings)


def test_a_prediction_does_not_depend_on_the_other_rows(sampled, large):
    alone = predict(sampled[0], large[7]).tables["predictions"]
    assert chances(alone) == pytest.approx(chances(sampled[1].tables["patients"][7]))


@pytest.mark.parametrize(
    ("rows", "options", "reason"),
    [
        ({"gut": [1, 2]}, {}, "'gut', row 2.*none of the fit's categories"),
        ({"bowel": [1]}, {}, "none of the fit's items"),
        ({"gut": [1]}, {"times": [30]}, "times does not apply"),
        ({"gut": [1]}, {"known": True}, "no later visits"),
        ({"gut": [1]}, {"scenarios": [{"name": "a", "set": {"gut": 0}}]}, "covariates are: none"),
    ],
)
def test_a_senseless_prediction_is_refused(mode, rows, options, reason):
    with pytest.raises(InputError, match=reason):
        predict(mode[0], rows, **options)


def test_held_out_scores_match_the_plain_formulas(sampled, small, engine):
    fitted, answers = sampled[0], small.select(ORGANS).to_numpy().astype(float)
    draws = fitted.draws(100)
    shares = np.array([draws[f"share[{number}]"] for number in (1, 2, 3)]).T
    present = np.array([[draws[f"{item}[1]:class[{number}]"] for number in (1, 2, 3)] for item in ORGANS]).T

    def chance(given):
        return np.mean(
            [plain_joint(given, *draw).sum(axis=1) for draw in zip(shares, present, strict=True)], axis=0
        )

    result = evaluate(fitted, engine, small)
    assert result.statistics["elpd"] == pytest.approx(np.log(chance(answers)).sum(), abs=1)
    of_gut = chance(answers) / chance(np.where(np.arange(8) == 2, np.nan, answers))
    row = result.tables["item_scores"].row(2, named=True)
    assert [row["log_loss"], row["brier"], row["accuracy"]] == pytest.approx(
        [-np.log(of_gut).mean(), np.mean((1 - of_gut) ** 2), np.mean(of_gut > 0.5)]
    )


def test_loo_matches_the_exact_answer_for_one_class(fit, small, engine):
    rows = small.head(40).select("gut", "skin")
    fitted, _ = fit(rows, items=rows.columns, classes=1)
    agreeing = rows.select(pl.len().over(name).alias(name) for name in rows.columns).to_numpy()
    exact = np.log(agreeing / 41).sum(axis=1)
    assert evaluate(fitted, engine).statistics["elpd_loo"] == pytest.approx(exact.sum(), abs=0.3)

    pointwise = FAMILY.pointwise(fitted)["patient"]
    refitted = pointwise.refit_without(np.array([0]), engine)
    row = int(pointwise.units["patient"][0]) - 1
    assert logsumexp(refitted) - np.log(len(refitted)) == pytest.approx(exact[row], abs=0.02)


def test_checks_pass_a_right_model_and_fail_a_wrong_one(fit, small, engine):
    right, wrong = (
        evaluate(fit(small, classes=classes, method="map")[0], engine).tables["checks"]["p_value"]
        for classes in (3, 1)
    )
    assert right.is_between(0.01, 0.99).all()
    assert wrong.min() == 0


def test_fits_with_and_without_a_covariate_can_be_compared(fit, small, engine):
    rows = small.with_columns(marker=pl.col("true_class") + np.random.default_rng(0).normal(0, 0.7, 200))
    fits = {
        "with": fit(rows, classes=2, covariates=["marker"], method="map")[0],
        "without": fit(rows, items=ORGANS[::-1], classes=2, method="map")[0],
    }
    request = ComparisonRequest(fits=list(fits))
    operations.check_comparison(fits, request)
    assert operations.run_comparison(fits, dict.fromkeys(fits), request, engine).statistics["best"] == "with"
    with pytest.raises(InputError, match="different rows"):
        operations.check_comparison(fits | {"without": fit(rows[1:], classes=2, method="map")[0]}, request)


def test_every_plot_draws(fit, small, mode):
    borrowed = fit(small, source=published(mode[1]), borrowing="full", method="map")
    chosen = fit(small, classes=[1, 2], method="map")
    jobs = {"heatmaps": borrowed, "profiles": chosen, "membership": chosen, "selection": chosen}
    jobs["new_membership"] = chosen[0], predict(chosen[0], small.head(2))
    assert set(jobs) == set(FAMILY.plots)
    drawn = {}
    for name, (fitted, result) in jobs.items():
        assert name in result.plots
        drawn[name] = operations.draw_plot(name, PlotSource(fitted, result.tables.get), "svg").decode()
    assert "Source study" in drawn["heatmaps"]
    assert "cardiac: 1" in drawn["profiles"]
    assert "Class 2" in drawn["new_membership"]
