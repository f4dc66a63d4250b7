"""Progression beside its peers, on the same rows and model, in effective samples per CPU-second.

    python -m benchmarks.progression ALS.csv [CASE ...] [--peers brms rstanarm nutpie]

It uses the file's rows marked `train`. The cases are plain, horseshoe and cosine, and only brms runs the last
two. Compiling is left out on both sides.
"""

import argparse
import json
import re
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.contest import CHAINS, Budget, Run, standings
from benchmarks.nutpie_peer import sample_with_nutpie
from benchmarks.peers import rscript
from benchmarks.report import print_table
from stanward_core import operations
from stanward_core.families.progression.simulate import simulate_trial
from stanward_core.family import StudyData
from stanward_core.inference.diagnostics import Posterior
from stanward_core.requests import FitRequest
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan

R_SCRIPT = Path(__file__).with_name("progression_peers.R")
PEERS = ("brms", "rstanarm", "nutpie")
EFFECT_NAMES = {
    "sd_patient__Intercept": "level_sd",
    "sd_patient__years": "slope_sd",
    "cor_patient__Intercept__years": "correlation",
}
NOISE = [f"noise_{number}" for number in range(1, 18)]
CANDIDATES = ["limb", "onset", "years_old", *NOISE]
MODEL = {
    "family": "progression",
    "columns": {"patient": "patient", "time": "years", "outcome": "alsfrs_r"},
    "covariates": ["limb"],
    "serial": "none",
}
GLOBAL_SCALE, SLAB_SCALE = 0.1, 15


@dataclass(frozen=True)
class Case:
    model: dict
    formula: str
    prior: str = ""


def cases(end):
    cosines = "years + cos_1 + cos_2 + cos_3"
    return {
        "plain": Case(MODEL, "alsfrs_r ~ limb * years + (years | patient)"),
        "horseshoe": Case(
            MODEL
            | {
                "covariates": CANDIDATES,
                "shrinkage": {"type": "horseshoe", "global_scale": GLOBAL_SCALE, "slab_scale": SLAB_SCALE},
            },
            f"alsfrs_r ~ ({' + '.join(CANDIDATES)}) * years + (years | patient)",
            f"horseshoe(scale_global = {GLOBAL_SCALE}, scale_slab = {SLAB_SCALE}, autoscale = FALSE)",
        ),
        "cosine": Case(
            MODEL
            | {
                "curve": {"type": "cosine", "start": 0, "end": end, "patient_effects": True},
                "correlated": False,
            },
            f"alsfrs_r ~ limb * years + {cosines} + ({cosines} || patient)",
        ),
    }


def prepared(rows):
    """With time in years and covariates standardised, as a careful user of brms would have them."""
    patient = rows["patient"].rank("dense").to_numpy() - 1
    noise = np.random.default_rng(1).normal(size=(len(NOISE), patient.max() + 1))
    given = {
        "limb": pl.col("onset_site") == "limb",
        "onset": pl.col("onset_days").log(),
        "years_old": pl.col("age"),
    }
    rows = rows.select(
        "patient",
        "alsfrs_r",
        years=pl.col("day") / 365.25,
        **{name: (value - value.mean()) / value.std() for name, value in given.items()},
        **{name: values[patient] for name, values in zip(NOISE, noise, strict=True)},
    )
    end = float(np.ceil(rows["years"].max()))
    return rows.with_columns(
        **{f"cos_{k}": (pl.col("years") * k * np.pi / end).cos() for k in (1, 2, 3)}
    ), end


def run_stanward(label, rows, model):
    engine, started = CmdStan(), time.perf_counter()
    request = FitRequest(data={"dataset": "given"}, model=model, sampler={"seed": 1})
    _, result = operations.run_fit(request, StudyData(table_from_frame(rows)), engine)
    seconds, diagnostics = time.perf_counter() - started, result.diagnostics
    return Run(label, CHAINS, diagnostics.cpu_seconds, result.tables["parameters"], seconds)


def run_peer(peer, case, rows, iterations, chains):
    with tempfile.TemporaryDirectory() as folder:
        rows.write_csv(data := f"{folder}/rows.csv")
        job = {
            "peer": peer,
            "data": data,
            "formula": case.formula,
            "prior": case.prior,
            "chains": chains,
            "iterations": iterations,
        }
        Path(folder, "job.json").write_text(json.dumps(job))
        ran = json.loads(rscript("brms", R_SCRIPT, f"{folder}/job.json").splitlines()[-1])
    if peer == "nutpie":
        return run_nutpie(ran, chains)
    parameters = pl.DataFrame(ran["parameters"]).rename({"variable": "name"})
    return Run(peer, chains, ran["cpu_seconds"], with_our_names(parameters), ran["seconds"])


def run_nutpie(generated, chains):
    """It has its own default length. The correlation's Cholesky entry is the correlation."""
    draws, cpu_seconds, _ = sample_with_nutpie(generated["program"], generated["data"], chains=chains)
    names = {f"b.{number}": name for number, name in enumerate(generated["coefficients"], start=1)}
    names |= {"sd_1.1": "level_sd", "sd_1.2": "slope_sd", "L_1.2.1": "correlation"}
    names |= {"sigma": "sigma", "Intercept": "centred intercept"}
    table = Posterior({name: draws[own] for own, name in names.items()}).table()
    return Run("nutpie", chains, cpu_seconds, with_our_names(table))


def with_our_names(parameters):
    def ours(name):
        plain = re.sub(r"\byears\b", "time", re.sub(r"^b_|[()]", "", name).lower())
        parts = re.sub(r"^cos_(\d)$", r"cosine[\1]", plain).split(":")
        return EFFECT_NAMES.get(name, ":".join(sorted(parts, key=lambda part: part == "time")))

    return parameters.with_columns(name=pl.Series([ours(name) for name in parameters["name"]]))


def compare(rows, budget, name="plain", peers=PEERS, iterations=2000):
    rows, end = prepared(rows)
    case = cases(end)[name]
    run_stanward("warm-up", rows.head(100), MODEL)
    ours = run_stanward("Stanward", rows, case.model)
    drift = (
        [run_stanward("Stanward with drift", rows, MODEL | {"serial": "brownian"})] if name == "plain" else []
    )
    peers = {
        peer: partial(run_peer, peer, case, rows, iterations)
        for peer in peers
        if name == "plain" or peer == "brms"
    }
    return standings(ours, peers, rows["patient"].n_unique(), budget, drift)


def simulate_and_compare(patients, seed, budget):
    return compare(simulate_trial(patients, seed), budget)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("cases", nargs="*", default=["plain"])
    parser.add_argument("--peers", nargs="*", default=["brms"], choices=PEERS)
    parser.add_argument("--iterations", type=int, default=2000, help="the peers', half of them warm-up")
    options = parser.parse_args()
    table = pl.read_csv(options.file, schema_overrides={"patient": pl.String}, infer_schema_length=None)
    for name in options.cases:
        rows = table.filter(pl.col("split") == "train")
        print_table(compare(rows, Budget(np.inf), name, options.peers, options.iterations))


if __name__ == "__main__":
    main()
