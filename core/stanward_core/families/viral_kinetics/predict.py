"""Forecasts for people with none, one or many swabs, from the stored draws."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtr

from stanward_core import limits
from stanward_core.arrays import Flags, Floats
from stanward_core.errors import InputError, LimitError
from stanward_core.families.viral_kinetics.curves import LOG_ROOT_2PI, Swabs
from stanward_core.families.viral_kinetics.history import Histories, Outlook, forecast_warnings
from stanward_core.families.viral_kinetics.people import Columns, by_patient, describe, fitted_curve, interval
from stanward_core.families.viral_kinetics.reading import read_swabs
from stanward_core.families.viral_kinetics.stored import Stored
from stanward_core.family import StudyData
from stanward_core.options import PredictionOptions
from stanward_core.results import Change, Result
from stanward_core.visits.fitted import read_for_fit

DEFAULT_TIMES = np.arange(29.0)
_FARTHEST_DAY = 1e6


@dataclass(frozen=True)
class Forecast:
    """A request that has been read and checked."""

    histories: Histories
    options: PredictionOptions

    @classmethod
    def read(cls, stored: Stored, data: StudyData, options: PredictionOptions) -> "Forecast":
        visits = read_for_fit(stored.fit, data.table, options)
        reading = read_swabs(visits, stored.fit.model, forecasts=True).without_copies(by_patient=True)
        if not reading.visits.ids:
            raise InputError("No row is left that names a person to forecast.", pointer="/data")
        if any(abs(time) > _FARTHEST_DAY for time in options.times):
            raise InputError("Times must be days since each person's day 0.", pointer="/times")
        if not all(0 < threshold <= stored.layout.lod for threshold in options.thresholds):
            raise InputError(
                f"A threshold must be a Ct up to the limit of detection, {stored.layout.lod:g}.",
                pointer="/thresholds",
            )
        if options.direction == "below":
            raise InputError(
                "A Ct passes a threshold by climbing back above it. For the chance of a swab under it, read "
                "probability_below.",
                pointer="/direction",
            )
        forecast = cls(Histories.of(stored, reading, reading.swabbed, data, options.known), options)
        if forecast.rows > limits.FORECAST_ROWS:
            raise LimitError(f"A prediction gives at most {limits.FORECAST_ROWS:,} rows.", pointer="/times")
        forecast.covariates  # noqa: B018 (Reading them is their check.)
        return forecast

    @cached_property
    def asked(self) -> Flags:
        return ~self.histories.is_history & ~np.isnan(self.histories.reading.visits.time)

    @cached_property
    def times(self) -> Floats:
        """The request's, or else the default for whoever has no row to forecast."""
        everyone_asks = self.histories.reading.count(self.asked).all()
        return np.unique(self.options.times) if self.options.times or everyone_asks else DEFAULT_TIMES

    @property
    def rows(self) -> int:
        each = int(self.asked.sum()) + len(self.histories.reading.visits.ids) * len(self.times)
        return each * (1 + len(self.options.scenarios))

    @property
    def seconds(self) -> float:
        return self.histories.seconds + 2e-4 * self.rows * (1 + len(self.options.thresholds) / 3)

    @cached_property
    def covariates(self) -> list[tuple[Floats, list[Change]]]:
        """As given, and then under each scenario."""
        return [
            self.histories.covariates(self.times, scenario) for scenario in (None, *self.options.scenarios)
        ]

    def run(self) -> Result:
        reading = self.histories.reading
        ids, parts = reading.visits.ids, defaultdict(list)
        done: dict[object, dict[str, Columns]] = {}
        for person in range(len(ids)):
            targets = self._targets(person)
            key = (self.histories.key(person), *(part.tobytes() for part in targets))
            if key not in done:
                done[key] = self._tables(person, *targets)
            for name, columns in done[key].items():
                parts[name].append(columns)
        tables = {name: by_patient(ids, each) for name, each in parts.items()}
        return Result(
            tables,
            {"min_effective_draws": float(tables["patients"]["effective_draws"].to_numpy().min())},
            reading.visits.report([*reading.changes, *self.covariates[0][1]]),
            warnings=self._warnings(tables["patients"]),
            plots=["forecast"],
        )

    def _targets(self, person: int) -> tuple[Floats, Floats, Floats]:
        """The times to forecast, their limits, and each scenario's change of covariates at each."""
        reading, lod = self.histories.reading, self.histories.stored.layout.lod
        rows = np.arange(*reading.visits.starts[person : person + 2])
        rows = rows[self.asked[rows]]
        wanted = bool(self.options.times) or not len(rows)
        extra = np.flatnonzero(~np.isin(self.times, reading.visits.time[rows]) & wanted)
        time = np.concatenate([reading.visits.time[rows], self.times[extra]])
        # Where no row says otherwise, a person stays with the assay of their last swab.
        earlier = self.histories.swabs(person).limit
        by_column = isinstance(self.histories.stored.fit.model.lod, str)
        last_limit = earlier[-1] if by_column and len(earlier) else lod
        limit = np.concatenate(
            [np.nan_to_num(reading.swabs.limit[rows], nan=last_limit), np.full(len(extra), last_limit)]
        )
        rows = np.concatenate([rows, len(self.asked) + person * len(self.times) + extra])
        change = (
            np.stack([matrix[rows] for matrix, _ in self.covariates])
            - self.histories.latest_covariates[person]
        )
        order = np.argsort(time, kind="stable")
        return time[order], limit[order], change[:, order]

    def _tables(self, person: int, time: Floats, limit: Floats, change: Floats) -> dict[str, Columns]:
        options, swabs = self.options, self.histories.swabs(person)
        outlook = self.histories.outlook(person, options.seed)
        each = [self._at_rows(outlook, own) for own in change]
        forecasts = [self._forecast(own, time, limit) for own in each]
        tables = {
            "predictions": forecasts[0],
            "patients": describe(outlook.curves, swabs, options.level)
            | {"effective_draws": [float(outlook.effective)]},
            "fitted": fitted_curve(outlook.curves[::4], swabs, options.level),
            "swabs": {"time": swabs.time, "ct": swabs.ct, "limit": swabs.limit, "positive": swabs.positive},
            "crossings": _crossings(
                outlook, swabs, options.thresholds or [outlook.curves.lod], options.level
            ),
        }
        if options.thresholds:
            tables["thresholds"] = _thresholds(each[0], time, limit, options.thresholds)
        if options.scenarios:
            names = np.repeat([scenario.name for scenario in options.scenarios], len(time))
            joined = {name: np.concatenate([own[name] for own in forecasts[1:]]) for name in forecasts[0]}
            moved = joined["mean"] - np.tile(forecasts[0]["mean"], len(options.scenarios))
            tables["scenarios"] = {"scenario": names, **joined, "change": moved}
        return tables

    def _at_rows(self, outlook: Outlook, change: Floats) -> Outlook:
        """The person keeps their own effects, and takes on those of the changed covariates."""
        if not change.any():
            return outlook
        stored = self.histories.stored
        shift = stored.layout.shift(stored.population, change)[..., outlook.draw]
        return replace(outlook, curves=outlook.curves.shifted(shift))

    def _forecast(self, outlook: Outlook, time: Floats, limit: Floats) -> Columns:
        options, curves = self.options, outlook.curves
        expected = curves.expected(time[:, None])
        mean, positive = swab_moments(outlook, expected, limit)
        return {
            "time": time,
            "mean": mean,
            **interval(outlook.swabs(expected, limit[:, None], options.seed), options.level),
            "probability_positive": positive,
            "probability_past_peak": (time[:, None] > curves.peak_day).mean(axis=1),
            **interval(np.minimum(expected, curves.lod), options.level, "curve_"),
            "extrapolated": time > self.histories.stored.fit.design.follow_up,
        }

    def _warnings(self, patients: pl.DataFrame) -> list[str]:
        model, negative = (
            self.histories.stored.fit.model,
            (patients["swabs"] > 0) & (patients["positives"] == 0),
        )
        warnings = forecast_warnings(negative.to_numpy(), patients["effective_draws"].to_numpy())
        if model.empty == "negative" and self.asked.any():
            warnings.append(
                f"{self.asked.sum()} empty cells come after a person's last result, and were forecast. "
                "Write 'neg' for a negative."
            )
        if not self.histories.reading.visits.table.has(model.columns.outcome):
            warnings.append(f"The data has no column {model.columns.outcome!r}, so no swab in it was used.")
        return warnings


def swab_moments(outlook: Outlook, expected: Floats, limit: Floats) -> tuple[Floats, Floats]:
    """A future swab's mean, with a negative one at the limit, and its chance of being positive."""
    assay = outlook.assay
    z = (limit[:, None] - expected) / assay.sigma
    below, kept = ndtr(z), (1 - assay.false_negative_rate) / len(outlook.draw)
    return limit - (z * below + np.exp(-z * z / 2 - LOG_ROOT_2PI)) @ (kept * assay.sigma), below @ kept


def _thresholds(outlook: Outlook, time: Floats, limit: Floats, thresholds: list[float]) -> Columns:
    expected = outlook.curves.expected(time[:, None])
    past = [(time[:, None] >= outlook.curves.climbs_past(ct)).mean(axis=1) for ct in thresholds]
    below = [
        outlook.assay.chance_below(np.minimum(ct, limit)[:, None], expected).mean(axis=1) for ct in thresholds
    ]
    return {
        "time": np.repeat(time, len(thresholds)),
        "threshold": np.tile(thresholds, len(time)),
        "probability": np.transpose(past).ravel(),
        "probability_below": np.transpose(below).ravel(),
    }


def _crossings(outlook: Outlook, swabs: Swabs, thresholds: list[float], level: float) -> Columns:
    day = np.stack([outlook.curves.climbs_past(ct) for ct in thresholds])
    days, now = interval(day, level), swabs.time[-1] if len(swabs) else 0
    return {
        "threshold": thresholds,
        "probability_reached": [np.mean(outlook.curves.peak < ct) for ct in thresholds],
        **days,
        **{f"days_left_{name}": np.maximum(value - now, 0) for name, value in days.items()},
    }
