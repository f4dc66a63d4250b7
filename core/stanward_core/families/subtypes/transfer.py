"""A source study as a prior on the item probabilities. The classes' shares are always the study's own."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.linalg import block_diag
from scipy.special import digamma, polygamma

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.cards.borrowing import Borrowing
from stanward_core.families.subtypes.mixture import TINY, Mixture
from stanward_core.families.subtypes.parameters import probability_names
from stanward_core.families.subtypes.patterns import Layout
from stanward_core.families.subtypes.schema import SubtypesDesign
from stanward_core.families.subtypes.source import Source

# Programs report a smaller error than this only for an estimate that stuck at 0 or 1.
_SMALLEST_ERROR = 1e-4
_LARGEST_STUDY = 1e6
_UNRELATED_LOG_ODDS = 1.5


@dataclass(frozen=True)
class Transfer:
    """Arrays are (class, category), and NaN for items that the source lacks."""

    probabilities: Floats
    errors: Floats
    concentrations: Floats
    """Of Dirichlet priors that borrow in full."""
    borrowing: Borrowing
    index: Ints
    """Where `borrowing`'s log-odds lie in `Mixture.to_vectors`."""
    is_conjugate: bool
    """The prior is `concentrations`, and `borrowing` serves only to describe the source."""
    is_robust: bool

    @property
    def borrowed(self) -> Flags:
        return ~np.isnan(self.probabilities[0])


def make_transfer(source: Source, design: SubtypesDesign, robust: bool, for_mode: bool) -> Transfer:
    layout = design.layout
    matched = {
        number: source.match(item.name, item.categories)
        for number, item in enumerate(design.items)
        if source.has(item.name)
    }
    probabilities, errors = np.full((2, design.classes, layout.width), np.nan)
    for number, item in matched.items():
        probabilities[:, layout.span(number)], errors[:, layout.span(number)] = (
            item.probabilities,
            item.errors,
        )
    probabilities = layout.normalise(probabilities)
    # Half a patient in each category keeps the log-odds of a 0 finite, and as uncertain as it is.
    smoothed = probabilities * _study_sizes(probabilities, errors, layout) + 0.5

    shared = Layout(layout.sizes[list(matched)].tolist())
    index = np.flatnonzero(~np.isnan(probabilities[:, layout.free]))
    names = np.array(probability_names(design), dtype=object).reshape(design.classes, -1)[:, layout.free]
    draws = [item.draws for item in matched.values() if item.draws is not None]
    if draws:
        log_odds = shared.log_odds(np.concatenate(draws, axis=2) + TINY).reshape(len(draws[0]), -1)
        mean, covariance = log_odds.mean(axis=0), np.atleast_2d(np.cov(log_odds, rowvar=False))
    else:
        mean, covariance = _log_odds_moments([row[layout.span(item)] for row in smoothed for item in matched])
    # An unrelated study's log-odds lie about 0, so the further the source's are from it, the further off.
    widths = np.hypot(_UNRELATED_LOG_ODDS, mean / 2)
    borrowing = Borrowing.from_moments(list(names.ravel()[index]), mean, covariance, widths, robust)

    is_conjugate = not robust and (for_mode or not draws)
    concentrations = published_concentrations(probabilities, errors, layout) if is_conjugate else smoothed
    return Transfer(probabilities, errors, concentrations, borrowing, index, is_conjugate, robust)


def published_concentrations(probabilities: Floats, errors: Floats, layout: Layout) -> Floats:
    """The Beta prior whose SD is a quarter of the source's 95% interval; for more categories, a Dirichlet.

    Below 1 the density is unbounded at 0 and EM's step turns negative, so a concentration stops there.
    """
    upper, lower = ((probabilities + side * 1.96 * errors).clip(0, 1) for side in (1, -1))
    return np.maximum(probabilities * _study_sizes(probabilities, (upper - lower) / 4, layout), 1)


def conflict_table(
    transfer: Transfer, design: SubtypesDesign, draws: Mixture, labels: pl.DataFrame, level: float
) -> pl.DataFrame:
    """`labels` has the class, item and category of each probability."""
    layout = design.layout
    cells = (np.arange(design.classes)[:, None] * layout.width + layout.free).ravel()[transfer.index]
    source = transfer.probabilities.ravel()[cells]
    table = transfer.borrowing.conflicts(
        draws.to_vectors(layout)[:, transfer.index],
        np.stack([source, source]),
        draws.probabilities.reshape(len(draws), -1)[:, cells],
        level,
    )
    return table.with_columns(source_sd=pl.Series(_errors(transfer, layout).ravel()[cells])).hstack(
        labels[cells]
    )


def source_table(transfer: Transfer, design: SubtypesDesign, labels: pl.DataFrame) -> pl.DataFrame:
    table = labels.with_columns(
        probability=transfer.probabilities.ravel(), se=_errors(transfer, design.layout).ravel()
    )
    return table.filter(pl.col("probability").is_not_nan())


def _errors(transfer: Transfer, layout: Layout) -> Floats:
    """With one for the category that was left out."""
    probabilities = transfer.probabilities
    implied = probabilities * (1 - probabilities) / (_study_sizes(probabilities, transfer.errors, layout) + 1)
    other = layout.sums(np.nan_to_num(transfer.errors))[:, layout.item]
    filled = np.where(layout.sizes[layout.item] == 2, other, np.sqrt(implied))
    return np.where(np.isnan(transfer.errors), filled, transfer.errors)


def _study_sizes(probabilities: Floats, spreads: Floats, layout: Layout) -> Floats:
    """(class, category): how many patients' answers to the item would leave such spreads."""
    usable = spreads >= _SMALLEST_ERROR
    spreads = np.where(usable, spreads, 0).clip(0, 0.5)
    # An estimate of 0 has no variance of its own, so it is judged as one that lies its spread away.
    inner = np.where(usable, probabilities.clip(spreads, 1 - spreads), 0)
    variances = layout.sums(spreads**2)
    sizes = layout.sums(inner * (1 - inner)) / np.where(variances > 0, variances, np.nan) - 1
    for row in sizes:
        # An error of 0 says nothing of the study's size, but the class's other items do.
        unknown = np.isnan(row)
        row[unknown] = _LARGEST_STUDY if unknown.all() else np.median(row[~unknown])
    return sizes.clip(0, _LARGEST_STUDY)[:, layout.item]


def _log_odds_moments(dirichlets: list[Floats]) -> tuple[Floats, Floats]:
    means = [digamma(each[1:]) - digamma(each[0]) for each in dirichlets]
    covariances = [np.diag(polygamma(1, each[1:])) + polygamma(1, each[0]) for each in dirichlets]
    return np.concatenate(means), block_diag(*covariances)
