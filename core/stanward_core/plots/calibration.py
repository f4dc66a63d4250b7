"""Whether an evaluation's held-out outcomes fell where the forecasts said that they would."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stanward_core.family import PlotSource
from stanward_core.plots import style

PIT_BINS = 10


def calibration(source: PlotSource[Any, Any]) -> Figure:
    figure, (left, right) = style.panels(2)
    _draw_coverage(left, source.table("calibration"), source.fit.model)
    _draw_pit(right, source.table("scores"))
    figure.suptitle("Calibration on held-out visits")
    style.legend(figure)
    return figure


def _draw_coverage(axes: Axes, horizons: pl.DataFrame, model: Any) -> None:
    level, places = horizons["level"][0], np.arange(horizons.height)
    axes.axhline(level, color=style.INK, linewidth=1, linestyle="--", label="Expected")
    axes.plot(places, horizons["coverage"], "o", markersize=7, label="Observed")
    spans = horizons.select("horizon_from", "horizon_to", "visits").rows()
    axes.set_xticks(places, [f"{_span(start, end)}\nn = {visits}" for start, end, visits in spans], size=7.5)
    lowest = min(level, *horizons["coverage"])
    axes.set(xlim=(-0.6, horizons.height - 0.4), ylim=(max(-0.02, lowest - 0.15), 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_title(f"Outcomes inside their {100 * level:g}% interval")
    time = getattr(getattr(model, "columns", None), "time", "time")
    axes.set_xlabel(f"How far ahead ({style.shorten(time)})")


def _draw_pit(axes: Axes, scores: pl.DataFrame) -> None:
    counts, edges = np.histogram(scores["pit"].drop_nulls().drop_nans(), PIT_BINS, range=(0, 1))
    axes.bar(edges[:-1], counts, width=0.94 / PIT_BINS, align="edge")
    axes.axhline(counts.mean(), color=style.INK, linewidth=1, linestyle="--")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlim=(0, 1), xlabel="Percentile of the forecast", ylabel="Visits")
    axes.set_title("Where outcomes fell in their forecasts")


def _span(start: float, end: float) -> str:
    return " to ".join(dict.fromkeys(f"{float(f'{edge:.3g}'):g}" for edge in (start, end)))
