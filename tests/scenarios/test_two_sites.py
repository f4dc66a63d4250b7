"""A card goes from one Stanward to another that shares nothing with it."""

import json
import re

import numpy as np
import polars as pl
import pytest

from stanward.stack.local import temporary_stack
from stanward_core.families.progression.simulate import example, simulate_trial
from tests.service.helpers import finished, problem

SEEDS = 6


@pytest.fixture(scope="module")
def other_site():
    with temporary_stack() as stack, stack.client() as client:
        yield client


@pytest.fixture(scope="module")
def card(api, study):
    return api.get(f"{study.path}/card").raise_for_status().json()


def forecasts(client, path, study):
    """Each numeric column, shaped (seed, row). Seeds show the error of a forecast that simulates."""
    replies = [
        client.post(f"{path}/predictions", json=study.prediction | {"seed": seed}) for seed in range(SEEDS)
    ]
    tables = [
        pl.DataFrame(finished(client, reply)["result"]["tables"]["predictions"]["rows"]) for reply in replies
    ]
    return {
        name: np.array([table[name] for table in tables])
        for name in tables[0].select(pl.selectors.numeric()).columns
    }


def fit_request(study, rows, **model):
    data = {"rows": json.loads(rows.write_json())}
    return {"data": data, "model": study.model | model, "sampler": {"seed": 1}}


def test_an_imported_fit_forecasts_as_its_source_does(api, other_site, study, card):
    imported = finished(other_site, other_site.post("/v1/fits/imports", json=card))
    theirs = forecasts(other_site, f"/v1/fits/{imported['id']}", study)
    own = forecasts(api, study.path, study)
    for column, values in own.items():
        is_outcome = column.endswith(("mean", "median", "lower", "upper"))
        # Two runs of 1,000 effective draws put an interval's end about 3% of its width apart.
        from_draws = 0.03 * (own["upper"] - own["lower"]).mean(axis=0) if is_outcome else 0.02
        from_seeds = 3 * np.sqrt((values.var(axis=0) + theirs[column].var(axis=0)) / (SEEDS - 1))
        assert (abs((values - theirs[column]).mean(axis=0)) <= from_draws + from_seeds).all(), column


def test_a_card_is_small_and_holds_no_patients_id_or_value(study, card):
    text = json.dumps(card)
    assert len(text) < 50_000
    assert "hidden" not in text
    on_card = {float(number) for number in re.findall(r"\d+\.\d+", text)}
    values = {value for column in study.rows.select(pl.selectors.numeric()) for value in column}
    assert not on_card & {value for value in values if round(value, 4) != value}


def test_a_small_site_borrows_from_a_card_under_its_own_column_names(other_site, study, card):
    patient, renamed = study.model["columns"]["patient"], study.rows.columns[-2]
    own = study.rows.filter(pl.col(patient).rank("dense") <= 12).rename({renamed: "our name"})
    model = json.loads(json.dumps(study.model).replace(f'"{renamed}"', '"our name"'))
    request = fit_request(study, own, **model, prior_card=card, card_columns={renamed: "our name"})
    result = finished(other_site, other_site.post("/v1/fits", json=request))["result"]
    assert result["diagnostics"]["converged"]
    assert result["statistics"]["borrowed"] > 0.8
    assert not any(row["conflict"] for row in result["tables"]["conflicts"]["rows"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda card: card.update(family="other"), "family is other"),
        (lambda card: card.update(version=2), "version"),
        (lambda card: card.update(patients=9), "patients"),
        (lambda card: card["design"].update(code="import os"), "design/code"),
        (lambda card: card["diagnostics"].update(converged=False), "did not converge"),
        (lambda card: card["posterior"]["parameters"][0].update(name="unheard of"), "parameters"),
        (lambda card: card["posterior"]["correlations"].pop(), "correlations"),
    ],
)
def test_a_card_that_does_not_suit_is_refused_with_the_cause(other_site, study, card, change, cause):
    change(altered := json.loads(json.dumps(card)))
    reply = other_site.post("/v1/fits", json=fit_request(study, study.rows, prior_card=altered))
    assert cause in problem(reply, 422)["detail"]


def test_a_card_that_would_expose_a_small_group_is_refused(api):
    rare = pl.when(pl.col("patient").rank("dense") <= 9).then(pl.lit("trunk")).otherwise(pl.lit("limb"))
    for patients, covariates, cause in (
        (9, [], "fewer than 10 patients"),
        (30, ["onset_site"], "A category"),
    ):
        rows = simulate_trial(patients, seed=1).with_columns(onset_site=rare)
        request = fit_request(example(), rows, covariates=covariates, serial="none")
        fit = finished(api, api.post("/v1/fits", json=request))
        assert cause in problem(api.get(f"/v1/fits/{fit['id']}/card?allow_unconverged=true"), 409)["detail"]
