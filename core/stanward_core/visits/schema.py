"""The fields of every model of repeated measurements."""

from typing import Self

from pydantic import Field, model_validator

from stanward_core import limits
from stanward_core.model import Model
from stanward_core.options import DateOrder
from stanward_core.schema import Name, Schema
from stanward_core.tables import name_key


class VisitColumns(Schema):
    patient: Name
    time: Name
    """Numbers in any unit, or dates, which become days."""
    outcome: Name
    origin: Name | None = None
    """Each patient's time 0. Without it, dates count from each patient's first row."""

    @model_validator(mode="after")
    def _differ(self) -> Self:
        names = [name_key(name) for name in (self.patient, self.time, self.outcome, self.origin) if name]
        if len(set(names)) < len(names):
            raise ValueError("patient, time, outcome and origin must be different columns")
        return self


class VisitModel(Model):
    columns: VisitColumns
    wide: dict[Name, float] | None = Field(None, min_length=1, max_length=limits.COLUMNS)
    """For a table with a column per visit: each such column, and its time. `columns.time` and
    `columns.outcome` then only name the two in results."""
    date_order: DateOrder | None = None
    """How to read dates such as 03/04/2026. Needed only where the column itself does not tell."""

    @model_validator(mode="after")
    def _wide_columns_differ(self) -> Self:
        names = [name_key(name) for name in (self.columns.patient, *(self.wide or ()))]
        if len(set(names)) < len(names):
            raise ValueError("the columns of `wide` must differ from each other and from the patient column")
        if self.wide and self.columns.origin:
            raise ValueError("the times in `wide` already count from time 0, so leave out `columns.origin`")
        return self
