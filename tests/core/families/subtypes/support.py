"""Short ways to use a fit, and the likelihood written plainly."""

import numpy as np
import polars as pl

from stanward_core import operations
from stanward_core.family import StudyData
from stanward_core.requests import EvaluationRequest, PredictionRequest
from stanward_core.tables import table_from_frame

INLINE = {"dataset": "inline"}


def predict(fit, rows, **options):
    request, data = PredictionRequest(data=INLINE, **options), StudyData(table_from_frame(pl.DataFrame(rows)))
    return operations.run_prediction(fit, request, data)


def evaluate(fit, engine, rows=None):
    data = None if rows is None else StudyData(table_from_frame(rows))
    request = EvaluationRequest(data=None if rows is None else INLINE)
    operations.check_evaluation(fit, request, data)
    return operations.run_evaluation(fit, request, data, engine)


def chances(table):
    return table.select("^probability_.*$").to_numpy()


def plain_joint(answers, shares, present):
    """(patient, class) for binary answers, NaN where missing."""
    each = np.where(answers[:, None] == 1, present, np.where(answers[:, None] == 0, 1 - present, 1))
    return shares * each.prod(axis=2)
