"""Effective samples per CPU-second of a Ct fit, beside a plainly written Stan program.

python -m benchmarks.viral_kinetics [FILE.csv]     Stanward, then the plain program in CmdStan and in nutpie
python -m benchmarks.viral_kinetics --sizes 100 1000     Stanward alone, on simulated cohorts

The file has columns person, day and ct, with 40 for a negative. The default is 92 simulated people.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers import ONE_THREAD, python_peer
from benchmarks.report import print_table, rate
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from stanward_core.inference.diagnostics import mixing_table
from stanward_core.inference.engine import Nuts
from stanward_core.settings import Settings
from stanward_workers.cmdstan import CmdStan
from stanward_workers.toolchain import find_toolchain
from validation.viral_studies import fit, infected

PLAIN = Path(__file__).with_name("viral_plain.stan")
NAMES = list(PUBLISHED)


def plain_inputs(rows):
    """The data, and a fair start: the published values, with each person's peak at their lowest Ct."""
    person = np.unique(rows["person"].to_numpy(), return_inverse=True)[1] + 1
    data = {"n_people": int(person.max()), "n_swabs": len(rows), "person": person.tolist(), "lod": 40}
    lowest = rows.sort("person", "ct", "day").unique("person", keep="first", maintain_order=True)["day"]
    zeros = dict.fromkeys(("rise_z", "peak_z", "decline_z"), np.zeros(len(lowest)))
    start = PUBLISHED | {"peak_day": lowest.to_numpy() + 0.01} | zeros
    return data | rows.select("day", "ct").to_dict(as_series=False), start


def run_stanward(rows):
    fitted, _ = fit(rows)
    return fitted.population, fitted.diagnostics.cpu_seconds, fitted.diagnostics.divergences


def run_cmdstan(rows):
    data, start = plain_inputs(rows)
    engine = CmdStan(cores=1)
    began = engine.cpu_seconds()
    draws = engine.sample(str(PLAIN), data, Nuts([start], warmup=1000, draws=1000, seed=1))
    return draws.variables, engine.cpu_seconds() - began, draws.divergences


def run_nutpie(rows):
    data, start = plain_inputs(rows)
    start["false_negative_rate"] /= 1 - start["false_negative_rate"]
    logged = ("false_negative_rate", "sigma", "_sd")
    unconstrained = np.hstack(
        [np.log(value) if name.endswith(logged) else value for name, value in start.items()]
    )
    with tempfile.TemporaryDirectory() as folder:
        given, saved = Path(folder) / "given.json", Path(folder) / "draws.npz"
        given.write_text(json.dumps({"data": data, "start": unconstrained.tolist(), "names": NAMES}))
        command = [python_peer(), "-P", Path(__file__).with_name("viral_nutpie.py"), PLAIN, given, saved]
        subprocess.run(
            command, env=os.environ | find_toolchain(Settings()).environment() | ONE_THREAD, check=True
        )
        draws = dict(np.load(saved))
    return draws, float(draws["seconds"]), int(draws["divergences"])


def measure(draws, seconds, divergences):
    mixing = mixing_table({name: draws[name] for name in NAMES})
    ess = mixing["ess_bulk"].min()
    return {
        "CPU seconds": seconds,
        "least ESS": ess,
        "largest R-hat": f"{mixing['rhat'].max():.3f}",
        "divergences": divergences,
        "ESS per CPU-second": rate(ess, seconds),
    }


def compare(rows):
    peers = {"plain program, CmdStan": run_cmdstan, "plain program, nutpie": run_nutpie}
    runs = {name: run(rows) for name, run in ({"Stanward": run_stanward} | peers).items()}
    ours, table = runs["Stanward"][0], []
    for sampler, (draws, *cost) in runs.items():
        row = measure(draws, *cost)
        gaps = [abs(np.median(draws[name]) - np.median(ours[name])) / ours[name].std() for name in NAMES]
        lead = (table[0] if table else row)["ESS per CPU-second"] / row["ESS per CPU-second"]
        table.append({"sampler": sampler, **row, "Stanward's lead": lead, "largest gap in SDs": max(gaps)})
    print_table(table)
    print_table(
        [{"median": name} | {each: np.median(run[0][name]) for each, run in runs.items()} for name in NAMES]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--sizes", type=int, nargs="+")
    options = parser.parse_args()
    rng = np.random.default_rng(2024)
    if options.sizes:
        print_table(
            [{"people": size, **measure(*run_stanward(infected(rng, size)))} for size in options.sizes]
        )
    else:
        compare(pl.read_csv(options.file) if options.file else infected(rng, 92))


if __name__ == "__main__":
    main()
