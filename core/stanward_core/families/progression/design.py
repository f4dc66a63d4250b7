"""Learn the rounded origins, scales and knots that put any study in standard units."""

import math

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.covariates import CovariateDesign
from stanward_core.errors import InputError
from stanward_core.families.progression.schema import Curve, ProgressionDesign, ProgressionModel
from stanward_core.rounding import coarse, significant


def learn_design(
    model: ProgressionModel, patient: Ints, time: Floats, outcome: Floats, covariates: CovariateDesign
) -> ProgressionDesign:
    first, last = time.min(), time.max()
    span = last - first or abs(last) or 1.0
    digits = -math.floor(math.log10(span / 10) + 1e-9)
    step = 10.0**-digits
    earliest = round(math.floor(first / step + 1e-6) * step, digits)
    end = round(max(math.ceil(last / step - 1e-6) * step, earliest + step), digits)
    is_far = first > span or last < -span
    reference = earliest if is_far else 0.0
    origin = earliest if is_far or first < 0 else 0.0
    gaps = np.diff(time)[(np.diff(patient) == 0) & (np.diff(time) > 0)]
    spread = outcome.std()
    return ProgressionDesign(
        covariates=covariates,
        reference_time=reference,
        drift_origin=origin,
        end=end,
        time_scale=significant(np.sqrt(np.mean((time - reference) ** 2))) or span,
        visit_gap=significant(gaps.mean() if len(gaps) else span, 1),
        outcome_centre=coarse(outcome.mean(), spread),
        outcome_scale=significant(spread) or 1.0,
        knots=_knots(model.curve, time, earliest, end, digits),
    )


def _knots(curve: Curve, time: Floats, earliest: float, end: float, digits: int) -> list[float]:
    if curve.type == "cosine":
        start = curve.start if isinstance(curve.start, float) else earliest
        stop = curve.end if isinstance(curve.end, float) else end
        if stop <= start:
            raise InputError("The cosines' window must end after it starts.", pointer="/model/curve")
        return [start, stop]
    if curve.type != "spline" or curve.knots:
        return curve.knots or []
    # Where a crowded baseline would take several knots, each distinct time counts once.
    for times in (time, np.unique(time)):
        inner = np.quantile(times, np.arange(1, curve.size + 1) / (curve.size + 1)).round(digits)
        knots = [earliest, *inner.tolist(), end]
        if knots == sorted(set(knots)):
            return knots
    raise InputError(
        "The visits' times are too crowded to place the spline's knots. Ask for fewer terms, or give knots.",
        pointer="/model/curve",
    )
