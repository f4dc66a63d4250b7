"""The warnings that travel with a card. All others are free text about the rows, and stay behind."""

from stanward_core.cards.document import Card
from stanward_core.inference.diagnostics import is_good_approximation
from stanward_core.results import Diagnostics

# Stored fits and cards are recognised by these texts, so a reworded one must still match the old.
AFTER_SELECTION = (
    "The covariates were selected on these same rows. Intervals, LOO and WAIC ignore that selection, "
    "so they are too hopeful."
)
_SELECTED = (
    "This rests on a card whose covariates were selected on its own rows. Its intervals ignore that "
    "selection, so they are too hopeful."
)
_ROUGH = "This rests on a card whose fit found a mode. Its spread is an approximation that passed no check."
_ON_A_CARD = {AFTER_SELECTION: _SELECTED, _SELECTED: _SELECTED, _ROUGH: _ROUGH}


def for_card(diagnostics: Diagnostics) -> Diagnostics:
    kept = {_ON_A_CARD[each] for each in diagnostics.warnings if each in _ON_A_CARD}
    return diagnostics.model_copy(update={"warnings": sorted(kept)})


def caveats(card: Card | None) -> list[str]:
    """What a fit must say that was imported from the card, or had it as its prior."""
    if card is None:
        return []
    own = card.diagnostics
    is_rough = own.method == "map" and not is_good_approximation(own.pareto_k, own.min_ess_bulk)
    return sorted({*for_card(own).warnings, *[_ROUGH] * is_rough})
