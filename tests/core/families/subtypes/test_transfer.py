import json

import numpy as np
import polars as pl
import pytest

from benchmarks.subtypes_studies import INVOLVED, ORGANS, TARGET_SHARES, of_present, organ_study, published
from stanward_core.errors import InputError
from tests.core.families.subtypes.support import plain_joint, predict

PUBLISHED = {"borrowing": "full", "method": "map"}


def source_of(present, errors=0.02, category="1", items=ORGANS):
    parts = {"probabilities": present, "standard_errors": np.broadcast_to(errors, present.shape)}
    return {
        part: {item: {category: column.tolist()} for item, column in zip(items, values.T, strict=True)}
        for part, values in parts.items()
    }


def published_method(answers, a, se):
    b = (np.minimum(1, a + 1.96 * se) - np.maximum(0, a - 1.96 * se)) / 4
    alpha = a**2 * (1 - a) / b**2 - a
    beta = alpha * (1 - a) / a
    shares, theta = np.full(len(a), 1 / len(a)), a
    for _ in range(500):
        z = plain_joint(answers, shares, theta)
        z /= z.sum(axis=1, keepdims=True)
        shares, theta = (
            z.mean(axis=0),
            (z.T @ answers + alpha - 1) / (z.sum(axis=0)[:, None] + alpha + beta - 2),
        )
    return shares, theta


def test_the_published_method_matches_its_formulas(fit, small, mode):
    a, se = of_present(mode[1]), of_present(mode[1], "se")
    shares, theta = published_method(small.select(ORGANS).to_numpy(), a, se)
    for source in (source_of(a, se), published(mode[1])):
        _, result = fit(small, source=source, **PUBLISHED)
        assert of_present(result) == pytest.approx(theta, abs=1e-5)
        assert result.tables["classes"]["share"].to_numpy() == pytest.approx(shares, abs=1e-4)
        assert result.diagnostics.converged


def test_the_shared_source_informs_its_target_by_summary_alone(fit, shared_data):
    truth = json.loads((shared_data / "truth.json").read_text())["misc"]
    source, target = (
        pl.read_csv(shared_data / f"misc_{name}_simulated.csv") for name in ("source", "target")
    )
    summary = published(fit(source, items=truth["items"], classes=3, method="map")[1])
    _, borrowed = fit(target, items=truth["items"], source=summary)
    assert borrowed.diagnostics.converged
    assert np.sqrt(np.mean((of_present(borrowed) - truth["probabilities"]) ** 2)) < 0.03
    assert borrowed.statistics["borrowed"] > 0.9


def test_robust_borrowing_lets_go_where_the_source_is_wrong_and_keeps_its_order(fit):
    rows = organ_study(np.random.default_rng(3), 600, TARGET_SHARES)
    wrong = INVOLVED[::-1].copy()
    wrong[0, ORGANS.index("muscles")] = 0.9
    _, result = fit(rows, items=ORGANS[::-1], source=source_of(wrong, 0.01))
    assert result.diagnostics.converged
    assert result.tables["conflicts"].filter("conflict").select("class", "item").rows() == [(1, "muscles")]
    assert of_present(result)[::-1, ::-1] == pytest.approx(INVOLVED, abs=0.1)
    assert result.tables["classes"]["share"].to_list() == pytest.approx(TARGET_SHARES[::-1], abs=0.07)


@pytest.mark.parametrize("options", [{}, {"borrowing": "full"}, PUBLISHED])
def test_estimates_at_the_edges_and_odd_errors_work(fit, small, options):
    present, errors = INVOLVED.copy(), np.full(INVOLVED.shape, 0.02)
    present[0, 6], errors[0, 6] = 0, 0
    present[2, 0], errors[2, 0] = 1, 0.01
    present[1, 1], errors[1, 1] = 0.9, 40
    errors[1, 2] = 0
    _, result = fit(small, source=source_of(present, errors), **options)
    assert result.diagnostics.converged
    assert of_present(result) == pytest.approx(INVOLVED, abs=0.15)
    assert of_present(result, "se").min() > 0


def test_a_mode_of_robust_borrowing_is_sampled_instead(fit, small):
    _, result = fit(small, items=ORGANS[:2], source=source_of(INVOLVED[:2]), method="map")
    assert result.diagnostics.method == "nuts"
    assert any('"borrowing": "full"' in warning for warning in result.diagnostics.warnings)


@pytest.mark.parametrize(
    ("no", "yes", "category", "flipped"),
    [
        (0, 1, "yes", False),
        (0, 1, "0", True),
        ("No", "Yes", "TRUE", False),
        ("no", "yes", "0", True),
        (1, 2, "2", False),
        ("mild", "severe", "Mild", True),
    ],
)
def test_a_coding_that_is_certain_is_matched(fit, small, no, yes, category, flipped):
    rows = small.with_columns(pl.col(ORGANS).replace_strict({0: no, 1: yes}))
    _, result = fit(
        rows, source=source_of(1 - INVOLVED if flipped else INVOLVED, category=category), **PUBLISHED
    )
    assert of_present(result) == pytest.approx(INVOLVED, abs=0.04)


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ((1, 2), {"1": 0.3}),
        (("no", "yes"), {"1": 0.3}),
        ((1, 2), {"yes": 0.3}),
        ((0, 1), {"2": 0.3}),
        ((1, 2), {"0": 0.7, "1": 0.3}),
        ((0, 1), {"1": 0.7, "2": 0.3}),
        (("no", "yes"), {"1": 0.7, "2": 0.3}),
        (("F", "M"), {"male": 0.3}),
        (("M", "M"), {"male": 0.3}),
        ((0, 1), {"0": 0.7, "1": 0.6}),
    ],
)
def test_a_coding_in_doubt_is_refused(fit, small, own, theirs):
    rows = small.with_columns(pl.col("gut").replace_strict(dict(enumerate(own))))
    source = source_of(INVOLVED)
    source["probabilities"]["gut"] = {category: [value] * 3 for category, value in theirs.items()}
    source["standard_errors"]["gut"] = {category: [0.02] * 3 for category in theirs}
    with pytest.raises(InputError, match="'gut'"):
        fit(rows, source=source, **PUBLISHED)


def test_many_categories_are_matched_by_name_with_one_left_out(fit, small):
    rows = small.with_columns(grade=pl.Series(np.resize(["low", "mid", "high"], 200)))
    source = source_of(INVOLVED)
    source["probabilities"]["grade"] = {"mid": [0.2] * 3, "HIGH": [0.7] * 3}
    source["standard_errors"]["grade"] = {"mid": [0.002] * 3, "HIGH": [0.002] * 3}
    items = fit(rows, items=["grade", *ORGANS], source=source, **PUBLISHED)[1].tables["items"]
    found = dict(items.head(3).select("category", "probability").rows())
    assert found == pytest.approx({"high": 0.7, "low": 0.1, "mid": 0.2}, abs=0.005)


def test_a_category_that_only_the_source_saw_can_be_predicted(fit, small):
    fitted, _ = fit(small.with_columns(renal=0), source=source_of(INVOLVED), **PUBLISHED)
    assert predict(fitted, {"renal": [1]}).tables["predictions"]["class"].item() == 3


def test_items_and_classes_must_match_the_source(fit, small):
    with pytest.raises(InputError, match="Only the source has 'gut', and only the model has 'bowel'"):
        fit(
            small.rename({"gut": "bowel"}),
            items=["cardiac", *ORGANS[3:], "respiratory", "bowel"],
            source=source_of(INVOLVED),
        )
    with pytest.raises(InputError, match="source has 3 classes"):
        fit(small, source=source_of(INVOLVED), classes=2)
