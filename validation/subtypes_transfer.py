"""What borrowing from 3,000 patients does for a study of 200, when the source is right and when it is not.

    python -m validation.subtypes_transfer [--pairs 100] [--quick]

The wrong source has a random quarter of its probabilities off by 0.3. Only its summary reaches the target.
"""

import argparse
import sys

import numpy as np

from benchmarks.report import print_table
from benchmarks.subtypes_studies import (
    INVOLVED,
    TARGET_SHARES,
    fit_frame,
    of_present,
    organ_study,
    published,
)
from stanward_core.families.subtypes.labels import order_like
from stanward_core.inference import sampling
from stanward_workers.cmdstan import CmdStan


def compare(number, engine, chains):
    rng = np.random.default_rng(number)
    wrong = INVOLVED.copy()
    moved = np.unravel_index(rng.choice(wrong.size, wrong.size // 4, replace=False), wrong.shape)
    wrong[moved] += np.where(wrong[moved] > 0.5, -0.3, 0.3)
    agrees, differs = (
        published(fit_frame(organ_study(rng, 3000, involved=truth), engine, classes=3, method="map")[1])
        for truth in (INVOLVED, wrong)
    )
    target, full = organ_study(rng, 200, TARGET_SHARES), {"borrowing": "full", "method": "map"}
    models = {
        ("none", "target alone"): {"classes": 3},
        ("agrees", "robust (default)"): {"source": agrees},
        ("agrees", "full (published)"): {"source": agrees, **full},
        ("wrong", "robust (default)"): {"source": differs},
        ("wrong", "full (published)"): {"source": differs, **full},
    }
    return {
        case: scores(fit_frame(target, engine, sampler={"seed": number, "chains": chains}, **model)[1])
        for case, model in models.items()
    }


def scores(result):
    # Every method gets the numbering that suits it best, so that none loses by its labels.
    order = order_like(INVOLVED, of_present(result), np.zeros(len(INVOLVED)))
    estimate, lower, upper = (
        of_present(result, column)[order] for column in ("probability", "lower", "upper")
    )
    conflicts = result.tables["conflicts"]["conflict"].sum() if "conflicts" in result.tables else 0
    covered = (lower <= INVOLVED) & (upper >= INVOLVED)
    return np.mean((estimate - INVOLVED) ** 2), covered.mean(), conflicts, result.diagnostics.converged


def summary(outcomes):
    rows = []
    for source, method in outcomes[0]:
        error, coverage, conflicts, converged = np.mean([each[source, method] for each in outcomes], axis=0)
        rows.append(
            {
                "source": source,
                "borrowing": method,
                "RMSE": np.sqrt(error),
                "95% coverage": coverage,
                "conflicts reported": conflicts,
                "converged": f"{converged * len(outcomes):.0f} of {len(outcomes)}",
            }
        )
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument(
        "--quick", action="store_true", help="two chains and no retries, so fewer fits converge"
    )
    options = parser.parse_args()
    if options.quick:
        sampling.ATTEMPTS = 1
    engine, outcomes = CmdStan(), []
    for number in range(options.pairs):
        outcomes.append(compare(number, engine, chains=2 if options.quick else 4))
        print(number + 1, [round(float(row["RMSE"]), 3) for row in summary(outcomes)], file=sys.stderr)
    rows = summary(outcomes)
    print_table(rows)
    alone, agrees, _, robust, full = rows
    met = (
        agrees["RMSE"] <= alone["RMSE"] / 2
        and robust["RMSE"] < full["RMSE"]
        and robust["95% coverage"] >= 0.88
    )
    sys.exit(not met)


if __name__ == "__main__":
    main()
