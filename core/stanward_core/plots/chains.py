"""Trace and rank plots, which show whether the chains agree."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import rankdata

from stanward_core.arrays import Floats
from stanward_core.family import PlotSource
from stanward_core.inference.diagnostics import mixing_table
from stanward_core.plots import style

MOST_PARAMETERS = 12
MOST_TRACED_DRAWS = 500
RANK_BINS = 20


def trace(source: PlotSource[Any, Any]) -> Figure:
    return _draw_each(source, _trace, "Traces: the chains should overlap, with no trend")


def rank(source: PlotSource[Any, Any]) -> Figure:
    return _draw_each(source, _rank, "Ranks of the draws: each chain's bars should be level")


def _draw_each(source: PlotSource[Any, Any], draw: Callable[[Axes, Floats], None], title: str) -> Figure:
    population = source.fit.population
    names = list(population)
    if len(names) > MOST_PARAMETERS:
        worst_first = mixing_table(population).sort("rhat", descending=True, maintain_order=True)
        names = worst_first["name"].head(MOST_PARAMETERS).to_list()
        title += f"\nThe {len(names)} of {len(population)} parameters with the highest R-hat"
    figure, panels = style.panels(len(names), columns=3)
    for axes, name in zip(panels, names, strict=True):
        axes.set_title(style.shorten(name, 32))
        axes.grid(False)
        axes.locator_params(nbins=4)
        draw(axes, population[name])
    figure.suptitle(title)
    style.legend(figure, columns=8)
    return figure


def _trace(axes: Axes, draws: Floats) -> None:
    shown = np.arange(0, draws.shape[1], -(-draws.shape[1] // MOST_TRACED_DRAWS))
    for chain, values in enumerate(draws, start=1):
        axes.plot(shown + 1, values[shown], linewidth=0.6, alpha=0.75, label=f"Chain {chain}")
    axes.margins(x=0)


def _rank(axes: Axes, draws: Floats) -> None:
    shares = (rankdata(draws).reshape(draws.shape) - 0.5) / draws.size
    edges = np.linspace(0, 1, RANK_BINS + 1)
    counts = np.array([np.histogram(chain, edges)[0] for chain in shares])
    scale = 0.9 / counts.max()
    floors = np.arange(len(draws))[::-1]
    for chain, (floor, heights) in enumerate(zip(floors, counts, strict=True), start=1):
        axes.stairs(floor + scale * heights, edges, baseline=floor, fill=True, label=f"Chain {chain}")
    axes.hlines(floors + scale * counts.mean(), 0, 1, color=style.INK, linewidth=0.6, linestyle="--")
    axes.set(xlim=(0, 1), yticks=[])
    axes.set_xticks([0.08, 0.92], ["lowest", "highest"])
    axes.tick_params(length=0)
    axes.spines["left"].set_visible(False)
