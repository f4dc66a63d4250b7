"""Exact Gaussian conditioning on patients' visits, for a batch of patients and all draws at once.

The drift's covariance between a patient's visits is data. Rotating the visits by its eigenvectors leaves
independent errors plus the patient's effects, whatever the parameters. Arrays are (patient, row, draw).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.families.progression.cohort import Cohort, batches
from stanward_core.families.progression.terms import Parameters, Terms


@dataclass(frozen=True)
class Rotated:
    eigenvalues: Floats
    eigenvectors: Floats | None
    """None without drift, where no rotation is needed."""
    columns: Floats
    outcome: Floats


def rotate(terms: Terms, visits: Cohort) -> Rotated:
    """`visits` is shaped (patient, visit)."""
    time, columns, outcome = visits.time, terms.columns(visits), visits.outcome[..., None]
    if not terms.drifts:
        return Rotated(np.zeros_like(time), None, columns, outcome)
    schedules = time[:1] if (time == time[0]).all() else time
    values, vectors = np.linalg.eigh(terms.drift_covariance(schedules[:, :, None], schedules[:, None]))
    return Rotated(
        np.broadcast_to(values.clip(0), time.shape), vectors, vectors.mT @ columns, vectors.mT @ outcome
    )


class Conditioned:
    """What is known of some patients, given their visits, which are shaped (patient, visit)."""

    def __init__(self, terms: Terms, parameters: Parameters, visits: Cohort) -> None:
        self.terms, self.parameters, self.visits = terms, parameters, visits
        self._rotated = rotated = rotate(terms, visits)
        self._own = own = rotated.columns[..., : terms.n_effects]
        self._rate = parameters.drift**2
        self._weight = 1 / (parameters.sigma**2 + self._rate * rotated.eigenvalues[..., None])
        self._residual = rotated.outcome - rotated.columns @ parameters.coefficients

        # The Cholesky factor of the effects' posterior precision, an entry at a time.
        prior = _prior_precision(parameters)
        self._root: dict[tuple[int, int], Floats] = {}
        for i in range(terms.n_effects):
            cross = (own[..., : i + 1] * own[..., i, None]).mT @ self._weight
            for j in range(i + 1):
                entry = cross[:, j, None] + prior.get((i, j), 0)
                for k in range(j):
                    entry -= self._root[i, k] * self._root[j, k]
                self._root[i, j] = np.sqrt(entry) if i == j else entry / self._root[j, j]
        pull = own.mT @ (self._weight * self._residual)
        self._pull = self._whiten([pull[:, j, None] for j in range(terms.n_effects)])

    @cached_property
    def effects(self) -> Floats:
        """The posterior means of the patients' effects: (patient, effect, draw)."""
        return self._unwhiten(self._pull)

    def line_covariance(self) -> Floats:
        """The posterior covariance of level and slope: (patient, 2, 2, draw)."""
        units = np.eye(self.terms.n_effects, 2)[..., None]
        return sum(part[:, :, None] * part[:, None] for part in self._whiten(list(units)))  # type: ignore[return-value]

    def log_likelihood(self) -> Floats:
        """Of all of a patient's visits: (patient, draw)."""
        parameters, weight = self.parameters, self._weight
        errors = (np.log(weight / (2 * np.pi)) - weight * self._residual**2).sum(axis=1)
        gain = sum(pull**2 - 2 * np.log(self._root[j, j]) for j, pull in enumerate(self._pull))
        prior = 2 * np.log(parameters.effect_sds).sum(axis=0) + np.log1p(-(parameters.correlation**2))
        return (errors + np.squeeze(gain, 1) - prior) / 2

    def forecast(self, rows: Cohort) -> tuple[Floats, Floats]:
        """The mean and variance of the noise-free trajectory at `rows`, shaped (patient, row)."""
        columns = self.terms.columns(rows)
        own = columns[..., : self.terms.n_effects]
        mean = columns @ self.parameters.coefficients + own @ self.effects
        loadings = [own[..., j, None] for j in range(self.terms.n_effects)]
        if not self.terms.drifts:
            return mean, self._spread(loadings)
        link, variance = self._drift_at(rows.time)
        explained = self._across_effects(link)
        loadings = [loading - self._rate * part for loading, part in zip(loadings, explained, strict=True)]
        return mean + self._rate * (link @ self._surprise), variance + self._spread(loadings)

    def sample_state(self, time: Floats, normals: Floats) -> tuple[Floats, Floats]:
        """A draw of the effects, and of the drift at each patient's `time`. `normals` has a row for each."""
        effects = self._unwhiten([pull + normal for pull, normal in zip(self._pull, normals, strict=False)])
        if not self.terms.drifts:
            return effects, np.zeros_like(self._pull[0])
        link, variance = self._drift_at(time[:, None])
        mean = self._rate * (link @ (self._weight * (self._residual - self._own @ effects)))
        return effects, mean + np.sqrt(variance) * normals[-1]

    def left_out(self) -> tuple[Floats, Floats]:
        """Each visit's error, and its variance, when it is predicted from the patient's other visits."""
        vectors = self._rotated.eigenvectors
        if vectors is None:
            weighted = [self._weight * self._own[..., j, None] for j in range(self.terms.n_effects)]
            precision, surprise = self._weight - self._spread(weighted), self._surprise
        else:
            precision = vectors**2 @ self._weight - self._spread(self._across_effects(vectors))
            surprise = vectors @ self._surprise
        return surprise / precision, 1 / precision

    @cached_property
    def _surprise(self) -> Floats:
        """The rotated residuals times the inverse of their covariance."""
        return self._weight * (self._residual - self._own @ self.effects)

    def _drift_at(self, time: Floats) -> tuple[Floats, Floats]:
        """The drift's covariance with the rotated visits, and its variance given them and the effects."""
        covariance = self.terms.drift_covariance
        assert self._rotated.eigenvectors is not None
        link = covariance(time[:, :, None], self.visits.time[:, None]) @ self._rotated.eigenvectors
        left = covariance(time, time)[..., None] - self._rate * (link**2 @ self._weight)
        return link, self._rate * left.clip(0)

    def _across_effects(self, link: Floats) -> list[Floats]:
        return [(link * self._own[:, None, :, j]) @ self._weight for j in range(self.terms.n_effects)]

    def _spread(self, loadings: list[Floats]) -> Floats:
        """The posterior variance of a weighted sum of the effects."""
        first, *rest = (part**2 for part in self._whiten(loadings))
        return sum(rest, first)

    def _whiten(self, vector: list[Floats]) -> list[Floats]:
        solved: list[Floats] = []
        for i, entry in enumerate(vector):
            for k in range(i):
                entry = entry - self._root[i, k] * solved[k]
            solved.append(entry / self._root[i, i])
        return solved

    def _unwhiten(self, vector: list[Floats]) -> Floats:
        solved = list(vector)
        for i in reversed(range(len(solved))):
            for k in range(i + 1, len(solved)):
                solved[i] = solved[i] - self._root[k, i] * solved[k]
            solved[i] = solved[i] / self._root[i, i]
        return np.concatenate(solved, axis=1)


def condition(
    terms: Terms, parameters: Parameters, history: Cohort, *also_equal: Ints
) -> Iterator[tuple[Ints, Conditioned]]:
    """Each batch of patients, conditioned on their history."""
    for patients in batches(len(parameters), history.counts, *also_equal):
        yield patients, Conditioned(terms, parameters, history.take(history.rows_of(patients)))


def _prior_precision(parameters: Parameters) -> dict[tuple[int, int], Floats]:
    sds, correlation = parameters.effect_sds, parameters.correlation
    precision = {(j, j): sd**-2 for j, sd in enumerate(sds)}
    precision[1, 0] = -correlation / (sds[0] * sds[1])
    for pair in ((0, 0), (1, 0), (1, 1)):
        precision[pair] = precision[pair] / (1 - correlation**2)
    return precision
