import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit

from benchmarks.subtypes_studies import INVOLVED, ORGANS, SOURCE_SHARES, of_present
from stanward_core.errors import InputError
from stanward_core.families.subtypes.simulate import simulate_study
from tests.core.families.subtypes.support import chances, plain_joint, predict
from validation.subtypes_references import REFERENCES, fit_over_http, reference_rows


@pytest.mark.parametrize("name", REFERENCES)
def test_reference_maximum_is_reached(fit, shared_data, name):
    rows, (_, classes, maximum) = reference_rows(shared_data, name), REFERENCES[name]
    _, result = fit(rows, items=rows.columns, classes=classes, sampler={"method": "map"})
    assert result.statistics["log_likelihood"] == pytest.approx(maximum, abs=0.01)
    assert result.diagnostics.converged
    assert (result.diagnostics.method, result.diagnostics.max_rhat) == ("map", None)


def test_carcinoma_chooses_three_classes_over_http(api, shared_data):
    result = fit_over_http(api, reference_rows(shared_data, "carcinoma"), [2, 3, 4], {"seed": 1})
    assert result["diagnostics"]["converged"]
    assert [row["bic"] for row in result["tables"]["selection"]["rows"]][1:] == pytest.approx(
        [697.14, 726.46], abs=0.02
    )
    shares = [row["share"] for row in result["tables"]["classes"]["rows"]]
    assert shares == pytest.approx([0.445, 0.374, 0.182], abs=0.02)


def test_posterior_recovers_the_truth(sampled):
    result = sampled[1]
    assert result.diagnostics.converged
    assert result.tables["classes"]["share"].to_list() == pytest.approx(SOURCE_SHARES, abs=0.05)
    assert np.abs((of_present(result) - INVOLVED) / of_present(result, "se")).max() < 3.5
    assert not result.tables["residuals"]["dependent"].any()


def test_the_modes_standard_errors_match_the_posterior_in_a_large_study(sampled, mode):
    ratios = of_present(mode[1], "se") / of_present(sampled[1], "se")
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert ratios == pytest.approx(1, abs=0.4)


def test_a_mode_whose_check_passes_has_the_posteriors_intervals(fit, small):
    _, result = fit(small.head(60), items=["renal"], classes=1, method="map")
    present = small.head(60)["renal"].sum()
    row, exact = result.tables["items"].row(1, named=True), stats.beta(1 + present, 61 - present)
    assert result.diagnostics.pareto_k < 0.5
    assert result.diagnostics.warnings == []
    assert [row["lower"], row["upper"]] == pytest.approx(exact.interval(0.95), abs=0.005)
    assert row["probability"] == pytest.approx(present / 60)


def test_a_mode_whose_check_fails_says_so_and_still_predicts(fit, small):
    fitted, result = fit(small, classes=3, method="map")
    assert result.diagnostics.pareto_k > 0.5
    assert result.diagnostics.min_ess_bulk < 1000
    assert any("failed its check" in each for each in predict(fitted, small[0]).diagnostics.warnings)


def test_one_class_has_the_conjugate_posterior(fit, small):
    _, result = fit(small, items=["renal"], classes=1, priors={"renal[1]:class[1]": "beta(30, 10)"})
    exact = stats.beta(30 + small["renal"].sum(), 10 + 200 - small["renal"].sum())
    row = result.tables["items"].row(1, named=True)
    assert [row["lower"], row["probability"], row["upper"]] == pytest.approx(
        [exact.ppf(0.025), exact.mean(), exact.ppf(0.975)], abs=0.007
    )


def test_prior_only_returns_the_prior(fit, small):
    priors = {"share[1]": "beta(8, 2)", "gut[1]:class[2]": "beta(2, 6)"}
    fitted, _ = fit(small, items=["gut", "skin"], classes=2, priors=priors, sampler={"prior_only": True})
    means = [fitted.population[name].mean() for name in (*priors, "skin[1]:class[1]")]
    assert means == pytest.approx([0.8, 0.25, 0.5], abs=0.025)


def test_missing_answers_are_left_out_of_the_likelihood(fit, large):
    answers = large.select(ORGANS).to_numpy().astype(float)
    answers[np.random.default_rng(0).random(answers.shape) < 0.2] = np.nan
    answers[:3] = np.nan
    rows = pl.DataFrame(answers, ORGANS, orient="row").fill_nan(None).with_columns(site=1)
    _, result = fit(rows, classes=3, method="map")
    joint = plain_joint(answers[3:], result.tables["classes"]["share"].to_numpy(), of_present(result))
    assert result.statistics["log_likelihood"] == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert chances(result.tables["patients"]) == pytest.approx(joint / joint.sum(axis=1, keepdims=True))
    assert result.tables["patients"]["patient"][0] == "4"
    assert [(each.reason, each.rows) for each in result.data.dropped] == [("no item answered", 3)]


@pytest.mark.parametrize("method", ["map", "nuts"])
def test_a_covariate_effect_is_recovered_in_its_own_units(fit, method):
    rng = np.random.default_rng(5)
    age = rng.integers(40, 80, 600)
    second = rng.random(600) < expit(-6 + 0.08 * age)
    answers = rng.random((600, 5)) < np.where(second, 0.85, 0.15)[:, None]
    rows = pl.DataFrame(answers, list("abcde"), orient="row").with_columns(age=age)
    fitted, result = fit(rows, items="abcde", classes=2, covariates=["age"], method=method)
    for name, truth in (("age:class[2]", 0.08), ("intercept:class[2]", -6), ("share[2]", second.mean())):
        assert abs(fitted.population[name].mean() - truth) < 3 * fitted.population[name].std()
    assert result.diagnostics.converged

    new = predict(fitted, {"age": [45, 75]}, scenarios=[{"name": "old", "set": {"age": 75}}])
    expected = expit(-6 + 0.08 * np.array([45, 75]))
    assert chances(new.tables["predictions"])[:, 1] == pytest.approx(expected, abs=0.08)
    assert chances(new.tables["scenarios"])[0] == pytest.approx(chances(new.tables["predictions"])[1])


def test_a_class_of_two_percent_is_found_among_forty_items(fit):
    rng, items = np.random.default_rng(6), [f"item_{number}" for number in range(40)]
    rows = simulate_study(rng, 1000, (0.6, 0.38, 0.02), rng.choice([0.2, 0.8], (3, 40)), items)
    _, result = fit(rows, items=items, classes=[2, 3], method="map")
    assert (result.tables["patients"]["class"] == rows["true_class"]).mean() > 0.995


@pytest.mark.parametrize(
    ("items", "classes", "patients", "reason"),
    [
        (3, 3, 200, "11 parameters.*only 7 degrees of freedom"),
        (4, 3, 200, "the same probability"),  # Goodman's example: 14 parameters for 15, but rank 13.
        (8, 3, 12, "12 patients"),
    ],
)
def test_an_unidentified_model_is_refused_with_the_reason(fit, small, items, classes, patients, reason):
    with pytest.raises(InputError, match=reason):
        fit(small.head(patients), items=ORGANS[:items], classes=classes)


def test_a_list_leaves_out_what_cannot_be_identified(fit, large):
    _, result = fit(large, items=ORGANS[:4], classes=[1, 2, 3], method="map")
    assert result.tables["selection"]["classes"].to_list() == [1, 2]
    assert any("3 classes cannot be identified" in warning for warning in result.diagnostics.warnings)


def test_a_mode_that_one_start_found_is_not_called_converged(fit, small):
    assert not fit(small, classes=3, method="map", starts=1)[1].diagnostics.converged


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ({}, "number of classes"),
        ({"classes": 2, "priors": {"share[3]": "beta(1, 1)"}}, "no parameter"),
        ({"classes": 2, "priors": {"share[1]": "normal(0.5, 1)"}}, "must be a beta"),
        ({"classes": 2, "priors": {"share[1]": "beta(8, 2)", "share[2]": "beta(8, 2)"}}, "contradict"),
        ({"classes": [2, 3], "priors": {"share[1]": "beta(8, 2)"}}, "one number of classes"),
        ({"classes": 2, "method": "map", "sampler": {"prior_only": True}}, "no mode"),
    ],
)
def test_a_senseless_model_is_refused(fit, small, model, reason):
    with pytest.raises(InputError, match=reason):
        fit(small, **model)
