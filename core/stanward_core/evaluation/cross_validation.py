"""An evaluation on the training data: LOO, WAIC and posterior predictive checks."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from stanward_core.evaluation.loo import Loo, leave_one_out
from stanward_core.family import Check, Pointwise
from stanward_core.inference.engine import Engine
from stanward_core.options import EvaluationOptions
from stanward_core.results import Result, Statistic, summarise


def cross_validate(
    ways: Mapping[str, Pointwise], checks: Sequence[Check], options: EvaluationOptions, engine: Engine
) -> Result:
    loos = {unit: leave_one_out(pointwise, engine, options.refit) for unit, pointwise in ways.items()}
    rows: list[dict[str, Statistic]] = [{"unit": unit, **summary(loo)} for unit, loo in loos.items()]
    tables = {"loo": pl.DataFrame(rows)} | {f"loo_{unit}s": loo.table for unit, loo in loos.items()}
    tables["checks"] = pl.DataFrame([_check_row(check, options.level) for check in checks])
    return Result(
        tables,
        statistics=rows[0] | {f"elpd_loo_{row['unit']}": row["elpd_loo"] for row in rows},
        warnings=[warning for unit, loo in loos.items() for warning in pareto_warnings(unit, loo)],
    )


def summary(loo: Loo) -> dict[str, float]:
    elpd_loo, elpd_loo_se = loo.total("elpd_loo")
    elpd_waic, elpd_waic_se = loo.total("elpd_waic")
    return {
        "elpd_loo": elpd_loo,
        "elpd_loo_se": elpd_loo_se,
        "p_loo": loo.total("p_loo")[0],
        "elpd_waic": elpd_waic,
        "waic": -2 * elpd_waic,
        "waic_se": 2 * elpd_waic_se,
        "p_waic": loo.total("p_waic")[0],
        "max_pareto_k": float(np.nanmax(loo.table["pareto_k"].to_numpy())),
        "refitted": int(loo.table["refitted"].sum()),
        "unreliable": loo.unreliable,
    }


def pareto_warnings(unit: str, loo: Loo) -> list[str]:
    if not loo.unreliable:
        return []
    return [
        f"Pareto k is above {loo.high_pareto_k:.2g} for {loo.unreliable} {unit}s that were not refitted, "
        "so LOO may be too hopeful."
    ]


def _check_row(check: Check, level: float) -> dict[str, object]:
    replicated = summarise(check.replicated, level)
    above, equal = np.mean(check.replicated > check.observed), np.mean(check.replicated == check.observed)
    return {
        "statistic": check.statistic,
        "observed": float(check.observed),
        **{column: float(replicated[column]) for column in ("median", "lower", "upper")},
        "p_value": float(above + equal / 2),
    }
