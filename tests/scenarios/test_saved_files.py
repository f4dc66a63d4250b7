"""One study, saved and asked about as people do, from upload to forecast."""

import csv
import io
import random
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.core.tables.writers import as_csv, as_json, as_parquet, as_xlsx
from tests.service.helpers import finished, problem

TIME, SCORE, AGE = "visit.day", "ALSFRS-R total", "âge"
MODEL = {
    "family": "progression",
    "columns": {"patient": "patient", "time": TIME, "outcome": SCORE},
    "covariates": [
        {"column": "site", "type": "categorical", "on": ["level"]},
        {"column": AGE, "on": ["level"]},
    ],
    "curve": {"type": "spline", "terms": 1},
    "serial": "none",
}
IDS = ["007", "07", "7", "Zoë", "=1+1", *(f"P{number}" for number in range(34))]
SITE_EFFECT = {1: 0, 2: 8, 3: -4}


def simulate():
    rng = np.random.default_rng(1)
    rows = []
    for number, patient in enumerate(IDS):
        site, age = number % 3 + 1, round(float(rng.normal(60, 8)), 1)
        level, slope = rng.normal(36 + SITE_EFFECT[site], 2), rng.normal(-0.03, 0.012)
        days = {"P0": [0], "P1": [0, 60, 60, 120]}.get(patient, range(0, 301, 60))
        for day in days:
            score = round(float(level + slope * day + rng.normal(0, 1)), 1)
            rows.append({"patient": patient, TIME: day, SCORE: score, "site": site, AGE: age})
    rows[-1][SCORE] = None
    return rows


ROWS = simulate()
SHUFFLED = random.Random(1).sample(ROWS, len(ROWS))


def on_date(patient, day):
    return date(2025, 1, 5) + timedelta(3 * IDS.index(patient) + day)


DATED = [row | {TIME: on_date(row["patient"], row[TIME])} for row in SHUFFLED]


def upload(api, content):
    dataset = api.post("/v1/datasets", content=content).raise_for_status().json()
    assert dataset["rows_read"] == dataset["rows"] + sum(entry["rows"] for entry in dataset["dropped"])
    return {"dataset": dataset["id"]}


def post_fit(api, content, model=MODEL, **sampler):
    return api.post(
        "/v1/fits", json={"data": upload(api, content), "model": model, "sampler": {"seed": 1} | sampler}
    )


def fit(api, content, model=MODEL, **sampler):
    job = finished(api, post_fit(api, content, model, **sampler))
    data = job["result"]["data"]
    assert data["rows_read"] == data["rows_used"] + sum(entry["rows"] for entry in data["dropped"])
    return job


def table(job, name):
    return job["result"]["tables"][name]["rows"]


def predict(api, job, rows, **options):
    data = upload(api, rows) if isinstance(rows, bytes) else {"rows": rows}
    return finished(api, api.post(f"/v1/fits/{job['id']}/predictions", json={"data": data} | options))


def forecast(api, job, rows, **options):
    return table(predict(api, job, rows, **{"times": [360]} | options), "predictions")


def history(patient, scores=(40, 37), site=2, age=55.5):
    return [
        {"patient": patient, TIME: 60 * visit, SCORE: score, "site": site, AGE: age}
        for visit, score in enumerate(scores)
    ]


@pytest.fixture(scope="module")
def clean(api):
    return fit(api, as_csv(ROWS))


@pytest.fixture(scope="module")
def dated(api):
    return fit(api, as_xlsx(DATED, above=[["Trial 7"], []], below=[[], ["Total", None, 1234.5]]))


def test_a_shuffled_european_export_gives_the_same_fit_and_forecast(api, clean):
    rows = [{name.upper(): value for name, value in row.items()} for row in SHUFFLED]
    dialect = {"separator": ";", "decimal": ",", "encoding": "cp1252", "newline": "\r\n", "missing": "."}
    saved = fit(api, as_csv(rows, **dialect, pad=" ", above=[["Étude 7, export"], []]))
    for name in ("parameters", "patients"):
        assert table(saved, name) == table(clean, name)
    asked = history("A") + history("B", (30, 31, 25), site=3)
    assert forecast(api, saved, asked[::-1]) == forecast(api, clean, asked)


def test_a_workbook_with_dates_gives_the_same_fit(clean, dated):
    assert table(dated, "parameters") == table(clean, "parameters")
    assert dated["result"]["data"]["time_origin"].startswith("days since each patient's first date")
    assert dated["result"]["data"]["rows_read"] == len(ROWS) + 4


def test_a_wide_table_gives_the_same_fit(api, clean):
    wide = {}
    for row in ROWS:
        # The second row of one day gets a column of its own.
        cells = wide.setdefault(row["patient"], {name: row[name] for name in ("patient", "site", AGE)})
        column = f"day {row[TIME]}"
        cells[f"{column} again" if column in cells else column] = row[SCORE]
    columns = {f"day {day}": day for day in range(0, 301, 60)} | {"day 60 again": 60}
    job = fit(api, as_json(list(wide.values())), MODEL | {"wide": columns})
    assert job["result"]["data"]["rows_read"] == len(IDS) * len(columns)
    assert table(job, "parameters") == table(clean, "parameters")


@pytest.mark.parametrize("save", [list, as_csv, as_json, as_xlsx, as_parquet])
def test_ids_come_back_as_written(api, clean, save):
    assert sorted(row["patient"] for row in table(clean, "patients")) == sorted(IDS)
    rows = forecast(
        api, clean, save([{"patient": patient, "site": 1, AGE: 60} for patient in IDS[:5]]), known=True
    )
    assert sorted(row["patient"] for row in rows) == sorted(IDS[:5])
    assert len({row["mean"] for row in rows}) == 5


def test_a_json_number_is_the_id_without_zeros(api, clean):
    as_number = forecast(api, clean, [{"patient": 7}], known=True)
    assert as_number == forecast(api, clean, [{"patient": "7"}], known=True)
    assert as_number[0]["patient"] == "7"


def test_exported_ids_stay_text(api, clean):
    content = api.get(f"/v1/jobs/{clean['id']}/tables/patients?format=csv").content
    ids = {row["patient"] for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")))}
    assert ids == {*IDS, "'=1+1"} - {"=1+1"}
    exact = api.get(f"/v1/jobs/{clean['id']}/tables/patients?format=parquet").content
    assert set(pl.read_parquet(exact)["patient"]) == set(IDS)


def test_two_columns_of_one_name_are_refused(api):
    refusal = problem(api.post("/v1/datasets", content=b"patient,day,Day\nA,0,1\n"), 422)
    assert "same name" in refusal["detail"]


def test_a_coded_site_is_a_category(clean):
    estimates = {row["name"]: row for row in table(clean, "parameters")}
    for site in (2, 3):
        estimate = estimates[f"site[{site}]"]
        assert estimate["mean"] == pytest.approx(SITE_EFFECT[site], abs=3 * estimate["sd"])
    assert AGE in estimates


def test_single_visits_and_repeats_are_kept_and_counted(clean):
    data = clean["result"]["data"]
    assert (data["rows_read"], data["rows_used"], data["patients"]) == (len(ROWS), len(ROWS) - 1, len(IDS))
    assert data["dropped"] == [{"reason": "empty outcome", "rows": 1}]
    counts = {change["change"]: change["count"] for change in data["changes"]}
    assert counts["patients with one visit, kept"] == 1
    assert counts["further rows of a patient on the same day or time, kept"] == 1


def test_one_row_with_one_level_is_forecast_as_among_many(api, clean):
    alone = history("A", [41], site=2)
    others = history("B", (30, 29, 27), site=1, age=80) + history("C", site=3, age=31)
    (expected,) = [row for row in forecast(api, clean, others + alone) if row["patient"] == "A"]
    assert forecast(api, clean, alone) == [pytest.approx(expected)]

    estimates = {row["name"]: row["mean"] for row in table(clean, "parameters")}
    first, second = (
        forecast(api, clean, [{"patient": "A", "site": site, AGE: 60}])[0] for site in (1, "2,0")
    )
    assert second["mean"] - first["mean"] == pytest.approx(estimates["site[2]"], abs=0.1)


def test_equal_new_patients_have_equal_forecasts_but_their_own_effects(api, clean):
    twins = [{"patient": patient, "site": 2, AGE: 55.5} for patient in "AB"]
    first, second = forecast(api, clean, twins)
    assert first | {"patient": "B"} == pytest.approx(second)
    # Were their effects shared, what is learned about one would move the other.
    moved, unmoved = forecast(api, clean, [*history("A", (30, 25)), twins[1]])
    assert moved["mean"] < first["mean"] - 5
    assert unmoved == pytest.approx(second)


def test_a_known_patients_later_dates_do_not_restart_at_day_0(api, clean, dated):
    later = [{"patient": "07", TIME: 330, SCORE: 30}, {"patient": "07", TIME: 420}]
    by_date = [row | {TIME: f"{on_date('07', row[TIME]):%d %b %Y}"} for row in later]
    job = predict(api, dated, by_date, known=True)
    assert [row["time"] for row in table(job, "predictions")] == [420]
    assert table(job, "predictions") == forecast(api, clean, later, known=True, times=[])
    assert "as the fit stored it" in job["result"]["data"]["time_origin"]


def test_dates_that_could_be_read_two_ways_wait_for_the_order(api, clean, dated):
    rows = history("A")
    for row, day in zip(rows, ("01/03/2026", "01/05/2026"), strict=True):
        row[TIME] = day
    for reply in (
        post_fit(api, as_csv(rows)),
        api.post(f"/v1/fits/{dated['id']}/predictions", json={"data": {"rows": rows}, "times": [360]}),
    ):
        refusal = problem(reply, 422)
        assert refusal["column"] == TIME
        assert "date_order" in refusal["detail"]
    for order, gap in (("day_first", 61), ("month_first", 2)):
        in_days = [rows[0] | {TIME: 0}, rows[1] | {TIME: gap}]
        assert forecast(api, dated, rows, date_order=order) == forecast(api, clean, in_days)


def test_dates_are_refused_by_a_fit_made_with_numbers(api, clean):
    request = {"data": {"rows": [history("A")[0] | {TIME: "2026-03-24"}]}, "times": [360]}
    assert (
        "were numbers"
        in problem(api.post(f"/v1/fits/{clean['id']}/predictions", json=request), 422)["detail"]
    )


def test_subtypes_do_not_depend_on_order_or_letter_case(api):
    rng = np.random.default_rng(1)
    chance = np.where(rng.random((150, 1)) < 0.4, 0.85, 0.15)
    rows = [
        dict(zip("abcd", np.where(row, "yes", "no").tolist(), strict=True))
        for row in rng.random((150, 4)) < chance
    ]
    untidy = [
        row | {"a": f" {row['a'].upper()}"} if at % 5 == 0 else row for at, row in enumerate(rows[::-1])
    ]
    model = {"family": "subtypes", "columns": {"items": list("abcd")}, "classes": 2}
    jobs = [fit(api, content, model, method="map") for content in (as_csv(rows), as_xlsx(untidy))]
    assert table(jobs[0], "items") == table(jobs[1], "items")
