from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stanward_core import operations
from stanward_core.errors import InferenceError
from stanward_core.families.viral_kinetics.cautions import cautions
from stanward_core.families.viral_kinetics.family import FAMILY
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from stanward_core.families.viral_kinetics.stored import Stored
from stanward_core.family import PlotSource
from stanward_core.fit_format import dump_fit, load_fit
from validation.viral_reference import (
    FIRST_POSITIVE,
    REFERENCE,
    chance_of_short_infection,
    gaps,
    two_mode_person,
)
from validation.viral_studies import by_name, fit, infected, predict


def test_the_example_recovers_its_truth(ct_run):
    _, result = ct_run
    truth = PUBLISHED | {"sigma": 2.5, "vaccinated[yes]:decline": 0.4, "vaccinated[yes]:rise": 0}
    rows = by_name(result)
    assert result.diagnostics.converged
    assert all(abs(rows[name]["mean"] - value) < 2.5 * rows[name]["sd"] for name, value in truth.items())
    assert set(result.tables) <= set(FAMILY.tables)


def test_the_tables_agree_with_each_other(ct_run):
    tables, parameters = ct_run[1].tables, by_name(ct_run[1])
    still = tables["still_positive"]
    half_cleared = np.interp(-0.5, -still["median"], still["day"])
    assert half_cleared == pytest.approx(parameters["duration_median"]["median"], abs=0.6)
    assert not still["extrapolated"][0]
    assert still["extrapolated"][-1]
    contrast = tables["contrasts"].filter(name="peak_mean").row(0, named=True)
    assert (contrast["group"], contrast["versus"]) == ("yes", "no")
    assert contrast["median"] == pytest.approx(parameters["vaccinated[yes]:peak"]["median"], abs=0.15)
    assert tables["reference"]["difference_median"][0] == pytest.approx(
        parameters["peak_mean"]["median"] - 22.4, abs=0.2
    )

    positives = tables["swabs"].filter("positive").join(tables["fitted"], on=["patient", "time"])
    assert len(positives) == ct_run[1].statistics["positives"]
    assert 1.8 < (positives["ct"] - positives["median"]).std() < 2.6
    bands = tables["fitted"].select("lower", "lower_50", "median", "upper_50", "upper").to_numpy()
    assert (np.diff(bands) >= 0).all()


def test_a_stored_fit_predicts_the_same_and_every_plot_draws(ct_run):
    fitted, result = ct_run
    rows, options = FAMILY.example().prediction["data"]["rows"], {"times": [5], "thresholds": [30]}
    prediction = predict(load_fit(dump_fit(fitted)), rows, **options)
    assert prediction.tables["predictions"].equals(predict(fitted, rows, **options).tables["predictions"])
    for name, job, label in [
        ("trajectories", result, b"Negative swab"),
        ("still_positive", result, b"95% interval"),
        ("forecast", prediction, b"Threshold"),
    ]:
        assert name in job.plots
        assert label in operations.draw_plot(name, PlotSource(fitted, job.tables.__getitem__), "svg")


def test_the_ataccc_cohort_has_both_of_a_persons_modes_and_the_reference_is_one_of_them(shared_data, engine):
    rows = pl.read_csv(shared_data / "ataccc_non_delta.csv")
    fitted, result = fit(rows, engine=engine)
    draws = {name: values for name, values in fitted.draws(1500).items() if name in REFERENCE}
    swabs, stored = two_mode_person(rows), Stored(fitted)
    short = chance_of_short_infection(swabs, draws)
    sampled = stored.curves(stored.ids.index(swabs["person"][0])).peak_day < FIRST_POSITIVE

    assert result.diagnostics.converged
    assert 0.03 < short.mean() < 0.15
    assert sampled.mean() == pytest.approx(short.mean(), abs=0.035)
    assert all(abs(float(gap)) < 0.35 for gap in gaps(draws, short).values())


def test_a_prior_only_fit_gives_back_the_users_priors(ct_rows, engine):
    priors = {"peak_mean": "normal(25, 1)", "onset": "normal(2, 1)"}
    _, result = fit(ct_rows, {"prior_only": True}, engine, priors=priors, correlated=True)
    rows = by_name(result)
    assert (rows["peak_mean"]["mean"], rows["peak_mean"]["sd"]) == pytest.approx((25, 1), abs=0.1)
    assert rows["peak_sd"]["median"] == pytest.approx(4, rel=0.15)
    assert rows["decline_peak_correlation"]["sd"] == pytest.approx(6**-0.5, abs=0.03)
    assert result.tables["patients"]["onset"].to_numpy() == pytest.approx(2, abs=0.2)


def test_a_fit_whose_peaks_all_precede_the_swabs_says_so(ct_fit):
    assert cautions(Stored(ct_fit)) == []
    curves = ct_fit.arrays["curves"].copy()
    curves[0] -= 100
    unseen, early = cautions(Stored(replace(ct_fit, arrays=ct_fit.arrays | {"curves": curves})))
    assert "0 of 24 people were surely swabbed before their peak" in unseen
    assert "Give a prior for onset" in early


def test_swabs_without_noise_are_refused_before_sampling():
    rows = infected(np.random.default_rng(7), 12, PUBLISHED | {"sigma": 1e-6, "false_negative_rate": 1e-9})
    with pytest.raises(InferenceError, match="no noise"):
        fit(rows)
