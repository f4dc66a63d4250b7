"""Each progression feature as the study grows: CPU seconds, and peak memory with Stan's chains.

    python -m benchmarks.progression_scaling [--patients 500 5000] [--serial brownian] [--method nuts]

Every feature runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import polars as pl
import psutil

from benchmarks.report import print_table
from stanward_core import operations
from stanward_core.families.progression.simulate import example, simulate_trial
from stanward_core.family import StudyData
from stanward_core.requests import EvaluationRequest, FitRequest, PredictionRequest
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan

GIVEN = {"dataset": "simulated"}
FEATURES = ["fit", "predict", "predict with a threshold", "score held-out visits", "LOO and checks"]


def chains_bytes():
    total = 0
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            total += child.memory_info().rss if child.name().startswith("progression") else 0
    return total


def measure(feature, patients, fit, options):
    chains = [0]
    engine = CmdStan(on_progress=lambda *_: chains.append(chains_bytes()))
    rows = simulate_trial(patients, seed=1 if feature == "fit" else 2)
    data = StudyData(table_from_frame(rows.filter(pl.col("day") <= 92) if "predict" in feature else rows))
    start = engine.cpu_seconds()
    if feature == "fit":
        model, sampler = example().model | {"serial": options.serial}, {"seed": 1, "method": options.method}
        fit, _ = operations.run_fit(FitRequest(data=GIVEN, model=model, sampler=sampler), data, engine)
    elif "predict" in feature:
        request = PredictionRequest(data=GIVEN, times=[180, 365], thresholds=[24] * ("threshold" in feature))
        operations.run_prediction(fit, request, data)
    elif "score" in feature:
        operations.run_evaluation(fit, EvaluationRequest(data=GIVEN, history_until=92), data, engine)
    else:
        operations.run_evaluation(fit, EvaluationRequest(), None, engine)
    seconds = engine.cpu_seconds() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10 + max(chains) / 2**20
    return fit, {
        "patients": patients,
        "visits": data.table.height,
        "CPU seconds": seconds,
        "peak MB": megabytes,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--patients", nargs="+", type=int, default=[500, 5000])
    parser.add_argument("--serial", default="brownian")
    parser.add_argument("--method")
    options = parser.parse_args()
    table, fits = [], {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(measure, "fit", 10, None, options).result()  # Compiles.
        for feature in FEATURES:
            before = None
            for patients in options.patients:
                fits[patients], row = pool.submit(
                    measure, feature, patients, fits.get(patients), options
                ).result()
                growth = {"time against the size before": before and row["CPU seconds"] / before}
                table.append({"feature": feature, **row, **growth})
                before = row["CPU seconds"]
    print_table(table)
    if not all(fit.diagnostics.converged for fit in fits.values()):
        raise SystemExit("A fit did not converge.")


if __name__ == "__main__":
    main()
