"""Print results as Markdown tables."""


def rate(ess, cpu_seconds):
    """Effective samples per CPU-second."""
    return ess / cpu_seconds


def print_table(rows):
    columns = list({column: None for row in rows for column in row})
    print("| " + " | ".join(columns) + " |")
    print("|" + "---|" * len(columns))
    for row in rows:
        print("| " + " | ".join(_cell(row.get(column)) for column in columns) + " |")
    print(flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return "" if value is None else str(value)
