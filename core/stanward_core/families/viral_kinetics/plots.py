"""The family's figures. It imports matplotlib, so the family imports it only to draw."""

from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanward_core import limits
from stanward_core.families.viral_kinetics.schema import Design, ViralModel
from stanward_core.family import PlotSource
from stanward_core.plots import style

Source = PlotSource[ViralModel, Design]
CURVE, NEGATIVE, FUTURE = style.COLOURS[:3]
_COLUMNS = 4


def trajectories(source: Source) -> Figure:
    return _people(source, "Each person's Ct curve", None, [])


def forecast(source: Source) -> Figure:
    thresholds = source.table("crossings")["threshold"].unique().sort()
    below_limit = thresholds.filter(thresholds < source.fit.design.lod).to_list()
    return _people(source, "Forecast of Ct", source.table("predictions"), below_limit)


def still_positive(source: Source) -> Figure:
    table = source.table("still_positive").with_columns(pl.col("median", "lower", "upper") * 100)
    figure, ((axes,),) = style.figure()
    style.band(axes, table["day"], table["lower"], table["upper"], CURVE, label=_band_label(table))
    _line(axes, table, "day", "Share still positive")
    axes.set(xlabel="Days since the person's own onset", ylabel="Still positive (%)", ylim=(0, 102))
    axes.margins(x=0)
    figure.suptitle("How long people stay positive")
    style.legend(figure)
    return figure


def _people(source: Source, title: str, predictions: pl.DataFrame | None, thresholds: list[float]) -> Figure:
    fitted, swabs = source.table("fitted"), source.table("swabs")
    ids = fitted["patient"].unique(maintain_order=True).to_list()
    shown = style.pick_patients(ids, source.patients, limits.PLOTTED_PATIENTS if source.patients else 12)
    figure, panels = style.panels(len(shown), columns=_COLUMNS, sharey=True)
    columns = source.fit.model.columns
    for patient, axes in zip(shown, panels, strict=True):
        own = pl.col("patient") == patient
        _curve(axes, fitted.filter(own))
        _swabs(axes, swabs.filter(own))
        if predictions is not None:
            _future_swabs(axes, predictions.filter(own))
        for threshold in thresholds:
            axes.axhline(threshold, color=style.COLOURS[3], linewidth=1, linestyle=":", label="Threshold")
        axes.axhline(source.fit.design.lod, color=style.MUTED, linewidth=0.8, zorder=1)
        axes.set_title(style.shorten(patient, 22))
        if (place := axes.get_subplotspec()) and place.is_first_col():
            axes.set_ylabel(f"{style.shorten(columns.outcome, 16)} (more virus ↑)")
    for axes in panels[-_COLUMNS:]:
        axes.set_xlabel("Day")
    panels[0].invert_yaxis()
    figure.suptitle(title)
    style.legend(figure)
    return figure


def _curve(axes: Axes, curve: pl.DataFrame) -> None:
    style.band(axes, curve["time"], curve["lower"], curve["upper"], CURVE, 0.15, label=_band_label(curve))
    style.band(axes, curve["time"], curve["lower_50"], curve["upper_50"], CURVE, 0.3, label="50% interval")
    _line(axes, curve, "time", "Curve")


def _band_label(table: pl.DataFrame) -> str:
    return f"{100 * table['level'][0]:g}% interval"


def _line(axes: Axes, table: pl.DataFrame, x: str, label: str) -> None:
    """Solid where swabs were taken, and dashed beyond them."""
    seen = table.filter(~pl.col("extrapolated"))
    if len(seen):
        axes.plot(seen[x], seen["median"], color=CURVE, linewidth=1.8, label=label)
    if len(seen) < len(table):
        axes.plot(table[x], table["median"], color=CURVE, linewidth=1.2, linestyle="--", label="Extrapolated")


def _swabs(axes: Axes, swabs: pl.DataFrame) -> None:
    positives, negatives = swabs.filter("positive"), swabs.filter(~pl.col("positive"))
    if len(positives):
        axes.plot(
            positives["time"], positives["ct"], "o", color=style.INK, markersize=3.5, label="Positive swab"
        )
    if len(negatives):
        axes.plot(
            negatives["time"], negatives["ct"], "x", color=NEGATIVE, markersize=5, label="Negative swab"
        )


def _future_swabs(axes: Axes, rows: pl.DataFrame) -> None:
    if len(rows):
        reach = (rows["median"] - rows["lower"]).to_numpy(), (rows["upper"] - rows["median"]).to_numpy()
        options: dict[str, Any] = {"color": FUTURE, "markersize": 3.5, "linewidth": 0.9}
        axes.errorbar(rows["time"], rows["median"], reach, fmt="s", label="A future swab", **options)
