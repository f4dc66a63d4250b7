"""Against maximum-likelihood fits of real and simulated studies by a dense formula."""

import polars as pl
import pytest

from tests.core.families.progression.support import MODEL, fit, score

SLEEP = {"patient": "Subject", "time": "Days", "outcome": "Reaction"}
PBC = {"patient": "patient", "time": "years", "outcome": "log_bilirubin"}


@pytest.mark.parametrize(
    ("file", "columns", "serial", "coefficients", "sds"),
    [
        ("sleepstudy", SLEEP, "none", [(251.41, 6.63), (10.467, 1.5)], [23.78, 5.72, 25.59]),
        ("pbc_visits", PBC, "none", [(0.496, 0.058), (0.1774, 0.0124)], [0.997, 0.171, 0.349]),
        ("pbc_visits", PBC, "brownian", [(0.529, 0.058), (0.1647, 0.0118)], [0.995, 0.123, 0.257, 0.285]),
    ],
)
def test_the_posterior_agrees_with_maximum_likelihood(
    engine, shared_data, file, columns, serial, coefficients, sds
):
    rows = pl.read_csv(shared_data / f"{file}.csv")
    rows = rows.with_columns(years=pl.col("day") / 365.25) if "day" in rows else rows
    fitted, _ = fit(engine, rows, {"family": "progression", "columns": columns, "serial": serial})
    assert fitted.diagnostics.converged
    for name, (estimate, error) in zip(("intercept", "time"), coefficients, strict=True):
        assert fitted.population[name].mean() == pytest.approx(estimate, abs=0.2 * error)
    for name, estimate in zip(("level_sd", "slope_sd", "sigma", "drift"), sds, strict=False):
        draws = fitted.population[name]
        assert draws.mean() == pytest.approx(estimate, abs=0.75 * draws.std())


def test_later_als_visits_are_forecast_well(engine, shared_data):
    rows = pl.read_csv(shared_data / "als_simulated.csv", infer_schema=False)
    fitted, _ = fit(engine, rows.filter(split="train"), MODEL | {"curve": "quadratic"})
    statistics = score(fitted, rows.filter(split="later"), known=True).statistics
    assert statistics["mae"] <= 3.6
    assert 0.93 <= statistics["coverage"] <= 0.97
