"""What a reader of a fit should be told before relying on it."""

from stanward_core.results import Diagnostics, Result

_NEARLY_EMPTY = 3


def cautions(result: Result, diagnostics: Diagnostics, patients: float) -> list[str]:
    tables, statistics, found = result.tables, result.statistics, []
    is_sampled, has_source = diagnostics.has_chains, "conflicts" in tables
    found += [
        f"Class {number} may have next to no patients, so the data say little about it."
        for number, lower in tables["classes"].select("class", "lower").rows()
        if lower * patients < _NEARLY_EMPTY
    ]
    if (dependent := tables["residuals"].filter("dependent")).height:
        one, other = dependent.row(0)[:2]
        found.append(
            f"Items are related within classes in {dependent.height} of {tables['residuals'].height} pairs, "
            f"most of all {one!r} and {other!r}. More classes, or merging such items, may fit better."
        )
    if has_source and (conflicts := tables["conflicts"]["conflict"].sum()):
        found.append(f"The data disagree with {conflicts} of the source's probabilities; see `conflicts`.")
    if is_sampled and not has_source and statistics["starts_at_best"] == 1 and statistics["classes"] != 1:
        found.append("Only one start reached the maximum likelihood. Raise model.starts to confirm it.")
    if tables["selection"].height > 1 and tables["selection"]["chosen"][-1]:
        found.append("BIC chose the most classes that were fitted; more might be better still.")
    return found
