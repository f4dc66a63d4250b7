"""The commands that move files to and from the service."""

import json
from pathlib import Path
from typing import Any

import click

from stanward.cli import arguments as given
from stanward.cli.output import (
    exit_by_status,
    note,
    print_json,
    print_rows,
    report,
    require_converged,
    table_content,
    write,
)
from stanward.client import Client
from stanward.datasets import Dataset, erased_on_failure
from stanward.errors import InputError
from stanward.fits import DrawsFormat, Fit

DRAWS_FORMATS: dict[str, DrawsFormat] = {".nc": "netcdf", ".parquet": "parquet", ".csv": "csv"}

group = click.Group()


@group.command()
@click.argument("job")
@click.argument("what")
@click.argument("file", type=given.FILE)
@click.option("--patient", multiple=True, help="A patient to plot. Repeat it for more.")
@given.allow_unconverged
def export(job: str, what: str, file: Path, patient: tuple[str, ...], allow_unconverged: bool) -> None:
    """Save a table, a plot, the draws or the model card.

    JOB is an id or a fit's name. WHAT is a table's or a plot's name, `draws` or `card`.

    \b
    Examples:
      stanward export trial patients patients.csv   (or .parquet, .json)
      stanward export trial forest forest.svg       (or .png)
      stanward export trial draws draws.nc          (or .parquet, .csv)
      stanward export trial card card.json
    """
    client = Client()
    found = client.job(job)
    if what == "draws" and isinstance(found, Fit):
        given.check_output(file, tuple(DRAWS_FORMATS))
        write(file, found.draws(DRAWS_FORMATS[file.suffix.lower()]))
    elif what == "card" and isinstance(found, Fit):
        require_converged(found, allow_unconverged)
        found.card(file, allow_unconverged=allow_unconverged)
        note(f"Wrote {file}")
    elif file.suffix.lower() in given.PLOT_ENDINGS:
        found.plot(what, patients=patient).save(file)
        note(f"Wrote {file}")
    else:
        given.check_output(file, given.TABLE_ENDINGS + given.PLOT_ENDINGS)
        write(file, table_content(found, what, file))
    exit_by_status(found)


@group.command("import")
@click.argument("card", type=given.FILE)
@given.name
@given.as_json
def import_card(card: Path, name: str | None, as_json: bool) -> None:
    """Turn another site's model card into a fit.

    \b
    Example:
      stanward import card.json --name other-site
    """
    report(Client().import_card(card, name=name or card.stem), as_json=as_json)


@group.command()
@click.argument("file", type=given.FILE)
@given.sheet
@given.as_json
def upload(file: Path, sheet: str | None, as_json: bool) -> None:
    """Store a table, and show how its columns were read.

    \b
    Example:
      stanward upload trial.xlsx --sheet visits
    """
    dataset = Client().upload(file, sheet=sheet)
    if as_json:
        print_json(dataset.document)
    else:
        print(f"{given.STORED}{dataset.id} has {dataset.rows} rows.\n")
        print_rows(dataset.document["columns"], as_json=False)


@group.command()
@click.argument("data")
@click.option("--patient", metavar="COLUMN", help="The column of patients' ids.")
@click.option("--time", metavar="COLUMN", help="The column of times.")
@click.option("--column", metavar="COLUMN", help="In place of those, a column that names each row's part.")
@given.together(given.seed, given.sheet, given.options, given.as_json)
def split(data: str, sheet: str | None, as_json: bool, **flags: Any) -> None:
    """Split a table into training visits, later visits and new patients.

    \b
    Example:
      stanward split trial.csv --patient patient --time day --seed 1
    """
    client = Client()
    source = given.find_data(client, data)
    request = given.request_fields(**flags)
    if isinstance(source, Dataset):
        parts = source.split(**request)
    else:
        with erased_on_failure(client.upload(source, sheet=sheet)) as dataset:
            parts = dataset.split(**request)
    if as_json:
        print_json({name: part.document for name, part in parts.items()})
    else:
        rows = [
            {"part": name, "rows": part.rows, "data": given.STORED + part.id} for name, part in parts.items()
        ]
        print_rows(rows, as_json=False)


@group.command()
@click.argument("family")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def example(family: str, folder: Path) -> None:
    """Write a family's simulated study, to try.

    The files are study.csv, model.json, new.csv and options.json.

    \b
    Example:
      stanward example FAMILY
      stanward fit study.csv --model model.json
      stanward predict study new.csv --options options.json --plot forecast.png
    """
    study = Client().example(family)
    files = {
        folder / "study.csv": study.data.write_csv(),
        folder / "model.json": _as_json(study.model),
        folder / "new.csv": study.new.write_csv(),
        folder / "options.json": _as_json(study.options),
    }
    for path in files:
        if path.exists():
            raise InputError(f"{path} exists already. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        write(path, text.encode())


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2) + "\n"
