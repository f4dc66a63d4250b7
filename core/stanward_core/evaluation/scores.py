"""Scores of held-out forecasts, overall and by how far ahead they look."""

import numpy as np
import polars as pl

from stanward_core.results import DataReport, Result

_HORIZON_BINS = 5


def score_result(forecasts: pl.DataFrame, level: float, report: DataReport) -> Result:
    """Summarise a row per scored visit.

    The columns are patient, time, horizon, observed, mean, median, lower, upper, crps and pit.
    """
    scores = _scores(level)
    return Result(
        tables={"scores": forecasts, "calibration": _by_horizon(forecasts, level)},
        statistics=forecasts.select(**scores).row(0, named=True),
        data=report,
        plots=["calibration"],
    )


def _scores(level: float) -> dict[str, pl.Expr]:
    observed, lower, upper = pl.col("observed"), pl.col("lower"), pl.col("upper")
    # The median minimises absolute error, and the mean squared error.
    mae, width = (observed - pl.col("median")).abs().mean(), (upper - lower).mean()
    missed_by = pl.max_horizontal(lower - observed, observed - upper, 0)
    return {
        "visits": pl.len().cast(pl.Int64),
        "mae": mae,
        "rmse": ((observed - pl.col("mean")) ** 2).mean().sqrt(),
        "crps": pl.col("crps").mean(),
        "coverage": (missed_by == 0).mean(),
        "level": pl.lit(level),
        "interval_width": width,
        "interval_score": width + 2 / (1 - level) * missed_by.mean(),
        "mae_plus_width": mae + width,
    }


def _by_horizon(forecasts: pl.DataFrame, level: float) -> pl.DataFrame:
    horizon = forecasts["horizon"].to_numpy()
    edges = np.quantile(horizon, np.arange(1, _HORIZON_BINS) / _HORIZON_BINS)
    return (
        forecasts.with_columns(bin=np.searchsorted(edges, horizon))
        .group_by("bin")
        .agg(horizon_from=pl.col("horizon").min(), horizon_to=pl.col("horizon").max(), **_scores(level))
        .sort("bin")
        .drop("bin")
    )
