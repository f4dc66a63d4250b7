"""The family's entry points."""

from typing import ClassVar

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.cards.borrowing import Borrowing, open_source
from stanward_core.families.viral_kinetics import checking, simulate, transfer
from stanward_core.families.viral_kinetics.fitting import fit_study
from stanward_core.families.viral_kinetics.predict import Forecast
from stanward_core.families.viral_kinetics.problem import Problem
from stanward_core.families.viral_kinetics.schema import Design, ViralModel
from stanward_core.families.viral_kinetics.scoring import Scoring
from stanward_core.families.viral_kinetics.stored import Stored, ViralFit
from stanward_core.families.viral_kinetics.study import Study, read_study
from stanward_core.family import Check, Example, Family, Plan, Pointwise, StudyData, plots_from
from stanward_core.inference.engine import Engine
from stanward_core.options import EvaluationOptions, PredictionOptions, Sampler
from stanward_core.results import Result


class ViralKinetics(Family[ViralModel, Design]):
    name = "viral_kinetics"
    summary = "Ct values over an infection: when each person peaks and clears, and who is still positive."
    model_type = ViralModel
    design_type = Design
    assumptions = (
        "Everyone is infected once, near their day 0, and has one rise and one decline.",
        "A swab may be a false negative, but never a false positive.",
        "Beyond a person's last swab, the decline is taken to go on in a straight line.",
        "Being positive by PCR is not the same as being infectious.",
    )
    tables: ClassVar = {
        "parameters": "The population's parameters, and its mean and median rise, decline and duration.",
        "patients": "Each person's onset, rise, peak, decline and day of clearance.",
        "fitted": "Each person's noise-free curve, with its 50% and wider bands.",
        "swabs": "The swabs as they were read, with a negative one at its limit of detection.",
        "new_patient": "What to expect of a new person with no swabs.",
        "still_positive": "The share of people still positive, by days since their own onset.",
        "groups": "Rise, peak, decline and duration in each covariate's groups.",
        "contrasts": "The differences between those groups.",
        "reference": "This study beside the reference values in the request.",
        "categories": "The values that each categorical covariate may have in a new patient.",
        "conflicts": "Where this study agrees with its prior card, and where it let go.",
        "predictions": "A future swab's Ct, and the chances of a positive and of being past the peak.",
        "thresholds": "The chance that Ct has climbed back past each threshold, at each time.",
        "crossings": "The day when Ct climbs back past each threshold, and the days left until then.",
        "scenarios": "The predictions with covariates changed.",
    }
    plots = plots_from(f"{__package__}.plots", "trajectories", "still_positive", "forecast")

    def example(self) -> Example:
        return simulate.example()

    def check(self, model: ViralModel, data: StudyData, sampler: Sampler) -> None:
        self._read(model, data)

    def fit(
        self, model: ViralModel, data: StudyData, sampler: Sampler, engine: Engine
    ) -> tuple[ViralFit, Result]:
        return fit_study(model, *self._read(model, data), sampler, engine)

    def plan_prediction(self, fit: ViralFit, data: StudyData, options: PredictionOptions) -> Plan:
        forecast = Forecast.read(Stored(fit), data, options)
        return Plan(forecast.seconds, forecast.run)

    def check_score(self, fit: ViralFit, data: StudyData, options: EvaluationOptions) -> None:
        Scoring.read(Stored(fit), data, options)

    def score(self, fit: ViralFit, data: StudyData, options: EvaluationOptions) -> Result:
        return Scoring.read(Stored(fit), data, options).run()

    def pointwise(self, fit: ViralFit) -> dict[str, Pointwise]:
        stored = Stored(fit)

        def problem() -> Problem:
            borrowing = Borrowing.none()
            if fit.model.prior_card:
                borrowing = transfer.borrow(open_source(fit.model, self), fit.model, fit.design).borrowing
            return Problem(stored.layout, stored.cohort, fit.model.priors, borrowing)

        return {"patient": checking.by_person(stored, problem), "visit": checking.by_swab(stored)}

    def predictive_checks(self, fit: ViralFit, rng: np.random.Generator) -> list[Check]:
        return checking.predictive_checks(Stored(fit), rng)

    def categories(self, fit: ViralFit) -> dict[str, list[str]]:
        return fit.design.covariates.categories()

    def card_parameters(self, fit: ViralFit) -> list[str]:
        return Stored(fit).layout.names

    def restore(self, model: ViralModel, design: Design, population: dict[str, Floats]) -> dict[str, Floats]:
        return transfer.restore(model, design, population)

    def _read(self, model: ViralModel, data: StudyData) -> tuple[Study, transfer.Source | None]:
        if model.prior_card is None:
            return read_study(model, data), None
        source = open_source(model, self)
        transfer.require_same_model(source, model)
        study = read_study(model, data, source.design.covariates)
        return study, transfer.borrow(source, model, study.design)


FAMILY = ViralKinetics()
