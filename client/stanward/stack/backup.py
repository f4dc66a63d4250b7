"""Back up and restore the database, with no need for a pg_dump that matches the server's version.

A backup is a zip archive: `manifest.json`, and each table in the binary form of Postgres's COPY.
"""

import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from stanward.stack.schema import current_revision, migrate
from stanward_core.errors import StanwardError
from stanward_core.store.database import Database
from stanward_core.store.models import Base, Worker

MANIFEST = "manifest.json"


def back_up(url: str, path: Path) -> None:
    """One consistent snapshot, taken while the service runs. Only its owner can read the file."""
    if path.exists():
        raise StanwardError(f"{path} already exists.")
    if (revision := current_revision(url)) is None:
        raise StanwardError("The database holds nothing of Stanward's.")
    database = Database(url, connections=1)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", delete=False) as file:
        try:
            snapshot = database.engine.execution_options(isolation_level="REPEATABLE READ")
            with (
                snapshot.begin() as connection,
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, 1) as zipped,
            ):
                cursor = connection.connection.cursor()
                tables = _tables(cursor)
                zipped.writestr(MANIFEST, json.dumps({"revision": revision, "tables": tables}))
                for table, columns in tables.items():
                    with (
                        cursor.copy(_copy(table, columns, "TO STDOUT")) as rows,
                        zipped.open(table, "w", force_zip64=True) as member,
                    ):
                        member.writelines(rows)
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)
            database.close()


def restore(url: str, path: Path) -> None:
    """Into a database with no datasets and no jobs. The backup's keys replace any that it has."""
    try:
        with zipfile.ZipFile(path) as zipped:
            manifest = json.loads(zipped.read(MANIFEST))
            if current_revision(url) not in (None, manifest["revision"]):
                raise StanwardError(
                    "Another release made this backup. Restore it into a new, empty database."
                )
            migrate(url, manifest["revision"])
            _load(url, zipped, manifest["tables"])
    except (zipfile.BadZipFile, zlib.error, KeyError, json.JSONDecodeError, psycopg.DataError):
        raise StanwardError(f"{path} is not a whole Stanward backup. Nothing was restored.") from None
    migrate(url)


def _load(url: str, zipped: zipfile.ZipFile, tables: dict[str, list[str]]) -> None:
    database = Database(url, connections=1)
    try:
        with database.engine.begin() as connection:
            cursor = connection.connection.cursor()
            cursor.execute("LOCK datasets, jobs IN EXCLUSIVE MODE")
            if cursor.execute("SELECT 1 FROM datasets UNION ALL SELECT 1 FROM jobs LIMIT 1").fetchone():
                raise StanwardError("The database has datasets or jobs. Restore into a new home or database.")
            cursor.execute("DELETE FROM api_keys")
            for table, columns in tables.items():
                with zipped.open(table) as member, cursor.copy(_copy(table, columns, "FROM STDIN")) as rows:
                    while block := member.read(2**20):
                        rows.write(block)
    finally:
        database.close()


def _tables(cursor: Any) -> dict[str, list[str]]:
    """Each table's columns as the database has them, with a table before those that refer to it."""
    listing = (
        "SELECT attname FROM pg_attribute "
        "WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )
    names = [table.name for table in Base.metadata.sorted_tables if table.name != Worker.__tablename__]
    tables = {name: [column for (column,) in cursor.execute(listing, [name])] for name in names}
    return {name: columns for name, columns in tables.items() if columns}


def _copy(table: str, columns: list[str], direction: str) -> sql.Composed:
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    return sql.SQL("COPY {} ({}) {} (FORMAT BINARY)").format(sql.Identifier(table), names, sql.SQL(direction))
