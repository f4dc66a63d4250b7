"""The shared look of figures. It imports matplotlib, so import it only to draw."""

import io
import math
import re
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from stanward_core.errors import InputError

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
INK = "#1f2933"
MUTED = "#66727f"
HEATMAP = "cividis"
WIDTH = 9.0
LABEL_CHARACTERS = 40
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

# Set once, as rc_context is not safe in the service's threads.
matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # A column named "$cost$" is no formula.
        "svg.fonttype": "none",
        "svg.hashsalt": "stanward",
        "font.size": 10,
        "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
        "text.color": INK,
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.edgecolor": "#b8c0c8",
        "axes.labelcolor": INK,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,  # Otherwise each title measures its axes' ticks, at every pass.
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "grid.color": "#eceff2",
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "xtick.labelsize": 9,
        "ytick.labelsize": 9,
        "figure.constrained_layout.w_pad": 0.1,
        "figure.constrained_layout.h_pad": 0.06,
        "figure.titlesize": 12,
        "figure.titleweight": "bold",
        "figure.labelsize": 10,
        "legend.frameon": False,
        "legend.fontsize": 9,
        "image.cmap": HEATMAP,
    }
)


def figure(
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] | None = None,
    *,
    sharex: bool = False,
    sharey: bool = False,
    **options: Any,
) -> tuple[Figure, np.ndarray]:
    """A figure and its axes, always as a 2-D array. `size` is in inches; `options` go to `subplots`."""
    drawn = Figure(figsize=size or (WIDTH, 4.8 if rows == 1 else 0.9 + 2.1 * rows), layout="constrained")
    return drawn, drawn.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False, **options)


def panels(
    count: int, *, columns: int = 4, sharex: bool = False, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in reading order, in rows of at most `columns`."""
    rows = max(1, math.ceil(count / columns))
    columns = max(1, math.ceil(count / rows))
    height = 0.9 + 2.1 * rows if rows > 1 else 4.8 if columns == 1 else 3.9
    drawn, axes = figure(rows, columns, (WIDTH, height), sharex=sharex, sharey=sharey)
    for spare in range(count, rows * columns):
        axes.flat[spare].remove()
        if spare >= columns:
            axes.flat[spare - columns].tick_params(labelbottom=True)
    return drawn, list(axes.flat[:count])


def band(
    axes: Axes,
    x: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    colour: str = COLOURS[0],
    alpha: float = 0.2,
    **options: Any,
) -> None:
    axes.fill_between(x, lower, upper, **{"color": colour, "alpha": alpha, "linewidth": 0, **options})


def legend(drawn: Figure, columns: int = 4) -> None:
    """One legend under the figure for the labelled marks of all its panels."""
    marks: dict[str, Artist] = {}
    for axes in drawn.axes:
        handles, labels = axes.get_legend_handles_labels()
        marks.update(zip(labels, handles, strict=True))
    if marks:
        drawn.legend(list(marks.values()), list(marks), loc="outside lower center", ncols=columns)


def shorten(text: str, most: int = LABEL_CHARACTERS) -> str:
    """A user's name for something, on one line and short enough to leave room for the plot."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def pick_patients(ids: Sequence[str], asked: Sequence[str], most: int = 12) -> list[str]:
    """The patients asked for, or else up to `most` spread evenly over `ids`."""
    if not asked:
        return [ids[index] for index in np.linspace(0, len(ids) - 1, min(most, len(ids))).astype(int)]
    chosen = list(dict.fromkeys(asked))
    held = set(ids)
    for place, patient in enumerate(chosen, start=1):
        if patient not in held:
            raise InputError(f"Of the patients asked for, number {place} is not in this job.")
    return chosen


def render(drawn: Figure, format: str) -> bytes:
    """The figure as "svg" or "png"."""
    content = io.BytesIO()
    # The warning quotes the user's text into the log. An SVG is drawn with the reader's fonts in any case.
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    # savefig would draw the whole figure once more, only to lay it out.
    if layout := drawn.get_layout_engine():
        layout.execute(drawn)
        drawn.set_layout_engine(None)
    drawn.savefig(content, format=format, dpi=130, metadata={"Date": None} if format == "svg" else None)
    if format == "svg":
        return NOT_XML.sub("\ufffd", content.getvalue().decode()).encode()
    return content.getvalue()


def stamp(drawn: Figure, warning: str) -> None:
    """Write a warning across the figure, so that it stays with any copy."""
    drawn.text(
        0.5,
        0.5,
        warning,
        color=COLOURS[1],
        size=40,
        weight="bold",
        alpha=0.4,
        rotation=15,
        ha="center",
        va="center",
    )
