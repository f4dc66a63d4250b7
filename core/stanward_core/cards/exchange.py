"""Turn a fit into a card, and a card into a fit."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from stanward_core import limits
from stanward_core.cards.caveats import caveats, for_card
from stanward_core.cards.copula import compress, rebuild
from stanward_core.cards.document import Card
from stanward_core.errors import ConflictError, InputError
from stanward_core.family import Family
from stanward_core.fit import D, Fit, M
from stanward_core.inference.diagnostics import MAX_RHAT
from stanward_core.schema import Schema

S = TypeVar("S", bound=Schema)
# Their text may be spelled like a column, as where `vaccinated` holds "vaccinated" and "unvaccinated".
_NO_COLUMNS = {"family", "categories", "levels", "reference", "on", "type", "transform", "preparation"}


def write_card(fit: Fit[M, D], family: Family[M, D]) -> Card:
    fewest = limits.SMALLEST_SHARED_GROUP
    if fit.prior_only:
        raise ConflictError("A prior-only fit has learned nothing from its patients, so it has no card.")
    if fit.patients < fewest:
        raise ConflictError(f"A card of fewer than {fewest} patients could expose them.")
    if fit.smallest_group is not None and fit.smallest_group < fewest:
        raise ConflictError(
            f"A category or a rare value of this fit has fewer than {fewest} patients, and a card could "
            "expose them. Merge it with another category, or leave its column out, and fit again."
        )
    names = family.card_parameters(fit)
    if len(names) > limits.CARD_PARAMETERS:
        raise ConflictError(
            f"A card holds at most {limits.CARD_PARAMETERS} parameters; this fit has {len(names)}."
        )
    return Card(
        format="stanward-card",
        version=1,
        family=family.name,
        model=fit.model.model_dump(mode="json", exclude={"prior_card", "card_columns"}),
        design=fit.design.model_dump(mode="json"),
        patients=fit.patients,
        posterior=compress({name: fit.population[name] for name in names}),
        diagnostics=for_card(fit.diagnostics),
    )


def read_card(card: Card, family: Family[M, D]) -> Fit[M, D]:
    require_same("family", card.family, family.name)
    if card.model.get("prior_card") is not None:
        raise InputError("A card cannot hold another card.", pointer="/model/prior_card")
    if card.diagnostics.converged and (card.diagnostics.max_rhat or 1) > MAX_RHAT:
        raise InputError("The card says that it converged, but its R-hat does not.", pointer="/diagnostics")
    model = _validated(family.model_type, card.model, "model")
    design = _validated(family.design_type, card.design, "design")
    with np.errstate(all="ignore"):
        population = family.restore(model, design, rebuild(card.posterior))
    if not all(np.isfinite(draws).all() for draws in population.values()):
        raise InputError("The card's parameters are out of range.", pointer="/posterior")
    diagnostics = card.diagnostics.model_copy(update={"warnings": caveats(card)})
    return Fit(model, design, population, card.patients, diagnostics)


def open_source(model: M, family: Family[M, D]) -> Fit[M, D]:
    """The model's `prior_card` as a fit, with its columns named as `card_columns` says."""
    card = model.prior_card
    if card is None:
        raise InputError("The model has no prior_card.", pointer="/model/prior_card")
    if not card.diagnostics.converged:
        raise InputError(
            "The card's fit did not converge, so it cannot be a prior.", pointer="/model/prior_card"
        )
    try:
        source = read_card(card, family)
    except InputError as error:
        inside = "" if error.pointer in (None, "/model/prior_card") else error.pointer
        raise InputError(error.detail, pointer=f"/model/prior_card{inside}") from None
    return _renamed(source, family, model.card_columns) if model.card_columns else source


def require_same(what: str, source: object, own: object) -> None:
    if source != own:
        raise InputError(
            f"The card's {what} is {source}, but this model's is {own}.", pointer="/model/prior_card"
        )


def _validated(schema: type[S], given: object, part: str) -> S:
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = "/".join(map(str, (part, *first["loc"])))
        raise InputError(f"The card's {place} is not valid: {first['msg']}.", pointer=f"/{place}") from None


def _renamed(source: Fit[M, D], family: Family[M, D], names: Mapping[str, str]) -> Fit[M, D]:
    seen: set[str] = set()

    def column(name: str) -> str:
        seen.add(name)
        return names.get(name, name)

    model = _rename(source.model.model_dump(mode="json", exclude={"priors"}), column)
    for name in names:
        if name not in seen:
            raise InputError(f"The card has no column {name!r}.", pointer="/model/card_columns")
    # The patient, time and outcome columns appear in no parameter's name, but may be spelled like one.
    roles = source.model.model_dump().get("columns", {}).values()
    named = sorted((name for name in names if name not in roles), key=len, reverse=True)
    leading = re.compile(f"^(?:{'|'.join(map(re.escape, named)) or '(?!)'})(?=$|[\\[:])")

    def term(name: str) -> str:
        """A name such as `site[limb]:time` starts with its column."""
        return leading.sub(lambda found: names[found[0]], name)

    population = {term(name): draws for name, draws in source.population.items()}
    if len(population) < len(source.population):
        raise InputError(
            "card_columns gives two of the card's columns one name.", pointer="/model/card_columns"
        )
    return replace(
        source,
        model=_validated(family.model_type, model, "model"),
        design=_validated(family.design_type, _rename(source.design.model_dump(mode="json"), term), "design"),
        population=population,
    )


def _rename(part: Any, new_name: Callable[[str], str]) -> Any:
    if isinstance(part, dict):
        return {key: each if key in _NO_COLUMNS else _rename(each, new_name) for key, each in part.items()}
    if isinstance(part, list):
        return [_rename(each, new_name) for each in part]
    return new_name(part) if isinstance(part, str) else part
