import numpy as np
import polars as pl
import pytest
from scipy import stats

from stanward_core.families.subtypes.density import PriorCounts
from stanward_core.families.subtypes.em import climb
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.patterns import MISSING, Patterns
from stanward_core.families.subtypes.residuals import residual_table
from stanward_core.families.subtypes.schema import Item, SubtypesDesign
from stanward_core.families.subtypes.simulate import PROBABILITIES, SYMPTOMS, draw_answers, simulate_study

BINARY = np.stack([1 - np.array(PROBABILITIES), PROBABILITIES], axis=2).reshape(3, -1)
GRADED = np.tile([[0.6, 0.3, 0.1], [0.15, 0.3, 0.55]], 6)


@pytest.mark.parametrize(
    ("sizes", "probabilities", "covariates", "missing"), [([2] * 7, BINARY, 0, 0), ([3] * 6, GRADED, 1, 0.2)]
)
def test_p_values_are_uniform_under_the_model(sizes, probabilities, covariates, missing):
    rng, classes = np.random.default_rng(0), len(probabilities)
    items = [Item(name=f"item_{each}", categories=list("abc"[:size])) for each, size in enumerate(sizes)]
    design = SubtypesDesign(classes=classes, items=items)
    truth = Mixture(probabilities[None], rng.normal(0, 0.5, (1, classes, 1 + covariates)))
    tables = []
    for _ in range(60):
        terms = np.column_stack([np.ones(400), rng.normal(size=(400, covariates))])
        codes = draw_answers(truth, design.layout, terms, rng)[0]
        codes[rng.random(codes.shape) < missing] = MISSING
        patterns = Patterns(design.layout, codes, terms, np.ones(400)).collapse()[0]
        best = climb(truth, patterns, PriorCounts.flat(patterns, classes), 1e-6).best
        tables.append(residual_table(design, best, patterns))
    table = pl.concat(tables)
    assert table["residual"].mean() == pytest.approx(1, abs=0.12)
    assert (table["p_value"] < 0.05).mean() == pytest.approx(0.05, abs=0.02)


def test_the_dependent_pair_is_found(fit):
    rng = np.random.default_rng(7)
    rows = simulate_study(rng, 1500)
    rows = rows.with_columns(
        pl.when(pl.Series(rng.random(1500) < 0.3)).then("headache").otherwise("nausea").alias("nausea")
    )
    residuals = fit(rows, items=SYMPTOMS, classes=3, method="map")[1].tables["residuals"]
    assert residuals.select("item", "other_item", "dependent").row(0) == ("nausea", "headache", True)
    assert residuals["chi_square"][0] > 3 * residuals["chi_square"][1]


def test_one_class_gives_pearsons_test(fit, small):
    row = fit(small, items=["gut", "skin"], classes=1, method="map")[1].tables["residuals"].row(0, named=True)
    test = stats.chi2_contingency(
        stats.contingency.crosstab(small["gut"], small["skin"]).count, correction=False
    )
    assert (row["chi_square"], row["p_value"]) == pytest.approx((test.statistic, test.pvalue))


def test_a_saturated_model_leaves_nothing_to_test(fit, large):
    residuals = fit(large, items=["cardiac", "blood", "renal"], classes=2, method="map")[1].tables[
        "residuals"
    ]
    assert residuals.select("df", "p_value").rows() == [(0, 1)] * 3
