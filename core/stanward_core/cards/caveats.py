"""The warnings that travel with a card. All others are free text about the rows, and stay behind."""

from stanward_core.cards.document import Card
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
_UNCHECKED = (
    "This rests on a card whose fit found a mode. Its spread is an approximation that was not checked."
)
_ON_A_CARD = {AFTER_SELECTION: _SELECTED, _SELECTED: _SELECTED, _UNCHECKED: _UNCHECKED}


def for_card(diagnostics: Diagnostics) -> Diagnostics:
    kept = {_ON_A_CARD[each] for each in diagnostics.warnings if each in _ON_A_CARD}
    return diagnostics.model_copy(update={"warnings": sorted(kept)})


def caveats(card: Card | None) -> list[str]:
    """What a fit must say that was imported from the card, or had it as its prior."""
    if card is None:
        return []
    return sorted({*for_card(card.diagnostics).warnings, *[_UNCHECKED] * (card.diagnostics.method == "map")})
