"""Simulation-based calibration: is the truth's rank among the posterior draws uniform?

    python -m validation.sbc [--simulations 200] [--processes 2] [FAMILY or FAMILY/CASE ...]

Each case draws parameters from the model's prior, simulates a study and fits it with default settings.
"""

import argparse
import multiprocessing
import os
import sys
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import numpy as np
from scipy import stats

from benchmarks.report import print_table
from stanward_core import operations
from stanward_core.families.registry import FAMILIES
from stanward_core.family import StudyData
from stanward_core.requests import FitRequest
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan

SIGNIFICANCE = 0.001


def cases_of(family):
    return import_module(f"validation.calibration.{family}")


def simulate_and_fit(family, case, number):
    """The fit's diagnostics, and the share of its draws below each true value."""
    module = cases_of(family)
    rng = np.random.default_rng([zlib.crc32(case.encode()), number])
    rows, model, truth = module.CASES[case](rng)
    request = FitRequest(data={"dataset": "simulated"}, model=model, sampler={"seed": number})
    fit, _ = operations.run_fit(request, StudyData(table_from_frame(rows)), CmdStan(cores=1))
    draws, truth = fit.draws(), {name: np.array([value]) for name, value in truth.items()}
    if hasattr(module, "quantities"):
        draws, truth = module.quantities(draws), module.quantities(truth)
    return fit.diagnostics, {name: np.mean(draws[name] < value) for name, value in truth.items()}


def calibration(outcomes):
    """Fits that did not converge stay in: leaving them out would bias the ranks."""
    ranks = {}
    for _, shares in outcomes:
        for name, share in shares.items():
            ranks.setdefault(name, []).append(share)
    # Ranks show a shifted posterior; their distances from the middle show one of the wrong width.
    p_values = {
        name: min(stats.kstest(form, "uniform").pvalue for form in (each, abs(2 * np.array(each) - 1)))
        for name, each in ranks.items()
    }
    worst = min(p_values, key=p_values.get)
    distances = abs(np.concatenate(list(ranks.values())) - 0.5)
    return {
        "simulations": len(outcomes),
        "converged": sum(each.converged for each, _ in outcomes),
        "methods": dict(Counter(each.method for each, _ in outcomes)),
        "50% coverage": float(np.mean(distances < 0.25)),
        "95% coverage": float(np.mean(distances < 0.475)),
        "least uniform": worst,
        "p, Bonferroni": min(1.0, float(p_values[worst]) * 2 * len(p_values)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    rows = []
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        for family in FAMILIES:
            for case in cases_of(family).CASES:
                if options.only and not {family, f"{family}/{case}"} & set(options.only):
                    continue
                fits = [pool.submit(simulate_and_fit, family, case, n) for n in range(options.simulations)]
                rows.append({"family": family, "case": case, **calibration([fit.result() for fit in fits])})
                print(rows[-1], file=sys.stderr, flush=True)
    print_table(rows)
    sys.exit(any(row["p, Bonferroni"] < SIGNIFICANCE for row in rows))


if __name__ == "__main__":
    main()
