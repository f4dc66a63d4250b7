import json
from dataclasses import replace

import polars as pl
import pytest
from pydantic import ValidationError

from stanward_core import operations
from stanward_core.cards.document import Card
from stanward_core.cards.exchange import open_source
from stanward_core.errors import InputError
from stanward_core.families.progression.simulate import simulate_trial
from stanward_core.family import StudyData
from stanward_core.requests import ComparisonRequest, FitRequest
from stanward_core.tables import table_from_frame

MODEL = {
    "family": "progression",
    "columns": {"patient": "patient", "time": "day", "outcome": "alsfrs_r"},
    "serial": "none",
    "covariates": ["treated"],
}


def fit(engine, **sampler):
    is_even = pl.col("patient").rank("dense") % 2 == 0
    rows = simulate_trial(40, seed=2).with_columns(
        treated=pl.when(is_even).then(pl.lit("treated")).otherwise(pl.lit("placebo"))
    )
    request = FitRequest(data={"dataset": "any"}, model=MODEL, sampler={"seed": 1, **sampler})
    return operations.run_fit(request, StudyData(table_from_frame(rows)), engine)[0]


@pytest.fixture(scope="module")
def fitted(engine):
    return fit(engine)


@pytest.fixture
def card(fitted):
    return json.loads(operations.export_card(fitted).model_dump_json())


def test_renaming_a_column_leaves_a_category_of_the_same_spelling(fitted, card):
    model = fitted.model.model_copy(update={"prior_card": Card(**card), "card_columns": {"treated": "arm"}})
    source = open_source(model, operations.family_of(fitted))
    assert source.design.covariates.categories() == {"arm": ["placebo", "treated"]}
    assert {"arm[treated]", "arm[treated]:time"} <= set(source.population)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["diagnostics", "method"], "nuts\x00"),
        (["diagnostics", "divergences"], 10**30),
        (["diagnostics", "max_rhat"], 1.5),
        (["design", "covariates", "encodings", 0, "levels", 0], "placebo\x00"),
        (["design", "covariates", "terms", 0, "fill"], 1e308),
    ],
)
def test_a_damaged_card_is_refused(card, path, value):
    part = card
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    with pytest.raises((InputError, ValidationError)):
        operations.import_card(Card(**card))


def test_a_card_of_a_mode_keeps_its_caveat(card):
    assert operations.import_card(Card(**card))[1].diagnostics.warnings == []
    card["diagnostics"]["method"] = "map"
    assert "passed no check" in operations.import_card(Card(**card))[1].diagnostics.warnings[0]


def test_a_comparison_says_whose_each_warning_is_and_who_converged(engine, fitted):
    def variant(**diagnostics):
        return replace(fitted, diagnostics=fitted.diagnostics.model_copy(update=diagnostics))

    fits = {"a": variant(warnings=["Selected."]), "b": variant(converged=False, warnings=["Stuck."])}
    request = ComparisonRequest(fits=list(fits), refit=False, allow_unconverged=True)
    result = operations.run_comparison(fits, dict.fromkeys(fits), request, engine)
    assert {"Fit a: Selected.", "Fit b: Stuck."} <= set(result.diagnostics.warnings)
    assert dict(result.tables["comparison"]["fit", "converged"].rows()) == {"a": True, "b": False}
    assert not result.diagnostics.converged


def test_a_prior_only_fit_says_so(engine):
    assert any("prior-only" in warning for warning in fit(engine, prior_only=True).diagnostics.warnings)
