"""Effective samples per CPU-second of a Ct fit, beside a plainly written Stan program.

    python -m benchmarks.viral_kinetics FILE.csv

The file has columns person, day and ct, with 40 for a negative.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.contest import Budget, Run, standings
from benchmarks.nutpie_peer import sample_with_nutpie
from benchmarks.report import print_table
from stanward_core import limits
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from stanward_core.inference.diagnostics import Posterior
from stanward_core.inference.engine import Nuts
from stanward_workers.cmdstan import CmdStan
from validation.viral_studies import by_name, fit, infected

PLAIN = Path(__file__).with_name("viral_plain.stan")
NAMES = list(PUBLISHED)


def plain_data(rows):
    person = np.unique(rows["person"].to_numpy(), return_inverse=True)[1] + 1
    data = {"n_people": int(person.max()), "n_swabs": len(rows), "person": person.tolist(), "lod": 40}
    return data | rows.select("day", "ct").to_dict(as_series=False)


def plain_start(result):
    """Stanward's medians. From other starts, the plain program's chains stay in minor modes."""
    start = {name: by_name(result)[name]["median"] for name in NAMES}
    people = {name: column.to_numpy() for name, column in result.tables["patients"].to_dict().items()}
    traits = {
        "rise_log": np.log(people["rise"]),
        "peak": people["peak"],
        "decline_log": np.log(people["decline"]),
    }
    for trait, values in traits.items():
        start[f"{trait.removesuffix('_log')}_z"] = (values - start[f"{trait}_mean"]) / start[f"{trait}_sd"]
    return start | {"peak_day": people["peak_day"]}


def run_cmdstan(data, start, chains=4, draws=1000):
    engine = CmdStan(cores=1)
    began = engine.cpu_seconds()
    drawn = engine.sample(str(PLAIN), data, Nuts([start], warmup=draws, draws=draws, chains=chains, seed=1))
    return drawn.variables, engine.cpu_seconds() - began, drawn.divergences


def compare(rows, budget):
    fitted, result = fit(rows)
    data, start = plain_data(rows), plain_start(result)

    def as_run(program, draws, seconds):
        table = Posterior({name: draws[name] for name in NAMES}).table()
        return Run(program, len(draws["sigma"]), seconds, table)

    def run_plain(program, sample, chains):
        return as_run(program, *sample(data, start, chains)[:2])

    samplers = {
        "plain, CmdStan": run_cmdstan,
        "plain, nutpie": partial(sample_with_nutpie, PLAIN.read_text()),
    }
    peers = {program: partial(run_plain, program, sample) for program, sample in samplers.items()}
    ours = as_run("Stanward", fitted.population, fitted.diagnostics.cpu_seconds)
    return standings(ours, peers, fitted.patients, budget)


def simulate_and_compare(patients, seed, budget):
    if patients > limits.PEOPLE_WITH_SWABS:
        return [{"patients": patients, "program": "Stanward", "chains": "above the limit"}]
    return compare(infected(np.random.default_rng(seed), patients), budget)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file")
    print_table(compare(pl.read_csv(parser.parse_args().file), Budget(np.inf)))
