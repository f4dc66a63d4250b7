"""Every family is cross-validated and scored through the same routes."""

import json

import polars as pl
import pytest

from tests.service.helpers import finished


def evaluate(api, study, rows=None, **options):
    data = {} if rows is None else {"data": {"rows": json.loads(rows.write_json())}}
    return finished(api, api.post(f"{study.path}/evaluations", json=data | options))["result"]


def test_loo_and_waic_agree_and_a_true_model_passes_its_checks(api, study):
    result = evaluate(api, study, refit=False)
    statistics = result["statistics"]
    assert statistics["elpd_loo"] == pytest.approx(-statistics["waic"] / 2, rel=0.01)
    assert 0 < statistics["p_loo"] < 2 * study.fit["result"]["tables"]["parameters"]["total"]
    assert all(0.001 < check["p_value"] < 0.999 for check in result["tables"]["checks"]["rows"])


def test_nothing_after_the_origin_reaches_a_forecast(api, study):
    columns = study.model["columns"]
    if "time" not in columns:
        pytest.skip("this family has no time, so its forecasts have no origin")
    rows = study.rows.filter(pl.col(columns["patient"]).rank("dense") <= 6)
    origin = rows[columns["time"]].quantile(0.3)
    changed = rows.with_columns(
        pl.when(pl.col(columns["time"]) > origin).then(pl.col(name).reverse()).otherwise(name).alias(name)
        for name in rows.columns
        if name not in (columns["patient"], columns["time"])
    )
    before, after = (
        pl.DataFrame(evaluate(api, study, each, history_until=origin)["tables"]["scores"]["rows"])
        for each in (rows, changed)
    )
    forecast = ["patient", "time", "mean", "median", "lower", "upper"]
    assert before[forecast].equals(after[forecast])
    assert not before["observed"].equals(after["observed"])
