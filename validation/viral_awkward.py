"""Awkward Ct studies under default settings: each must find the truth, or say why it cannot.

python -m validation.viral_awkward [CASE ...]
"""

import sys

import numpy as np
import polars as pl

from benchmarks.report import print_table
from stanward_core.errors import StanwardError
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from validation.viral_studies import by_name, fit, infected, missed

# Each has a number of people, changes to the truth, options of the simulation, and a change to the rows.
CASES = {
    "8 people": (8, {}, {}, []),
    "two swabs each": (40, {}, {"days": np.array([3.0, 8.0])}, []),
    "weekly swabs": (40, {}, {"days": np.arange(0.0, 29, 7)}, []),
    "most peaks before the first swab": (40, {}, {"onset": (-6, 2)}, []),
    "no variation in decline": (30, {"decline_log_sd": 1e-3}, {}, []),
    "no false negatives": (30, {"false_negative_rate": 1e-9}, {}, []),
    "little noise": (20, {"sigma": 0.5}, {}, []),
    "no noise": (12, {"sigma": 1e-6, "false_negative_rate": 1e-9}, {}, []),
    "peaks near the limit": (30, {"peak_mean": 31, "peak_sd": 4, "sigma": 1.5}, {}, []),
    "negative days": (20, {}, {"days": np.arange(-10.0, 15)}, []),
    "time as a calendar year": (20, {}, {}, [2021 + pl.col("day") / 365]),
    "time in hours": (20, {}, {}, [pl.col("day") * 24]),
    "outcomes near 1e6": (20, {}, {}, [pl.col("ct") * 1e5]),
    "outcomes near 1e-6": (20, {}, {}, [pl.col("ct") * 1e-7]),
}


def run(name):
    people, changed, options, edits = CASES[name]
    truth = PUBLISHED | changed
    rows = infected(np.random.default_rng(list(CASES).index(name)), people, truth, **options)
    try:
        _, result = fit(rows.with_columns(edit.alias(edit.meta.root_names()[0]) for edit in edits))
    except StanwardError as error:
        return {"study": name, "outcome": "refused", "says": str(error)}
    diagnostics, found = result.diagnostics, by_name(result)
    # No interval holds a truth at the edge of its range.
    inside = {parameter: value for parameter, value in truth.items() if value > 0.01}
    return {
        "study": name,
        "outcome": "converged" if diagnostics.converged else "not converged",
        "attempts": diagnostics.attempts,
        "CPU seconds": diagnostics.cpu_seconds,
        "least ESS": diagnostics.min_ess_bulk,
        "outside the 95% interval, by SDs": {
            name: round((found[name]["mean"] - truth[name]) / found[name]["sd"], 1)
            for name in missed(result, inside)
        },
        "says": " ".join(diagnostics.warnings),
    }


if __name__ == "__main__":
    table = []
    for case in sys.argv[1:] or CASES:
        table.append(run(case))
        print(table[-1], file=sys.stderr, flush=True)
    print_table(table)
