"""Connections to Postgres."""

from contextlib import AbstractContextManager

from pydantic_core import to_json
from sqlalchemy import URL, Connection, create_engine, exc, make_url
from sqlalchemy.orm import Session, sessionmaker

UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, TimeoutError)
"""What is raised while Postgres is down, frozen, restarting or out of connections."""

CONNECTION_OPTIONS = {
    "connect_timeout": 3,
    # Without these, a call to a machine that has vanished hangs for many minutes.
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}


def driver_url(url: str) -> URL:
    """Accepts `postgresql://` and `postgres://` URLs as well as SQLAlchemy's own."""
    return make_url(url).set(drivername="postgresql+psycopg")


def dump_json(document: object) -> bytes:
    """NaN and infinity, which JSON lacks, become null. NumPy's scalars become plain numbers."""
    return to_json(document, inf_nan_mode="null", fallback=lambda scalar: scalar.item())


class Database:
    def __init__(self, url: str, *, connections: int = 4) -> None:
        self.engine = create_engine(
            driver_url(url),
            pool_size=connections,
            max_overflow=0,
            pool_timeout=10,
            pool_pre_ping=True,
            # Parameters hold patients' rows, and would otherwise be quoted in errors.
            hide_parameters=True,
            json_serializer=dump_json,
            connect_args=CONNECTION_OPTIONS,
        )
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        self._autocommit = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    def transaction(self) -> AbstractContextManager[Session]:
        """A session that commits when the block ends, or rolls back if it raises."""
        return self._sessions.begin()

    def reader(self) -> Connection:
        """A connection with no transaction, which saves a read two round trips."""
        return self._autocommit.connect()

    def close(self) -> None:
        self.engine.dispose()
