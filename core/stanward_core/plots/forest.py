"""Each population parameter's median and intervals."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from stanward_core.family import PlotSource
from stanward_core.plots import style

MOST_PARAMETERS = 120
COMPARABLE_RATIO = 20


def forest(source: PlotSource[Any, Any]) -> Figure:
    draws = source.fit.draws()
    names = list(draws)[:MOST_PARAMETERS]
    quantiles = np.array([np.quantile(draws[name], [0.025, 0.25, 0.5, 0.75, 0.975]) for name in names])
    reach = np.abs(quantiles).max(axis=1)
    # An intercept of 40 beside a slope of 0.03 would flatten the slope to a dot.
    one_scale = reach.max() <= max(1, COMPARABLE_RATIO * reach.min()) and (
        quantiles.min() >= 0 or reach.max() <= COMPARABLE_RATIO * reach.min()
    )
    placed = quantiles if one_scale else quantiles / np.where(reach > 0, reach, 1)[:, None]

    figure, grid = style.figure(size=(style.WIDTH, 1.5 + 0.27 * len(names)))
    axes, rows = grid[0, 0], np.arange(len(names))
    axes.axvline(0, color=style.MUTED, linewidth=0.8)
    axes.hlines(rows, placed[:, 0], placed[:, 4], linewidth=1.3, label="95% interval")
    axes.hlines(rows, placed[:, 1], placed[:, 3], linewidth=4.5, label="50% interval")
    axes.plot(placed[:, 2], rows, "o", color=style.INK, markerfacecolor="white", markersize=5, label="Median")
    axes.set_yticks(rows, [style.shorten(name) for name in names], color=style.INK)
    axes.set_ylim(len(names) - 0.4, -0.6)
    numbers = axes.secondary_yaxis("right")
    numbers.set_ticks(rows, [_describe(*row[[2, 0, 4]]) for row in quantiles], color=style.INK)
    for side in (axes, numbers):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right"]].set_visible(False)
    if not one_scale:
        axes.set_xticks([0], ["0"])
        axes.set_xlabel("Each row has a scale of its own")
    shown = "" if len(names) == len(draws) else f" (the first {len(names)} of {len(draws)})"
    figure.suptitle(f"Population parameters{shown}")
    style.legend(figure)
    return figure


def _describe(median: float, lower: float, upper: float) -> str:
    """With as many decimals as give the interval's width two digits."""
    if upper == lower:
        return f"{median:.4g}"
    decimals = max(0, 1 - int(np.floor(np.log10(upper - lower))))
    form = f".{decimals}f" if decimals <= 6 else ".3g"
    return f"{median:{form}}  ({lower:{form}} to {upper:{form}})"
