"""Progression studies drawn from their model's prior, by a dense formula of their own."""

from functools import partial

import numpy as np
import polars as pl

from stanward_core.rounding import significant

KNOTS, WINDOW_END = [0.0, 1.0, 2.0, 4.0], 4.0
COEFFICIENT_SD, SD_SHAPE, SD_RATE = 1.0, 6.0, 8.0
GLOBAL_SCALE, SLAB_SCALE = 0.2, 1.0


def curve_columns(curve, time):
    if curve == "quadratic":
        return {"time^2": time**2}
    if curve == "cosine":
        return {f"cosine[{k}]": np.cos(k * np.pi * time / WINDOW_END) for k in (1, 2)}
    if curve == "spline":
        cubes = np.maximum(time[:, None] - KNOTS, 0) ** 3
        slopes = np.diff(cubes) / np.diff(KNOTS)
        bends = np.diff(slopes) / (3 * np.subtract(KNOTS[2:], KNOTS[:-2]))
        return {f"spline[{k + 1}]": bend for k, bend in enumerate(bends.T)}
    return {}


def horseshoe(rng, scales):
    """Coefficients of columns with these scales, and the global scale."""
    overall = GLOBAL_SCALE * abs(rng.standard_cauchy())
    local, slab = rng.standard_cauchy(len(scales)), SLAB_SCALE**2 / rng.gamma(2, 1 / 2)
    sds = ((overall * local) ** -2 + 1 / slab) ** -0.5
    return {
        name: rng.normal(0, sd) / scale for (name, scale), sd in zip(scales.items(), sds, strict=True)
    }, overall


def study(
    rng,
    *,
    patients=20,
    curve="linear",
    patient_effects=False,
    serial="brownian",
    correlated=True,
    shrunk=False,
):
    visits = rng.integers(1, 7, patients)
    patient = np.arange(patients).repeat(visits)
    time = np.concatenate([np.sort(rng.uniform(0, WINDOW_END, count)) for count in visits])
    # The horseshoe acts on standardised covariates, so each has a known mean and SD.
    values = rng.normal(size=(3 if shrunk else 1, patients))
    values = 1 + (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    covariates = {f"x{k}": each[patient] for k, each in enumerate(values)}

    bends = curve_columns(curve, time)
    columns = {"intercept": np.ones_like(time), "time": time, **bends, **covariates}
    columns |= {f"{name}:time": each * time for name, each in covariates.items()}
    truth = {name: rng.normal(0, COEFFICIENT_SD) for name in columns}
    if shrunk:
        time_scale = significant(np.sqrt(np.mean(time**2)))
        scales = dict.fromkeys(covariates, 1.0) | {f"{name}:time": time_scale for name in covariates}
        coefficients, truth["shrinkage_scale"] = horseshoe(rng, scales)
        truth |= coefficients

    own = {"level_sd": columns["intercept"], "slope_sd": time}
    own |= {name.replace("[", "_sd["): each for name, each in bends.items() if patient_effects}
    truth |= {
        name: rng.gamma(SD_SHAPE, 1 / SD_RATE) for name in [*own, *["drift"] * (serial != "none"), "sigma"]
    }
    correlations = np.eye(len(own))
    if correlated:
        truth["correlation"] = correlations[0, 1] = correlations[1, 0] = 2 * rng.beta(2, 2) - 1
    loadings = np.column_stack([truth[name] * each for name, each in own.items()])
    outcome = sum(truth[name] * each for name, each in columns.items())
    for rows in np.split(np.arange(len(time)), visits.cumsum()[:-1]):
        covariance = loadings[rows] @ correlations @ loadings[rows].T + truth["sigma"] ** 2 * np.eye(
            len(rows)
        )
        covariance += truth.get("drift", 0) ** 2 * np.minimum.outer(time[rows], time[rows])
        outcome[rows] += np.linalg.cholesky(covariance) @ rng.normal(size=len(rows))

    options = {"spline": {"knots": KNOTS}, "cosine": {"terms": 2, "start": 0, "end": WINDOW_END}}.get(
        curve, {}
    )
    model = {
        "family": "progression",
        "columns": {"patient": "patient", "time": "year", "outcome": "score"},
        "covariates": list(covariates),
        "curve": {"type": curve, "patient_effects": patient_effects, **options},
        "serial": serial,
        "correlated": correlated,
        "priors": {"coefficients": f"normal(0, {COEFFICIENT_SD})", "sds": f"gamma({SD_SHAPE}, {SD_RATE})"},
    }
    if shrunk:
        model["shrinkage"] = {"type": "horseshoe", "global_scale": GLOBAL_SCALE, "slab_scale": SLAB_SCALE}
    return pl.DataFrame({"patient": patient, "year": time, "score": outcome, **covariates}), model, truth


CASES = {
    "drift": study,
    "no drift, independent effects": partial(study, serial="none", correlated=False),
    "quadratic": partial(study, curve="quadratic"),
    "spline": partial(study, curve="spline", patient_effects=True),
    "cosine": partial(study, curve="cosine", patient_effects=True, serial="none"),
    "horseshoe": partial(study, shrunk=True, serial="none"),
    "metropolis: 2,000 patients": partial(study, patients=2000, serial="none"),
}
