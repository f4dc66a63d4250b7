"""Options that several commands take."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from stanward.client import Client
from stanward.datasets import Dataset
from stanward.session import read_document

STORED = "dataset:"
TABLE_ENDINGS = (".csv", ".parquet", ".json")
PLOT_ENDINGS = (".png", ".svg")
FILE = click.Path(dir_okay=False, path_type=Path)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def check_output(path: Path, endings: tuple[str, ...]) -> Path:
    if path.suffix.lower() not in endings:
        raise click.BadParameter(f"the file's name must end in {' or '.join(endings)}")
    if not path.parent.is_dir():
        raise click.BadParameter(f"the folder {str(path.parent)!r} does not exist")
    return path


def _output(flag: str, what: str, endings: tuple[str, ...]) -> Decorator:
    """The file's name is checked before the job starts, not after it ends."""
    return click.option(
        flag,
        what,
        type=FILE,
        callback=lambda _context, _option, path: path and check_output(path, endings),
        help=f"Write the main {what}: {', '.join(endings)}.",
    )


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError("give numbers with commas between, such as 90,180") from None


as_json = click.option("--json", "as_json", is_flag=True, help="Print the service's JSON.")
no_wait = click.option("--no-wait", is_flag=True, help="Queue the job and return. See `show --wait`.")
name = click.option("--name", help="The fit's name. The default is the file's, without its ending.")
sheet = click.option("--sheet", help="The sheet of an XLSX file.")
seed = click.option("--seed", type=int, help="The same seed gives the same result.")
level = click.option("--level", type=float, help="The probability that intervals span. The default is 0.95.")
known = click.option("--known", is_flag=True, help="The ids are patients of the fit, not new ones.")
limit = click.option(
    "--limit", type=click.IntRange(1), default=20, show_default=True, help="The most to list."
)
options = click.option("--options", metavar="JSON", help="More fields of the request: a JSON file, or JSON.")
allow_unconverged = click.option(
    "--allow-unconverged", is_flag=True, help="Use a fit that did not converge. The exit code stays 3."
)
covariate_data = click.option(
    "--covariate-data", metavar="DATA", help="A second table, of covariates measured on other days."
)
table = _output("--out", "table", TABLE_ENDINGS)
plot = _output("--plot", "plot", PLOT_ENDINGS)


def find_data(client: Client, data: str) -> Path | Dataset:
    return client.dataset(data.removeprefix(STORED)) if data.startswith(STORED) else Path(data)


def request_fields(options: str | None = None, **flags: Any) -> dict[str, Any]:
    """The fields of `--options`, overridden by the flags that were given."""
    fields = read_document(options) if options else {}
    if taken := fields.keys() & {"data", "covariate_data", "fits", "wait"}:
        raise click.BadParameter(f"{min(taken)} has an argument or a flag of its own", param_hint="--options")
    return fields | {flag: value for flag, value in flags.items() if value is not None and value is not False}
