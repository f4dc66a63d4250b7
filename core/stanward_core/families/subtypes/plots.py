"""The figures of a fit and of a prediction."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from stanward_core.families.subtypes.schema import SubtypesDesign, SubtypesModel
from stanward_core.family import PlotSource
from stanward_core.plots import style

Job = PlotSource[SubtypesModel, SubtypesDesign]
_MOST_ANSWERS = 60
_MOST_NAMED_PATIENTS = 25
_MOST_SLICES = 400
_MARKERS = "osD^v"
_HATCHES = ("", "//", "..")


def profiles(job: Job) -> Figure:
    items, names, note = _shown(job, job.table("items"))
    classes = _class_names(job)
    height = 1.6 + len(names) * max(0.3, 0.11 * len(classes))
    figure, [[axes]] = style.figure(size=(style.WIDTH, min(30, max(3.2, height))))
    for number, name in enumerate(classes):
        rows = items.filter(pl.col("class") == number + 1)
        y = np.arange(len(names)) + 0.7 * ((number + 0.5) / len(classes) - 0.5)
        colour = style.COLOURS[number % len(style.COLOURS)]
        axes.hlines(y, rows["lower"], rows["upper"], color=colour, linewidth=1.5)
        marker = _MARKERS[number % len(_MARKERS)]
        axes.plot(rows["probability"], y, marker, color=colour, markersize=5, label=name, clip_on=False)
    axes.set_yticks(range(len(names)), [style.shorten(name) for name in names])
    for row in range(0, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=style.MUTED, alpha=0.08, linewidth=0)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.set(
        xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), xlabel="Probability within the class, with its interval"
    )
    figure.suptitle(f"What marks each class{note}")
    style.legend(figure)
    return figure


def heatmaps(job: Job) -> Figure:
    items, names, note = _shown(job, job.table("items"))
    studies = {"This study": items}
    if job.fit.model.source or job.fit.model.prior_card:
        keys = ["class", "item", "category"]
        disputed = job.table("conflicts").select(*keys, "conflict")
        studies = {
            "Source study": items.select(keys).join(job.table("source"), keys, "left", maintain_order="left"),
            "This study, after borrowing": items.join(disputed, keys, "left", maintain_order="left"),
        }
    classes = job.fit.design.classes
    figure, [panels] = style.figure(
        1, len(studies), (style.WIDTH, 1.8 + 0.32 * max(5, len(names))), sharey=True
    )
    for axes, (title, table) in zip(panels, studies.items(), strict=True):
        grid = table["probability"].to_numpy().reshape(classes, -1).T
        image = axes.imshow(grid, vmin=0, vmax=1, aspect="auto")
        marks = table.get_column("conflict", default=pl.repeat(False, table.height, eager=True))
        for (row, column), value in np.ndenumerate(grid):
            if not np.isnan(value) and classes * len(studies) <= 14:
                text = f"{value:.2f}{' *' if marks[column * len(names) + row] else ''}"
                axes.text(
                    column, row, text, ha="center", va="center", color="white" if value < 0.55 else "black"
                )
        axes.set_xticks(range(classes), [str(number + 1) for number in range(classes)])
        axes.set(title=title, xlabel="Class (* conflicts with the source)" if marks.any() else "Class")
        axes.grid(False)
    panels[0].set_yticks(range(len(names)), [style.shorten(name) for name in names])
    figure.colorbar(image, ax=panels, label="Probability within the class", aspect=30)
    figure.suptitle(f"Item probabilities by class{note}")
    return figure


def membership(job: Job) -> Figure:
    return _membership(job, job.table("patients"))


def new_membership(job: Job) -> Figure:
    return _membership(job, job.table("predictions"))


def selection(job: Job) -> Figure:
    table = job.table("selection")
    figure, [[axes]] = style.figure()
    axes.plot(table["classes"], table["bic"], "o-", label="BIC")
    axes.plot(table["classes"], table["aic"], "s--", label="AIC")
    chosen = table.filter("chosen")
    axes.plot(
        chosen["classes"],
        chosen["bic"],
        "o",
        color=style.INK,
        markersize=14,
        fillstyle="none",
        label="Chosen",
    )
    axes.set(xlabel="Classes", ylabel="Criterion (lower is better)", xticks=table["classes"].to_list())
    figure.suptitle("Choosing the number of classes")
    style.legend(figure)
    return figure


def _membership(job: Job, table: pl.DataFrame) -> Figure:
    """A bar for each of a few patients, or a slice for each of many."""
    total, chances = table.height, pl.col("^probability_.*$")
    if job.patients:
        asked = style.pick_patients(table["patient"].to_list(), job.patients, _MOST_NAMED_PATIENTS)
        table = table.filter(pl.col("patient").is_in(asked))
    named = table.height <= _MOST_NAMED_PATIENTS
    if not named:
        table = table.sort("class", -pl.max_horizontal(chances))
        table = table[np.linspace(0, total - 1, min(total, _MOST_SLICES)).astype(int)]
    figure, [[axes]] = style.figure(size=(style.WIDTH, 1.7 + 0.32 * table.height) if named else None)
    below, edges = np.zeros(table.height), np.linspace(0, total, table.height + 1)
    for number, chance in enumerate(table.select(chances).to_numpy().T):
        turn, colour = divmod(number, len(style.COLOURS))
        look = {"facecolor": style.COLOURS[colour], "hatch": _HATCHES[turn], "label": f"Class {number + 1}"}
        if named:
            bars = axes.barh(range(table.height), chance, left=below, edgecolor="white", **look)
            axes.bar_label(
                bars, [f"{p:.0%}" if p >= 0.06 else "" for p in chance], label_type="center", color="white"
            )
        else:
            axes.stairs(below + chance, edges, baseline=below, fill=True, **look)
        below = below + chance
    if named:
        axes.set_yticks(range(table.height), [style.shorten(id) for id in table["patient"]])
        axes.set(xlim=(0, 1), ylim=(table.height - 0.5, -0.5), xlabel="Probability", ylabel="Patient")
    else:
        axes.set(xlim=(0, total), ylim=(0, 1), xlabel="Patients, by likeliest class", ylabel="Probability")
    axes.grid(False)
    figure.suptitle("Class membership")
    style.legend(figure, 6)
    return figure


def _shown(job: Job, items: pl.DataFrame) -> tuple[pl.DataFrame, list[str], str]:
    """The rows to draw, a label for each answer, and a note for the title if some are left out."""
    answer = ("item", "category")
    # The first of two categories only mirrors the second.
    items = items.filter(
        (pl.len().over("class", "item") > 2) | ~pl.struct("class", "item").is_first_distinct()
    )
    total = items.height // job.fit.design.classes
    spread = (pl.col("probability").max() - pl.col("probability").min()).over(answer)
    items = items.with_columns(spread=spread).filter(
        pl.col("spread").rank("ordinal", descending=True).over("class") <= _MOST_ANSWERS
    )
    names = [
        f"{item}: {category}" for item, category in items.filter(pl.col("class") == 1).select(answer).rows()
    ]
    return items, names, f" (the {len(names)} answers that differ most)" if len(names) < total else ""


def _class_names(job: Job) -> list[str]:
    return [
        f"Class {number} ({share:.0%})"
        for number, share in job.table("classes").select("class", "share").rows()
    ]
