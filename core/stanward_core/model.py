"""The fields that every family's model has."""

from typing import Literal

from pydantic import Field

from stanward_core import limits
from stanward_core.cards.document import Card
from stanward_core.priors import Prior
from stanward_core.schema import Name, Schema


class Model(Schema):
    family: str
    priors: dict[Name, Prior] = Field({}, max_length=limits.CARD_PARAMETERS)
    """By parameter name, in the user's units."""
    prior_card: Card | None = None
    """Another study's card, whose posterior becomes the prior."""
    borrowing: Literal["robust", "full"] = "robust"
    """`robust` lets go of the source where the data disagree with it; `full` never does."""
    card_columns: dict[Name, Name] = Field({}, max_length=limits.COLUMNS)
    """The card's column names, each mapped to this table's name for it."""
