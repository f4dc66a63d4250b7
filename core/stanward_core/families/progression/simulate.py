"""A simulated ALS trial, for examples, tests and benchmarks."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stanward_core.family import Example

_YEAR = 365.25


@dataclass(frozen=True)
class Truth:
    """Time is in years. The intercept and slope are for bulbar onset 550 days before the trial."""

    intercept: float = 39.0
    slope: float = -12.0
    limb: float = -0.8
    limb_slope: float = 3.0
    log_onset: float = -2.5
    log_onset_slope: float = 5.0
    level_sd: float = 4.0
    slope_sd: float = 5.0
    correlation: float = 0.3
    drift: float = 5.0
    sigma: float = 1.2


def simulate_trial(
    patients: int, seed: int, truth: Truth | None = None, *, scored: bool = True
) -> pl.DataFrame:
    """Visits about every six weeks. `scored` rounds the outcome to the scale's whole points, 0 to 48."""
    rng, truth = np.random.default_rng(seed), truth or Truth()
    limb, onset_days = rng.random(patients) < 0.7, np.round(550 * rng.lognormal(0, 0.5, patients))
    onset, (first, second) = np.log(onset_days / 550), rng.normal(size=(2, patients))
    level = truth.intercept + truth.limb * limb + truth.log_onset * onset + truth.level_sd * first
    slope = truth.slope + truth.limb_slope * limb + truth.log_onset_slope * onset
    slope += truth.slope_sd * (truth.correlation * first + np.sqrt(1 - truth.correlation**2) * second)

    gaps = rng.integers(28, 57, (patients, 12)) * (np.arange(12) > 0)
    day = gaps.cumsum(axis=1)
    drift = truth.drift * np.cumsum(np.sqrt(gaps / _YEAR) * rng.normal(size=day.shape), axis=1)
    score = level[:, None] + slope[:, None] * day / _YEAR + drift + truth.sigma * rng.normal(size=day.shape)
    attended = np.arange(12) < rng.integers(4, 13, (patients, 1))
    patient = np.nonzero(attended)[0]
    return pl.DataFrame(
        {
            "patient": pl.Series([f"P{number + 1:05d}" for number in range(patients)]).gather(patient),
            "day": day[attended],
            "alsfrs_r": score[attended].round().clip(0, 48).astype(int) if scored else score[attended],
            "onset_site": np.where(limb, "limb", "bulbar")[patient],
            "onset_days": onset_days.astype(int)[patient],
            "age": rng.normal(57, 11, patients).round().astype(int)[patient],
        }
    )


def example() -> Example:
    patient = {"patient": "A", "onset_site": "limb", "onset_days": 400}
    return Example(
        rows=simulate_trial(100, seed=1),
        model={
            "family": "progression",
            "columns": {"patient": "patient", "time": "day", "outcome": "alsfrs_r"},
            "bounds": [0, 48],
            "covariates": ["onset_site", {"column": "onset_days", "transform": "log"}],
        },
        prediction={
            "data": {"rows": [patient | {"day": 0, "alsfrs_r": 41}, patient | {"day": 60, "alsfrs_r": 38}]},
            "times": [180, 365],
            "thresholds": [30],
        },
    )
