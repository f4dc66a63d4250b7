"""Does a large study's card help a cohort of 30, and does a wrong one harm it?

    python -m validation.progression_cards [--simulations 12]

Each cohort is fitted alone, with each card, and pooled with the source's rows. All are scored by CRPS on
the same new patients. Every fourth cohort gets new source studies.
"""

import argparse

import numpy as np
import polars as pl

from benchmarks.report import print_table
from stanward_core import operations
from stanward_core.families.progression.simulate import Truth, example, simulate_trial
from stanward_core.family import StudyData
from stanward_core.requests import EvaluationRequest, FitRequest
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan

SOURCE, COHORT, NEW = 500, 30, 100
WRONG = Truth(
    intercept=30, slope=-3, limb_slope=-4, log_onset=2, log_onset_slope=0, slope_sd=2, drift=2.5, sigma=2.5
)
SIMULATED = {"dataset": "simulated"}
FORECASTS = {"no history": {}, "first 92 days": {"history_until": 92}}


def fitted(rows, engine, seed, card=None):
    request = FitRequest(data=SIMULATED, model=example().model | {"prior_card": card}, sampler={"seed": seed})
    return operations.run_fit(request, StudyData(table_from_frame(rows)), engine)[0]


def crps(fit, rows, options, engine):
    request = EvaluationRequest(data=SIMULATED, **options)
    return operations.run_evaluation(fit, request, StudyData(table_from_frame(rows)), engine).statistics[
        "crps"
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--simulations", type=int, default=8)
    engine, scores, unconverged = CmdStan(), {}, {}
    for seed in range(parser.parse_args().simulations):
        if seed % 4 == 0:
            source = simulate_trial(SOURCE, 1000 + seed).with_columns(patient="S" + pl.col("patient"))
            matching, wrong = (
                operations.export_card(fitted(rows, engine, seed))
                for rows in (source, simulate_trial(SOURCE, 2000 + seed, WRONG))
            )
        cohort, new = simulate_trial(COHORT, seed), simulate_trial(NEW, 3000 + seed)
        fits = {
            "alone": fitted(cohort, engine, seed),
            "matching card": fitted(cohort, engine, seed, matching),
            "pooled rows": fitted(pl.concat([source, cohort]), engine, seed),
            "wrong card": fitted(cohort, engine, seed, wrong),
        }
        for name, fit in fits.items():
            unconverged[name] = unconverged.get(name, 0) + (not fit.diagnostics.converged)
            for forecast, options in FORECASTS.items():
                score = crps(fit, new, options, engine)
                scores.setdefault(forecast, {}).setdefault(name, []).append(score)
    print_table(
        [
            {
                "forecast": forecast,
                "fit": name,
                "not converged": unconverged[name],
                "CRPS": f"{np.mean(each):.3f}",
                "against alone": f"{np.mean(each) / np.mean(by_fit['alone']) - 1:+.1%}",
                "against pooled": f"{np.mean(each) / np.mean(by_fit['pooled rows']) - 1:+.1%}",
            }
            for forecast, by_fit in scores.items()
            for name, each in by_fit.items()
        ]
    )


if __name__ == "__main__":
    main()
