"""From a training table to a cohort and its design, with all that a fit refuses."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stanward_core import limits
from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.covariates import CovariateDesign, adopt_covariates, learn_covariates
from stanward_core.errors import LimitError
from stanward_core.families.viral_kinetics.curves import Cohort
from stanward_core.families.viral_kinetics.parameters import Layout
from stanward_core.families.viral_kinetics.reading import (
    Reading,
    read_swabs,
    refuse_far_from_onset,
    refuse_misread_scale,
)
from stanward_core.families.viral_kinetics.schema import Design, ViralModel, check_names, layout_of
from stanward_core.family import StudyData
from stanward_core.results import Change, DataReport
from stanward_core.visits import read_visits


@dataclass(frozen=True)
class Study:
    ids: list[str]
    cohort: Cohort
    design: Design
    layout: Layout
    origins: pl.DataFrame | None
    smallest_group: int | None
    report: DataReport
    warnings: list[str]


def read_study(model: ViralModel, data: StudyData, adopted: CovariateDesign | None = None) -> Study:
    """`adopted` is a prior card's preparation of the covariates, which then holds here too."""
    reading = read_swabs(read_visits(data.table, model), model).without_copies(by_patient=False)
    refuse_misread_scale(reading, model)
    never_positive = reading.count(reading.swabs.positive) == 0
    # Whoever never tests positive may not be infected, and the model is of infections.
    reading = reading.drop(never_positive[reading.visits.patient], "person with no positive swab")
    refuse_far_from_onset(reading, reading.swabbed, model)

    swabbed, visits = reading.swabbed, reading.visits
    if len(visits.ids) > limits.PEOPLE_WITH_SWABS:
        raise LimitError(
            f"A fit of swabs takes at most {limits.PEOPLE_WITH_SWABS:,} people.", pointer="/data"
        )
    if adopted:
        learned = adopt_covariates(
            adopted, model.covariates, model.preparation, visits, data.covariates, model, is_visit=swabbed
        )
    else:
        learned = learn_covariates(
            model.covariates, model.preparation, visits, data.covariates, model, is_visit=swabbed
        )
    covariates = learned.matrix[first_rows(reading, swabbed)]
    varying = (learned.matrix != covariates[visits.patient]).any(axis=1) & swabbed
    cohort = reading.cohort(swabbed, covariates - centres(learned.design))
    design = Design(
        lod=float(cohort.swabs.limit.max() if isinstance(model.lod, str) else model.lod),
        follow_up=float(np.quantile(cohort.last_swab, 0.75).round()),
        dated=visits.dated,
        covariates=learned.design,
    )
    layout = layout_of(model, design)
    check_names(model, layout)

    counts = {
        "people with no positive swab, left out": int(never_positive.sum()),
        "people whose covariates change, for whom those at the first swab are used": int(
            (reading.count(varying) > 0).sum()
        ),
    }
    changes = [Change(change=what, count=count) for what, count in counts.items() if count]
    report = visits.drop(~swabbed, "empty outcome").report([*reading.changes, *changes, *learned.changes])
    warnings = [f"{never_positive.sum()} people never tested positive, and were left out."] * bool(
        never_positive.any()
    )
    return Study(visits.ids, cohort, design, layout, visits.origins, learned.smallest_group, report, warnings)


def centres(design: CovariateDesign) -> Floats:
    return np.array([term.centre for term in design.terms])


def first_rows(reading: Reading, rows: Flags) -> Ints:
    """Each person's first row among `rows`, or else their first of all."""
    first, chosen = reading.visits.starts[:-1].copy(), np.flatnonzero(rows)
    people, at = np.unique(reading.visits.patient[chosen], return_index=True)
    first[people] = chosen[at]
    return first
