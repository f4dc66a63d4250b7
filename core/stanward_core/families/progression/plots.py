"""Figures of trajectories and forecasts. This module imports matplotlib."""

from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanward_core.arrays import Floats
from stanward_core.errors import StanwardError
from stanward_core.families.progression.cases import training_cohort
from stanward_core.families.progression.cohort import Cohort
from stanward_core.families.progression.conditioning import condition
from stanward_core.families.progression.forecasts import forecast_draws, mixtures
from stanward_core.families.progression.schema import ProgressionDesign, ProgressionFit, ProgressionModel
from stanward_core.family import PlotSource
from stanward_core.plots import style

Source = PlotSource[ProgressionModel, ProgressionDesign]
_POINTS = 40
_MOST_LINES = 100


def trajectories(source: Source) -> Figure:
    fit, flagged = source.fit, source.table("fitted")["outlier"].to_numpy()
    ids, cohort = fit.frames["patients"]["patient"].to_list(), training_cohort(fit)
    chosen = style.pick_patients(ids, source.patients)
    figure, panels = style.panels(len(chosen), sharex=True, sharey=True)
    for axes, patient in zip(panels, chosen, strict=True):
        number = ids.index(patient)
        visits = cohort.select(np.array([number]))
        _fan(axes, fit, visits, _along(visits, visits.time[0], visits.time[-1]), noise=False)
        _visits(axes, visits)
        outlying = visits.take(flagged[cohort.starts[number] : cohort.starts[number + 1]])
        if len(outlying):
            axes.plot(
                outlying.time,
                outlying.outcome,
                "o",
                c=style.COLOURS[1],
                ms=9,
                mfc="none",
                label="Outlying visit",
            )
        axes.set_title(style.shorten(patient, 24))
    return _labelled(figure, fit, "Patients' visits and fitted trajectories")


def population(source: Source) -> Figure:
    fit = source.fit
    figure, (axes,) = style.panels(1)
    cohort = training_cohort(fit)
    for number in np.linspace(0, cohort.patients - 1, min(_MOST_LINES, cohort.patients)).astype(int):
        rows = slice(*cohort.starts[number : number + 2])
        label = None if number else "Patients"
        axes.plot(
            cohort.time[rows], cohort.outcome[rows], color=style.MUTED, alpha=0.3, linewidth=0.7, label=label
        )
    grid = forecast_draws(fit)[0].typical(np.linspace(fit.design.drift_origin, fit.design.end, _POINTS))
    _fan(axes, fit, grid.take(slice(0)), grid, noise=True)
    return _labelled(figure, fit, "Forecast for a new patient with average covariates")


def forecast(source: Source) -> Figure:
    fit, inputs = source.fit, source.table("inputs")
    chosen = style.pick_patients(inputs["patient"].unique(maintain_order=True).to_list(), source.patients)
    try:
        thresholds = source.table("crossings")["threshold"].unique().to_list()
    except (StanwardError, KeyError):  # The request named none.
        thresholds = []
    predictions = source.table("predictions").filter(pl.col("patient").is_in(chosen))
    figure, panels = style.panels(len(chosen), sharex=True, sharey=True)
    for axes, patient in zip(panels, chosen, strict=True):
        rows = _cohort(inputs.filter(pl.col("patient") == patient))
        history, asked = rows.take(~np.isnan(rows.outcome)), predictions.filter(pl.col("patient") == patient)
        start = rows.time[0] if len(history) else min(rows.time[0], fit.design.reference_time)
        end = rows.time[-1] if asked.height else max(rows.time[-1], fit.design.end)
        _fan(axes, fit, history, _along(rows, start, end), noise=True)
        _visits(axes, history)
        if 0 < asked.height <= _POINTS:
            axes.plot(
                asked["time"], asked["median"], "D", color=style.COLOURS[1], markersize=5, label="Forecast"
            )
        for threshold in thresholds:
            axes.axhline(threshold, color=style.MUTED, linestyle="--", linewidth=1, label="Threshold")
        axes.set_title(style.shorten(patient, 24))
    return _labelled(figure, fit, "Forecast of future measurements")


def _cohort(inputs: pl.DataFrame) -> Cohort:
    """One patient's rows of a prediction's table `inputs`."""

    def block(prefix: str) -> Floats:
        names = [name for name in inputs.columns if name.startswith(prefix)]
        return np.array([inputs[name].to_numpy() for name in names]).reshape(len(names), inputs.height).T

    time, observed = inputs["time"].to_numpy(), inputs["observed"].to_numpy()
    return Cohort(
        1, np.zeros(len(time), dtype=np.int64), time, observed, block("covariate:"), block("window_")
    )


def _along(rows: Cohort, start: float, end: float) -> Cohort:
    """A fine grid for one patient, with each row's covariates carried forward."""
    time = np.union1d(np.linspace(start, end, _POINTS), rows.time[:: 1 + len(rows) // 200])
    return replace(rows.take((np.searchsorted(rows.time, time, side="right") - 1).clip(0)), time=time)


def _fan(axes: Axes, fit: ProgressionFit, history: Cohort, grid: Cohort, *, noise: bool) -> None:
    ((patients, known),) = condition(*forecast_draws(fit), history)
    parts = mixtures(known, grid, patients, noise=noise)
    lowest, low, median, high, highest = np.hstack(
        [part.quantiles(0.025, 0.25, 0.5, 0.75, 0.975) for _, part in parts]
    )
    style.band(axes, grid.time, lowest, highest, alpha=0.15, label="95% interval")
    style.band(axes, grid.time, low, high, alpha=0.3, label="50% interval")
    axes.plot(grid.time, median, color=style.COLOURS[0], label="Median")


def _visits(axes: Axes, visits: Cohort) -> None:
    if len(visits):
        axes.plot(visits.time, visits.outcome, "o", color=style.INK, markersize=3.5, label="Visit")


def _labelled(figure: Figure, fit: ProgressionFit, title: str) -> Figure:
    columns, units = fit.model.columns, fit.model.units
    time_unit = units.time or ("days" if fit.design.dated else None)
    time, outcome = (
        style.shorten(f"{column} ({unit})" if unit else column)
        for column, unit in ((columns.time, time_unit), (columns.outcome, units.outcome))
    )
    for axes in figure.axes:
        if axes.xaxis.get_tick_params().get("labelbottom", True):
            axes.set_xlabel(time)
    if len(figure.axes) == 1:
        figure.axes[0].set_ylabel(outcome)
    else:
        figure.supylabel(outcome)
    figure.suptitle(title)
    style.legend(figure, columns=6)
    return figure
