"""Learn a covariate design from training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stanward_core import limits
from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.covariates.impute import learn_equations
from stanward_core.covariates.measurements import PatientRows, join_second
from stanward_core.covariates.replay import Timeline, apply_covariates
from stanward_core.covariates.schema import LARGEST, Covariate, CovariateDesign, Encoding, Preparation, Term
from stanward_core.errors import InputError, LimitError
from stanward_core.results import Change
from stanward_core.rounding import coarse, significant
from stanward_core.schema import fits_a_name
from stanward_core.tables import Table, category_key, name_key
from stanward_core.visits import VisitModel

_ANOTHER_UNIT = 6.0  # In the source's SDs.


@dataclass(frozen=True)
class Learned:
    design: CovariateDesign
    matrix: Floats
    """(row, term) in the user's units: transformed and complete, but not centred."""
    changes: list[Change]
    smallest_group: int | None
    """The fewest patients behind any category or statistic of the design."""


def learn_covariates(
    covariates: Sequence[Covariate],
    preparation: Preparation,
    rows: PatientRows,
    second: Table | None = None,
    model: VisitModel | None = None,
    *,
    is_visit: Flags | None = None,
    counts: Floats | None = None,
    allow_collinear: bool = False,
) -> Learned:
    """Choose encodings, drop sparse columns, and learn centres, scales and imputation.

    Pass the rows before dropping those without an outcome, with `is_visit` marking the rest: such rows
    may hold covariates measured on other days. The matrix has a row for each, but only visits teach.
    A dropped covariate has no term, so look terms up by `Term.column`, spelled as in the request.
    `counts` says how many patients each of `rows.ids` stands for.
    """
    is_visit = np.ones(rows.table.height, dtype=bool) if is_visit is None else is_visit
    joined, changes = join_second(second, rows, model)
    timeline = Timeline.of(rows, is_visit, joined)
    _check_columns(covariates, timeline, model)
    patient = rows.patient[is_visit]
    counts = np.ones(len(rows.ids)) if counts is None else counts
    # A patient counts the same, however many their visits.
    weights = counts[patient] / np.bincount(patient)[patient]

    terms: list[Term] = []
    encodings, blocks, groups = [], [np.zeros((len(is_visit), 0))], []
    for covariate in covariates:
        encoding = _choose_encoding(covariate, timeline.source(covariate.column))
        if encoding is None:
            changes.append(_dropped(covariate.column, 1, preparation))
            continue
        if len(terms) + len(encoding.term_names()) > limits.COVARIATES:
            raise LimitError(
                f"The covariates make more than {limits.COVARIATES} terms.", column=covariate.column
            )
        block, made = timeline.aligned(encoding, preparation)
        seen = ~np.isnan(block[is_visit, 0])
        missing = float(np.average(~seen, weights=counts[patient]))
        if not seen.any() or missing > preparation.max_missing:
            changes.append(_dropped(covariate.column, missing, preparation))
            continue
        values = block[is_visit][seen]
        terms += _terms(encoding, values, weights[seen])
        groups.append(_smallest_group(encoding, values, patient[seen], counts))
        encodings.append(encoding)
        blocks.append(block)
        changes += made

    matrix = np.hstack(blocks)
    chained = preparation.impute == "chained" and terms
    equations = learn_equations(matrix[is_visit], terms, weights) if chained else None
    design = CovariateDesign(preparation=preparation, encodings=encodings, terms=terms, equations=equations)
    matrix, made = timeline.imputed(matrix, design, is_visit)
    if not allow_collinear:
        _refuse_collinear(matrix[is_visit], terms)
    return Learned(design, matrix, changes + made, min(groups, default=None))


def adopt_covariates(
    design: CovariateDesign,
    covariates: Sequence[Covariate],
    preparation: Preparation,
    rows: PatientRows,
    second: Table | None,
    model: VisitModel | None,
    *,
    is_visit: Flags,
) -> Learned:
    """Prepare training rows by a card's design, so that both studies' coefficients mean the same.

    `covariates` and `preparation` are the request's. Where the design overrules them, the changes say so.
    """
    matrix, changes = apply_covariates(design, rows, is_visit, second, model)
    groups = []
    for encoding in design.encodings:
        own = [number for number, term in enumerate(design.terms) if term.column == encoding.column]
        values, term = matrix[is_visit][:, own], design.terms[own[0]]
        if not encoding.levels and abs(values.mean() - term.centre) > _ANOTHER_UNIT * term.scale:
            raise InputError(
                f"The card's {term.column!r} is about {term.centre:g} with SD {term.scale:g}, and this "
                "study's is far from that: it seems to be in another unit.",
                column=term.column,
            )
        groups.append(_smallest_group(encoding, values, rows.patient[is_visit], np.ones(len(rows.ids))))
    changes += _overruled(design, covariates, preparation)
    return Learned(design, matrix, changes, min(groups, default=None))


def _overruled(
    design: CovariateDesign, covariates: Sequence[Covariate], preparation: Preparation
) -> list[Change]:
    encodings, changes = {name_key(each.column): each for each in design.encodings}, []
    for own in covariates:
        encoding = encodings.get(name_key(own.column))
        if encoding is None:
            changes.append(Change(column=own.column, change="not used, as the card's study dropped it"))
        elif not _is_as_asked(encoding, own):
            changes.append(Change(column=own.column, change="type and reference taken from the card"))
    if covariates and preparation != design.preparation:
        changes.append(Change(change="preparation taken from the card"))
    return changes


def _is_as_asked(encoding: Encoding, covariate: Covariate) -> bool:
    if encoding.levels is None:
        return covariate.type != "categorical" and covariate.reference is None
    reference = covariate.reference or min(encoding.levels, key=category_key)
    return covariate.type != "numeric" and category_key(reference) == category_key(encoding.levels[0])


def _smallest_group(encoding: Encoding, values: Floats, patient: Ints, counts: Floats) -> int:
    """A number that half the rows share, as in a column of 0 and 1, divides patients as a category does."""
    if encoding.levels:
        members = values.T > 0.5
    else:
        distinct, rows = np.unique(values, return_counts=True)
        members = (distinct[rows.argmax()] == values.T) & (2 * rows.max() >= len(values))
    groups = (each for each in (*members, ~members.any(axis=0)) if each.any())
    return int(min(counts[np.unique(patient[each])].sum() for each in groups))


def _check_columns(covariates: Sequence[Covariate], timeline: Timeline, model: VisitModel | None) -> None:
    roles = model.columns.model_dump(include={"patient", "time", "outcome"}) if model else {}
    table = timeline.rows.table
    taken = {table.name(name): f"the {role} column" for role, name in roles.items() if table.has(name)}
    for covariate in covariates:
        name = timeline.source(covariate.column).name(covariate.column)
        if name in taken:
            raise InputError(f"{name!r} cannot be a covariate: it is already {taken[name]}.", column=name)
        taken[name] = "a covariate"


def _choose_encoding(covariate: Covariate, table: Table) -> Encoding | None:
    """None for a column with no values."""
    column = covariate.column
    declared = covariate.type == "categorical" or covariate.reference is not None
    if not declared and (
        covariate.type == "numeric" or covariate.transform != "none" or table.is_numeric(column)
    ):
        return Encoding(column=column, transform=covariate.transform)
    cells = table.categories(column).drop_nulls()
    if cells.is_empty():
        return None
    if cells.n_unique() > limits.CATEGORIES:
        raise LimitError(f"{column!r} has more than {limits.CATEGORIES} categories.", column=column)
    levels = sorted(cells.unique(), key=category_key)
    if not all(map(fits_a_name, levels)):
        raise InputError(f"A category of {column!r} is too long, or is not text.", column=column)
    if len(levels) < 2:
        raise _constant(column)
    if covariate.reference is not None:
        reference = category_key(covariate.reference)
        if reference not in map(category_key, levels):
            raise InputError(
                f"The reference {covariate.reference!r} is no category of {column!r}.", column=column
            )
        levels.sort(key=lambda level: category_key(level) != reference)
    return Encoding(column=column, levels=levels)


def _terms(encoding: Encoding, values: Floats, weights: Floats) -> list[Term]:
    if (values == values[0]).all():
        raise _constant(encoding.column)
    means = np.average(values, axis=0, weights=weights)
    spreads = np.sqrt(np.average((values - means) ** 2, axis=0, weights=weights))
    if encoding.levels is None:
        if spreads[0] < 1 / LARGEST:
            raise _constant(encoding.column)
        fills = [_rounded_median(values[:, 0], weights)]
    else:
        shares = np.r_[1 - means.sum(), means]
        if shares.min() < 1e-12:
            raise InputError(
                f"A category of {encoding.column!r} occurs only on rows that the fit cannot use.",
                column=encoding.column,
            )
        fills = (np.arange(1, len(shares)) == shares.argmax()).astype(float).tolist()
    return [
        Term(
            name=name,
            column=encoding.column,
            centre=coarse(mean, spread),
            scale=significant(spread),
            fill=fill,
        )
        for name, mean, spread, fill in zip(encoding.term_names(), means, spreads, fills, strict=True)
    ]


def _rounded_median(values: Floats, weights: Floats) -> float:
    """Rounded by the spread of the values near it, as a long tail can make the SD dwarf it."""
    median = float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
    deviation = np.quantile(np.abs(values - median), 0.5, weights=weights, method="inverted_cdf")
    # A value that half the patients share is no one's own. For normal values, the SD is 1.5 deviations.
    return coarse(median, 1.5 * deviation) if deviation else median


def _refuse_collinear(matrix: Floats, terms: list[Term]) -> None:
    if not terms:
        return
    centred = matrix - matrix.mean(axis=0)
    sizes, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(centred, rowvar=False)))
    if sizes[0] < 1e-6:
        columns = list(
            {
                term.column: None
                for term, part in zip(terms, directions[:, 0], strict=True)
                if abs(part) > 0.01
            }
        )
        raise InputError(
            f"The covariates {', '.join(map(repr, columns))} are collinear: one follows from the others. "
            "Remove it.",
            column=columns[-1],
        )


def _constant(column: str) -> InputError:
    return InputError(
        f"The covariate {column!r} is constant, so its effect cannot be learned.", column=column
    )


def _dropped(column: str, share: float, preparation: Preparation) -> Change:
    return Change(column=column, change=f"dropped: {share:.0%} missing, above {preparation.max_missing:.0%}")
