import re

import numpy as np
import polars as pl
import pytest

from stanward_core import operations
from stanward_core.cards.document import Card
from stanward_core.errors import InputError
from stanward_core.families.viral_kinetics.family import FAMILY
from stanward_core.families.viral_kinetics.schema import ViralModel
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from stanward_core.requests import FitRequest
from validation.viral_studies import MODEL, SOURCE, by_name, fit, infected, predict, study


@pytest.fixture(scope="module")
def card(ct_fit):
    return operations.export_card(ct_fit)


def target(truth):
    rows = infected(np.random.default_rng(6), 12, truth, onset=(1, 2))
    return rows.with_columns(
        jab=pl.when(pl.col("person").rle_id() < 3).then(pl.lit("yes")).otherwise(pl.lit("no"))
    )


def test_a_card_holds_no_ids_and_forecasts_as_its_fit_does(card, ct_fit):
    assert not re.search(r"P\d\d", card.model_dump_json())
    imported, _ = operations.import_card(Card.model_validate_json(card.model_dump_json()))
    assert list(imported.population) == list(ct_fit.population)
    rows = [{"person": "A", "day": day, "ct": ct, "vaccinated": "no"} for day, ct in enumerate([33, 21])]
    own, theirs = (predict(each, rows, times=[3, 8, 14]).tables["predictions"] for each in (ct_fit, imported))
    assert theirs["mean"].to_numpy() == pytest.approx(own["mean"].to_numpy(), abs=0.25)


def test_borrowing_lets_go_only_of_what_differs(card, engine):
    rows = target(PUBLISHED | {"sigma": 2.5, "peak_mean": 26})
    _, result = fit(
        rows, engine=engine, covariates=["jab"], prior_card=card, card_columns={"vaccinated": "jab"}
    )
    assert result.tables["conflicts"].filter("conflict")["name"].to_list() == ["peak_mean"]
    assert by_name(result)["peak_mean"]["median"] == pytest.approx(26, abs=2)
    assert by_name(result)["sigma"]["sd"] < 0.14


def test_a_cohort_of_one_category_takes_the_cards_design(card):
    rows = target(PUBLISHED).with_columns(Vaccinated=pl.lit("YES"))
    model = ViralModel(**MODEL, covariates=["Vaccinated"], prior_card=card)
    found, source = FAMILY._read(model, study(rows))
    assert (found.cohort.covariates == 0.5).all()
    assert "vaccinated[yes]:peak" in source.borrowing.names


def test_the_cards_reference_and_preparation_hold_and_are_reported(card, ct_rows):
    asked = {"covariates": [{"column": "vaccinated", "reference": "yes"}], "preparation": {"impute": "none"}}
    found, _ = FAMILY._read(ViralModel(**MODEL | asked, prior_card=card), study(ct_rows))
    assert found.design.covariates.categories() == {"vaccinated": ["no", "yes"]}
    assert [each.change for each in found.report.changes[-2:]] == [
        "type and reference taken from the card",
        "preparation taken from the card",
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lod": 42}, "limit of detection is 40"),
        ({"correlated": True}, "correlated"),
        ({"covariates": []}, "set of covariates"),
    ],
)
def test_a_card_of_another_model_is_refused_with_the_difference(card, ct_rows, changes, message):
    model = MODEL | {"covariates": ["vaccinated"], "prior_card": card} | changes
    rows = ct_rows.with_columns(pl.col("ct").replace(40, 45))
    with pytest.raises(InputError, match=message):
        operations.check_fit(FitRequest(data=SOURCE, model=model), study(rows))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda card: card["posterior"]["parameters"][0].update(quantiles=[2] * 25), "out of range"),
        (lambda card: card["posterior"]["parameters"][1].update(name="noise"), "not those of its model"),
        (lambda card: card["model"].update(covariates=[]), "covariate that its model lacks"),
        (lambda card: card["design"].update(lod=35), "differ in `lod`"),
    ],
)
def test_a_damaged_card_is_refused(card, edit, message):
    document = card.model_dump(mode="json")
    edit(document)
    with pytest.raises(InputError, match=message):
        operations.import_card(Card.model_validate(document))
