import numpy as np
import polars as pl
import pytest

from benchmarks.subtypes_studies import ORGANS
from stanward_core.errors import InputError, LimitError
from tests.core.families.subtypes.support import chances, predict

MODE = {"classes": 2, "method": "map"}


@pytest.fixture(scope="module")
def plain(fit, small):
    return fit(small, **MODE)


def numbers(result):
    return result.tables["items"].drop("item", "category")


def recoded(rows, no, yes):
    return rows.with_columns(pl.col(ORGANS).replace_strict({0: no, 1: yes}))


@pytest.mark.parametrize(
    ("no", "yes"), [(1, 2), ("no", "yes"), ("FALSE", "TRUE"), (False, True), ("N", "Y"), (9, 10), (0.0, 1.0)]
)
def test_every_coding_gives_the_same_fit(fit, small, plain, no, yes):
    assert numbers(fit(recoded(small, no, yes), **MODE)[1]).equals(numbers(plain[1]))


def test_codings_mixed_in_one_column_are_one(fit, small, plain):
    rows = pl.concat(
        [recoded(small[:80], "No", "YES"), recoded(small[80:150], "no", "y"), recoded(small[150:], "0", "1")]
    )
    assert numbers(fit(rows, **MODE)[1]).equals(numbers(plain[1]))


def test_shuffled_rows_give_the_same_draws_and_patients(fit, small):
    rows = small.with_columns(
        id=pl.int_range(200).cast(pl.String), w=np.random.default_rng(0).uniform(0.5, 1.5, 200)
    )
    (one, first), (other, second) = (
        fit(each, items=ORGANS[:5], classes=2, columns={"patient": "id", "weight": "w"})
        for each in (rows, rows.sample(fraction=1, shuffle=True, seed=1))
    )
    assert np.array_equal(one.population["share[1]"], other.population["share[1]"])
    assert first.tables["patients"].sort("patient").equals(second.tables["patients"].sort("patient"))


def test_weights_count_as_repeated_rows(fit, small, plain):
    counted = small.group_by(ORGANS).len("n")
    rows = pl.concat([counted, counted.head(1).with_columns(pl.col("n") * 0)])
    fitted, result = fit(rows, columns={"weight": "n"}, **MODE)
    assert numbers(result).equals(numbers(plain[1]))
    assert result.statistics == plain[1].statistics
    assert (fitted.patients, fitted.smallest_group) == (200, plain[0].smallest_group)
    assert (result.data.rows_read, result.data.rows_used) == (counted.height + 1, counted.height)


def test_ids_come_back_as_written_and_odd_names_work(fit, small):
    names = {"gut": "G.I. tract", "skin": "âge/peau", "blood": "class", "renal": "share[1]"}
    ids = ["007", "07", "7", *(f"p{number}" for number in range(197))]
    rows = small.rename(names).with_columns(pl.Series("Patient ID", ids))
    items = [names.get(name, name.upper()) for name in ORGANS]
    fitted, result = fit(rows, items=items, columns={"patient": "patient id"}, **MODE)
    assert result.tables["patients"]["patient"].to_list() == ids
    assert predict(fitted, rows.head(3)).tables["predictions"]["patient"].to_list() == ids[:3]


def test_a_site_coded_by_number_can_be_categorical(fit, small):
    rows = small.with_columns(site=pl.int_range(200) % 3 + 1)
    fitted, result = fit(rows, covariates=[{"column": "site", "type": "categorical"}], **MODE)
    assert {"site[2]:class[2]", "site[3]:class[2]"} < set(fitted.population)
    alone = predict(fitted, rows[2]).tables["predictions"]
    assert chances(alone) == pytest.approx(chances(result.tables["patients"][2]))


def test_an_item_that_does_not_vary_is_left_out_and_reported(fit, small, plain):
    _, result = fit(small.with_columns(fever=1), items=["fever", *ORGANS], **MODE)
    assert numbers(result).equals(numbers(plain[1]))
    assert [change.column for change in result.data.changes] == ["fever"]


@pytest.mark.parametrize(("no", "yes"), [("0", "1"), ("no", "yes")])
def test_a_question_mark_in_a_binary_item_is_no_answer(fit, small, no, yes):
    rows = recoded(small, no, yes)
    fitted, result = fit(rows.with_columns(rows["gut"].scatter([0, 1], ["?", "NA"])), **MODE)
    assert fitted.design.items[2].categories == [no, yes]
    assert [(change.column, change.count) for change in result.data.changes] == [("gut", 2)]
    unknown, absent = (predict(fitted, {"skin": [yes], **gut}) for gut in ({"gut": ["Unknown"]}, {}))
    assert unknown.tables["predictions"].equals(absent.tables["predictions"])


def test_weights_count_in_a_covariates_preparation_too(fit, small):
    rows = small.with_columns(age=pl.Series([4, 9, 9, 9, 9, 15, 15, None] * 25))
    options = {"items": ORGANS[:4], "covariates": ["age"], **MODE}
    written_out = fit(rows, **options)[0]
    counted = fit(rows.group_by(*ORGANS[:4], "age").len("n"), columns={"weight": "n"}, **options)[0]
    assert (counted.design, counted.smallest_group) == (written_out.design, written_out.smallest_group)


@pytest.mark.parametrize(
    ("role", "values", "reason"),
    [
        ("patient", ["secret", "b", "secret"], "earlier row"),
        ("weight", [1, 2, -1], "from 0"),
        ("weight", [1, 2, None], "missing"),
    ],
)
def test_a_bad_cell_is_named_by_column_and_row(fit, small, role, values, reason):
    with pytest.raises(InputError, match=reason) as caught:
        fit(small.head(3).with_columns(x=pl.Series(values)), columns={role: "x"}, classes=1)
    assert (caught.value.column, caught.value.row) == ("x", 3)
    assert "secret" not in caught.value.detail


def test_a_measurement_is_no_item(fit, small):
    with pytest.raises(LimitError, match="'crp' has more than"):
        fit(small.with_columns(crp=np.arange(200) / 7), items=["crp", *ORGANS], classes=2)
