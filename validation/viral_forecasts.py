"""Forecasts from three swabs: do they agree with a full refit, and do their intervals cover?

python -m validation.viral_forecasts
"""

import numpy as np
import polars as pl

from benchmarks.report import print_table
from stanward_core.families.viral_kinetics.simulate import simulate
from stanward_core.families.viral_kinetics.stored import Stored
from validation.viral_studies import fit, infected, predict, score

TIMES = np.arange(3.0, 21)


def refit_gaps(fitted, refitted, histories):
    """Between the forecasts' medians and those of swabs simulated from the refit, in predictive SDs."""
    medians = predict(fitted, histories, times=TIMES.tolist()).tables["predictions"].partition_by("patient")
    stored, rng, gaps = Stored(refitted), np.random.default_rng(0), []
    for own in medians:
        expected = stored.curves(stored.ids.index(own["patient"][0])).expected(TIMES[:, None])
        shape = (16, *expected.shape)
        swabs = stored.prior().assay.measure(expected, 40, rng.normal(size=shape), rng.random(shape))
        gaps.append(abs(np.median(swabs, axis=(0, 2)) - own["median"].to_numpy()) / swabs.std(axis=(0, 2)))
    return np.array(gaps)


def main():
    rng = np.random.default_rng(11)
    training, histories = infected(rng, 79), infected(rng, 12, days=np.arange(3.0), prefix="new")
    fitted, _ = fit(training)
    gaps = refit_gaps(fitted, fit(pl.concat([training, histories]))[0], histories)
    print_table([{"forecasts": gaps.size, "mean gap in predictive SDs": gaps.mean(), "largest": gaps.max()}])

    result = score(fitted, simulate(rng, 1000), history_until=2)
    pit = result.tables["scores"]["pit"]
    # A negative swab has no value above the limit to miss, so the PIT shows the other tail.
    tails = {"PIT below 2.5%": (pit < 0.025).mean(), "PIT above 97.5%": (pit > 0.975).mean()}
    print_table([{name: result.statistics[name] for name in ("visits", "coverage", "crps", "mae")} | tails])


if __name__ == "__main__":
    main()
