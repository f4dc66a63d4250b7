"""Progression beside its peers, on the same rows and model, in effective samples per CPU-second.

    python -m benchmarks.progression [CASE ...] [--peers brms rstanarm nutpie] [--patients N ...] [--file CSV]

The cases are plain, horseshoe and cosine. A peer takes minutes on 500 patients, and brms far longer on the
horseshoe. `--peers` alone runs none.
Compiling is left out on both sides. `--file` takes an ALS table, and uses its rows marked `train`.
"""

import argparse
import json
import os
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.nutpie_peer import sample_with_nutpie
from benchmarks.peers import rscript
from benchmarks.report import print_table, rate
from stanward import Client
from stanward.stack.local import temporary_stack
from stanward_core.families.progression.simulate import simulate_trial
from stanward_core.inference.diagnostics import Posterior

R_SCRIPT = Path(__file__).with_name("progression_peers.R")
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


def run_stanward(client, dataset, model):
    started = time.perf_counter()
    fit = client.fit(dataset, model, seed=1)
    return {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": fit.diagnostics["cpu_seconds"],
        "parameters": fit.table("parameters"),
    }


def run_peer(peer, case, rows, options):
    with tempfile.TemporaryDirectory() as folder:
        rows.write_csv(data := f"{folder}/rows.csv")
        job = {
            "peer": peer,
            "data": data,
            "formula": case.formula,
            "prior": case.prior,
            "chains": options.chains,
            "iterations": options.iterations,
            "cores": options.cores,
        }
        Path(folder, "job.json").write_text(json.dumps(job))
        ran = json.loads(rscript("brms", R_SCRIPT, f"{folder}/job.json").splitlines()[-1])
    return run_nutpie(ran) if peer == "nutpie" else ran | {"parameters": pl.DataFrame(ran["parameters"])}


def run_nutpie(generated):
    """It has its own default length. The correlation's Cholesky entry stands for the correlation."""
    draws, cpu_seconds, _ = sample_with_nutpie(generated["program"], generated["data"])
    names = {f"b.{number}": name for number, name in enumerate(generated["coefficients"], start=1)}
    names |= {name: name for name in ("sigma", "sd_1.1", "sd_1.2", "L_1.2.1")} | {"Intercept": "centred"}
    table = Posterior({name: draws[own] for own, name in names.items()}).table()
    return {"seconds": None, "cpu_seconds": cpu_seconds, "parameters": table.rename({"name": "variable"})}


def disagreement(ours, theirs):
    """The largest difference between the means of the coefficients and sigma, in our posterior SDs."""

    def key(name):
        name = re.sub(r"^b_|[()]", "", name).lower().replace("cos_", "cosine[").rstrip("]")
        return frozenset("time" if part == "years" else part for part in name.split(":"))

    means = {key(name): mean for name, mean in theirs.select("variable", "mean").rows()}
    own = ours.select("name", "mean", "sd").rows()
    return max(abs(mean - means[key(name)]) / sd for name, mean, sd in own if key(name) in means)


def row(label, ran):
    ess = ran["parameters"]["ess_bulk"].min()
    return {
        "program": label,
        "seconds": ran["seconds"],
        "CPU seconds": ran["cpu_seconds"],
        "max R-hat": f"{ran['parameters']['rhat'].max():.3f}",
        "min ESS": ess,
        "ESS per CPU-second": rate(ess, ran["cpu_seconds"]),
    }


def compare(client, name, rows, options):
    rows, end = prepared(rows)
    case, dataset = cases(end)[name], client.upload(rows)
    ours = run_stanward(client, dataset, case.model)
    table = [row("Stanward", ours)]
    if name == "plain":
        table.append(
            row("Stanward with drift", run_stanward(client, dataset, case.model | {"serial": "brownian"}))
        )
    own = list(table)
    for peer in options.peers:
        if peer != "brms" and name != "plain":
            continue
        theirs = run_peer(peer, case, rows, options)
        line = row(peer if peer == "nutpie" else f"{peer}, {options.chains} x {options.iterations}", theirs)
        for each in own:
            each[f"rate against {peer}"] = each["ESS per CPU-second"] / line["ESS per CPU-second"]
            if peer == "brms":
                each["brms's seconds over these"] = line["seconds"] / each["seconds"]
        table.append(line | {"means differ by (SDs)": disagreement(ours["parameters"], theirs["parameters"])})
    print(f"{name}: {rows['patient'].n_unique():,} patients, {rows.height:,} visits\n")
    print_table(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["plain"])
    parser.add_argument("--peers", nargs="*", default=["brms"], choices=["brms", "rstanarm", "nutpie"])
    parser.add_argument("--patients", nargs="+", type=int, default=[500])
    parser.add_argument("--file", type=Path)
    parser.add_argument("--chains", type=int, default=4, help="the peers' chains")
    parser.add_argument("--iterations", type=int, default=2000, help="the peers', half of them warm-up")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)), help="the peers'")
    options = parser.parse_args()
    if options.file:
        table = pl.read_csv(options.file, schema_overrides={"patient": pl.String}, infer_schema_length=None)
        studies = [table.filter(pl.col("split") == "train")]
    else:
        studies = [simulate_trial(patients, seed=patients) for patients in options.patients]
    with temporary_stack() as stack:
        client = Client(stack.url, stack.key, progress=False)
        client.fit(prepared(simulate_trial(20, seed=1))[0], MODEL, seed=1)  # Compiles, and warms the worker.
        for rows in studies:
            for name in options.cases:
                compare(client, name, rows, options)


if __name__ == "__main__":
    main()
