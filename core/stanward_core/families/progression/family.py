"""The progression family, as the registry sees it."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.cards.borrowing import open_source
from stanward_core.families.progression import (
    checks,
    fitting,
    pointwise,
    prediction,
    scoring,
    simulate,
    transfer,
)
from stanward_core.families.progression.schema import ProgressionDesign, ProgressionFit, ProgressionModel
from stanward_core.families.progression.terms import Terms
from stanward_core.family import Check, Example, Family, Plan, Pointwise, StudyData, plots_from
from stanward_core.inference.engine import Engine
from stanward_core.options import EvaluationOptions, PredictionOptions, Sampler
from stanward_core.results import Result


class Progression(Family[ProgressionModel, ProgressionDesign]):
    name = "progression"
    summary = "A score at repeated visits: each patient's own level, slope and drift, and their forecast."
    model_type = ProgressionModel
    design_type = ProgressionDesign
    methods = ("nuts", "laplace")
    tables: ClassVar[Mapping[str, str]] = {
        "parameters": "The population's parameters, in the units of the data.",
        "patients": "Each patient's own level and slope with intervals, and whether they are outlying.",
        "fitted": "Each training visit's fitted value, and whether it is outlying.",
        "covariates": "Under the horseshoe: each effect, how much of it survives, and if it is selected.",
        "categories": "The values that each categorical covariate may have in a new patient.",
        "conflicts": "With a prior card: where this study agrees with the source, and where it does not.",
        "predictions": "The forecast of a measurement at each time.",
        "thresholds": "The chance that a measurement is past each threshold at each time.",
        "crossings": "When each patient's trajectory first passes each threshold, with its interval.",
        "scenarios": "The forecasts with covariates changed, and the change in their means.",
        "inputs": "The visits and prepared covariates that a prediction used.",
    }
    plots = plots_from(f"{__package__}.plots", "trajectories", "population", "forecast")
    assumptions = (
        "Dropout depends only on what was observed before it.",
        "A forecast is of a patient who is still alive at that time.",
        "Scores at a bound are taken at face value in the fit; forecasts are clipped to the bounds.",
        "A scenario shows an association in the training data, which need not be a cause.",
    )

    def example(self) -> Example:
        return simulate.example()

    def check(self, model: ProgressionModel, data: StudyData, sampler: Sampler) -> None:
        source = self._source(model)
        transfer.borrow(fitting.prepare(model, data, source, sampler).terms, source)

    def fit(
        self, model: ProgressionModel, data: StudyData, sampler: Sampler, engine: Engine
    ) -> tuple[ProgressionFit, Result]:
        return fitting.fit(model, data, self._source(model), sampler, engine)

    def plan_prediction(self, fit: ProgressionFit, data: StudyData, options: PredictionOptions) -> Plan:
        return prediction.plan(fit, data, options)

    def check_score(self, fit: ProgressionFit, data: StudyData, options: EvaluationOptions) -> None:
        scoring.read_held_out(fit, data, options)

    def score(self, fit: ProgressionFit, data: StudyData, options: EvaluationOptions) -> Result:
        return scoring.score(fit, data, options)

    def pointwise(self, fit: ProgressionFit) -> dict[str, Pointwise]:
        return pointwise.pointwise(fit, lambda: self._source(fit.model))

    def predictive_checks(self, fit: ProgressionFit, rng: np.random.Generator) -> list[Check]:
        return checks.predictive_checks(fit, rng)

    def categories(self, fit: ProgressionFit) -> dict[str, list[str]]:
        return fit.design.covariates.categories()

    def card_parameters(self, fit: ProgressionFit) -> list[str]:
        return Terms(fit.model, fit.design).names

    def restore(
        self, model: ProgressionModel, design: ProgressionDesign, population: dict[str, Floats]
    ) -> dict[str, Floats]:
        return transfer.restore(model, design, population)

    def _source(self, model: ProgressionModel) -> ProgressionFit | None:
        return open_source(model, self) if model.prior_card else None


FAMILY = Progression()
