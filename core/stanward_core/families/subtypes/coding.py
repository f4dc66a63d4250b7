"""Items' categories: reading them from a table, and matching them with a fit's or a source's."""

from collections.abc import Sequence

import numpy as np

from stanward_core import limits
from stanward_core.arrays import Ints
from stanward_core.errors import InputError, LimitError
from stanward_core.families.subtypes.patterns import MISSING, Codes
from stanward_core.schema import fits_a_name
from stanward_core.tables import Table, category_key
from stanward_core.tables.cells import MISSING_NUMBER

# 1/2 is not here: some studies write no/yes that way, and others yes/no.
_NO_YES = (
    ("0", "1"),
    ("no", "yes"),
    ("false", "true"),
    ("n", "y"),
    ("absent", "present"),
    ("negative", "positive"),
)
_TRUTH = {word: value for pair in _NO_YES for value, word in enumerate(pair)}
_OPPOSITE = {pair[value]: pair[1 - value] for pair in _NO_YES for value in (0, 1)}
_BLANKS = MISSING_NUMBER - {"none"}  # "None" may head a count.


def read_item(
    table: Table, column: str, known: Sequence[str] = (), *, only_known: bool = False
) -> tuple[list[str], Codes]:
    """The categories that occur, in order, and each row's place among them.

    A word such as "unknown" is no answer among numbers or yes and no, or where `only_known` categories
    can occur. It is a category if it is one of those `known` from a fit or a source.
    """
    texts, codes = table.codes(column)
    occurs = np.bincount(codes + 1, minlength=len(texts) + 1)[1:] > 0
    spelled = table.source.categories(table.name(column))
    labels = [label if used else None for label, used in zip(spelled, occurs, strict=True)]
    found = {label for label in labels if label}
    blanks = {label for label in found if label.casefold() in _BLANKS and place(label, known) is None}
    if only_known or all(_truth(label) is not None or _is_number(label) for label in found - blanks):
        labels, found = [None if label in blanks else label for label in labels], found - blanks
    if len(found) > limits.ITEM_CATEGORIES:
        raise LimitError(
            f"The item {column!r} has more than {limits.ITEM_CATEGORIES} categories. "
            "An item is a finding or an answer; group a measurement into ranges first.",
            column=column,
        )
    if not all(map(fits_a_name, found)):
        raise InputError(f"A category of {column!r} is too long, or is not text.", column=column)
    categories = in_order(list(found))
    if is_yes_or_no(categories):
        categories = [min(each for each in found if _truth(each) == value) for value in (0, 1)]
    return categories, recode(codes, [place(label, categories) if label else None for label in labels])


def recode(codes: Ints | Codes, places: Sequence[int | None]) -> Codes:
    return np.array([MISSING if each is None else each for each in (*places, None)], dtype=np.int8)[codes]


def in_order(labels: Sequence[str]) -> list[str]:
    """No before yes, and numbers by size, so that every coding of the same answers gives the same fit."""
    if is_yes_or_no(labels):
        return sorted(labels, key=lambda label: _TRUTH[category_key(label)])
    return sorted(labels, key=_natural)


def is_yes_or_no(labels: Sequence[str]) -> bool:
    keys = set(map(category_key, labels))
    # Without a Y, an N could as well mean "normal" or "not done".
    return {_TRUTH.get(key) for key in keys} == {0, 1} and ("n" not in keys or "y" in keys)


def place(label: str, categories: Sequence[str]) -> int | None:
    """The category that the label certainly means."""
    keys = [category_key(category) for category in categories]
    if category_key(label) in keys:
        return keys.index(category_key(label))
    if _truth(label) is not None and is_yes_or_no(categories):
        return [_truth(category) for category in categories].index(_truth(label))
    return None


def with_opposite(labels: Sequence[str]) -> list[str]:
    """Both halves of a yes-or-no coding of which only one is given."""
    lone = len(labels) == 1 and category_key(labels[0]) in _OPPOSITE
    return [*labels, _OPPOSITE[category_key(labels[0])]] if lone else list(labels)


def _truth(label: str) -> int | None:
    return _TRUTH.get(category_key(label))


def _is_number(label: str) -> bool:
    return category_key(label).removeprefix("-").replace(".", "", 1).isdecimal()


def _natural(label: str) -> tuple[float, str]:
    key = category_key(label)
    return (float(key) if _is_number(label) else np.inf), key
