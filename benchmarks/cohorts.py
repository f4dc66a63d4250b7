"""Simulated cohorts for the scripts that exercise the service, where the model matters little."""

import numpy as np

MODEL = {"family": "progression", "columns": {"patient": "patient", "time": "day", "outcome": "score"}}


def cohort(patients, visits=8, seed=1):
    rng = np.random.default_rng(seed)
    gaps = rng.integers(30, 70, (patients, visits))
    days = gaps.cumsum(axis=1) - gaps[:, :1]
    drift = (rng.normal(0, 0.12, days.shape) * np.sqrt(gaps)).cumsum(axis=1)
    level, slope = rng.normal(40, 4, (patients, 1)), rng.normal(-0.03, 0.015, (patients, 1))
    scores = level + slope * days + drift + rng.normal(0, 1.2, days.shape)
    return [
        {"patient": patient, "day": int(day), "score": round(float(scores[patient, visit]), 1)}
        for (patient, visit), day in np.ndenumerate(days)
    ]


def fit_request(api, patients, visits=8, **model):
    dataset = api.post("/v1/datasets", json=cohort(patients, visits)).raise_for_status().json()
    return {"data": {"dataset": dataset["id"]}, "model": MODEL | model, "sampler": {"seed": 1}}


def small_fit(api):
    return fit_request(api, patients=30, visits=6, serial="none")
