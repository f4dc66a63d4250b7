import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core.covariates import (
    Covariate,
    Preparation,
    Rows,
    adopt_covariates,
    apply_covariates,
    learn_covariates,
)
from stanward_core.covariates.align import align
from stanward_core.errors import InputError
from stanward_core.tables import table_from_frame
from stanward_core.visits import VisitModel, read_visits

MODEL = VisitModel(family="any", columns={"patient": "id", "time": "day", "outcome": "y"})


def table(**columns):
    return table_from_frame(pl.DataFrame(columns, strict=False))


def learn(covariates, rows, second=None, **preparation):
    covariates = [Covariate.model_validate(each) for each in covariates]
    return learn_covariates(covariates, Preparation(**preparation), rows, second, MODEL)


def patients(**columns):
    count = len(next(iter(columns.values())))
    return Rows.one_per_patient(table(id=list(range(count)), **columns))


def visits(**columns):
    return read_visits(table(**columns), MODEL, for_prediction=True)


def replay(design, rows, **options):
    return apply_covariates(design, rows, ~np.isnan(rows.table.numbers("y")), model=MODEL, **options)[0]


@pytest.fixture(scope="module")
def weight_design():
    return learn(["weight"], patients(weight=[60, 70, 80])).design


def test_a_prediction_with_one_level_takes_its_levels_from_the_fit():
    design = learn(["site"], patients(site=["limb", "bulbar", "Limb ", "other"])).design
    assert [term.name.lower() for term in design.terms] == ["site[limb]", "site[other]"]
    assert replay(design, visits(id=["a"], day=[0], y=[1], site=["LIMB"])).tolist() == [[1, 0]]


def test_codes_can_be_declared_categorical():
    learned = learn([{"column": "site", "reference": "2"}], patients(site=[1, 2, 3, 3]))
    assert [term.name for term in learned.design.terms] == ["site[1]", "site[3]"]
    assert learned.matrix.tolist() == [[1, 0], [0, 0], [0, 1], [0, 1]]
    assert learned.smallest_group == 1


@pytest.mark.parametrize(
    ("covariates", "columns", "cause", "column"),
    [
        (["a"], {"a": [1, 1, 1]}, "constant", "a"),
        (["a"], {"a": ["x", "X", "x"]}, "constant", "a"),
        (
            ["a", "c", "b"],
            {"a": [1, 2, 3, 5], "b": [3, 5, 7, 11], "c": [1, 0, 0, 7]},
            "'a', 'b' are collinear",
            "b",
        ),
        (["a"], {"a": ["1", "2", "3", "tall"]}, "number", "a"),
        ([{"column": "a", "transform": "log"}], {"a": [1, 0, 2]}, "above 0", "a"),
        (["a", "A"], {"a": [1, 2, 3]}, "already a covariate", "a"),
        (["y"], {"y": [1, 2, 3]}, "already the outcome", "y"),
        (["b"], {"a": [1, 2, 3]}, "b", "b"),
    ],
)
def test_a_bad_covariate_is_refused_with_its_column(covariates, columns, cause, column):
    with pytest.raises(InputError, match=cause) as refusal:
        learn(covariates, patients(**columns))
    assert refusal.value.column == column


def test_an_unseen_category_is_refused_with_its_row_and_without_its_value():
    design = learn(["site"], patients(site=["limb", "bulbar"])).design
    rows = visits(id=["a", "b"], day=[0, 0], y=[1, 1], site=["limb", "trunk"])
    with pytest.raises(InputError, match="never saw") as refusal:
        replay(design, rows)
    assert refusal.value.row == rows.table.rows[1]
    assert "trunk" not in refusal.value.detail


def test_sparse_columns_are_dropped_and_gaps_imputed_and_both_reported():
    learned = learn(["a", "b"], patients(a=[1, 2, 9, None], b=[1, 2, None, None]))
    assert learned.matrix.ravel().tolist() == [1, 2, 9, 2]
    assert {(each.column, each.change.split()[0]) for each in learned.changes} == {
        ("a", "imputed"),
        ("b", "dropped:"),
    }
    with pytest.raises(InputError, match="missing"):
        learn(["a"], patients(a=[1, 2, 9, None]), impute="none")


def test_a_value_written_on_the_first_visit_alone_is_not_sparse():
    rows = visits(id=list("aaabbb"), day=[0, 1, 2] * 2, y=[1] * 6, age=[50, None, None, 60, None, None])
    assert learn(["age"], rows).matrix.ravel().tolist() == [50, 50, 50, 60, 60, 60]


def test_chained_equations_recover_the_conditional_mean():
    rng = np.random.default_rng(1)
    height = rng.normal(170, 10, 2000)
    weight = 0.8 * height - 60 + rng.normal(0, 3, 2000)
    rows = patients(height=height, weight=np.where(rng.random(2000) < 0.3, np.nan, weight))
    design = learn(["height", "weight"], rows, impute="chained").design
    new = visits(id=["a"], day=[0], y=[1], height=[190], weight=[None])
    assert replay(design, new)[0].tolist() == pytest.approx([190, 92], abs=0.5)


@pytest.mark.parametrize(("how", "expected"), [("carry", [4, 4, 2, 7]), ("interpolate", [4, 3, 2, 7])])
def test_a_second_table_is_aligned_without_looking_past_the_last_visit(how, expected):
    rows = visits(id=list("aaab"), day=[0, 10, 20, 5], y=[1] * 4)
    second = table(id=list("aaabbz"), day=[5, 15, 30, 0, 6, 0], fvc=[4, 2, 99, 7, 99, 99])
    assert learn(["fvc"], rows, second, align=how).matrix.ravel().tolist() == expected


def test_a_forecast_row_keeps_its_own_value_and_gaps_carry_the_history(weight_design):
    rows = visits(id=["a"] * 4, day=[0, 1, 2, 3], y=[1, 1, None, None], weight=[61, 62, 90, None])
    assert replay(weight_design, rows, times=np.array([9.0])).ravel().tolist() == [61, 62, 90, 62, 62]


def test_known_patients_need_no_covariates(weight_design):
    rows = visits(id=["a", "b"], day=[5, 5], y=[None, 1])
    assert replay(weight_design, rows, last_known=np.array([[61.0], [62.0]])).ravel().tolist() == [61, 62]


def test_a_scenario_replaces_a_covariate(weight_design):
    rows = visits(id=["a"], day=[0], y=[1], weight=[61])
    assert replay(weight_design, rows, scenario={"Weight": 75}).tolist() == [[75]]
    with pytest.raises(InputError, match="covariates are: weight"):
        replay(weight_design, rows, scenario={"age": 75})


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(-9, 9)), min_size=1, unique=True), st.integers(-12, 12)
)
def test_interpolation_matches_numpy(measured, time):
    of, at = np.array(measured).T
    values = np.sin(at + of)[:, None]
    aligned, _ = align(values, of, at.astype(float), np.arange(3), np.full(3, float(time)), interpolate=True)
    for patient in range(3):
        times = np.sort(at[of == patient])
        expected = np.interp(time, times, np.sin(times + patient)) if len(times) else np.nan
        assert aligned[patient, 0] == pytest.approx(expected, nan_ok=True)


def test_dates_in_a_second_table_count_from_the_visits_origin():
    rows = visits(id=list("aab"), day=["2026-01-10", "2026-01-20", "2026-03-01"], y=[1] * 3)
    second = table(id=list("aab"), day=["2026-01-05", "2026-01-15", "2026-02-01"], fvc=[4, 2, 7])
    assert learn(["fvc"], rows, second).matrix.ravel().tolist() == [4, 2, 7]


@pytest.mark.parametrize(
    ("values", "smallest"),
    [([0] * 28 + [1, 1], 2), ([1] * 27 + [0] * 3, 3), ([0] * 27 + [5, 10, 20], 3), (list(range(30)), 30)],
)
def test_a_number_that_few_patients_depart_from_is_a_small_group(values, smallest):
    rows = patients(dose=values)
    learned = learn(["dose"], rows)
    assert learned.smallest_group == smallest
    adopted = adopt_covariates(
        learned.design, [], Preparation(), rows, None, None, is_visit=np.ones(30, dtype=bool)
    )
    assert adopted.smallest_group == smallest


def test_an_adopted_design_refuses_another_unit(weight_design):
    with pytest.raises(InputError, match="another unit"):
        adopt_covariates(
            weight_design,
            [],
            Preparation(),
            patients(weight=[150, 170]),
            None,
            None,
            is_visit=np.ones(2, bool),
        )


def test_counted_rows_teach_what_the_rows_written_out_would():
    ages, sites, counts = [20, 30, 70, None, None], list("ababa"), np.array([11, 12, 40, 2, 3])
    covariates = [Covariate(column="age"), Covariate(column="site")]
    counted = learn_covariates(covariates, Preparation(), patients(age=ages, site=sites), counts=counts)
    each = np.arange(5).repeat(counts)
    written = learn(["age", "site"], patients(age=[ages[k] for k in each], site=[sites[k] for k in each]))
    assert counted.design == written.design
    assert counted.design.terms[0].fill == 70
    assert counted.smallest_group == written.smallest_group == 14


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([1.0, 2.0, 1e200], "too large"),
        ([0.0, 1e-200, 0.0], "constant"),
        (["a", "b", "c" * 999], "too long"),
    ],
)
def test_an_extreme_covariate_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        learn(["a"], patients(a=values))


def test_asking_for_an_earlier_time_does_not_change_a_later_one(weight_design):
    rows, second = visits(id=["a"], day=[20], y=[None]), table(id=["a", "a"], day=[0, 15], weight=[61, 62])
    for times in ([30.0], [5.0, 30.0]):
        assert replay(weight_design, rows, second=second, times=np.array(times))[-1] == [62]


def test_a_long_tail_does_not_round_the_median_away():
    crp = np.random.default_rng(0).lognormal(np.log(4), 1.5, 500).round(1) + 0.1
    assert np.median(crp) == pytest.approx(3.8, abs=0.1)
    assert learn(["crp"], patients(crp=crp)).design.terms[0].fill == 4
    assert learn(["dose"], patients(dose=[2.5] * 7 + [50, 400, 900])).design.terms[0].fill == 2.5


@given(st.integers(0, 1000), st.floats(0.1, 4))
def test_the_fill_is_near_the_median_but_no_patients_value(seed, skew):
    values = np.random.default_rng(seed).lognormal(0, skew, 200)
    fill = learn(["lab"], patients(lab=values)).design.terms[0].fill
    assert 0.3 < np.mean(values < fill) < 0.7
    assert fill not in values


@pytest.mark.parametrize(
    ("asked", "preparation", "changes"),
    [
        ({"column": "Site", "reference": "B"}, {}, []),
        ({"column": "site", "reference": "a"}, {}, ["type and reference taken from the card"]),
        ("site", {}, ["type and reference taken from the card"]),
        ({"column": "age", "type": "numeric"}, {}, []),
        ({"column": "age", "type": "categorical"}, {}, ["type and reference taken from the card"]),
        ("age", {"impute": "none"}, ["preparation taken from the card"]),
        ("lab", {}, ["not used, as the card's study dropped it"]),
    ],
)
def test_what_a_cards_design_overrules_is_reported(asked, preparation, changes):
    rows = patients(site=list("abab"), age=[50, 60, 80, 70], lab=[1, None, None, None])
    design = learn([{"column": "site", "reference": "b"}, "age", "lab"], rows).design
    request = [Covariate.model_validate(asked)], Preparation(**preparation)
    adopted = adopt_covariates(design, *request, rows, None, None, is_visit=np.ones(4, bool))
    assert [each.change for each in adopted.changes] == changes
