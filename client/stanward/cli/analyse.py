"""The commands that start jobs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from stanward.cli import arguments as given
from stanward.cli.arguments import find_data, request_fields
from stanward.cli.output import report, require_converged
from stanward.client import Client
from stanward.errors import JobError
from stanward.fits import Fit
from stanward.jobs import Job

group = click.Group()
_reading = given.together(given.covariate_data, given.sheet, given.level, given.seed)
_reporting = given.together(given.table, given.plot, given.no_wait, given.as_json)
_using_a_fit = given.together(given.known, _reading, given.options, given.allow_unconverged, _reporting)


@group.command()
@click.argument("data")
@click.option("--model", required=True, metavar="JSON", help="The model: a JSON file, or JSON.")
@given.name
@click.option("--prior-card", type=given.FILE, help="Another study's card, as the prior.")
@click.option("--prior-only", is_flag=True, help="Ignore the outcomes, to see what the priors imply.")
@click.option("--method", help="One of those that `families` lists.")
@click.option("--chains", type=int, help="How many chains to run.")
@click.option("--draws", type=int, help="Draws kept per chain.")
@click.option("--warmup", type=int, help="Warm-up steps per chain.")
@click.option("--adapt-delta", type=float, help="The nearer to 1, the fewer draws diverge.")
@_reading
@_reporting
def fit(
    data: str, model: str, name: str | None, prior_card: Path | None, covariate_data: str | None, **flags: Any
) -> None:
    """Fit a model to a table.

    DATA is a CSV, TSV, XLSX, Parquet or JSON file, or dataset:ID for an uploaded one. Ctrl-C cancels the fit.

    \b
    Examples:
      stanward fit trial.csv --model model.json --plot fit.png
      stanward fit trial.xlsx --sheet visits --model model.json --name second --seed 1
    """
    client = Client()
    source = find_data(client, data)
    run = _runner(flags)
    run(
        client.fit,
        source,
        model,
        name=name or (source.stem if isinstance(source, Path) else None),
        prior_card=prior_card,
        covariate_data=covariate_data and find_data(client, covariate_data),
        sheet=flags.pop("sheet"),
        sampler=request_fields(**flags),
    )


@group.command()
@click.argument("fit")
@click.argument("data")
@click.option("--times", type=given.numbers, metavar="T,T", help="The times to forecast.")
@click.option("--thresholds", type=given.numbers, metavar="X,X", help="Values to give the chance of passing.")
@click.option("--direction", type=click.Choice(["below", "above"]), help="Which side of a threshold is past.")
@_using_a_fit
def predict(fit: str, data: str, **flags: Any) -> None:
    """Forecast patients from a fit.

    FIT is an id, or a name for the newest fit so named. DATA has the shape of the fit's own: its rows with
    an outcome are each patient's history.

    \b
    Examples:
      stanward predict trial new.csv --times 180,365 --plot forecast.png
      stanward predict trial later.csv --known --thresholds 24 --out forecast.csv
    """
    _use(Fit.predict, fit, data, **flags)


@group.command()
@click.argument("fit")
@click.argument("data", required=False)
@click.option("--history-until", type=float, help="Score new patients given their visits up to this time.")
@_using_a_fit
def evaluate(fit: str, data: str | None, **flags: Any) -> None:
    """Score a fit: by LOO and WAIC, or on held-out DATA.

    \b
    Examples:
      stanward evaluate trial
      stanward evaluate trial later.csv --known --plot calibration.png
      stanward evaluate trial others.csv --history-until 92
    """
    _use(Fit.evaluate, fit, data, **flags)


@group.command()
@click.argument("fits", nargs=-1, required=True)
@given.together(given.options, given.allow_unconverged, given.table, given.no_wait, given.as_json)
def compare(fits: tuple[str, ...], **flags: Any) -> None:
    """Rank fits of the same rows, given by id or name.

    \b
    Example:
      stanward compare linear quadratic
    """
    client = Client()
    run = _runner(flags)
    fields = request_fields(**flags)
    run(client.compare, [_usable_fit(client, each, fields) for each in fits], **fields)


def _use(
    use: Callable[..., Job], fit: str, data: str | None, covariate_data: str | None, **flags: Any
) -> None:
    client = Client()
    run = _runner(flags)
    fields = request_fields(covariate_data=covariate_data and find_data(client, covariate_data), **flags)
    run(use, _usable_fit(client, fit, fields), data and find_data(client, data), **fields)


def _runner(flags: dict[str, Any]) -> Callable[..., None]:
    """Takes from `flags` those on waiting and reporting. The result starts a job and reports how it ends."""
    wait = not flags.pop("no_wait")
    output = {flag: flags.pop(flag, None) for flag in ("as_json", "table", "plot")}
    if not wait and (output["table"] or output["plot"]):
        raise click.UsageError("--out and --plot need the result, so they do not go with --no-wait.")

    def run(start: Callable[..., Job], *arguments: Any, **options: Any) -> None:
        try:
            job = start(*arguments, wait=wait, **options)
        except JobError as error:
            job = error.job
        report(job, **output)

    return run


def _usable_fit(client: Client, id_or_name: str, fields: dict[str, Any]) -> Fit:
    found = client.get_fit(id_or_name)
    require_converged(found, fields.get("allow_unconverged", False))
    return found
