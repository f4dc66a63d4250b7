"""The people of a prediction or an evaluation: their swabs so far, and their curves given those."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.covariates import apply_covariates
from stanward_core.errors import InferenceError
from stanward_core.families.viral_kinetics.conditioning import ENOUGH, Person
from stanward_core.families.viral_kinetics.curves import Assay, Cohort, Curves, Swabs
from stanward_core.families.viral_kinetics.noise import DRAWS, noise, swab_noise
from stanward_core.families.viral_kinetics.reading import Reading, refuse_far_from_onset
from stanward_core.families.viral_kinetics.stored import Stored
from stanward_core.families.viral_kinetics.study import centres, first_rows
from stanward_core.family import StudyData
from stanward_core.inference.weights import resample
from stanward_core.options import Scenario
from stanward_core.results import Change
from stanward_core.visits.fitted import places_in_fit

SAMPLE = 4 * DRAWS


@dataclass(frozen=True)
class Outlook:
    """Equally likely curves of one person, each with the population draw that it belongs to."""

    curves: Curves
    draw: Ints
    assay: Assay
    effective: float

    def swabs(self, expected: Floats, limit: Floats, seed: int) -> Floats:
        """A future swab for each curve, along the last axis."""
        return self.assay.measure(expected, limit, *swab_noise(seed, SAMPLE))


def forecast_warnings(only_negative: Flags, effective: Floats) -> list[str]:
    """Both have an entry for each person."""
    people = {
        "have only negative swabs. Their forecasts take it that they are infected.": only_negative,
        "have unusual swabs, so their forecasts rest on fewer draws: see effective_draws.": effective
        < ENOUGH / 2,
    }
    return [f"{who.sum()} people {what}" for what, who in people.items() if who.any()]


def known_places(stored: Stored, reading: Reading) -> Ints:
    held = stored.ids, stored.cohort.person, stored.cohort.swabs.time
    return places_in_fit(stored.fit, reading.visits, reading.swabbed, *held)


@dataclass(frozen=True)
class Histories:
    stored: Stored
    reading: Reading
    is_history: Flags
    data: StudyData
    places: Ints | None
    """In the fit, for known people."""

    @classmethod
    def of(cls, stored: Stored, reading: Reading, is_history: Flags, data: StudyData, known: bool) -> Self:
        if not known:
            refuse_far_from_onset(reading, is_history, stored.fit.model)
        return cls(stored, reading, is_history, data, known_places(stored, reading) if known else None)

    def covariates(
        self, times: Floats | None = None, scenario: Scenario | None = None
    ) -> tuple[Floats, list[Change]]:
        """Centred, for each row and then for each person's `times`."""
        design = self.stored.fit.design.covariates
        matrix, changes = apply_covariates(
            design,
            self.reading.visits,
            self.is_history,
            self.data.covariates,
            self.stored.fit.model,
            times=times,
            last_known=None
            if self.places is None
            else self.stored.cohort.covariates[self.places] + centres(design),
            scenario=scenario.set if scenario else None,
        )
        return matrix - centres(design), changes

    @cached_property
    def _new(self) -> Cohort:
        if self.places is not None:
            return self.reading.cohort(self.is_history, self.stored.cohort.covariates[self.places])
        return self.reading.cohort(
            self.is_history, self.covariates()[0][first_rows(self.reading, self.is_history)]
        )

    @cached_property
    def latest_covariates(self) -> Floats:
        """Each person's at their last swab. A forecast's row that differs from them is a scenario."""
        latest = self._new.covariates.copy()
        latest[self.reading.visits.patient[self.is_history]] = self.covariates()[0][self.is_history]
        return latest

    def swabs(self, person: int) -> Swabs:
        new = self._new.of(person)
        return new if self.places is None else self.stored.cohort.of(self.places[person]).joined(new)

    def key(self, person: int) -> tuple[object, ...]:
        """Equal for people whose outlooks are equal."""
        swabs = self._new.of(person)
        parts = (swabs.time, swabs.ct, swabs.limit, self._new.covariates[person])
        return None if self.places is None else self.places[person], *(part.tobytes() for part in parts)

    @property
    def seconds(self) -> float:
        """About how long everyone's outlooks take."""
        with_swabs = int((self.reading.count(self.is_history) > 0).sum())
        each = 0.008 if self.places is None else 0.06
        return with_swabs * each + 1e-4 * self.is_history.sum() + 0.002 * len(self._new)

    def outlook(self, person: int, seed: int) -> Outlook:
        try:
            return self._outlook(person, seed)
        except InferenceError:
            visits = self.reading.visits
            visits.table.refuse(
                np.arange(len(visits.time)) == visits.starts[person],
                self.stored.fit.model.columns.patient,
                "this person's swabs are too unlike those of the fitted people to give a reliable curve. "
                "Check them, give a second infection its own id, or leave the person out.",
            )
            raise

    def _outlook(self, person: int, seed: int) -> Outlook:
        prior = self.stored.prior(self._new.covariates[person])
        picked, effective = np.arange(SAMPLE), float(DRAWS)
        in_draws = self.places is not None and not self.stored.fit.prior_only
        if len(self._new.of(person) if in_draws else self.swabs(person)):
            offset: Floats | float = 0
            if self.places is not None and in_draws:
                # The population's draws have seen this person's earlier swabs, which must not count twice.
                offset = -Person(self.stored.cohort.of(self.places[person]), prior).log_marginal(prior, seed)
            particles = Person(self.swabs(person), prior).condition(prior, seed, offset)
            picked, effective = resample(particles.weight, SAMPLE), particles.effective
            curves = particles.curves[picked]
        elif self.places is not None:
            curves = self.stored.curves(self.places[person])[picked % DRAWS]
        else:
            curves = prior[picked % DRAWS].people(noise(seed, 0, SAMPLE).people)
            effective = SAMPLE
        return Outlook(curves, picked % DRAWS, prior.assay[picked % DRAWS], effective)
