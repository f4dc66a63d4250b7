"""A private Postgres server, reached through a Unix socket."""

import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil
import psycopg

from stanward.stack.programs import Say, find_postgres
from stanward_core.errors import StanwardError
from stanward_core.settings import Settings
from stanward_workers.processes import Child

OPTIONS = {
    "listen_addresses": "",
    "port": "5432",
    "max_connections": "300",
    # A failed statement and an error's details may quote patients' values.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
SERVER_ID = 65_432
"""Under root, the server's user and group. No account has it, so no other program can reach the data."""


class Postgres:
    def __init__(self, data: Path, sockets: Path, settings: Settings, say: Say) -> None:
        """`sockets` is a folder that only this account can enter. That is the only authentication."""
        self.data = data
        self.sockets = sockets
        self.url = f"postgresql://stanward@/postgres?host={sockets / 'postgres'}&port={OPTIONS['port']}"
        major = int((data / "PG_VERSION").read_text()) if data.exists() else None
        self.program = find_postgres(settings, major, say)
        (sockets / "postgres").mkdir(0o700)
        if not major:
            say("Creating the database")
            self._create()

    def start(self, log: IO[bytes]) -> Child:
        self._remove_stale_lock()
        with _as_account(SERVER_ID, self.data, self.sockets / "postgres") as ((data, sockets), options):
            flags = [f"--{name}={value}" for name, value in OPTIONS.items()]
            command = [str(self.program), "-D", data, "-k", sockets, *flags]
            # SIGTERM would wait for every client to leave.
            return Child(command, signal.SIGINT, self.sockets, stdout=log, stderr=log, **options)

    def is_up(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def _create(self) -> None:
        unfinished = self.data.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(0o700)
        # initdb, unlike the server, needs an account with a name.
        with _as_account(pwd.getpwnam("nobody").pw_uid, unfinished) as ((data,), options):
            flags = ["--username=stanward", "--auth=trust", "--encoding=UTF8", "--locale=C"]
            made = subprocess.run(
                [self.program.with_name("initdb"), "-D", data, *flags],
                capture_output=True,
                text=True,
                **options,
            )
        if made.returncode:
            raise StanwardError(f"Postgres could not create {self.data}:\n{made.stderr}")
        unfinished.rename(self.data)

    def _remove_stale_lock(self) -> None:
        """After a reboot, another program may have the process id that Postgres left in its lock file."""
        lock = self.data / "postmaster.pid"
        with suppress(OSError, ValueError, psutil.Error):
            holder = psutil.Process(abs(int(lock.read_text().partition("\n")[0])))
            if holder.status() == psutil.STATUS_ZOMBIE or holder.name() not in ("postgres", "postmaster"):
                lock.unlink()


@contextmanager
def _as_account(account: int, *folders: Path) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """How Postgres is to name these folders, and the options that start it.

    It refuses to run as root, and the account that stands in may not pass through root's folders.
    So it inherits the folders already open, and no permission has to be loosened.
    """
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if os.geteuid() != 0:
        yield [str(folder) for folder in folders], options
        return
    with ExitStack() as opened:
        descriptors = []
        for folder in folders:
            _give(folder, account)
            descriptors.append(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            opened.callback(os.close, descriptors[-1])
        options |= {"user": account, "group": account, "extra_groups": []}
        yield [f"/proc/self/fd/{number}" for number in descriptors], options | {"pass_fds": descriptors}


def _give(folder: Path, account: int) -> None:
    owner = folder.stat().st_uid
    if owner not in (0, pwd.getpwnam("nobody").pw_uid, SERVER_ID):
        raise StanwardError(f"{folder} belongs to the account with id {owner}. Run Stanward as that account.")
    if owner != account:
        for path in (*folder.rglob("*"), folder):
            os.chown(path, account, account, follow_symlinks=False)
