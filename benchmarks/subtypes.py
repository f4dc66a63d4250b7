"""The mode against poLCA and StepMix, and the posterior's cost as rows grow, in CPU seconds.

    python -m benchmarks.subtypes [--election ../shared/data/election.csv] [--rows 100000] [--starts 10]

All three get the same number of random starts, stop when an EM step gains less than 1e-8, and are timed
from a table in memory to the best mode. "Whole fit" adds Stanward's standard errors and tables.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.peers import python_peer, rscript
from benchmarks.report import print_table, rate
from benchmarks.subtypes_studies import ORGANS, fit_frame, organ_study
from stanward_core.families.subtypes.schema import SubtypesModel
from stanward_core.families.subtypes.selection import maximise
from stanward_core.families.subtypes.study import read_study
from stanward_core.family import StudyData
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan

CLASSES, TOLERANCE = 3, 1e-8

POLCA = """
suppressMessages(library(poLCA))
given <- commandArgs(TRUE)
rows <- read.csv(given[1]) + 1
items <- as.formula(paste0("cbind(", paste(names(rows), collapse = ","), ") ~ 1"))
set.seed(1)
took <- system.time(fit <- poLCA(items, rows, nclass = as.integer(given[2]), nrep = as.integer(given[3]),
  tol = as.numeric(given[4]), maxiter = 6000, calc.se = FALSE, verbose = FALSE))
cat(jsonlite::toJSON(c(took[[1]] + took[[2]], fit$llik), digits = NA))
"""
STEPMIX = """
import sys, time
import pandas
from stepmix.stepmix import StepMix
from threadpoolctl import threadpool_limits
threadpool_limits(1)
rows = pandas.read_csv(sys.argv[1]).to_numpy()
model = StepMix(
    int(sys.argv[2]), measurement="binary" if rows.max() == 1 else "categorical", n_init=int(sys.argv[3]),
    abs_tol=float(sys.argv[4]) / len(rows),  # It tests the mean log-likelihood.
    rel_tol=0.0, max_iter=6000, random_state=1, verbose=0, progress_bar=0,
)
start = time.process_time()
model.fit(rows)
print([time.process_time() - start, float(model.score(rows) * len(rows))])
"""


def compare_modes(name, frame, starts):
    model = SubtypesModel(
        family="subtypes",
        columns={"items": frame.columns},
        classes=CLASSES,
        starts=starts,
        tolerance=TOLERANCE,
    )
    data = StudyData(table_from_frame(frame))
    start = time.process_time()
    best = maximise(read_study(model, data, None).cohort.patterns, CLASSES, model, seed=1)
    ours = time.process_time() - start
    fit_frame(frame, CmdStan(), frame.columns, classes=CLASSES, starts=starts, method="map")
    whole = time.process_time() - start - ours

    found = {"Stanward": (ours, best.statistics["log_likelihood"])}
    with tempfile.TemporaryDirectory() as folder:
        frame.select(pl.all().rank("dense") - 1).write_csv(file := Path(folder) / "codes.csv")
        arguments = [str(each) for each in (file, CLASSES, starts, TOLERANCE)]
        found["poLCA"] = json.loads(rscript("polca", POLCA, *arguments))
        found["StepMix"] = json.loads(subprocess.check_output([python_peer(), "-c", STEPMIX, *arguments]))
    return [
        {
            "data": name,
            "starts": starts,
            "program": program,
            "CPU seconds": seconds,
            "x Stanward's mode": seconds / ours,
            "x Stanward's whole fit": seconds / whole,
            "log-likelihood": f"{log_likelihood:.3f}",
            # A peer's random starts may miss the best mode, but none may find a better one.
            "agrees": log_likelihood < found["Stanward"][1] + 0.01,
        }
        for program, (seconds, log_likelihood) in found.items()
    ]


def simulate_and_compare(patients, seed, budget):
    """These peers take seconds, so the budget leaves none out."""
    frame = organ_study(np.random.default_rng(seed), patients).select(ORGANS)
    with threadpool_limits(1):
        return compare_modes(f"{patients:,} rows, 8 items", frame, starts=10)


class TimedSampler(CmdStan):
    sampling_seconds = 0.0

    def sample(self, *arguments):
        start = self.cpu_seconds()
        draws = super().sample(*arguments)
        self.sampling_seconds += self.cpu_seconds() - start
        return draws


def posterior_cost(rows):
    engine = TimedSampler()
    fit, _ = fit_frame(organ_study(np.random.default_rng(rows), rows), engine, classes=CLASSES)
    return {
        "rows": f"{rows:,}",
        "patterns": len(fit.arrays["counts"]),
        "sampling, CPU seconds": engine.sampling_seconds,
        "with reading and classifying every row": fit.diagnostics.cpu_seconds,
        "ESS per CPU-second of sampling": rate(fit.diagnostics.min_ess_bulk, engine.sampling_seconds),
        "converged": fit.diagnostics.converged,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--election", type=Path, default=Path("../shared/data/election.csv"))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--starts", type=int, default=10, help="a third as many on the simulated rows")
    options = parser.parse_args()
    threadpool_limits(1)
    election = pl.read_csv(options.election)[:, :12].drop_nulls()
    simulated = organ_study(np.random.default_rng(1), options.rows).select(ORGANS)
    print_table(
        compare_modes("election", election, options.starts)
        + compare_modes(f"{options.rows:,} rows, 8 items", simulated, max(1, options.starts // 3))
    )
    print_table([posterior_cost(rows) for rows in (options.rows // 10, options.rows, options.rows * 10)])


if __name__ == "__main__":
    main()
