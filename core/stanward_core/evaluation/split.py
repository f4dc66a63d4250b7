"""Split a study three ways: training visits, later visits of training patients, and new patients."""

import re
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from stanward_core.errors import InputError
from stanward_core.options import DateOrder
from stanward_core.schema import Name, Schema, Seed
from stanward_core.tables import Table, name_key
from stanward_core.visits import VisitColumns, VisitModel, read_visits

_MOST_PARTS = 10
_ID_COLUMN = re.compile(r"(patient|person|participant|u?subj(ect)?)[ _.-]?(id|no|number)?|p?id")


class SplitRequest(Schema):
    """Give `patient` and `time` for a seeded split, or `column` to follow one that the table has."""

    patient: Name | None = None
    """Without it, each row is a patient."""
    time: Name | None = None
    """Without it, there is no part `later`."""
    date_order: DateOrder | None = None
    new_share: float = Field(0.25, ge=0, lt=1)
    """The share of patients who are held out whole."""
    later_share: float = Field(0.5, ge=0, le=1)
    """The share of the other patients whose second half of visits is held out."""
    seed: Seed = 0
    column: Name | None = None
    """A column that names each row's part."""

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if self.column and self.model_fields_set - {"column"}:
            raise ValueError("column takes no other field")
        if self.time and not self.patient:
            raise ValueError("time needs patient")
        return self


def split_table(table: Table, request: SplitRequest) -> dict[str, Table]:
    """Every row goes to one part, and empty parts are left out. The order of the rows does not matter."""
    parts = _named_parts(table, request.column) if request.column else _drawn_parts(table, request)
    return {str(name): table.part(np.flatnonzero(parts == name)) for name in np.unique(parts)}


def _named_parts(table: Table, column: str) -> np.ndarray:
    names = table.categories(column)
    table.refuse(names.is_null().to_numpy(), column, "The row belongs to no part.")
    if names.n_unique() > _MOST_PARTS:
        raise InputError(f"{column!r} names more than {_MOST_PARTS} parts.", column=column)
    return names.str.to_lowercase().to_numpy().astype(str)


def _drawn_parts(table: Table, request: SplitRequest) -> np.ndarray:
    patient = np.arange(table.height)
    if request.patient:
        ids = table.text(request.patient)
        table.refuse(ids.is_null().to_numpy(), request.patient, "The row has no patient.")
        patient = ids.rank("dense").to_numpy().astype(int) - 1
    else:
        _refuse_repeated_ids(table)
    patients = patient.max() + 1
    place = np.random.default_rng(request.seed).permutation(patients)[patient]
    new = round(request.new_share * patients)
    parts = np.where(place < new, "new", "train")
    if request.patient and request.time:
        shortened = (place >= new) & (place < new + round(request.later_share * (patients - new)))
        parts[shortened & _in_second_half(table, request.patient, request.time, request.date_order)] = "later"
    return parts


def _refuse_repeated_ids(table: Table) -> None:
    """Split by row, a patient's visits would be on both sides, and scores of "new" patients too good."""
    for column in table.columns:
        if _ID_COLUMN.fullmatch(name_key(column)) and table.text(column).drop_nulls().is_duplicated().any():
            raise InputError(
                f"Ids in {column!r} repeat, so a row is not a patient. Name the column in `patient`.",
                column=column,
                pointer="/patient",
            )


def _in_second_half(table: Table, patient: str, time: str, date_order: DateOrder | None) -> np.ndarray:
    columns = VisitColumns.model_construct(patient=patient, time=time, outcome=time)
    visits = read_visits(table, VisitModel.model_construct(family="", columns=columns, date_order=date_order))
    # Rows of one day stay together, so every later visit comes strictly after the training ones.
    middle = visits.time[(visits.starts[:-1] + visits.starts[1:] - 1) // 2]
    return np.isin(table.rows, visits.table.rows[visits.time > middle[visits.patient]])
