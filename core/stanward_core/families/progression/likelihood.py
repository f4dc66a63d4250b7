"""Reduce the visits to what the Stan program's likelihood needs, in standard units."""

from typing import Any

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.families.progression.cohort import Cohort, batches
from stanward_core.families.progression.conditioning import rotate
from stanward_core.families.progression.terms import Terms


def likelihood_data(terms: Terms, cohort: Cohort) -> dict[str, Any]:
    design, effects, width = terms.design, terms.n_effects, 1 + len(terms.coefficients)
    scales = terms.column_scales()
    rows, eigenvalues, counts = [np.zeros((0, width))], [np.zeros(0)], [np.zeros(0, dtype=np.int64)]
    crosses = [np.zeros((0, effects, width))]
    for patients in batches(width, cohort.counts):
        if not cohort.counts[patients[0]]:
            continue
        rotated = rotate(terms, cohort.take(cohort.rows_of(patients)))
        outcome = (rotated.outcome - design.outcome_centre * rotated.columns[..., :1]) / design.outcome_scale
        block = np.concatenate([outcome, rotated.columns / scales], axis=-1)
        counts.append(cohort.counts[patients])
        if terms.drifts:
            rows.append(block.reshape(-1, width))
            eigenvalues.append(rotated.eigenvalues.ravel() / design.time_scale)
        else:
            rows = [np.asarray(np.linalg.qr(np.vstack([*rows, block.reshape(-1, width)]), mode="r"))]
            crosses.append(block[..., 1 : 1 + effects].mT @ block)

    table, cross, visits = np.vstack(rows), np.vstack(crosses), np.concatenate(counts)
    first, second = np.tril_indices(effects)
    return {
        "n_coefficients": width - 1,
        "n_effects": effects,
        "correlated": int(terms.model.correlated),
        "drifts": int(terms.drifts),
        "n_patients": len(visits),
        "n_visits": len(cohort),
        "n_rows": len(table),
        "yX": table,
        "eigenvalue": np.concatenate(eigenvalues),
        "visits": visits if terms.drifts else [],
        "Z": table[:, 1 : 1 + effects] if terms.drifts else [],
        "ZZ": cross[:, first, 1 + second].T.reshape(-1, 1),
        "ZyX": cross.swapaxes(0, 1).reshape(-1, width),
    }


def least_squares(data: dict[str, Any]) -> tuple[Floats, Floats]:
    """Rough coefficients, and a square root of the covariance that one visit would leave them."""
    moments = data["yX"].T @ data["yX"] / max(1, data["n_visits"])
    covariance = np.linalg.inv(moments[1:, 1:] + np.eye(len(moments) - 1) / max(1, data["n_visits"]))
    return covariance @ moments[1:, 0], np.linalg.cholesky(covariance)
