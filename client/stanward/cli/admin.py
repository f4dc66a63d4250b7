"""Commands that run the service. Each imports what it needs, so that the other commands start quickly."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stanward.stack.home import default_home, key_file
from stanward_core.queues import QUEUES

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from stanward_core.settings import Settings

group = click.Group()

_home = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_home,
    help="Where the data lives. Default: STANWARD_HOME, or ~/.stanward.",
)
_host = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
_port = click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free port."
)


@group.command()
@click.option("--demo", is_flag=True, help="Fit a simulated cohort, and print a new patient's forecast.")
@_host
@_port
@click.option(
    "--workers", type=click.IntRange(1), help="Fits that may run at once. Default: one per core, up to 4."
)
@_home
def up(demo: bool, host: str, port: int, workers: int | None, home: Path) -> None:
    """Start Postgres, Redis, the workers and the API, installing what is missing. Ctrl-C stops them."""
    with _explained(), _until_signalled():
        from stanward.stack.demo import run_demo
        from stanward.stack.local import Stack
        from stanward_workers.machine import usable_cores

        with Stack(home, say=click.echo) as stack:
            stack.start(host, port, workers or min(stack.settings.cores or usable_cores(), 4))
            if demo:
                run_demo(stack.url, stack.key, click.echo)
            stack.compile_in_background()
            click.echo(f"Stanward is running at {stack.url}. Ctrl-C stops it.")
            click.echo(f"  API key: {key_file(stack.home)}\n  Logs:    {stack.processes.logs}")
            while True:
                signal.pause()


@group.command()
@_host
@_port
def serve(host: str, port: int) -> None:
    """Run the API alone, against STANWARD_DATABASE_URL and STANWARD_REDIS_URL."""
    with _explained():
        from stanward.stack import api

        api.serve(api.listen(host, port), api.allowing(host, _deployment()))


@group.command()
@click.option("--queue", type=click.Choice(QUEUES), help="Default: one worker for each queue.")
def worker(queue: str | None) -> None:
    """Run jobs, against STANWARD_DATABASE_URL and STANWARD_REDIS_URL."""
    with _explained():
        from stanward_workers.processes import Child, python_module

        _deployment()
    if queue:
        command = python_module("stanward_workers", queue)
        os.execv(command[0], command)
    children = [Child(python_module("stanward_workers", name)) for name in QUEUES]
    try:
        with _until_signalled():
            while all(child.is_alive() for child in children):
                time.sleep(0.5)
            raise click.ClickException("A worker has ended.")
    finally:
        for child in children:
            child.ask_to_stop()
        for child in children:
            child.end(patience=8)


@group.command()
@_home
def migrate(home: Path) -> None:
    """Create or upgrade the database's tables."""
    with _database(home) as url:
        from stanward.stack import schema

        schema.migrate(url)
    click.echo("The database is up to date.")


@group.command()
@_home
def key(home: Path) -> None:
    """Print the key that `stanward up` made."""
    with _explained():
        if not key_file(home).exists():
            raise click.ClickException(
                f"There is no key in {key_file(home).parent}. `stanward up` makes one."
            )
        click.echo(key_file(home).read_text().strip())


@group.group("keys")
def key_commands() -> None:
    """Create, list and revoke API keys."""


@key_commands.command("create")
@click.argument("owner")
@_home
def create_key(owner: str, home: Path) -> None:
    """Print a new key, this once. Keys of one owner see the same datasets and jobs."""
    if not owner.strip() or not owner.isprintable() or len(owner) > 200:
        raise click.ClickException("An owner's name needs 1 to 200 printable characters.")
    with _session(home) as session:
        from stanward_core.store import keys

        made = keys.create_key(session, owner.strip())
    click.echo(made)


@key_commands.command("list")
@_home
def list_keys(home: Path) -> None:
    """Show each key's id and owner."""
    with _session(home) as session:
        from stanward_core.store import keys

        click.echo(f"{'id':12}  {'created':10}  {'status':7}  owner")
        for one in keys.list_keys(session):
            status = "revoked" if one.revoked_at else "active"
            click.echo(f"{one.id:12}  {one.created_at:%Y-%m-%d}  {status:7}  {one.owner}")


@key_commands.command("revoke")
@click.argument("key_id", metavar="ID")
@_home
def revoke_key(key_id: str, home: Path) -> None:
    """Stop a key from working. Its owner's datasets and jobs are kept."""
    with _session(home) as session:
        from stanward_core.store import keys

        if not keys.revoke_key(session, key_id):
            raise click.ClickException("No key has that id. `stanward keys list` shows the ids.")
    click.echo("Revoked.")


@group.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_home
def backup(file: Path, home: Path) -> None:
    """Write all datasets, jobs, fits and keys to a file. The service may be running."""
    with _database(home) as url:
        from stanward.stack.backup import back_up

        back_up(url, file)
    click.echo(f"Wrote {file}. It holds patients' data.")


@group.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_home
def restore(file: Path, home: Path) -> None:
    """Load a backup into a new home, or a database with no datasets or jobs."""
    with _database(home, create=True) as url:
        from stanward.stack import backup

        backup.restore(url, file)
    click.echo(f"Restored {file}.")


def _deployment() -> "Settings":
    from stanward.stack.schema import require_migrated
    from stanward_core.settings import Settings

    settings = Settings()
    if not settings.database_url or not settings.redis_url:
        raise click.ClickException(
            "Set STANWARD_DATABASE_URL and STANWARD_REDIS_URL, or let `stanward up` run both servers."
        )
    require_migrated(settings.database_url)
    return settings


@contextmanager
def _database(home: Path, *, create: bool = False) -> Iterator[str]:
    with _explained():
        from stanward.stack.local import reachable_database

        with reachable_database(home, create=create) as url:
            yield url


@contextmanager
def _session(home: Path) -> Iterator["Session"]:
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
        raise click.ClickException(message) from None
