"""Fit requests on simulated trials, for the scripts that exercise the workers."""

from stanward_core.families.progression.simulate import example, simulate_trial


def fit_request(api, patients, **model):
    content = simulate_trial(patients, seed=1).write_csv()
    dataset = api.post("/v1/datasets", content=content).raise_for_status().json()
    return {"data": {"dataset": dataset["id"]}, "model": example().model | model, "sampler": {"seed": 1}}


def small_fit(api):
    return fit_request(api, patients=30, serial="none", covariates=[])
