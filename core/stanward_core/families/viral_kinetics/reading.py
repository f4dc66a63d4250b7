"""Swabs as labs export them."""

import re
from dataclasses import dataclass

import numpy as np

from stanward_core import limits
from stanward_core.arrays import Flags, Floats
from stanward_core.errors import InputError
from stanward_core.families.viral_kinetics.curves import Cohort, Swabs
from stanward_core.families.viral_kinetics.schema import HIGHEST_LIMIT, LOWEST_LIMIT, ViralModel, onset_prior
from stanward_core.results import Change
from stanward_core.visits import Visits
from stanward_core.visits.copies import COPY, find_copies

# Matched after dropping case, spaces and punctuation.
_NEGATIVE = re.compile(
    r"undet(ermined|ected|ectable)?|ud|nd|notdet(ected)?|non?detect(ed|able)?|neg(ative?)?"
    r"|noc[tqp]|noamp(lification)?|b?lod|bdl|belowlod"
)
_FAILED = re.compile(r"invalid|inconclusive|indeterminate|failed|void|not(done|tested)|no(swab|sample)")
_ABOVE = re.compile(r"(?:>=?|≥)\s*(\d{1,3}(?:[.,]\d+)?)")
_FAR_SDS = 6


@dataclass(frozen=True)
class Reading:
    """Visits with their swabs, row for row. A row with no swab has a NaN Ct."""

    visits: Visits
    swabs: Swabs
    changes: list[Change]

    @property
    def swabbed(self) -> Flags:
        return ~np.isnan(self.swabs.ct)

    def drop(self, mask: Flags, reason: str) -> "Reading":
        return Reading(self.visits.drop(mask, reason), self.swabs[~mask], self.changes)

    def without_copies(self, *, by_patient: bool) -> "Reading":
        copies = find_copies(self.visits, self.swabs.ct, by_patient=by_patient, censored=~self.swabs.positive)
        return self.drop(copies, COPY)

    def cohort(self, rows: Flags, covariates: Floats) -> Cohort:
        """Replicates are sorted by meaning, so that their spelling changes nothing."""
        swabs, person = self.swabs[rows], self.visits.patient[rows]
        order = np.lexsort((swabs.limit, swabs.ct, swabs.time, person))
        return Cohort(swabs[order], person[order], covariates)

    def count(self, rows: Flags) -> np.ndarray:
        """How many of the rows each person has."""
        return np.bincount(self.visits.patient[rows], minlength=len(self.visits.ids))


def read_swabs(visits: Visits, model: ViralModel, *, forecasts: bool = False) -> Reading:
    """`forecasts`: an empty Ct after a person's last result marks a row to be forecast."""
    table, column = visits.table, model.columns.outcome
    limit = _limits(visits, model)
    if not table.has(column):
        return Reading(visits, Swabs(visits.time, np.full(table.height, np.nan), limit), [])
    texts, codes = table.codes(column)
    failed = np.array([*(bool(_FAILED.fullmatch(_letters(text))) for text in texts), False])[codes]
    above = np.array([*map(_bound, texts), np.nan])[codes]
    ct = table.numbers(column, words=_read_word)
    table.refuse(ct < 0, column, "a Ct cannot be below 0. Write a negative swab as 'neg'.")
    table.refuse(above < LOWEST_LIMIT, column, "this is too low for a limit of detection.")

    zero, empty = ct == 0, np.isnan(ct) & ~failed & ~np.isnan(visits.time)
    if forecasts:
        last_result = np.full(len(visits.ids), -np.inf)
        np.maximum.at(last_result, visits.patient[~np.isnan(ct)], visits.time[~np.isnan(ct)])
        empty &= (visits.time < last_result[visits.patient]) & (model.empty == "negative")
    if model.empty is None:
        table.refuse(empty, column, _undecided("an empty or N/A Ct", "empty"))
    if model.zero is None:
        table.refuse(zero, column, _undecided("a Ct of 0", "zero"))
    counts = {
        "words such as Undetermined or >40, read as negative": np.isinf(ct),
        "values above the limit of detection, read as negative": np.isfinite(ct) & (ct > limit),
        "values such as >35, read as negative with that lower limit": above < limit,
        "empty cells, read as negative": empty & (model.empty == "negative"),
        "zeros, read as negative": zero & (model.zero == "negative"),
    }
    for rows, meaning in ((empty, model.empty), (zero, model.zero)):
        ct[rows] = np.inf if meaning == "negative" else np.nan
    limit = np.fmin(limit, above)
    if isinstance(model.lod, str):
        table.refuse(
            ~(limit <= HIGHEST_LIMIT) & ~np.isnan(ct), model.lod, "the swab has no limit of detection."
        )
    changes = [
        Change(column=column, change=what, count=int(rows.sum()))
        for what, rows in counts.items()
        if rows.any()
    ]
    reading = Reading(visits, Swabs(visits.time, np.minimum(ct, limit), limit), changes)
    reading = reading.drop(failed, "failed swab").drop(zero[~failed] & (model.zero == "missing"), "Ct of 0")
    crowded = reading.count(reading.swabbed) > limits.SWABS_PER_PERSON
    detail = f"a person may have at most {limits.SWABS_PER_PERSON} swabs."
    reading.visits.table.refuse(crowded[reading.visits.patient], model.columns.patient, detail)
    return reading


def refuse_far_from_onset(reading: Reading, rows: Flags, model: ViralModel) -> None:
    """The onset's prior would silently bend the curve of someone first positive far from day 0."""
    visits, (mean, sd) = reading.visits, onset_prior(model)
    positive = np.flatnonzero(rows & reading.swabs.positive)
    first = np.zeros(len(rows), dtype=bool)
    first[positive[np.unique(visits.patient[positive], return_index=True)[1]]] = True
    reach = max(_FAR_SDS * sd, 30)
    visits.table.refuse(
        first & (abs(visits.time - mean) > reach),
        model.columns.time,
        f"the person's first positive swab is over {reach:g} days from day {mean:g}, when infections are "
        "taken to start. Give times in days from near each person's own infection, name their day 0 in "
        'columns.origin, or widen the prior, as in "priors": {"onset": "normal(30, 20)"}.',
    )
    visits.table.refuse(
        rows & (abs(visits.time - mean) > 1e4), model.columns.time, "expected a time in days."
    )


def refuse_misread_scale(reading: Reading, model: ViralModel) -> None:
    """Checks that need a whole study's swabs."""
    swabs, column = reading.swabs, model.columns.outcome
    values, counts = np.unique(swabs.ct[swabs.positive], return_counts=True)
    if not len(values):
        raise InputError(
            "No swab is positive: every Ct is at or above the limit of detection.", column=column
        )
    if counts[-1] >= max(5, 0.05 * counts.sum(), 3 * counts[:-1].max(initial=0)):
        reading.visits.table.refuse(
            swabs.positive & (swabs.ct == values[-1]),
            column,
            "many swabs share the highest Ct, which looks like the lab's code for a negative swab, but it is "
            "below `lod`. Set `lod` to that code or lower.",
        )
    if np.median(swabs.ct[swabs.positive]) < LOWEST_LIMIT and "peak_mean" not in model.priors:
        raise InputError(
            f"Most positives in {column!r} are below {LOWEST_LIMIT}, so they look like viral loads. "
            "If they are Ct values, give a prior for peak_mean.",
            column=column,
        )


def _limits(visits: Visits, model: ViralModel) -> Floats:
    table = visits.table
    if not isinstance(model.lod, str):
        return np.full(table.height, model.lod)
    if not table.has(model.lod) and not table.has(model.columns.outcome):
        return np.full(table.height, np.nan)
    limit = table.numbers(model.lod)
    detail = f"a limit of detection must be a Ct from {LOWEST_LIMIT} to {HIGHEST_LIMIT}."
    table.refuse((limit < LOWEST_LIMIT) | (limit > HIGHEST_LIMIT), model.lod, detail)
    return limit


def _read_word(text: str) -> float | None:
    """Infinity is a negative swab."""
    if _NEGATIVE.fullmatch(_letters(text)) or _ABOVE.fullmatch(text):
        return np.inf
    return np.nan if _FAILED.fullmatch(_letters(text)) else None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _bound(text: str) -> float:
    found = _ABOVE.fullmatch(text)
    return float(found[1].replace(",", ".")) if found else np.nan


def _undecided(cell: str, field: str) -> str:
    return (
        f"{cell} means no swab in some labs, and a negative swab in others. "
        f'Say which in the model: "{field}": "missing" or "negative".'
    )
