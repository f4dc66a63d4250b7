"""A job as a few lines of text, for `repr` and the commands."""

from typing import Any

from stanward.errors import explain
from stanward.text import format_table, format_value, printable

NOT_CONVERGED = "NOT CONVERGED: the fit's numbers are not to be relied on."
MOST_ROWS = 50
PREVIEW_ROWS = 10


def summarise(job: dict[str, Any]) -> str:
    about = ", ".join(filter(None, [job["family"], job["name"], job["status"]]))
    lines = [f"{job['kind'].capitalize()} {job['id']} ({about})"]
    if job.get("fit"):
        lines.append(f"From fit {job['fit']}")
    if job.get("error"):
        lines += explain(job["error"]).split("\n")
    result = job.get("result")
    if not result:
        return "\n".join(map(printable, lines + ([NOT_CONVERGED] if job.get("converged") is False else [])))
    diagnostics = result["diagnostics"]
    if job["kind"] == "fit" or not diagnostics["converged"]:
        lines.append(_verdict(diagnostics))
    lines += [f"Warning: {warning}" for warning in diagnostics["warnings"]]
    lines += _account(result["data"]) if result["data"] else []
    statistics = [{"statistic": name, "value": value} for name, value in result["statistics"].items()]
    blocks = ["\n".join(map(printable, lines)), format_table(statistics)]
    if result["tables"]:
        name, table = next(iter(result["tables"].items()))
        shown = table["rows"] if table["total"] <= MOST_ROWS else table["rows"][:PREVIEW_ROWS]
        part = f" (the first {len(shown)} of {table['total']} rows)" if len(shown) < table["total"] else ""
        blocks.append(f"{name}{part}\n{format_table(shown)}")
    listed = (
        f"{kind.capitalize()}: {', '.join(result[kind])}" for kind in ("tables", "plots") if result[kind]
    )
    blocks += ["\n".join(listed), "" if diagnostics["converged"] else NOT_CONVERGED]
    return "\n\n".join(filter(None, blocks))


def _verdict(diagnostics: dict[str, Any]) -> str:
    if not diagnostics["converged"]:
        return NOT_CONVERGED
    sizes = filter(None, (diagnostics.get("min_ess_bulk"), diagnostics.get("min_ess_tail")))
    diagnostics = {**diagnostics, "min_ess": min(sizes, default=None)}
    measures = {
        "max_rhat": "R-hat at most {:.3f}",
        "min_ess": "at least {:.0f} effective draws",
        "divergences": "divergences: {}",
        "pareto_k": "Pareto k {:.2f}",
    }
    said = [
        words.format(diagnostics[name])
        for name, words in measures.items()
        if diagnostics.get(name) is not None
    ]
    return f"Converged ({', '.join([diagnostics['method'], *said])})."


def _account(data: dict[str, Any]) -> list[str]:
    patients = f"{data['patients']} patient{'' if data['patients'] == 1 else 's'}"
    lines = [f"Used {data['rows_used']} of {data['rows_read']} rows, of {patients}."]
    lines += [f"  Dropped {each['rows']}: {each['reason']}" for each in data["dropped"]]
    for each in data.get("changes", []):
        column = f"{each['column']}: " if each["column"] else ""
        count = "" if each["count"] is None else f" ({format_value(each['count'])})"
        lines.append(f"  {column}{each['change']}{count}")
    return lines + ([f"  Time origin: {data['time_origin']}"] if data.get("time_origin") else [])
