"""The base of every JSON document that the service accepts or stores."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

# Postgres cannot store a NUL in text.
LONGEST_NAME = 300
Name = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_NAME, pattern=r"^[^\x00]*$")]
Seed = Annotated[int, Field(ge=0, le=2**31 - 1)]
Level = Annotated[float, Field(gt=0, lt=1, description="The probability that `lower` and `upper` span.")]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def fits_a_name(text: str) -> bool:
    """`Name`'s rule, for text that comes from a table."""
    return len(text) <= LONGEST_NAME and "\x00" not in text
