import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from stanward_core import operations
from stanward_core.cards.document import Card
from stanward_core.errors import InputError
from stanward_core.families.progression.simulate import Truth, simulate_trial
from tests.core.families.progression.support import MODEL, QUICK, check, fit, forecasts, history

COHORT = simulate_trial(20, seed=9)


@pytest.fixture(scope="module")
def card(fitted):
    return json.loads(operations.export_card(fitted).model_dump_json())


def test_an_imported_card_forecasts_like_its_fit(fitted, card):
    imported, _ = operations.import_card(Card(**card))
    rows = history("A", (0, 41), (60, 38)) + history("B", onset_site="bulbar", onset_days=1500)
    assert list(imported.population) == list(fitted.population)
    # B's interval is 35 points wide, and its ends move by up to 0.3 with the seed.
    assert_frame_equal(*(forecasts(each, rows, times=[100, 400]) for each in (imported, fitted)), abs_tol=0.5)


def test_a_card_holds_no_patients_value(engine):
    rng = np.random.default_rng(1)
    rows = simulate_trial(30, seed=1, scored=False)
    rows = rows.with_columns(
        day=pl.col("day") + rng.uniform(-9, 9, rows.height), fvc=rng.normal(3, 1, rows.height)
    )
    fitted, _ = fit(engine, rows, QUICK | {"curve": "spline", "covariates": ["fvc"]})
    numbers = []
    text = operations.export_card(fitted).model_dump_json()
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    assert "P000" not in text
    assert not np.isin(rows["day", "alsfrs_r", "fvc"].to_numpy(), numbers).any()
    assert all(time % 10 == 0 for time in (*fitted.design.knots, fitted.design.drift_origin))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda card: card["model"].update(serial="none"),
        lambda card: card["model"].update(curve="spline"),
        lambda card: card["model"].update(covariates=[]),
        lambda card: card["design"].update(time_scale=1e-300),
        lambda card: card["design"].update(end=-5),
        lambda card: card["posterior"]["parameters"][-1].update(quantiles=np.linspace(0, 3, 25).tolist()),
        lambda card: card["posterior"]["parameters"][-2].update(quantiles=[0] * 25),
    ],
)
def test_a_spoiled_card_is_refused(card, spoil):
    spoil(copy := json.loads(json.dumps(card)))
    with pytest.raises(InputError, match="card"):
        operations.import_card(Card(**copy))


def test_full_borrowing_matches_a_fit_to_the_pooled_rows(engine, trial, card):
    renamed = COHORT.rename({"onset_site": "site", "day": "visit"})
    model = MODEL | {
        "columns": MODEL["columns"] | {"time": "visit"},
        "covariates": [MODEL["covariates"][1], "site"],
        "card_columns": {"onset_site": "site", "day": "visit"},
    }
    borrowed, _ = fit(engine, renamed, model | {"prior_card": card, "borrowing": "full"})
    pooled, _ = fit(engine, pl.concat([trial, COHORT.with_columns(patient="N" + pl.col("patient"))]), MODEL)
    for name, draws in pooled.population.items():
        own = borrowed.population[name.replace("onset_site", "site")]
        assert np.median(own) == pytest.approx(np.median(draws), abs=0.4 * draws.std()), name
        # The source's skewed slope_sd is borrowed as a normal, which is a quarter to a half wider.
        assert 0.7 < stats.iqr(own) / stats.iqr(draws) < (1.6 if name == "slope_sd" else 1.3), name


def test_robust_borrowing_lets_go_of_what_disagrees(engine, card):
    rows = simulate_trial(20, seed=9, truth=Truth(intercept=27))
    fitted, result = fit(engine, rows, MODEL | {"prior_card": card, "preparation": {"impute": "chained"}})
    assert result.diagnostics.converged
    assert result.tables["conflicts"].filter("conflict")["name"].to_list() == ["centred_intercept"]
    assert result.data.changes[-1].change == "preparation taken from the card"
    assert fitted.population["centred_intercept"].mean() == pytest.approx(26.5, abs=2)


def test_caveats_travel_with_a_card_and_other_warnings_do_not(engine, fitted):
    stored = (  # As release 0.1.0 wrote it.
        "The covariates were selected on these same rows. Intervals, LOO and WAIC ignore that selection, "
        "so they are too hopeful."
    )
    diagnostics = fitted.diagnostics.model_copy(update={"warnings": ["Row 7.", stored], "method": "map"})
    card = operations.export_card(replace(fitted, diagnostics=diagnostics))
    assert "Row 7" not in card.model_dump_json()
    card.diagnostics.warnings.append("Text from elsewhere.")
    imported, result = operations.import_card(card)
    selected, unchecked = caveats = result.diagnostics.warnings
    assert "ignore that selection" in selected
    assert "passed no check" in unchecked
    assert operations.import_card(operations.export_card(imported))[1].diagnostics.warnings == caveats
    borrowed, _ = fit(engine, COHORT, MODEL | {"prior_card": card, "borrowing": "full"})
    assert borrowed.diagnostics.warnings[-2:] == caveats


def test_a_cohort_with_one_category_can_use_a_card(card):
    check(COHORT.filter(onset_site="limb"), MODEL | {"prior_card": card})
    with pytest.raises(InputError, match="constant"):
        check(COHORT.filter(onset_site="limb"), MODEL)


@pytest.mark.parametrize(
    ("rows", "model", "message"),
    [
        (COHORT.with_columns(pl.col("day") / 7), {}, "another time unit"),
        (COHORT.with_columns(pl.col("day") + 20_000), {}, "same event"),
        (COHORT.with_columns(pl.col("alsfrs_r") / 48), {}, "another outcome unit"),
        (COHORT.with_columns(pl.col("onset_days") / 365), {}, "another unit"),
        (COHORT, {"curve": "quadratic"}, "curve is linear, but this model's is quadratic"),
        (COHORT, {"serial": "none"}, "serial is brownian"),
        (COHORT, {"bounds": [0, 60]}, "range"),
        (COHORT, {"covariates": ["onset_site", "onset_days"]}, "log transform"),
        (COHORT, {"priors": {"sigma": "normal(0, 1)"}}, "leave out priors"),
    ],
)
def test_a_card_of_another_unit_or_model_is_refused_with_the_difference(card, rows, model, message):
    with pytest.raises(InputError, match=message):
        check(rows, MODEL | {"prior_card": card} | model)
