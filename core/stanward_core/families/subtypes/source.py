"""Another study's classes, from its published numbers or its card, lined up with this study's items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.errors import InputError
from stanward_core.families.subtypes.coding import in_order, place, with_opposite
from stanward_core.families.subtypes.parameters import SubtypesFit, to_mixture
from stanward_core.families.subtypes.schema import PublishedSource
from stanward_core.tables import category_key, name_key

_ROUNDING = 0.0051


@dataclass(frozen=True)
class SourceItem:
    name: str
    categories: list[str]
    probabilities: Floats
    """(class, category)"""
    errors: Floats
    """(class, category); NaN for a category that was left out."""
    draws: Floats | None = None
    """(draw, class, category), from a card."""


@dataclass(frozen=True)
class Source:
    items: Mapping[str, SourceItem]
    pointer: str

    @property
    def classes(self) -> int:
        return len(next(iter(self.items.values())).probabilities)

    def has(self, item: str) -> bool:
        return name_key(item) in self.items

    def categories(self, item: str) -> list[str]:
        return self.items[name_key(item)].categories if self.has(item) else []

    def match(self, item: str, own: Sequence[str]) -> SourceItem:
        """The source's item under this study's category names, with those that only the source has seen."""
        given = self._completed(self.items[name_key(item)], own)
        own = own if all(_is_listed(label, given.categories) for label in own) else with_opposite(own)
        places = [place(label, given.categories) for label in own]
        if None in places or len(set(places)) < len(own):
            raise self._mismatch(self.items[name_key(item)], item)
        names = dict(enumerate(given.categories)) | dict(zip(places, own, strict=True))
        categories = in_order(list(names.values()))
        order = [list(names.values()).index(label) for label in categories]
        draws = None if given.draws is None else given.draws[..., order]
        return SourceItem(item, categories, given.probabilities[:, order], given.errors[:, order], draws)

    def _completed(self, given: SourceItem, own: Sequence[str]) -> SourceItem:
        """With the category that was left out, if one was."""
        rest = 1 - given.probabilities.sum(axis=1, keepdims=True)
        slack = _ROUNDING * len(given.categories)
        if rest.min() < -slack:
            raise InputError(
                f"The source's probabilities for {given.name!r} add up to more than 1 in a class.",
                pointer=self.pointer,
            )
        if len(given.categories) > 1 and rest.max() < slack:
            return given
        return SourceItem(
            given.name,
            [*given.categories, self._left_out(given, own)],
            np.hstack([given.probabilities, rest.clip(0)]),
            np.hstack([given.errors, np.full_like(rest, np.nan)]),
        )

    def _left_out(self, given: SourceItem, own: Sequence[str]) -> str:
        listed, keys = [category_key(label) for label in given.categories], set(map(category_key, own))
        if listed == ["1"] and not keys <= {"0", "1"}:
            raise InputError(
                f"The source gives {given.name!r} for the category 1 alone, which could mean yes (as in 0/1) "
                "or no (as in 1/2). Give both of its categories, named as the data name them.",
                pointer=self.pointer,
                column=given.name,
            )
        if listed == ["2"] and keys <= {"1", "2"}:
            return "1"
        if len(both := with_opposite(given.categories)) > len(listed) and len(own) <= 2:
            return both[-1]
        unlisted = [label for label in own if category_key(label) not in listed]
        if not unlisted:
            return "other"
        if len(unlisted) == 1 and keys >= set(listed):
            return unlisted[0]
        raise self._mismatch(given, given.name)

    def _mismatch(self, given: SourceItem, column: str) -> InputError:
        return InputError(
            f"The categories of {column!r} cannot be matched for certain with the source's "
            f"({', '.join(given.categories)}). Code the column as the source does, or give the source "
            "every category under the data's names.",
            pointer=self.pointer,
            column=column,
        )


def published_source(given: PublishedSource) -> Source:
    items = [
        SourceItem(
            name,
            list(categories),
            np.column_stack(list(categories.values())),
            np.column_stack([given.standard_errors[name][category] for category in categories]),
        )
        for name, categories in given.probabilities.items()
    ]
    return Source({name_key(item.name): item for item in items}, "/model/source")


def card_source(fit: SubtypesFit) -> Source:
    probabilities = to_mixture(fit.design, fit.draws()).probabilities
    items = {}
    for number, item in enumerate(fit.design.items):
        draws = probabilities[..., fit.design.layout.span(number)]
        items[name_key(item.name)] = SourceItem(
            item.name, item.categories, draws.mean(axis=0), draws.std(axis=0), draws
        )
    return Source(items, "/model/prior_card")


def unmatched_items(source: Source, items: Sequence[str]) -> list[str]:
    """A warning for items that only one study has. Where both have some, one was probably renamed."""
    keys = set(map(name_key, items))
    theirs = ", ".join(repr(item.name) for key, item in source.items.items() if key not in keys)
    ours = ", ".join(repr(item) for item in items if not source.has(item))
    if theirs and ours:
        raise InputError(
            f"Items are matched by name. Only the source has {theirs}, and only the model has {ours}. "
            "Give each item one name in both; for a card, card_columns maps them.",
            pointer=source.pointer,
        )
    if theirs:
        return [f"The source also has {theirs}, which this model does not use."]
    return [f"The source does not have {ours}, so nothing is borrowed there."] if ours else []


def _is_listed(label: str, categories: Sequence[str]) -> bool:
    return category_key(label) in map(category_key, categories)
