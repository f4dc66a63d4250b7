import numpy as np
import polars as pl
import pytest

from benchmarks.subtypes_studies import INVOLVED, ORGANS, of_present
from stanward_core.cards.document import Card
from stanward_core.errors import ConflictError, InputError
from stanward_core.fit_format import dump_fit, load_fit
from stanward_core.operations import export_card, import_card
from tests.core.families.subtypes.support import chances, predict


@pytest.fixture(scope="module")
def detailed(fit, large):
    """With ids, a covariate far from 0, and an item of three categories."""
    rng = np.random.default_rng(0)
    rows = large.with_columns(
        id=pl.format("MRN-{}", pl.int_range(3000)),
        year=large["true_class"] + rng.integers(2020, 2024, 3000),
        grade=(large["true_class"] + rng.integers(0, 2, 3000)) % 3,
    )
    options = {"columns": {"patient": "id"}, "covariates": ["year"], "starts": 6}
    return rows, fit(rows, items=[*ORGANS, "grade"], classes=3, method="map", **options)[0]


def test_an_imported_card_predicts_as_its_fit_does(sampled, small, detailed):
    for rows, fitted in ((small, sampled[0]), detailed):
        text = export_card(load_fit(dump_fit(fitted))).model_dump_json()
        imported = import_card(Card.model_validate_json(text))[0]
        theirs, ours = (
            chances(predict(each, rows.head(200)).tables["predictions"]) for each in (imported, fitted)
        )
        assert theirs == pytest.approx(ours, abs=0.03)
        assert np.abs(theirs - ours).mean() < 0.003
        assert list(imported.population) == list(fitted.population)
        assert "MRN" not in text


@pytest.mark.parametrize("borrowing", ["robust", "full"])
def test_a_card_is_a_prior_under_other_names_and_codings(fit, sampled, small, borrowing):
    rows = small.with_columns(pl.col(ORGANS).replace_strict({0: "no", 1: "yes"})).rename({"gut": "bowel"})
    card = {"prior_card": export_card(sampled[0]), "card_columns": {"gut": "bowel"}, "borrowing": borrowing}
    fitted, result = fit(rows, items=rows.columns[:8], **card)
    assert result.diagnostics.converged
    assert np.sqrt(np.mean((of_present(result) - INVOLVED) ** 2)) < 0.04
    assert not result.tables["conflicts"]["conflict"].any()
    assert import_card(export_card(fitted))[0].design.classes == 3


def test_a_rare_category_has_no_card(fit, small):
    rows = small.with_columns(renal=pl.int_range(200) < 9)
    with pytest.raises(ConflictError, match="fewer than 10"):
        export_card(fit(rows, classes=2, method="map")[0])


def test_a_tiny_class_has_no_card(fit):
    answers = np.array([[1, 1, 1, 0, 0, 0]] * 50 + [[0, 0, 0, 1, 1, 1]] * 50 + [[1, 0, 1, 0, 1, 0]])
    fitted, _ = fit(
        pl.DataFrame(answers, list("abcdef"), orient="row"), items="abcdef", classes=3, method="map"
    )
    with pytest.raises(ConflictError, match="fewer than 10"):
        export_card(fitted)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda card: card["design"].update(classes=2),
        lambda card: card["design"].update(mode=[0.0]),
        lambda card: card["design"]["items"][0].update(name="stranger"),
        lambda card: card["design"]["items"][0].update(categories=["1", "1.0"]),
        lambda card: card["posterior"]["parameters"][5].update(quantiles=np.linspace(0.5, 1.5, 25).tolist()),
        lambda card: card["posterior"]["parameters"][0].update(quantiles=[0.99] * 25),
    ],
)
def test_a_spoiled_card_is_refused(sampled, spoil):
    card = export_card(sampled[0]).model_dump()
    spoil(card)
    with pytest.raises(InputError, match="card's"):
        import_card(Card.model_validate(card))
