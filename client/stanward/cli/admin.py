"""Commands that run the service. Each imports what it needs, so that the other commands start quickly."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stanward.stack.home import default_home, key_file

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from stanward_core.settings import Settings

admin = typer.Typer(no_args_is_help=True)
keys = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")
admin.add_typer(keys, name="keys")

Home = Annotated[
    Path | None, typer.Option(help="Where the data lives. Default: STANWARD_HOME, or ~/.stanward.")
]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")]


class Queue(StrEnum):
    FITS = "fits"
    PREDICTIONS = "predictions"


@admin.command()
def up(
    demo: Annotated[
        bool, typer.Option("--demo", help="Fit a simulated cohort and print a forecast.")
    ] = False,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Fits that may run at once. Default: one per core, up to 4.")
    ] = None,
    home: Home = None,
) -> None:
    """Start Postgres, Redis, the workers and the API, installing what is missing. Ctrl-C stops them."""
    with _explained(), _until_signalled():
        from stanward.stack.demo import run_demo
        from stanward.stack.local import Stack
        from stanward_workers.machine import usable_cores

        with Stack(home or default_home(), say=typer.echo) as stack:
            stack.start(host, port, workers or min(stack.settings.cores or usable_cores(), 4))
            if demo:
                run_demo(stack.url, stack.key, typer.echo)
            stack.compile_in_background()
            typer.echo(f"Stanward is running at {stack.url}. Ctrl-C stops it.")
            typer.echo(f"  API key: {key_file(stack.home)}\n  Logs:    {stack.processes.logs}")
            while True:
                signal.pause()


@admin.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API alone, against STANWARD_DATABASE_URL and STANWARD_REDIS_URL."""
    with _explained():
        from stanward.stack import api

        api.serve(api.listen(host, port), api.allowing(host, _deployment()))


@admin.command()
def worker(
    queue: Annotated[Queue | None, typer.Option(help="Default: one worker for each queue.")] = None,
) -> None:
    """Run jobs, against STANWARD_DATABASE_URL and STANWARD_REDIS_URL."""
    with _explained():
        from stanward_workers.processes import Child, python_module

        _deployment()
    if queue:
        command = python_module("stanward_workers", queue)
        os.execv(command[0], command)
    children = [Child(python_module("stanward_workers", name)) for name in Queue]
    try:
        with _until_signalled():
            while all(child.is_alive() for child in children):
                time.sleep(0.5)
            raise typer.Exit(1)
    finally:
        for child in children:
            child.ask_to_stop()
        for child in children:
            child.end(patience=8)


@admin.command()
def migrate(home: Home = None) -> None:
    """Create or upgrade the database's tables."""
    with _database(home) as url:
        from stanward.stack import schema

        schema.migrate(url)
    typer.echo("The database is up to date.")


@admin.command()
def key(home: Home = None) -> None:
    """Print the key that `stanward up` made."""
    with _explained():
        if not key_file(home).exists():
            _fail(f"There is no key in {key_file(home).parent}. `stanward up` makes one.")
        typer.echo(key_file(home).read_text().strip())


@keys.command("create")
def create_key(
    owner: Annotated[str, typer.Argument(help="Keys of one owner see the same datasets and jobs.")],
    home: Home = None,
) -> None:
    """Print a new key. It is shown only this once."""
    if not owner.strip() or not owner.isprintable() or len(owner) > 200:
        _fail("An owner's name needs 1 to 200 printable characters.")
    with _session(home) as session:
        from stanward_core.store import keys

        made = keys.create_key(session, owner.strip())
    typer.echo(made)


@keys.command("list")
def list_keys(home: Home = None) -> None:
    """Show each key's id and owner."""
    with _session(home) as session:
        from stanward_core.store import keys

        typer.echo(f"{'id':12}  {'created':10}  {'status':7}  owner")
        for one in keys.list_keys(session):
            status = "revoked" if one.revoked_at else "active"
            typer.echo(f"{one.id:12}  {one.created_at:%Y-%m-%d}  {status:7}  {one.owner}")


@keys.command("revoke")
def revoke_key(key_id: Annotated[str, typer.Argument(metavar="ID")], home: Home = None) -> None:
    """Stop a key from working. Its owner's datasets and jobs are kept."""
    with _session(home) as session:
        from stanward_core.store import keys

        if not keys.revoke_key(session, key_id):
            _fail("No key has that id. `stanward keys list` shows the ids.")
    typer.echo("Revoked.")


@admin.command()
def backup(file: Path, home: Home = None) -> None:
    """Write all datasets, jobs, fits and keys to a file. The service may be running."""
    with _database(home) as url:
        from stanward.stack.backup import back_up

        back_up(url, file)
    typer.echo(f"Wrote {file}. It holds patients' data.")


@admin.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], home: Home = None) -> None:
    """Load a backup into a new home, or a database with no datasets or jobs."""
    with _database(home, create=True) as url:
        from stanward.stack import backup

        backup.restore(url, file)
    typer.echo(f"Restored {file}.")


def _deployment() -> "Settings":
    from stanward.stack.schema import require_migrated
    from stanward_core.settings import Settings

    settings = Settings()
    if not settings.database_url or not settings.redis_url:
        _fail("Set STANWARD_DATABASE_URL and STANWARD_REDIS_URL, or let `stanward up` run both servers.")
    require_migrated(settings.database_url)
    return settings


@contextmanager
def _database(home: Path | None, *, create: bool = False) -> Iterator[str]:
    with _explained():
        from stanward.stack.local import reachable_database

        with reachable_database(home or default_home(), create=create) as url:
            yield url


@contextmanager
def _session(home: Path | None) -> Iterator["Session"]:
    with _database(home) as url:
        from stanward.stack.schema import require_migrated
        from stanward_core.store.database import Database

        require_migrated(url)
        database = Database(url, connections=1)
        with database.transaction() as session:
            yield session
        database.close()


@contextmanager
def _until_signalled() -> Iterator[None]:
    """The first signal unwinds the block. Later ones are ignored, so that stopping is never cut short."""
    # Under nohup, a closed terminal is not meant to stop the service.
    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    numbers = (signal.SIGINT, signal.SIGTERM, *hangup)

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def _explained() -> Iterator[None]:
    """Turn the failures that an operator can mend into one message and exit status 1."""
    try:
        yield
    except Exception as error:
        from stanward.stack.explain import explain

        if (message := explain(error)) is None:
            raise
        _fail(message)


def _fail(message: str) -> None:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
