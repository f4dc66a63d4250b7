"""Effective samples per CPU-second of a Ct fit, beside a plainly written Stan program.

python -m benchmarks.viral_kinetics [FILE.csv]     Stanward, then the plain program in CmdStan and in nutpie
python -m benchmarks.viral_kinetics --sizes 100 1000     Stanward alone, on simulated cohorts

The file has columns person, day and ct, with 40 for a negative. The default is 92 simulated people.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.nutpie_peer import sample_with_nutpie
from benchmarks.report import print_table, rate
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from stanward_core.inference.diagnostics import mixing_table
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


def as_run(fitted):
    return fitted.population, fitted.diagnostics.cpu_seconds, fitted.diagnostics.divergences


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
    fitted, result = fit(rows)
    data, start = plain_data(rows), plain_start(result)
    runs = {
        "Stanward": as_run(fitted),
        "plain program, CmdStan": run_cmdstan(data, start),
        "plain program, nutpie": sample_with_nutpie(PLAIN.read_text(), data, start),
    }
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
            [{"people": size, **measure(*as_run(fit(infected(rng, size))[0]))} for size in options.sizes]
        )
    else:
        compare(pl.read_csv(options.file) if options.file else infected(rng, 92))


if __name__ == "__main__":
    main()
