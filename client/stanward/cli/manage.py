"""The commands that look at, stop and erase what the service holds."""

import contextlib
from datetime import datetime
from typing import Any

import click

from stanward.cli import arguments as given
from stanward.cli.output import exit_by_status, print_json, print_rows, report
from stanward.client import Client
from stanward.errors import InputError, JobError
from stanward.text import printable

group = click.Group()


@group.command()
@click.option("--status", help="queued, running, succeeded, failed or cancelled.")
@click.option("--kind", help="fit, prediction, evaluation or comparison.")
@click.option("--family", help="One of those that `families` lists.")
@given.limit
@given.as_json
def jobs(status: str | None, kind: str | None, family: str | None, limit: int, as_json: bool) -> None:
    """List your jobs, newest first.

    \b
    Example:
      stanward jobs --kind fit --status running
    """
    found = [job.document for job in Client().jobs(status=status, kind=kind, family=family, limit=limit)]
    print_rows(found if as_json else [_job_row(job) for job in found], as_json=as_json)


@group.command()
@click.argument("job")
@click.option("--table", metavar="NAME", help="Print the whole of this table.")
@click.option("--wait", is_flag=True, help="Wait for the job to end.")
@given.as_json
def show(job: str, table: str | None, wait: bool, as_json: bool) -> None:
    """Show a job, given by its id or a fit's name.

    \b
    Examples:
      stanward show trial --wait
      stanward show trial --table patients
    """
    found = Client().job(job)
    if wait:
        with contextlib.suppress(JobError):
            found.wait()
    if table is None:
        report(found, as_json=as_json)
    else:
        print_rows(found.rows(table), as_json=as_json)
        exit_by_status(found)


@group.command()
@click.argument("job")
@given.as_json
def cancel(job: str, as_json: bool) -> None:
    """Stop a job. One that has ended stays as it is.

    \b
    Example:
      stanward cancel trial
    """
    found = Client().job(job).cancel()
    if as_json:
        print_json(found.document)
    else:
        print(f"{found.kind.capitalize()} {found.id}: {found.status}.")


@group.command()
@given.limit
@given.as_json
def datasets(limit: int, as_json: bool) -> None:
    """List your stored tables, newest first.

    \b
    Example:
      stanward datasets --limit 5
    """
    found = [dataset.document for dataset in Client().datasets(limit)]
    print_rows(found if as_json else [_dataset_row(dataset) for dataset in found], as_json=as_json)


@group.command()
@click.argument("id")
@click.option("--cascade", is_flag=True, help="Also erase what depends on it.")
@given.as_json
def erase(id: str, cascade: bool, as_json: bool) -> None:
    """Erase a job, or a stored table (dataset:ID), for good.

    \b
    Example:
      stanward erase dataset:ID --cascade
    """
    client = Client()
    found = client.dataset(id.removeprefix(given.STORED)) if id.startswith(given.STORED) else client.job(id)
    if not id.endswith(found.id):
        raise InputError(f"Several fits can share a name, so erase by id. The newest so named is {found.id}.")
    erasure = found.erase(cascade=cascade)
    if as_json:
        print_json(erasure)
        return
    print(f"Erased {_count(erasure['erased'])}.")
    kept = erasure["dependents"]
    if ids := [*(given.STORED + dataset for dataset in kept["datasets"]), *kept["jobs"]]:
        print(f"Kept {_count(kept)} made from it, which may hold the same patients' data:", *ids, sep="\n  ")


@group.command()
@given.as_json
def families(as_json: bool) -> None:
    """List the model families.

    \b
    Example:
      stanward families --json
    """
    found = Client().families()
    if as_json:
        return print_json(list(found.values()))
    for name, family in found.items():
        print(printable(f"{name}: {family['summary']}"))
        for part in ("methods", "tables", "plots"):
            print(printable(f"  {part}: {', '.join(family[part])}"))


def _job_row(job: dict[str, Any]) -> dict[str, Any]:
    return {
        **{field: job[field] for field in ("id", "kind", "family")},
        "status": "NOT CONVERGED" if job["converged"] is False else job["status"],
        "created": _local_time(job["created_at"]),
        "name": job["name"],
    }


def _dataset_row(dataset: dict[str, Any]) -> dict[str, Any]:
    return {
        "data": given.STORED + dataset["id"],
        **{field: dataset[field] for field in ("rows", "source")},
        "created": _local_time(dataset["created_at"]),
        "name": dataset["name"],
    }


def _local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"


def _count(ids: dict[str, list[str]]) -> str:
    return " and ".join(
        f"{len(each)} {kind[:-1] if len(each) == 1 else kind}" for kind, each in ids.items() if each
    )
