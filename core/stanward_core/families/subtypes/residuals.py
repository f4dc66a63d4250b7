"""Where pairs of items are more related than their classes explain.

Each pair gets the score test for an association within classes. The fitted parameters absorb part of every
pair's table, often most of it, so the variance is of what they leave.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import chdtrc

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.identify import count_parameters
from stanward_core.families.subtypes.mixture import TINY, Block, Mixture, classify
from stanward_core.families.subtypes.patterns import MISSING, Patterns
from stanward_core.families.subtypes.schema import SubtypesDesign
from stanward_core.families.subtypes.simulate import draw_answers
from stanward_core.inference.weights import resample

_FALSE_ALARMS = 0.05
_MOST_CATEGORIES = 10
# A single patient in a cell that the model all but rules out would otherwise swamp the sum.
_SMALLEST_VARIANCE = 0.5
_NEGLIGIBLE = 1e-6
_MOST_SIMULATED, _SIMULATED_CELLS = 20_000, 4_000_000


def residual_table(design: SubtypesDesign, estimate: Mixture, patterns: Patterns) -> pl.DataFrame:
    """Worst first. With one class, the statistic of two binary items is Pearson's."""
    names = [item.name for item in design.items]
    rows = [(names[one], names[other], *test) for one, other, *test in _score_tests(estimate, patterns)]
    schema = {"item": pl.String, "other_item": pl.String, "chi_square": pl.Float64, "df": pl.Int64}
    table = pl.DataFrame(rows, schema, orient="row")
    chi_square, df = table["chi_square"].to_numpy(), table["df"].to_numpy().clip(1)
    p_value = chdtrc(df, chi_square)
    return table.with_columns(
        residual=chi_square / df, p_value=p_value, dependent=p_value * len(df) < _FALSE_ALARMS
    ).sort("p_value", "residual", descending=[False, True], maintain_order=True)


def _score_tests(estimate: Mixture, patterns: Patterns) -> Iterator[tuple[int, int, float, int]]:
    """Each pair of items, with its statistic and degrees of freedom."""
    tested = _tested_categories(patterns)
    ends = np.cumsum([len(each) for each in tested])
    categories = np.concatenate(tested)
    excess, slopes, complete = _totals(estimate, patterns, categories)

    parameters = count_parameters(patterns.layout, estimate.classes, patterns.terms)
    size = max(min(_MOST_SIMULATED, _SIMULATED_CELLS // len(categories) ** 2), 2000, 4 * parameters)
    simulated = _simulate(estimate, patterns, size)
    parts = [_scores(estimate, simulated, block, categories) for block in classify(estimate, simulated)]
    membership, deviations, scores = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    scores *= np.sqrt(simulated.counts)
    sizes, axes = np.linalg.eigh(scores @ scores.T)
    # Where every patient's class is certain, the parameters absorb nothing.
    is_free = (sizes > _NEGLIGIBLE**2 * sizes[-1]) & (membership.max(axis=0).mean() < 0.9999)
    whiten = axes[:, is_free] / np.sqrt(sizes[is_free])
    basis, slopes = scores.T @ whiten, slopes @ whiten
    # The simulation says only what share of each variance is left, so its luck with rare cells cancels.
    simulated_complete = _pair_sums(membership * simulated.counts, deviations**2) * (1 - is_free.sum() / size)
    scale, simulated_scale = complete.clip(_SMALLEST_VARIANCE) ** -0.5, simulated_complete.clip(TINY) ** -0.5

    for one, end in enumerate(ends[:-1]):
        own = slice(end - len(tested[one]), end)
        weighted = deviations[:, own] * (membership * np.sqrt(simulated.counts))[:, None]
        products = np.einsum("kap,kbp->abp", weighted, deviations[:, end:])
        absorbed = (products.reshape(-1, len(basis)) @ basis).reshape(*products.shape[:2], -1)
        left = (excess[own, end:] - absorbed @ slopes) * scale[own, end:]
        for other in range(one + 1, len(ends)):
            span = slice(ends[other - 1] - end, ends[other] - end)
            units = simulated_scale[own, end:][:, span].reshape(-1, 1)
            whole, lost = (each[:, span].reshape(len(units), -1) * units for each in (products, absorbed))
            variances, axes = np.linalg.eigh(whole @ whole.T - lost @ lost.T)
            varies = variances > _NEGLIGIBLE
            distances = (left[:, span].ravel() @ axes[:, varies]) ** 2 / variances[varies]
            yield one, other, float(distances.sum()), len(distances)


def _tested_categories(patterns: Patterns) -> list[Ints]:
    """Of each item, all but the commonest, which the rarest of very many join."""
    totals = sum(patterns.counts[block] @ chosen for block, chosen in patterns.blocks())
    spans = map(patterns.layout.span, range(len(patterns.layout.sizes)))
    return [each.start + np.argsort(-np.asarray(totals)[each])[1:_MOST_CATEGORIES] for each in spans]


def _totals(estimate: Mixture, patterns: Patterns, categories: Ints) -> tuple[Floats, Floats, Floats]:
    """Each cell's excess of patients, the parameters' scores, and each cell's variance with classes known."""
    chances = estimate.probabilities[0][:, categories]
    spreads, item = (chances * (1 - chances))[..., None], patterns.layout.item[categories]
    excess, complete = np.zeros((2, len(categories), len(categories)))
    slopes = []
    for block in classify(estimate, patterns):
        membership, deviations, scores = _scores(estimate, patterns, block, categories)
        counts, answered = patterns.counts[block.patterns], patterns.codes[block.patterns].T[item] != MISSING
        excess += _pair_sums(membership * counts, deviations)
        complete += _pair_sums(membership * counts, spreads * answered)
        slopes.append(scores @ counts)
    return excess, np.sum(slopes, axis=0), complete


def _scores(
    estimate: Mixture, patterns: Patterns, block: Block, categories: Ints
) -> tuple[Floats, Floats, Floats]:
    """By pattern on the last axis: membership, answers less their chances in each class, and scores."""
    layout, membership = patterns.layout, block.membership[0]
    answered = patterns.codes[block.patterns].T[layout.item] != MISSING
    deviations = block.chosen.T - estimate.probabilities[0][..., None] * answered
    surplus = (membership - np.exp(block.log_shares[0]))[1:]
    by_class = (
        membership[:, None] * deviations[:, layout.free],
        surplus[:, None] * patterns.covariates[block.patterns].T,
    )
    scores = np.vstack([each.reshape(-1, len(block.chosen)) for each in by_class])
    return membership, deviations[:, categories], scores


def _pair_sums(weights: Floats, values: Floats) -> Floats:
    """(category, category): of products, over classes and patterns."""
    return ((values * weights[:, None]) @ values.mT).sum(axis=0)


def _simulate(estimate: Mixture, patterns: Patterns, size: int) -> Patterns:
    """With the real patients' covariates, missing answers and total weight."""
    total = patterns.counts.sum()
    like = patterns.take(resample(patterns.counts, size))
    codes = draw_answers(estimate, patterns.layout, like.covariates, np.random.default_rng(0))[0]
    distinct = replace(like, codes=np.where(like.codes == MISSING, MISSING, codes), counts=np.ones(size))
    distinct = distinct.collapse()[0]
    return replace(distinct, counts=distinct.counts * total / size)
