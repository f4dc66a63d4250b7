"""A covariate's cells as numbers, from the visits' own table or from a second one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.covariates.schema import LARGEST, Encoding
from stanward_core.errors import InputError
from stanward_core.results import Change
from stanward_core.tables import Table, category_key
from stanward_core.visits import VisitModel, Visits, read_visits


class PatientRows(Protocol):
    """Rows that each belong to a patient and a time. `Visits` is one."""

    @property
    def table(self) -> Table: ...
    @property
    def patient(self) -> Ints: ...
    @property
    def time(self) -> Floats: ...
    @property
    def ids(self) -> list[str]: ...


@dataclass(frozen=True)
class Rows:
    table: Table
    patient: Ints
    time: Floats
    ids: list[str]

    @classmethod
    def one_per_patient(cls, table: Table) -> "Rows":
        return cls(table, np.arange(table.height), np.zeros(table.height), [""] * table.height)


def join_second(
    second: Table | None, rows: PatientRows, model: VisitModel | None
) -> tuple[Rows | None, list[Change]]:
    """The second table's rows for the same patients, on the same clock."""
    if second is None:
        return None, []
    if model is None or not isinstance(rows, Visits):
        raise InputError("This family takes no second table of covariates.", pointer="/covariate_data")
    patients = second.text(model.columns.patient)
    strangers = ~patients.is_in(rows.ids).fill_null(True).to_numpy()
    if strangers.all():
        raise InputError("No patient of covariate_data is in the data.", column=model.columns.patient)
    second = second.drop(strangers, "patient with no visits")
    measured = read_visits(
        second, model, origins=rows.origins, dated=rows.dated, for_prediction=True, timed_rows=False
    )
    index = {patient: number for number, patient in enumerate(rows.ids)}
    patient = np.array([index[each] for each in measured.ids], dtype=np.int64)[measured.patient]
    changes = [
        Change(change=f"rows of covariate_data dropped: {dropped.reason}", count=dropped.rows)
        for dropped in measured.table.dropped
    ]
    return Rows(measured.table, patient, measured.time, rows.ids), changes


def encode(table: Table, encoding: Encoding) -> Floats:
    """The column as (row, term), with NaN where it is missing."""
    column = encoding.column
    if encoding.levels is None:
        values = table.numbers(column)
        table.refuse(np.abs(values) > LARGEST, column, "The number is too large.")
        if encoding.transform == "log":
            table.refuse(values <= 0, column, "A value must be above 0 to take its log.")
        if encoding.transform == "sqrt":
            table.refuse(values < 0, column, "A value must not be negative to take its square root.")
        return _transformed(values, encoding)[:, None]
    cells = table.categories(column)
    index = {category_key(level): number for number, level in enumerate(encoding.levels)}
    found = {cell: index.get(category_key(cell), -1) for cell in cells.unique().drop_nulls()}
    codes = np.array([found.get(cell, np.nan) for cell in cells.to_list()], dtype=float)
    table.refuse(codes == -1, column, _unseen(encoding.levels))
    return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(1, len(encoding.levels)))


def _transformed(values: Floats, encoding: Encoding) -> Floats:
    if encoding.transform == "none":
        return values
    return np.log(values) if encoding.transform == "log" else np.sqrt(values)


def _unseen(levels: list[str]) -> str:
    return f"The fit never saw this category. It knows: {', '.join(levels)}."
