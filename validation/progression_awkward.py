"""Fit awkward studies with default settings. Each must find the truth, or say why it cannot."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from benchmarks.report import print_table
from stanward_core.errors import InputError
from stanward_core.families.progression.family import FAMILY
from stanward_core.families.progression.schema import ProgressionModel
from stanward_core.families.progression.simulate import Truth, simulate_trial
from stanward_core.family import StudyData
from stanward_core.options import Sampler
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan

YEAR = 365.25
PLAIN = Truth(limb=0, limb_slope=0, log_onset=0, log_onset_slope=0)
COLUMNS = {"patient": "patient", "time": "day", "outcome": "alsfrs_r"}
DAY, SCORE = pl.col("day"), pl.col("alsfrs_r")


@dataclass(frozen=True)
class Awkward:
    rows: pl.DataFrame
    truth: dict[str, float]
    model: dict = field(default_factory=dict)


def study(patients=100, *, seed, time=DAY, per_year=YEAR, unit=1.0, keep=True, model=None, **changed):
    truth = replace(PLAIN, **changed)
    rows = simulate_trial(patients, seed, truth, scored=False).filter(keep)
    values = {
        "time": truth.slope / per_year,
        "slope_sd": truth.slope_sd / per_year,
        "drift": truth.drift / np.sqrt(per_year),
        "sigma": truth.sigma,
    }
    rows = rows.with_columns(day=time, alsfrs_r=SCORE * unit)
    # A true 0 lies on the edge of its range, where no interval can hold it.
    return Awkward(rows, {name: value * unit for name, value in values.items() if value}, model or {})


def studies(seed):
    visit = pl.int_range(pl.len()).over("patient")
    ceiling = study(seed=seed, intercept=50, model={"bounds": [None, 48]})
    plain = study(seed=seed)
    return {
        "8 patients": study(8, seed=seed),
        "8 patients, no drift": study(8, seed=seed, drift=0, model={"serial": "none"}),
        "two visits each": study(seed=seed, keep=visit < 2),
        "half with one visit": study(seed=seed, keep=(visit == 0) | (pl.col("patient") < "P00050")),
        "no variation in slope": study(seed=seed, slope_sd=0),
        "no variation in slope, no drift": study(seed=seed, slope_sd=0, drift=0),
        "no variation in level": study(seed=seed, level_sd=0),
        "level and slope perfectly correlated": study(seed=seed, correlation=1),
        "drift but no noise": study(seed=seed, sigma=0),
        "almost no noise": study(seed=seed, sigma=1e-3, drift=0),
        "no noise": study(seed=seed, sigma=0, drift=0),
        "every row twice": Awkward(pl.concat([plain.rows] * 2), plain.truth),
        "many scores at the ceiling": Awkward(
            ceiling.rows.with_columns(SCORE.clip(None, 48)), {}, ceiling.model
        ),
        "all scores at the ceiling": Awkward(plain.rows.with_columns(alsfrs_r=48), {}, ceiling.model),
        "outcomes near 1e-6": study(seed=seed, unit=1e-6 / 35),
        "outcomes near 1e6": study(seed=seed, unit=1e6 / 35),
        "outcomes 1e6 from zero": study(seed=seed, intercept=1e6),
        "calendar years": study(seed=seed, time=2019 + DAY / YEAR, per_year=1, model={"curve": "quadratic"}),
        "negative times": study(seed=seed, time=DAY - 600),
        "times around zero": study(seed=seed, time=DAY - 200),
        "seconds": study(seed=seed, time=DAY * 86400, per_year=YEAR * 86400),
    }


def outcome(awkward, engine, seed):
    """`worst` is the largest distance from the truth, in posterior SDs."""
    model = ProgressionModel(columns=COLUMNS, **awkward.model)
    try:
        fit, result = FAMILY.fit(model, StudyData(table_from_frame(awkward.rows)), Sampler(seed=seed), engine)
    except InputError as error:
        return {"result": "refused", "says": error.detail}
    distances = [
        abs(fit.population[name].mean() - value) / fit.population[name].std()
        for name, value in awkward.truth.items()
    ]
    return {
        "result": "converged" if fit.diagnostics.converged else "not converged",
        "attempts": fit.diagnostics.attempts,
        "worst": float(max(distances)) if distances else None,
        "says": " ".join(fit.diagnostics.warnings + result.warnings),
    }


def main(seed=1):
    engine = CmdStan()
    rows = [{"study": name, **outcome(awkward, engine, seed)} for name, awkward in studies(seed).items()]
    print_table(rows)
    if any(row["result"] == "not converged" or (row.get("worst") or 0) > 3.5 for row in rows):
        raise SystemExit("A study did not reach its truth.")


if __name__ == "__main__":
    main()
