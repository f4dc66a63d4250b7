"""Prepare covariates by a fit's design. Training rows pass through here too, so both agree."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.covariates.align import align, last_times
from stanward_core.covariates.impute import impute
from stanward_core.covariates.measurements import PatientRows, Rows, encode, join_second
from stanward_core.covariates.schema import CovariateDesign, Encoding, Preparation
from stanward_core.errors import InputError
from stanward_core.results import Change
from stanward_core.tables import Table, table_from_rows
from stanward_core.visits import VisitModel


@dataclass(frozen=True)
class Timeline:
    """The rows that need covariates, and how far each patient's knowledge reaches."""

    rows: PatientRows
    second: Rows | None
    patient: Ints
    time: Floats
    origin: Floats
    """Each patient's last visit with an outcome. No later measurement is passed on to another row."""

    @classmethod
    def of(
        cls, rows: PatientRows, is_history: Flags, second: Rows | None, times: Floats | None = None
    ) -> "Timeline":
        patients, times = len(rows.ids), np.zeros(0) if times is None else times
        return cls(
            rows,
            second,
            patient=np.r_[rows.patient, np.repeat(np.arange(patients), len(times))],
            time=np.r_[rows.time, np.tile(times, patients)],
            origin=last_times(rows.patient[is_history], rows.time[is_history], patients),
        )

    def source(self, column: str) -> Table:
        """The table that holds the column."""
        in_second = self.second is not None and self.second.table.has(column)
        if in_second and self.rows.table.has(column):
            raise InputError(f"{column!r} is in both data and covariate_data. Keep one.", column=column)
        return self.second.table if self.second and in_second else self.rows.table

    def aligned(
        self, encoding: Encoding, preparation: Preparation, last_known: Floats | None = None
    ) -> tuple[Floats, list[Change]]:
        """The column's terms for each row, with NaN where its patient has no measurement."""
        column, table = encoding.column, self.source(encoding.column)
        if last_known is not None and not table.has(column):
            return last_known[self.patient], []
        values = encode(table, encoding)
        source = self.second if self.second and table is self.second.table else self.rows
        own = np.full((len(self.patient), values.shape[1]), np.nan)
        if source is self.rows:
            own[: len(values)] = values
        gaps = np.isnan(own[:, 0])
        if not gaps.any():
            return own, []

        patient, time = self.patient[gaps], self.time[gaps]
        has_history = np.isfinite(self.origin) | (last_known is not None)
        # Without a history, a patient's rows are all that is known; a second table is cut at the first.
        first_row = -last_times(self.rows.patient, -self.rows.time, len(self.origin))
        start = np.inf if source is self.rows else first_row
        known = ~(source.time > np.where(has_history, self.origin, start)[source.patient])
        smooth = preparation.align == "interpolate" and encoding.levels is None
        found, none_yet = align(
            values[known], source.patient[known], source.time[known], patient, time, interpolate=smooth
        )
        if last_known is not None:
            found = np.where(none_yet[:, None], last_known[patient], found)
        elif source is self.rows:
            # A value that only rows to be forecast give, such as a patient's sex, still beats an imputed one.
            found = np.where(
                np.isnan(found), align(values, source.patient, source.time, patient, time)[0], found
            )
        own[gaps] = found

        rows = self.rows.table.height
        counts = {
            "filled from the patient's measurements at other times": (gaps & ~np.isnan(own[:, 0]))[
                :rows
            ].sum(),
            "measurements after the patient's last visit not used": (
                0 if source is self.rows else (~known & ~np.isnan(values[:, 0])).sum()
            ),
        }
        return own, [
            Change(column=column, change=what, count=int(count)) for what, count in counts.items() if count
        ]

    def imputed(self, matrix: Floats, design: CovariateDesign, counted: Flags) -> tuple[Floats, list[Change]]:
        """Fill what is still missing, and report it for the `counted` rows."""
        gaps = {
            term.column: np.isnan(values) & counted
            for term, values in zip(design.terms, matrix.T, strict=True)
        }
        gaps = {column: missing for column, missing in gaps.items() if missing.any()}
        if design.preparation.impute == "none":
            for column, missing in gaps.items():
                lacking = np.isin(self.rows.patient, self.patient[missing])
                self.rows.table.refuse(
                    lacking, column, 'A value is missing, and preparation.impute is "none".'
                )
        how = "chained equations" if design.equations else "the training median or commonest category"
        changes = [
            Change(column=column, change=f"imputed by {how}", count=int(missing.sum()))
            for column, missing in gaps.items()
        ]
        return impute(matrix, design), changes


def apply_covariates(
    design: CovariateDesign,
    rows: PatientRows,
    is_history: Flags,
    second: Table | None = None,
    model: VisitModel | None = None,
    *,
    times: Floats | None = None,
    last_known: Floats | None = None,
    scenario: Mapping[str, float | str] | None = None,
) -> tuple[Floats, list[Change]]:
    """The design matrix (row, term) in the user's units, for a prediction's rows.

    A row's own value is used as given. A gap takes the last value in the patient's history, and is
    imputed if there is none. `is_history` marks the rows with an outcome.

    `times` adds rows after the table's: every time for the first patient, then for the next.
    `last_known` (patient, term) holds known patients' values at their last training visit.
    `scenario` replaces columns on every row; pass the result on for the rows to be forecast.
    """
    joined, changes = join_second(second, rows, model)
    timeline = Timeline.of(rows, is_history, joined, times)
    blocks, first = [np.zeros((len(timeline.patient), 0))], 0
    for encoding in design.encodings:
        terms = slice(first, first := first + len(encoding.term_names()))
        block, made = timeline.aligned(
            encoding, design.preparation, None if last_known is None else last_known[:, terms]
        )
        blocks.append(block)
        changes += made
    matrix, made = timeline.imputed(np.hstack(blocks), design, np.ones(len(timeline.patient), dtype=bool))
    for column, value in (scenario or {}).items():
        encoding, encoded = _scenario_terms(design, column, value)
        matrix[:, [term.column == encoding.column for term in design.terms]] = encoded
    return matrix, changes + made


def _scenario_terms(design: CovariateDesign, column: str, value: float | str) -> tuple[Encoding, Floats]:
    cell = table_from_rows([{column: value}])
    encoding = next((each for each in design.encodings if cell.has(each.column)), None)
    if encoding is None:
        known = ", ".join(each.column for each in design.encodings) or "none"
        raise InputError(
            f"A scenario sets {column!r}, but the fit's covariates are: {known}.", pointer="/scenarios"
        )
    try:
        encoded = encode(cell, encoding)
    except InputError as error:
        raise InputError(f"In a scenario: {error.detail}", pointer="/scenarios", column=column) from None
    if np.isnan(encoded).any():
        raise InputError(f"A scenario gives no value for {column!r}.", pointer="/scenarios", column=column)
    return encoding, encoded
