"""Install the peers, and run them beside Stanward on newly simulated studies.

    python -m benchmarks [FAMILY ...] [--patients 50 500 5000 50000] [--budget 800] [--seed 7]

It takes over an hour, and fails if a peer's answer differs from Stanward's. A sampler that would need more
than `--budget` CPU seconds for its four chains runs one, and one that would need more for that is left out.
"""

import argparse
import sys

from benchmarks import progression, subtypes, viral_kinetics
from benchmarks.contest import Budget
from benchmarks.report import print_table

FAMILIES = {"progression": progression, "viral_kinetics": viral_kinetics, "subtypes": subtypes}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--patients", type=int, nargs="+", default=[50, 500, 5000, 50_000])
    parser.add_argument("--budget", type=float, default=800)
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    agree = True
    for family in options.families:
        budget = Budget(options.budget)
        for patients in sorted(options.patients):
            print(f"{family}, {patients:,} patients\n")
            rows = FAMILIES[family].simulate_and_compare(patients, options.seed + patients, budget)
            print_table(rows)
            agree &= all(row.get("agrees", True) for row in rows)
    if not agree:
        sys.exit("A peer's answer differs from Stanward's.")


if __name__ == "__main__":
    main()
