"""The ATACCC cohort over HTTP, beside the reference values of a plainly written Stan program.

python -m validation.viral_reference FOLDER [--plain]

FOLDER holds ataccc_non_delta.csv and ataccc.csv. One person there has just two weak positives, on days 10
and 11: the start of a slow rise, or the end of a short infection. A sampler that moves in small steps
stays in whichever mode it starts in. So this also weighs the two by brute force, and gives the posterior
within each. --plain runs only the plain program, with every peak starting at day 0.
"""

import argparse
import io
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from scipy.special import logsumexp, softmax

from benchmarks.report import print_table
from benchmarks.viral_kinetics import plain_data, run_cmdstan
from stanward.stack.local import temporary_stack
from validation.viral_studies import MODEL

# Median and SD.
REFERENCE = {
    "false_negative_rate": (0.078, 0.011),
    "sigma": (3.018, 0.095),
    "rise_log_mean": (0.981, 0.17),
    "rise_log_sd": (0.742, 0.145),
    "peak_mean": (17.63, 0.38),
    "peak_sd": (2.22, 0.42),
    "decline_log_mean": (0.620, 0.061),
    "decline_log_sd": (0.535, 0.053),
}
FIRST_POSITIVE = 10


def two_mode_person(rows):
    return rows.filter(pl.col("day").filter(pl.col("ct") < 40).min().over("person") == FIRST_POSITIVE)


def log_joint(swabs, population, onset, log_rise, peak, log_decline):
    """The model's density for one person, written out with nothing of the family's code."""
    total = stats.norm.logpdf(onset, 0, 5)
    for trait, value in {"rise_log": log_rise, "peak": peak, "decline_log": log_decline}.items():
        total = total + stats.norm.logpdf(value, population[f"{trait}_mean"], population[f"{trait}_sd"])
    lost, sigma, rise = population["false_negative_rate"], population["sigma"], np.exp(log_rise)
    for day, ct in swabs.select("day", "ct").iter_rows():
        rising, declining = (
            40 - (40 - peak) * (day - onset) / rise,
            peak + np.exp(log_decline) * (day - onset - rise),
        )
        expected = np.where(day < onset + rise, rising, declining)
        if ct < 40:
            total += np.log1p(-lost) + stats.norm.logpdf(ct, expected, sigma)
        else:
            total += np.log(lost + (1 - lost) * stats.norm.sf(40, expected, sigma))
    return total


def chance_of_short_infection(swabs, draws):
    """Under each population draw, by reweighting a million curves drawn from a box."""
    rng, middle = np.random.default_rng(0), {name: np.median(values) for name, values in draws.items()}
    curves = rng.uniform([0, -2.5, 9, -1.5], [14, 4, 27, 3], (1_000_000, 4)).T
    log_density = log_joint(swabs, middle, *curves)
    short, masses = curves[0] + np.exp(curves[1]) < FIRST_POSITIVE, []
    for mode in (np.flatnonzero(short), np.flatnonzero(~short)):
        kept = rng.choice(mode, 400, p=softmax(log_density[mode]))
        ratios = log_joint(swabs, draws, *curves[:, kept, None]) - log_density[kept, None]
        masses.append(logsumexp(log_density[mode]) + logsumexp(ratios, axis=0))
    return softmax(masses, axis=0)[0]


def gaps(draws, weights=None):
    """Each median's distance from the reference, in the reference's SDs."""
    return {
        name: f"{(np.quantile(draws[name], 0.5, weights=weights, method='inverted_cdf') - median) / sd:+.2f}"
        for name, (median, sd) in REFERENCE.items()
    }


def fit_over_http(api, file, seed, **model):
    dataset = api.post("/v1/datasets", content=file.read_bytes()).json()["id"]
    request = {"data": {"dataset": dataset}, "model": MODEL | model, "sampler": {"seed": seed}}
    job = api.post("/v1/fits", json=request).json()
    while job["status"] in ("queued", "running"):
        job = api.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=20"}).json()
    diagnostics = job["result"]["diagnostics"]
    shown = ("converged", "attempts", "divergences", "min_ess_bulk", "cpu_seconds")
    draws = pl.read_parquet(io.BytesIO(api.get(f"/v1/fits/{job['id']}/draws?format=parquet").content))
    return {name: diagnostics[name] for name in shown}, draws


def check_stanward(folder):
    file = folder / "ataccc_non_delta.csv"
    with temporary_stack() as stack, stack.client() as api:
        fits = [fit_over_http(api, file, seed) for seed in range(1, 6)]
        print_table([{"seed": seed, **row, **gaps(draws)} for seed, (row, draws) in enumerate(fits, 1)])
        joined = pl.concat([draws for _, draws in fits]).gather_every(3)
        draws = {name: joined[name].to_numpy() for name in REFERENCE}
        short = chance_of_short_infection(two_mode_person(pl.read_csv(file)), draws)
        modes = {"both": np.ones(len(short)), "slow rise": 1 - short, "short infection": short}
        print_table(
            [{"mode": mode, "probability": own.mean(), **gaps(draws, own)} for mode, own in modes.items()]
        )
        row, _ = fit_over_http(api, folder / "ataccc.csv", 1, covariates=["variant", "vaccinated"])
        print_table([{"fit": "ataccc.csv with variant and vaccinated", **row}])


def check_plain(folder):
    rows = pl.read_csv(folder / "ataccc_non_delta.csv")
    data, zeros = plain_data(rows), np.zeros(rows["person"].n_unique())
    start = {name: median for name, (median, _) in REFERENCE.items()}
    start |= dict.fromkeys(("rise_z", "peak_z", "decline_z"), zeros) | {"peak_day": zeros + 0.01}
    draws, *_ = run_cmdstan(data, start, draws=500)
    person = rows["person"].unique().sort().index_of(two_mode_person(rows)["person"][0])
    short = (draws["peak_day"][..., person] < FIRST_POSITIVE).mean(axis=1)
    print_table([{"each chain's share in the short infection": str(short.round(2)), **gaps(draws)}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plain", action="store_true")
    options = parser.parse_args()
    (check_plain if options.plain else check_stanward)(options.folder)
