"""The database's migrations, run by Alembic."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import func, select

from stanward_core.store.database import Database

_LOCK = int.from_bytes(b"stanward", "big")


def upgrade(url: str, revision: str = "head") -> None:
    """Several processes may call this at once: one migrates while the others wait."""
    config = Config(config_args={"script_location": str(Path(__file__).parent).replace("%", "%%")})
    database = Database(url, connections=1)
    try:
        with database.engine.begin() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, revision)
    finally:
        database.close()
