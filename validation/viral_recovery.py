"""Do 95% intervals hold the truth, in cohorts of 79 simulated at the published values?

python -m validation.viral_recovery [COHORTS]
"""

import sys

import numpy as np

from benchmarks.report import print_table
from stanward_core.families.viral_kinetics.simulate import PUBLISHED
from validation.viral_studies import fit, infected, missed


def main(cohorts=20):
    misses, fits = [], []
    for seed in range(cohorts):
        _, result = fit(infected(np.random.default_rng(seed), 79), {"seed": seed})
        misses += missed(result, PUBLISHED)
        fits.append(result.diagnostics)
        print(seed, missed(result, PUBLISHED), result.diagnostics, file=sys.stderr, flush=True)
    print_table(
        [{"parameter": name, "held": cohorts - misses.count(name), "of": cohorts} for name in PUBLISHED]
    )
    summary = {
        "share held": 1 - len(misses) / (cohorts * len(PUBLISHED)),
        "converged": sum(each.converged for each in fits),
        "at the first attempt": sum(each.attempts == 1 for each in fits),
        "median CPU seconds": float(np.median([each.cpu_seconds for each in fits])),
    }
    print_table([summary])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
