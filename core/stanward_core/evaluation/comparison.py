"""Rank fits of the same rows by their LOO."""

from collections.abc import Mapping

import polars as pl

from stanward_core.errors import InputError
from stanward_core.evaluation.cross_validation import pareto_warnings, summary
from stanward_core.evaluation.loo import leave_one_out, total_with_error
from stanward_core.family import Pointwise
from stanward_core.inference.engine import Engine
from stanward_core.results import Result

Ways = Mapping[str, Pointwise]


def require_same_rows(fits: Mapping[str, Ways]) -> None:
    (first_id, first), *others = fits.items()
    for id, ways in others:
        if list(ways) != list(first) or not all(_same_units(ways[unit], first[unit]) for unit in first):
            raise InputError(
                f"Fits {first_id} and {id} were made from different rows, so they cannot be compared.",
                pointer="/fits",
            )


def compare(fits: Mapping[str, Ways], names: Mapping[str, str | None], refit: bool, engine: Engine) -> Result:
    """The table `comparison` ranks by the first unit; `comparison_by_<unit>` by each other one."""
    result = Result({})
    for unit in next(iter(fits.values())):
        loos = {id: leave_one_out(ways[unit], engine, refit) for id, ways in fits.items()}
        ranked = sorted(loos, key=lambda id: -loos[id].total("elpd_loo")[0])
        best = loos[ranked[0]]
        rows = []
        for rank, id in enumerate(ranked, start=1):
            behind = (loos[id].table["elpd_loo"] - best.table["elpd_loo"]).to_numpy()
            difference, error = total_with_error(behind, best.weights)
            head = {
                "rank": rank,
                "fit": id,
                "name": names[id],
                "elpd_diff": difference,
                "elpd_diff_se": error,
            }
            rows.append(head | summary(loos[id]))
            result.warnings += [f"Fit {id}: {warning}" for warning in pareto_warnings(unit, loos[id])]
        result.statistics = result.statistics or {"unit": unit, "best": ranked[0]}
        name = f"comparison_by_{unit}" if result.tables else "comparison"
        result.tables[name] = pl.DataFrame(rows, schema_overrides={"name": pl.String})
    return result


def _same_units(one: Pointwise, other: Pointwise) -> bool:
    weights = [None if each.weights is None else each.weights.tolist() for each in (one, other)]
    return one.units.equals(other.units) and weights[0] == weights[1]
