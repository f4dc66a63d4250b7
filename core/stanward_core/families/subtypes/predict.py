"""Membership probabilities for new patients."""

import polars as pl

from stanward_core.errors import InputError
from stanward_core.families.subtypes.parameters import SubtypesFit, classifier
from stanward_core.families.subtypes.study import Cohort, read_new_patients
from stanward_core.families.subtypes.summary import membership_table
from stanward_core.family import Plan, StudyData
from stanward_core.options import FitUse, PredictionOptions
from stanward_core.results import Result

_SECONDS_PER_CLASS_AND_PATTERN = 2e-5
_SECONDS_PER_ROW = 2e-6


def plan(fit: SubtypesFit, data: StudyData, options: PredictionOptions) -> Plan:
    refuse_options(options, ("times", "thresholds", "direction"))
    cohort = read_new_patients(fit, data)
    for scenario in options.scenarios:
        read_new_patients(fit, StudyData(data.table.take([0])), scenario=scenario.set)
    seconds = len(cohort.patterns) * fit.design.classes * _SECONDS_PER_CLASS_AND_PATTERN
    seconds += len(cohort.ids) * _SECONDS_PER_ROW
    return Plan((1 + len(options.scenarios)) * seconds, lambda: _predict(fit, data, options, cohort))


def _predict(fit: SubtypesFit, data: StudyData, options: PredictionOptions, cohort: Cohort) -> Result:
    mixture = classifier(fit)
    tables = {"predictions": membership_table(mixture, cohort)}
    if options.scenarios:
        tables["scenarios"] = pl.concat(
            membership_table(mixture, read_new_patients(fit, data, scenario=scenario.set)).select(
                pl.lit(scenario.name).alias("scenario"), pl.all()
            )
            for scenario in options.scenarios
        )
    return Result(tables, data=cohort.report, warnings=cohort.warnings, plots=["new_membership"])


def refuse_options(options: FitUse, timed: tuple[str, ...]) -> None:
    if options.known:
        raise InputError(
            "A subtypes patient has one row and no later visits. The fit's table `patients` has the "
            "classes of the patients that it knows.",
            pointer="/known",
        )
    for name in timed:
        if getattr(options, name) not in (None, []):
            raise InputError(
                f"Subtypes do not change over time, so {name} does not apply.", pointer=f"/{name}"
            )
