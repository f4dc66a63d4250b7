"""Simulated studies, for the example, the tests and the benchmarks."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.families.viral_kinetics.parameters import CORRELATIONS, Layout
from stanward_core.family import Example

PUBLISHED = {
    "false_negative_rate": 0.068,
    "sigma": 3.0,
    "rise_log_mean": float(np.log(2.4)),
    "rise_log_sd": 0.69,
    "peak_mean": 17.8,
    "peak_sd": 2.2,
    "decline_log_mean": float(np.log(1.6)),
    "decline_log_sd": 0.5,
}
"""The estimates for 79 people of the ATACCC study, with sigma from its public cohort."""
DAILY = np.arange(21.0)


def simulate(
    rng: np.random.Generator,
    people: int,
    truth: Mapping[str, float] = PUBLISHED,
    *,
    days: Floats = DAILY,
    onset: tuple[float, float] = (0, 5),
    lod: float | Floats = 40,
    shift: Floats | None = None,
) -> pl.DataFrame:
    """Rows of person, day and ct, with a negative swab at its limit. Some people may never test positive.

    `lod` may differ by person. `shift` is added to log rise, log decline and peak, shaped (3, person).
    """
    layout = Layout(float(np.max(lod)), correlated=CORRELATIONS[0] in truth, onset=onset)
    prior = layout.person_prior({name: np.full(people, value) for name, value in truth.items()})
    prior.mean[:] += 0 if shift is None else shift
    expected = prior.people(rng.normal(size=(4, people))).expected(days[:, None])
    ct = prior.assay.measure(expected, lod, rng.normal(size=expected.shape), rng.random(expected.shape))
    ids = [f"P{number:0{len(str(people))}}" for number in range(1, people + 1)]
    # A Ct of 0 or less would need noise far beyond any assay's.
    return pl.DataFrame(
        {"person": np.repeat(ids, len(days)), "day": np.tile(days, people), "ct": ct.T.ravel().clip(0.01)}
    )


def example() -> Example:
    vaccinated = np.arange(24) % 2
    shift = np.outer([0, 0.4, 1], vaccinated - 0.5)
    rows = simulate(
        np.random.default_rng(3), 24, PUBLISHED | {"sigma": 2.5}, days=DAILY[:18], onset=(1, 2), shift=shift
    )
    rows = rows.with_columns(
        pl.col("day").cast(pl.Int64), pl.col("ct").round(1), vaccinated=np.repeat(["no", "yes"] * 12, 18)
    )
    model = {
        "family": "viral_kinetics",
        "columns": {"patient": "person", "time": "day", "outcome": "ct"},
        "lod": 40,
        "covariates": ["vaccinated"],
    }
    history = [
        {"person": "new", "day": day, "ct": ct, "vaccinated": "yes"}
        for day, ct in enumerate([40, 29.5, 21.2])
    ]
    return Example(rows, model, {"data": {"rows": history}, "times": [3, 5, 7, 10, 14], "thresholds": [30]})
