"""Shorthand for requests, and the model written out densely, with no code of the family's."""

import numpy as np
import polars as pl

from stanward_core import operations
from stanward_core.families.progression.family import FAMILY
from stanward_core.families.progression.simulate import example
from stanward_core.family import StudyData
from stanward_core.requests import EvaluationRequest, FitRequest, PredictionRequest
from stanward_core.tables import table_from_frame, table_from_rows

MODEL = example().model
PLAIN = {"family": "progression", "columns": MODEL["columns"]}
QUICK = PLAIN | {"serial": "none"}
GIVEN = {"dataset": "given"}
LIMB = {"onset_site": "limb", "onset_days": 400}


def study(rows):
    return StudyData(table_from_frame(rows) if isinstance(rows, pl.DataFrame) else table_from_rows(rows))


def check(rows, model, **sampler):
    operations.check_fit(FitRequest(data=GIVEN, model=model, sampler=sampler), study(rows))


def fit(engine, rows, model, **sampler):
    request = FitRequest(data=GIVEN, model=model, sampler={"seed": 1} | sampler)
    operations.check_fit(request, study(rows))
    return operations.run_fit(request, study(rows), engine)


def predict(fitted, rows, **options):
    request = PredictionRequest(data=GIVEN, **options)
    return operations.run_prediction(fitted, request, study(rows))


def forecasts(fitted, rows, **options):
    return predict(fitted, rows, **options).tables["predictions"]


def score(fitted, rows, **options):
    FAMILY.check_score(fitted, study(rows), request := EvaluationRequest(data=GIVEN, **options))
    return FAMILY.score(fitted, study(rows), request)


def history(patient, *visits, **covariates):
    rows = [{"day": day, "alsfrs_r": value} for day, value in visits] or [{}]
    return [{"patient": patient} | row | LIMB | covariates for row in rows]


def dense_mean(values, day, limb, onset_days):
    level = values["onset_site[limb]"] * limb + values["onset_days"] * np.log(onset_days)
    slope = values["onset_site[limb]:time"] * limb + values["onset_days:time"] * np.log(onset_days)
    return values["intercept"] + level + (values["time"] + slope) * day


def dense_covariance(values, day, curve=()):
    """Of one patient's measurements. `curve` has each further patient effect's column times its SD."""
    level, slope = np.full(len(day), values["level_sd"]), values["slope_sd"] * day
    cross = values.get("correlation", 0) * np.outer(level, slope)
    effects = sum(np.outer(each, each) for each in (level, slope, *curve)) + cross + cross.T
    drift = values.get("drift", 0) ** 2 * np.minimum.outer(day, day)
    return effects + drift + values["sigma"] ** 2 * np.eye(len(day))


def dense_conditional(mean, covariance, observed):
    """The mean and SD of the later entries, given the first ones."""
    seen = len(observed)
    gain = np.linalg.solve(covariance[:seen, :seen], covariance[:seen, seen:]).T
    variance = np.diag(covariance[seen:, seen:] - gain @ covariance[:seen, seen:])
    return mean[seen:] + gain @ (observed - mean[:seen]), np.sqrt(variance)


def each_draw(draws):
    return [dict(zip(draws, values, strict=True)) for values in zip(*draws.values(), strict=True)]
