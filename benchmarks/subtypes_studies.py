"""Simulated studies and a short way to fit them, shared by the subtypes benchmarks, validation and tests."""

import numpy as np

from stanward_core import operations
from stanward_core.families.subtypes.simulate import simulate_study
from stanward_core.family import StudyData
from stanward_core.requests import FitRequest
from stanward_core.tables import table_from_frame

# Organ systems involved in three subtypes of an inflammatory syndrome. The numbers are made up.
ORGANS = ["cardiac", "respiratory", "gut", "skin", "blood", "nerves", "renal", "muscles"]
INVOLVED = np.array(
    [
        [0.35, 0.15, 0.60, 0.20, 0.30, 0.10, 0.02, 0.10],
        [0.70, 0.25, 0.85, 0.85, 0.60, 0.20, 0.08, 0.35],
        [0.95, 0.80, 0.90, 0.45, 0.90, 0.55, 0.60, 0.20],
    ]
)
SOURCE_SHARES, TARGET_SHARES = (0.5, 0.3, 0.2), (0.44, 0.39, 0.17)


def organ_study(rng, patients, shares=SOURCE_SHARES, involved=INVOLVED):
    return simulate_study(rng, patients, shares, involved, ORGANS)


def fit_frame(frame, engine, items=ORGANS, columns=None, sampler=None, **model):
    """Check and fit, as the service does. Returns the fit and its result."""
    request = FitRequest(
        data={"dataset": "inline"},
        model={"family": "subtypes", "columns": {"items": list(items), **(columns or {})}, **model},
        sampler={"seed": 1, **(sampler or {})},
    )
    data = StudyData(table_from_frame(frame))
    operations.check_fit(request, data)
    return operations.run_fit(request, data, engine)


def published(result):
    """A fit's `items` table as another study's `source`."""
    source = {"probabilities": {}, "standard_errors": {}}
    for row in result.tables["items"].iter_rows(named=True):
        for part, column in (("probabilities", "probability"), ("standard_errors", "se")):
            source[part].setdefault(row["item"], {}).setdefault(row["category"], []).append(row[column])
    return source


def of_present(result, column="probability", table="items"):
    """(class, item): a column's values for the second category of binary items."""
    return result.tables[table][column].to_numpy()[1::2].reshape(result.statistics["classes"], -1)
