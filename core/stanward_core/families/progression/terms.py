"""The model's columns and parameters: their names, their order and their units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.schema import ProgressionDesign, ProgressionModel
from stanward_core.tables import name_key


@dataclass(frozen=True)
class Parameters:
    """Draws in the user's units, along each array's last axis."""

    coefficients: Floats
    effect_sds: Floats
    correlation: Floats
    drift: Floats
    sigma: Floats

    def __len__(self) -> int:
        return len(self.sigma)


class Terms:
    """The columns are 1, time, the curve's terms, covariates on level, and covariates on slope.

    Covariates are centred. The first `n_effects` columns also have a coefficient for each patient.
    """

    def __init__(self, model: ProgressionModel, design: ProgressionDesign) -> None:
        self.model, self.design = model, design
        curve, covariates = model.curve, design.covariates.terms
        self.drifts = model.serial == "brownian"
        self.n_curve = 2 + curve.size
        self.n_effects = self.n_curve if curve.patient_effects else 2

        asked = {name_key(covariate.column): covariate for covariate in model.covariates}
        self.options = {term.column: asked[name_key(term.column)] for term in covariates}
        self.on_level = [k for k, term in enumerate(covariates) if "level" in self.options[term.column].on]
        self.on_slope = [k for k, term in enumerate(covariates) if "slope" in self.options[term.column].on]
        self.covariates = [covariates[k] for k in self.on_level + self.on_slope]
        """The covariate term of each column after the curve's."""
        self._centres = np.array([term.centre for term in covariates])

        numbers = range(1, curve.size + 1)
        quadratic = curve.type == "quadratic"
        self.coefficients = [
            "centred_intercept" if self.on_level else "intercept",
            "centred_time" if self.on_slope else "time",
            *(["time^2"] if quadratic else (f"{curve.type}[{k}]" for k in numbers)),
            *(covariates[k].name for k in self.on_level),
            *(f"{covariates[k].name}:time" for k in self.on_slope),
        ]
        curve_sds = ["quadratic_sd"] if quadratic else [f"{curve.type}_sd[{k}]" for k in numbers]
        self.effect_sds = ["level_sd", "slope_sd", *curve_sds][: self.n_effects]
        self.sds = [*self.effect_sds, *["drift"] * self.drifts, "sigma"]
        self.names = [*self.coefficients, *self.sds, *["correlation"] * model.correlated]
        """The parameters that are sampled, and that go on a card."""

    def columns(self, rows: Cohort) -> Floats:
        """The design matrix, with the columns along a new last axis."""
        elapsed = rows.time[..., None] - self.design.reference_time
        centred = rows.covariates - self._centres
        parts = [np.ones_like(elapsed), elapsed, self._curve(rows)]
        return np.concatenate(
            [*parts, centred[..., self.on_level], centred[..., self.on_slope] * elapsed], -1
        )

    def _curve(self, rows: Cohort) -> Floats:
        time, curve = rows.time[..., None], self.model.curve
        if curve.type == "cosine":
            start, end = rows.window[..., :1], rows.window[..., 1:]
            # The cosines are flat at the window's ends, so holding them there makes no kink.
            return np.cos(np.pi * np.arange(1, curve.size + 1) * ((time - start) / (end - start)).clip(0, 1))
        if curve.type == "spline":
            return _bends(time, np.array(self.design.knots))
        return ((time - self.design.reference_time) ** 2)[..., : curve.size]

    def typical(self, time: Floats) -> Cohort:
        """Rows to forecast for one patient at the covariates' centre, in the cohort's window."""
        window = self.design.knots if self.model.curve.type == "cosine" else []
        covariates, windows = (np.tile(row, (len(time), 1)) for row in (self._centres, window))
        return Cohort(1, np.zeros(len(time), dtype=np.int64), time, time * np.nan, covariates, windows)

    def drift_covariance(self, first: Floats, second: Floats) -> Floats:
        """Of standard Brownian motion. Before its origin it runs backwards, so that any time is valid."""
        first, second = first - self.design.drift_origin, second - self.design.drift_origin
        return (np.abs(first) + np.abs(second) - np.abs(first - second)) / 2

    def column_scales(self) -> Floats:
        """A typical size for each column."""
        time, curve = self.design.time_scale, self.model.curve
        covariates = np.array([term.scale for term in self.covariates])
        covariates[len(self.on_level) :] *= time
        bend = {"quadratic": time**2, "spline": time}.get(curve.type, 1.0)
        return np.concatenate([[1, time], np.full(curve.size, bend), covariates])

    def units(self) -> tuple[Floats, Floats]:
        """For each of `names`, the scale and shift that turn its standard value into the user's units."""
        outcome = self.design.outcome_scale
        columns = outcome / self.column_scales()
        drift = [outcome / np.sqrt(self.design.time_scale)] * self.drifts
        scale = np.r_[columns, columns[: self.n_effects], drift, outcome, [1.0] * self.model.correlated]
        return scale, np.r_[self.design.outcome_centre, np.zeros(len(scale) - 1)]

    def lines(self, covariates: Floats) -> Floats:
        """(patient, 2, column): rows that turn the coefficients into each patient's mean level and slope."""
        centred = covariates - self._centres
        rows = np.tile(np.eye(2, len(self.coefficients)), (len(covariates), 1, 1))
        first_on_slope = self.n_curve + len(self.on_level)
        rows[:, 0, self.n_curve : first_on_slope] = centred[:, self.on_level]
        rows[:, 1, first_on_slope:] = centred[:, self.on_slope]
        return rows

    def at_zero(self) -> Floats:
        """The rows that give `intercept` and `time`, where every covariate is 0."""
        return self.lines(np.zeros((1, len(self._centres))))[0]

    def population(self, sampled: Mapping[str, Floats]) -> dict[str, Floats]:
        """All parameters in the order that users see them, from those in `names`."""
        coefficients = np.stack([sampled[name] for name in self.coefficients])
        intercept, time = np.tensordot(self.at_zero(), coefficients, 1)
        order = [*self.coefficients[2:], "level_sd", "slope_sd", *["correlation"] * self.model.correlated]
        order += [*self.sds[2:], *self.coefficients[:2]]
        return {"intercept": intercept, "time": time} | {name: sampled[name] for name in order}

    def parameters(self, draws: Mapping[str, Floats]) -> Parameters:
        none = np.zeros_like(draws["sigma"])
        return Parameters(
            coefficients=np.stack([draws[name] for name in self.coefficients]),
            effect_sds=np.stack([draws[name] for name in self.effect_sds]),
            correlation=draws["correlation"] if self.model.correlated else none,
            drift=draws["drift"] if self.drifts else none,
            sigma=draws["sigma"],
        )


def _bends(time: Floats, knots: Floats) -> Floats:
    """A natural cubic spline whose coefficients are the changes of slope around the inner knots."""
    before, at, after = knots[:-2], knots[1:-1], knots[2:]
    inside = np.minimum(time, after)

    def cube(knot: Floats) -> Floats:
        return np.maximum(inside - knot, 0) ** 3

    bend = cube(before) / ((at - before) * (after - before)) - cube(at) / ((at - before) * (after - at))
    return bend / 3 + time - inside
