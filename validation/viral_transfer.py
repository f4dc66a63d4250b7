"""A 12-person Ct cohort alone, with a card from a large study, pooled with it, and with a wrong card.

python -m validation.viral_transfer [SIMULATIONS]

Each fit forecasts 150 new people from their first three swabs.
"""

import sys

import numpy as np
import polars as pl

from benchmarks.report import print_table
from stanward_core.families.viral_kinetics.simulate import PUBLISHED, simulate
from stanward_core.operations import export_card
from validation.viral_studies import fit, infected, score

WRONG = PUBLISHED | {"peak_mean": 25, "decline_log_mean": 1.3, "rise_log_mean": 1.7, "sigma": 1.5}


def main(simulations=6):
    rng = np.random.default_rng(5)
    source = infected(rng, 120, prefix="source")
    card, wrong_card = (export_card(fit(rows)[0]) for rows in (source, infected(rng, 80, WRONG)))
    runs = []
    for _ in range(simulations):
        target, held_out = infected(rng, 12), simulate(rng, 150)
        fits = {
            "alone": fit(target),
            "matching card": fit(target, prior_card=card),
            "pooled rows": fit(pl.concat([source, target])),
            "wrong card": fit(target, prior_card=wrong_card),
        }
        for name, (fitted, result) in fits.items():
            scores = score(fitted, held_out, history_until=2, allow_unconverged=True).statistics
            borrowed, converged = result.statistics.get("borrowed"), fitted.diagnostics.converged
            runs.append({"fit": name, "CRPS": scores["crps"], "borrowed": borrowed, "converged": converged})
            print(runs[-1], fitted.diagnostics, file=sys.stderr, flush=True)
    means = pl.DataFrame(runs).group_by("fit", maintain_order=True).mean()
    alone, _, pooled, _ = means["CRPS"]
    against = {"against alone, %": alone, "against pooled, %": pooled}
    print_table(
        means.with_columns(
            **{name: 100 * (pl.col("CRPS") / to - 1) for name, to in against.items()}
        ).to_dicts()
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
