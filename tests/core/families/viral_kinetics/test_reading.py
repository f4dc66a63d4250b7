import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanward_core.errors import InputError
from stanward_core.families.viral_kinetics.schema import ViralModel
from stanward_core.families.viral_kinetics.study import read_study
from stanward_core.family import StudyData
from stanward_core.tables import read_table
from validation.viral_studies import MODEL, study

NEGATIVES = ["40", "45", "40.0", "Undetermined", "UNDET.", "ND", "n.d.", "neg", "Not detected", ">40", "≥ 45"]


def swabs(*cts, person="A", **more):
    return [{"person": person, "day": day, "ct": ct, **more} for day, ct in enumerate(cts)]


def read(rows, **model):
    return read_study(ViralModel(**MODEL | model), rows if isinstance(rows, StudyData) else study(rows))


def as_lists(read_back):
    found = read_back.cohort.swabs
    return read_back.ids, found.time.tolist(), found.ct.tolist(), found.positive.tolist()


@given(st.lists(st.sampled_from(NEGATIVES), min_size=3, max_size=3), st.permutations(range(6)))
def test_spelling_of_negatives_and_order_of_rows_change_nothing(words, order):
    days = [0, 1, 1, 1, 2, 3]
    rows = [
        {"person": "A", "day": day, "ct": ct}
        for day, ct in zip(days, [words[0], "31.5", words[1], "29", "22", words[2]], strict=True)
    ]
    expected = ["A"], days, [40, 29, 31.5, 40, 22, 40], [False, True, True, False, True, False]
    assert as_lists(read([rows[index] for index in order])) == expected


@pytest.mark.parametrize(("cell", "field"), [(None, "empty"), ("N/A", "empty"), ("0", "zero")])
def test_empty_and_zero_need_a_stated_meaning(cell, field):
    rows = swabs("25", cell, "30")
    with pytest.raises(InputError, match=f'"{field}": "missing" or "negative"') as refusal:
        read(rows)
    assert (refusal.value.column, refusal.value.row) == ("ct", 2)
    assert as_lists(read(rows, **{field: "negative"}))[2:] == ([25, 40, 30], [True, False, True])
    missing = read(rows, **{field: "missing"})
    assert as_lists(missing)[1:3] == ([0, 2], [25, 30])
    assert [dropped.rows for dropped in missing.report.dropped] == [1]


def test_every_row_is_used_or_accounted_for():
    rows = swabs("25", "invalid", None, "0") + swabs("ND", "40", person="B") + swabs("20", person="C")
    found = read([*rows, rows[0]], empty="missing", zero="missing")
    assert found.ids == ["A", "C"]
    assert {dropped.reason: dropped.rows for dropped in found.report.dropped} == {
        "failed swab": 1,
        "Ct of 0": 1,
        "empty outcome": 1,
        "person with no positive swab": 2,
    }
    assert (found.report.rows_read, found.report.rows_used) == (8, 3)
    assert "never tested positive" in found.warnings[0]
    changes = {change.change: change.count for change in found.report.changes}
    assert changes["patients with one visit, kept"] == 1
    assert changes["further rows of a patient on the same day or time, kept"] == 1


def test_limits_by_row():
    rows = swabs("37", "20", ">33", limit=36) + swabs("37", "ND", person="B", limit=42)
    found = read(rows, lod="limit")
    assert found.design.lod == 42
    assert found.cohort.swabs.ct.tolist() == [36, 20, 33, 37, 42]
    assert found.cohort.swabs.positive.tolist() == [False, True, False, True, False]


@pytest.mark.parametrize(
    ("rows", "model", "message"),
    [
        (swabs("25", "positive"), {}, "row 2"),
        (swabs(25, -1), {}, "below 0"),
        (swabs(40, 45), {}, "No swab is positive"),
        (swabs(25, 30, *[40] * 6), {"lod": 45}, "code for a negative"),
        (swabs(6.5, 5.1, 3.2), {}, "viral loads"),
        ([{"person": "A", "day": 212, "ct": 25}], {}, "columns.origin"),
        (swabs(25, 30, limit=None), {"lod": "limit"}, "no limit of detection"),
        (swabs(25, 30), {"priors": {"onset": "cauchy(0, 5)"}}, "must be normal"),
        (swabs(25, 30), {"priors": {"rise": "normal(0, 5)"}}, "no parameter 'rise'"),
        (swabs(25, 30), {"reference": [{"name": "rise", "estimate": 3}]}, "no parameter 'rise'"),
        (swabs(*range(10, 320)), {}, "at most 300 swabs"),
    ],
)
def test_refusals_name_the_cause(rows, model, message):
    with pytest.raises(InputError, match=message):
        read(rows, **model)


def test_a_lab_export_with_dates_reads_as_the_clean_table():
    export = (
        "\ufeffRun 12\r\n\r\nPerson;DAY; Ct \r\n007;27.02.2021;31,5\r\n007;01.03.2021;Undetermined\r\n"
        "7;30.12.2020;neg\r\n7;02.01.2021;22,25\r\n07;15.06.2021;28\r\n"
    )
    expected = (
        ["007", "07", "7"],
        [0, 2, 0, 0, 3],
        [31.5, 40, 28, 40, 22.25],
        [True, False, True, False, True],
    )
    assert as_lists(read(StudyData(read_table(export.encode())))) == expected


def test_a_wide_table_reads_as_the_long_one():
    wide = read([{"person": "A", "d0": "ND", "d2": "24.5"}], wide={"d0": 0, "d2": 2})
    assert as_lists(wide) == (["A"], [0, 2], [40, 24.5], [False, True])


def test_covariates_name_their_effects_and_count_from_the_cohorts_average(ct_rows):
    rows = ct_rows.with_columns(site=pl.col("person").rle_id() % 3 + 1, âge=pl.col("person").rle_id() + 30)
    covariates = [
        {"column": "site", "type": "categorical", "on": ["peak"]},
        {"column": "âge", "on": ["rise"]},
    ]
    found = read(rows, covariates=covariates)
    assert [name for name in found.layout.names if ":" in name] == [
        "âge:rise",
        "site[2]:peak",
        "site[3]:peak",
    ]
    assert np.all(abs(found.cohort.covariates.mean(axis=0)) < 0.15 * found.cohort.covariates.std(axis=0))


@pytest.mark.parametrize("copied", [slice(None), slice(100)])
def test_an_export_appended_twice_counts_once(ct_rows, copied):
    found = read(pl.concat([ct_rows, ct_rows[copied]]))
    assert as_lists(found) == as_lists(read(ct_rows))
    assert [dropped.rows for dropped in found.report.dropped] == [ct_rows[copied].height]


def test_duplicate_wells_keep_their_negatives(ct_rows):
    ct = pl.col("ct")
    second = ct_rows.with_columns(pl.when(ct < 39).then(ct + 0.3).otherwise(ct))
    assert read(pl.concat([ct_rows, second])).report.rows_used == 2 * ct_rows.height
