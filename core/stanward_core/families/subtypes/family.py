"""The subtypes family."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.cards.exchange import open_source
from stanward_core.errors import InputError
from stanward_core.families.subtypes import checks, evaluate, parameters, predict, simulate
from stanward_core.families.subtypes.fitting import plan_fit, run_plan
from stanward_core.families.subtypes.parameters import SubtypesFit
from stanward_core.families.subtypes.schema import SubtypesDesign, SubtypesModel
from stanward_core.families.subtypes.source import Source, card_source, published_source
from stanward_core.families.subtypes.study import read_new_patients
from stanward_core.family import Check, Example, Family, Plan, Pointwise, StudyData, plots_from
from stanward_core.inference.engine import Engine
from stanward_core.options import EvaluationOptions, PredictionOptions, Sampler
from stanward_core.results import Result


class Subtypes(Family[SubtypesModel, SubtypesDesign]):
    name = "subtypes"
    summary = "Find subtypes of patients from categorical findings, alone or borrowing from a larger study."
    model_type = SubtypesModel
    design_type = SubtypesDesign
    methods = ("nuts", "map")
    plots = plots_from(
        f"{__package__}.plots", "profiles", "heatmaps", "membership", "new_membership", "selection"
    )
    tables: ClassVar[Mapping[str, str]] = {
        "classes": "Each class's share of the patients.",
        "items": "The probability of each answer within each class.",
        "parameters": "Shares, covariates' effects on the log-odds against class 1, and item probabilities.",
        "patients": "Each fitted patient's likeliest class, and the probability of every class.",
        "selection": "The maximum log-likelihood and the criteria for each number of classes.",
        "residuals": "For each pair of items, how much more related they are than the classes explain.",
        "source": "The source study's probabilities, under this study's names.",
        "conflicts": "Where this study disagrees with its source, and how much was borrowed.",
        "categories": "The values that each item and categorical covariate may have in a new patient.",
        "predictions": "Each new patient's likeliest class, and the probability of every class.",
        "scenarios": "The same with covariates changed.",
    }
    assumptions = (
        "Within a class, the items are independent of each other and of the covariates.",
        "Whether an answer is missing does not depend on what it would have been.",
        "New patients come from a population with the same classes and shares as the fitted one.",
    )

    def example(self) -> Example:
        return simulate.example()

    def check(self, model: SubtypesModel, data: StudyData, sampler: Sampler) -> None:
        plan_fit(model, data, sampler, self._source(model))

    def fit(
        self, model: SubtypesModel, data: StudyData, sampler: Sampler, engine: Engine
    ) -> tuple[SubtypesFit, Result]:
        return run_plan(plan_fit(model, data, sampler, self._source(model)), sampler, engine)

    def plan_prediction(self, fit: SubtypesFit, data: StudyData, options: PredictionOptions) -> Plan:
        return predict.plan(fit, data, options)

    def check_score(self, fit: SubtypesFit, data: StudyData, options: EvaluationOptions) -> None:
        predict.refuse_options(options, ("history_until",))
        read_new_patients(fit, data, for_scoring=True)

    def score(self, fit: SubtypesFit, data: StudyData, options: EvaluationOptions) -> Result:
        return evaluate.score(fit, data)

    def pointwise(self, fit: SubtypesFit) -> dict[str, Pointwise]:
        return {"patient": evaluate.by_patient(fit, lambda: self._source(fit.model))}

    def predictive_checks(self, fit: SubtypesFit, rng: np.random.Generator) -> list[Check]:
        draws = parameters.to_mixture(fit.design, fit.draws(checks.REPLICATES))
        return checks.predictive_checks(draws, evaluate.training_patterns(fit), rng)

    def categories(self, fit: SubtypesFit) -> dict[str, list[str]]:
        return {item.name: item.categories for item in fit.design.items} | fit.design.covariates.categories()

    def card_parameters(self, fit: SubtypesFit) -> list[str]:
        return parameters.card_names(fit.design)

    def restore(
        self, model: SubtypesModel, design: SubtypesDesign, population: dict[str, Floats]
    ) -> dict[str, Floats]:
        covariates = {covariate.column for covariate in model.covariates}
        if not (
            {item.name for item in design.items} <= set(model.columns.items)
            and {term.column for term in design.covariates.terms} <= covariates
        ):
            raise InputError("The card's design has columns that its model lacks.", pointer="/design")
        return parameters.restore(design, population)

    def _source(self, model: SubtypesModel) -> Source | None:
        if model.prior_card:
            return card_source(open_source(model, self))
        return published_source(model.source) if model.source else None


FAMILY = Subtypes()
