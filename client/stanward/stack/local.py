"""The whole service on one machine, with its data in one home folder."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self

import httpx
from filelock import FileLock, Timeout
from sqlalchemy import exists, select

from stanward.stack import api
from stanward.stack.home import key_file, lock_file, url_file
from stanward.stack.postgres import Postgres
from stanward.stack.programs import Say, find_redis
from stanward.stack.schema import migrate
from stanward.stack.supervisor import Start, Supervisor
from stanward_core.errors import StanwardError
from stanward_core.queues import FITS, PREDICTIONS
from stanward_core.settings import Settings
from stanward_core.store import keys
from stanward_core.store.database import Database
from stanward_core.store.models import Worker
from stanward_workers.processes import Child, python_module
from stanward_workers.toolchain import find_toolchain

FIRST_OWNER = "local"


class AlreadyRunningError(StanwardError):
    pass


class Stack:
    """Entering takes the home folder; leaving stops whatever was started."""

    url: str
    key: str
    database: Database
    processes: Supervisor

    def __init__(self, home: Path, settings: Settings | None = None, say: Say = lambda _: None) -> None:
        self.home = home.expanduser().absolute()
        self.settings = settings or Settings()
        self.say = say
        self.database_url_file = self.home / "database-url"
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        try:
            self._cleanup.enter_context(FileLock(lock_file(self.home), timeout=0))
        except Timeout:
            where = f" at {url_file(self.home).read_text().strip()}" if url_file(self.home).exists() else ""
            raise AlreadyRunningError(
                f"Stanward is already running{where}, with the home {self.home}."
            ) from None
        self._withdraw_addresses()
        self._cleanup.callback(self._withdraw_addresses)
        # A socket's path must fit in about 100 bytes, which one in the home or in TMPDIR may not.
        self._sockets = Path(tempfile.mkdtemp(prefix="stanward-sockets-", dir="/tmp"))
        self._cleanup.callback(shutil.rmtree, self._sockets, ignore_errors=True)
        self.processes = Supervisor(self.home / "logs", self.say)
        self._cleanup.callback(self.processes.close, last=("postgres", "redis"))
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self, host: str = "127.0.0.1", port: int = 0, workers: int = 1) -> None:
        # The port is held here, so that requests wait, and are not refused, while the API restarts.
        listener = self._cleanup.enter_context(api.listen(host, port))
        self.url = api.url_of(listener)
        self.settings = api.allowing(host, self.settings)
        self.start_database()
        migrate(self.settings.database_url)
        self.database = Database(self.settings.database_url)
        self._cleanup.callback(self.database.close)
        self._start_redis()
        find_toolchain(self.settings, self.say)
        self.key = self._first_key()
        self.say("Starting the API and the workers")
        descriptor = listener.fileno()
        self.processes.start(
            "api", self._module("stanward.stack.api", str(descriptor), pass_fds=[descriptor])
        )
        names = [PREDICTIONS, *(f"worker-{number + 1}" for number in range(workers))]
        self.start_worker(PREDICTIONS, PREDICTIONS)
        for name in names[1:]:
            self.start_worker(name)
        with httpx.Client(base_url=self.url, timeout=2, trust_env=False) as client:
            self.processes.wait_until(lambda: _answers(client, "/healthz"), "api")
        for name in names:
            self.wait_for_worker(name)
        _write_privately(url_file(self.home), self.url)

    def start_database(self) -> None:
        if not self.settings.database_url:
            postgres = Postgres(self.home / "postgres", self._sockets, self.settings, self.say)
            self.say("Starting Postgres")
            self.processes.start("postgres", postgres.start)
            self.processes.wait_until(postgres.is_up, "postgres")
            self.settings = self.settings.model_copy(update={"database_url": postgres.url})
        _write_privately(self.database_url_file, self.settings.database_url)

    def start_worker(self, name: str, queue: str = FITS, **settings: Any) -> None:
        self.processes.start(name, self._module("stanward_workers", queue, changes=settings))

    def wait_for_worker(self, name: str) -> None:
        def has_signed_on() -> bool:
            own = Worker.name.endswith(f":{self.processes.pid(name)}")
            with self.database.reader() as connection:
                return bool(connection.scalar(select(exists().where(own))))

        self.processes.wait_until(has_signed_on, name)

    def compile_in_background(self) -> None:
        with (self.processes.logs / "compile.log").open("ab") as log:
            self._cleanup.callback(self._module("stanward_workers.compile_cache")(log).end)

    def new_key(self, owner: str) -> str:
        with self.database.transaction() as session:
            return keys.create_key(session, owner)

    def client(self, key: str | None = None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {key or self.key}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def _start_redis(self) -> None:
        if self.settings.redis_url:
            return
        path = self._sockets / "redis.sock"
        command = [str(find_redis(self.settings, self.say)), "--port", "0", "--save", ""]
        command += ["--unixsocket", str(path), "--unixsocketperm", "700"]
        self.say("Starting Redis")
        self.processes.start("redis", lambda log: Child(command, cwd=self._sockets, stdout=log, stderr=log))
        self.processes.wait_until(path.exists, "redis")
        self.settings = self.settings.model_copy(update={"redis_url": f"unix://{path}"})

    def _first_key(self) -> str:
        """The kept key, or a new one if there is none or it has been revoked."""
        path = key_file(self.home)
        with self.database.reader() as connection:
            if path.exists() and keys.owner_of(connection, key := path.read_text().strip()):
                return key
        self.say(f"Making an API key, in {path}")
        _write_privately(path, key := self.new_key(FIRST_OWNER))
        return key

    def _module(self, *command: str, changes: dict[str, Any] | None = None, **options: Any) -> Start:
        environment = os.environ | self.settings.model_copy(update=changes).environment()

        def start(log: IO[bytes]) -> Child:
            return Child(python_module(*command), env=environment, stdout=log, stderr=log, **options)

        return start

    def _withdraw_addresses(self) -> None:
        url_file(self.home).unlink(missing_ok=True)
        self.database_url_file.unlink(missing_ok=True)


@contextmanager
def temporary_stack(workers: int = 1, **settings: Any) -> Iterator[Stack]:
    """A running stack on a free loopback port, erased afterwards. Keywords are fields of `Settings`."""
    own = Settings(database_url="", redis_url="", **settings)
    with tempfile.TemporaryDirectory(prefix="stanward-home-") as home, Stack(Path(home), own) as stack:
        stack.start(workers=workers)
        yield stack


@contextmanager
def reachable_database(home: Path, *, create: bool = False) -> Iterator[str]:
    """The URL in the settings, or else that of the home's Postgres, started for the while if need be."""
    stack = Stack(home)
    if stack.settings.database_url:
        yield stack.settings.database_url
        return
    if not create and not (stack.home / "postgres").exists():
        raise StanwardError(f"{stack.home} has no database. Run `stanward up`, or set STANWARD_DATABASE_URL.")
    with ExitStack() as started:
        try:
            started.enter_context(stack).start_database()
        except AlreadyRunningError:
            if not stack.database_url_file.exists():
                raise StanwardError("Stanward is still starting. Try again in a moment.") from None
        yield stack.database_url_file.read_text().strip()


def _answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


def _write_privately(path: Path, line: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # Made with mode 600.
        print(line, file=file)
    os.replace(file.name, path)
