"""Text for terminals. Users' names and ids pass through `printable`, so they cannot act as escape codes."""

from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def format_value(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}".removesuffix(".0")
    return printable(str(value))


def format_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Aligned columns, with numbers to the right."""
    columns = []
    for name in rows[0] if rows else ():
        cells = [printable(name), *(_format_cell(name, row[name]) for row in rows)]
        width = max(map(len, cells))
        is_numeric = any(type(row[name]) in (int, float) for row in rows)
        columns.append([cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _format_cell(column: str, value: Any) -> str:
    if isinstance(value, float) and column == "rhat":
        return f"{value:.3f}"
    if isinstance(value, float) and column.startswith("ess_"):
        return f"{value:.0f}"
    return format_value(value)
