"""Round what a fit learns from the table, so that a card never holds one patient's value."""

import math


def significant(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")


def coarse(value: float, spread: float) -> float:
    """Round to the largest power of ten that is at most half of `spread`."""
    if not spread > 0:
        return significant(value)
    return round(float(value), -math.floor(math.log10(spread / 2))) + 0.0
