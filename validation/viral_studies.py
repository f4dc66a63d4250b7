"""Fit and use viral kinetics models without a service, for the studies, benchmarks and tests."""

import polars as pl

from stanward_core import operations
from stanward_core.families.viral_kinetics.simulate import simulate
from stanward_core.family import StudyData
from stanward_core.requests import EvaluationRequest, FitRequest, PredictionRequest
from stanward_core.tables import table_from_frame, table_from_rows
from stanward_workers.cmdstan import CmdStan

MODEL = {
    "family": "viral_kinetics",
    "columns": {"patient": "person", "time": "day", "outcome": "ct"},
    "lod": 40,
}
SOURCE = {"dataset": "given"}


def study(rows):
    return StudyData(table_from_frame(rows) if isinstance(rows, pl.DataFrame) else table_from_rows(rows))


def fit(rows, sampler=None, engine=None, **model):
    request = FitRequest(data=SOURCE, model=MODEL | model, sampler={"seed": 1} | (sampler or {}))
    return operations.run_fit(request, study(rows), engine or CmdStan(cores=1))


def predict(fitted, rows, **options):
    return operations.run_prediction(fitted, PredictionRequest(data=SOURCE, **options), study(rows))


def score(fitted, rows, **options):
    return operations.run_evaluation(
        fitted, EvaluationRequest(data=SOURCE, **options), study(rows), CmdStan()
    )


def infected(rng, people, *arguments, prefix="P", **options):
    """A simulated cohort in which everyone has a positive swab, as in a real study."""
    rows = simulate(rng, 3 * people + 10, *arguments, **options).filter(
        pl.col("ct").min().over("person") < 40
    )
    rows = rows.filter(pl.col("person").rle_id() < people)
    return rows.with_columns(pl.col("person").str.replace("P", prefix))


def by_name(result):
    return {row["name"]: row for row in result.tables["parameters"].iter_rows(named=True)}


def missed(result, truth):
    """The true values that lie outside their intervals."""
    rows = by_name(result)
    return [name for name, value in truth.items() if not rows[name]["lower"] <= value <= rows[name]["upper"]]
