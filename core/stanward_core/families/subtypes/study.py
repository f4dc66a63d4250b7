"""A table's rows as patients' answers: for a fit, and for the patients that a fit is asked about."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from stanward_core.arrays import Floats, Ints
from stanward_core.covariates import Rows, apply_covariates, learn_covariates
from stanward_core.errors import InputError
from stanward_core.families.subtypes.coding import place, read_item, recode
from stanward_core.families.subtypes.parameters import SubtypesFit, centres_and_scales
from stanward_core.families.subtypes.patterns import MISSING, Codes, Patterns
from stanward_core.families.subtypes.schema import Item, SubtypesDesign, SubtypesModel
from stanward_core.families.subtypes.source import Source, unmatched_items
from stanward_core.family import StudyData
from stanward_core.results import Change, DataReport
from stanward_core.tables import Table

_HEAVIEST_ROW = 1e9


@dataclass(frozen=True)
class Cohort:
    """Patients in the table's order."""

    ids: pl.Series
    weights: Floats
    patterns: Patterns
    pattern: Ints
    """Each patient's, in `patterns`."""
    report: DataReport
    warnings: list[str]


@dataclass(frozen=True)
class Study:
    cohort: Cohort
    design: SubtypesDesign
    """Its number of classes is not chosen yet."""
    smallest_group: int


def read_study(model: SubtypesModel, data: StudyData, source: Source | None) -> Study:
    columns = model.columns
    table = _weighted(data.table, columns.weight)
    read = {name: read_item(table, name, source.categories(name) if source else []) for name in columns.items}
    answered = np.any([codes != MISSING for _, codes in read.values()], axis=0)
    table = table.drop(~answered, "no item answered")
    if not table.height:
        raise InputError("No row has an answer to any item.", column=columns.items[0])

    warnings = unmatched_items(source, columns.items) if source else []
    items, answers, changes = [], [], []
    for name, (seen, codes) in read.items():
        categories = source.match(name, seen).categories if source and source.has(name) else seen
        if len(categories) < 2:
            changes.append(Change(column=name, change="left out: its answers do not vary"))
            warnings.append(f"The answers to {name!r} do not vary, so the model leaves it out.")
            continue
        items.append(Item(name=name, categories=categories))
        answers.append(recode(codes[answered], [place(label, categories) for label in seen]))
    if not items:
        raise InputError("No item's answers vary, so there are no classes to find.", column=columns.items[0])

    weights = table.numbers(columns.weight) if columns.weight else np.ones(table.height)
    # Whole weights on rows without ids count patients. Otherwise each row is one patient, however heavy.
    counted = not columns.patient and (weights == weights.round()).all()
    heads = weights if counted else np.ones(table.height)
    if not counted and abs(weights.mean() - 1) > 0.1:
        warnings.append(
            f"The weights make {table.height} rows count as {weights.sum():.4g} patients. "
            "If they are sampling weights, divide them by their mean, or the intervals will be wrong."
        )
    learned = learn_covariates(
        model.covariates, model.preparation, Rows.one_per_patient(table), data.covariates, counts=heads
    )
    design = SubtypesDesign(classes=1, items=items, covariates=learned.design)
    groups = [learned.smallest_group or np.inf]
    for item, codes in zip(items, answers, strict=True):
        holders = np.bincount(codes + 1, heads, minlength=2)[1:]
        groups.append(holders[holders > 0].min(initial=np.inf))
        if len(item.categories) > 2 and groups[-1] < 3:
            warnings.append(
                f"A category of {item.name!r} has under 3 patients. Is it a slip, or a code for no answer?"
            )
    cohort = _cohort(
        design,
        _ids(data.table, table, columns.patient),
        answers,
        learned.matrix,
        weights,
        table.report(int(heads.sum()), changes + _gaps(items, answers) + learned.changes),
        warnings,
    )
    return Study(cohort, design, int(min(*groups, heads.sum())))


def read_new_patients(
    fit: SubtypesFit,
    data: StudyData,
    *,
    for_scoring: bool = False,
    scenario: Mapping[str, float | str] | None = None,
) -> Cohort:
    """Any item may be missing, down to a patient with no answers, who gets the classes' shares."""
    columns, items, table = fit.model.columns, fit.design.items, data.table
    absent = [item.name for item in items if not table.has(item.name)]
    if len(absent) == len(items) and not fit.design.covariates.terms:
        raise InputError(f"The data has none of the fit's items, such as {absent[0]!r}.", column=absent[0])
    weight = columns.weight if for_scoring and columns.weight and table.has(columns.weight) else None
    table = _weighted(table, weight)
    answers = [_known_answers(table, item) for item in items]
    if for_scoring:
        answered = (np.array(answers) != MISSING).any(axis=0)
        table, answers = table.drop(~answered, "no item answered"), [codes[answered] for codes in answers]
    if not table.height:
        raise InputError("No row has an answer to any item.", column=items[0].name)
    matrix, changes = apply_covariates(
        fit.design.covariates,
        Rows.one_per_patient(table),
        np.ones(table.height, dtype=bool),
        data.covariates,
        scenario=scenario,
    )
    lacking = f"The data has no column {', '.join(map(repr, absent))}, so those answers count as missing."
    return _cohort(
        fit.design,
        _ids(data.table, table, columns.patient if columns.patient and table.has(columns.patient) else None),
        answers,
        matrix,
        table.numbers(weight) if weight else np.ones(table.height),
        table.report(table.height, _gaps(items, answers) + changes),
        [lacking] if absent else [],
    )


def _cohort(
    design: SubtypesDesign,
    ids: pl.Series,
    answers: list[Codes],
    matrix: Floats,
    weights: Floats,
    report: DataReport,
    warnings: list[str],
) -> Cohort:
    centres, scales = centres_and_scales(design)
    covariates = np.column_stack([np.ones(len(ids)), (matrix - centres) / scales])
    patterns, pattern = Patterns(design.layout, np.array(answers).T, covariates, weights).collapse()
    return Cohort(ids, weights, patterns, pattern, report, warnings)


def _weighted(table: Table, column: str | None) -> Table:
    if column is None:
        return table
    weights = table.numbers(column)
    table.refuse(np.isnan(weights), column, "the weight is missing.")
    table.refuse((weights < 0) | (weights > _HEAVIEST_ROW), column, "a weight must be from 0 to a billion.")
    return table.drop(weights < 1e-9, "weight of 0")


def _ids(whole: Table, kept: Table, column: str | None) -> pl.Series:
    if column is None:
        position = np.empty(whole.index.max() + 1, dtype=np.int64)
        position[whole.index] = np.arange(1, whole.height + 1)
        return pl.Series("patient", position[kept.index]).cast(pl.String)
    patient = kept.ids(column)[1]
    repeated = np.ones(len(patient), dtype=bool)
    repeated[np.unique(patient, return_index=True)[1]] = False
    kept.refuse(repeated, column, "this patient is on an earlier row too. Give each patient one row.")
    return kept.text(column).alias("patient")


def _known_answers(table: Table, item: Item) -> Codes:
    if not table.has(item.name):
        return np.full(table.height, MISSING, dtype=np.int8)
    seen, codes = read_item(table, item.name, item.categories, only_known=True)
    places = [place(label, item.categories) for label in seen]
    table.refuse(
        np.isin(codes, [code for code, found in enumerate(places) if found is None]),
        item.name,
        "the answer is none of the fit's categories, which its table `categories` lists.",
    )
    return recode(codes, places)


def _gaps(items: list[Item], answers: list[Codes]) -> list[Change]:
    return [
        Change(column=item.name, change="no answer: the patient's other items are used", count=count)
        for item, codes in zip(items, answers, strict=True)
        if (count := int((codes == MISSING).sum()))
    ]
