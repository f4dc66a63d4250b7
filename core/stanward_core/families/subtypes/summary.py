"""The tables of classes, item probabilities and patients."""

import numpy as np
import polars as pl

from stanward_core.arrays import Floats
from stanward_core.families.subtypes.mixture import Mixture, membership
from stanward_core.families.subtypes.parameters import probability_names, share_names
from stanward_core.families.subtypes.schema import SubtypesDesign
from stanward_core.families.subtypes.study import Cohort


def probability_labels(design: SubtypesDesign) -> pl.DataFrame:
    """In the order of `probability_names`."""
    rows = [
        (number, item.name, category)
        for number in range(1, design.classes + 1)
        for item in design.items
        for category in item.categories
    ]
    return pl.DataFrame(rows, ["class", "item", "category"], orient="row")


def class_table(design: SubtypesDesign, parameters: pl.DataFrame) -> pl.DataFrame:
    shares = _estimates(parameters, share_names(design), "share")
    if design.classes == 1:
        shares = pl.DataFrame({"share": 1.0, "se": 0.0, "lower": 1.0, "upper": 1.0})
    return pl.DataFrame({"class": np.arange(1, design.classes + 1)}).hstack(shares)


def item_table(design: SubtypesDesign, parameters: pl.DataFrame) -> pl.DataFrame:
    return probability_labels(design).hstack(_estimates(parameters, probability_names(design), "probability"))


def with_mode(parameters: pl.DataFrame, mode: dict[str, Floats]) -> pl.DataFrame:
    """Intervals reach out to a mode on the boundary, which no draw does."""
    return parameters.with_columns(mode=np.concatenate(list(mode.values()))).with_columns(
        lower=pl.min_horizontal("lower", "mode"), upper=pl.max_horizontal("upper", "mode")
    )


def membership_table(mixture: Mixture, cohort: Cohort) -> pl.DataFrame:
    chances = membership(mixture, cohort.patterns)
    columns = {
        f"probability_{number}": each[cohort.pattern] for number, each in enumerate(chances.T, start=1)
    }
    return pl.DataFrame(
        {"patient": cohort.ids, "class": chances.argmax(axis=1)[cohort.pattern] + 1, **columns}
    )


def _estimates(parameters: pl.DataFrame, names: list[str], called: str) -> pl.DataFrame:
    """The mode where the fit has one, or else the posterior mean."""
    estimate = pl.col("mode" if "mode" in parameters.columns else "mean").alias(called)
    rows = parameters.filter(pl.col("name").is_in(names))
    return rows.select(estimate, pl.col("sd").alias("se"), "lower", "upper")
