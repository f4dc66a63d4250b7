"""Where pairs of items are more related than their classes explain."""

import numpy as np
import polars as pl
from scipy.special import chdtrc

from stanward_core.families.subtypes.mixture import Mixture, classify
from stanward_core.families.subtypes.patterns import MISSING, Patterns
from stanward_core.families.subtypes.schema import SubtypesDesign

_FALSE_ALARMS = 0.05
# A single patient in a cell that the model all but rules out would otherwise swamp the sum.
_SMALLEST_EXPECTED = 0.5


def residual_table(design: SubtypesDesign, estimate: Mixture, patterns: Patterns) -> pl.DataFrame:
    """Pearson's statistic on each pair's two-way table, among the patients who answered both. Worst first."""
    layout, items = design.layout, len(design.items)
    observed, members = np.zeros((layout.width, layout.width)), np.zeros((design.classes, items, items))
    for block in classify(estimate, patterns):
        counts = patterns.counts[block.patterns]
        answered = (patterns.codes[block.patterns] != MISSING).astype(float)
        observed += block.chosen.T * counts @ block.chosen
        members += answered.T * (block.membership[0] * counts)[:, None] @ answered
    expected = sum(
        both[np.ix_(layout.item, layout.item)] * np.outer(chances, chances)
        for both, chances in zip(members, estimate.probabilities[0], strict=True)
    )
    cells = (observed - expected) ** 2 / np.maximum(expected, _SMALLEST_EXPECTED)
    one, other = np.triu_indices(items, 1)
    chi_square = layout.sums(layout.sums(cells).T)[one, other]
    df = (layout.sizes[one] - 1) * (layout.sizes[other] - 1)
    p_value = chdtrc(df, chi_square)
    names = pl.Series([item.name for item in design.items])
    table = {
        "item": names[one],
        "other_item": names[other],
        "chi_square": chi_square,
        "df": df,
        "residual": chi_square / df,
        "p_value": p_value,
        "dependent": p_value * len(df) < _FALSE_ALARMS,
    }
    return pl.DataFrame(table).sort("residual", descending=True, maintain_order=True)
