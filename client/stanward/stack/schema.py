"""Whether a database's tables suit this release."""

from pathlib import Path

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

import stanward_migrations
from stanward_core.errors import StanwardError
from stanward_core.store.database import Database

_SCRIPTS = ScriptDirectory(Path(stanward_migrations.__file__).parent)


def current_revision(url: str) -> str | None:
    database = Database(url, connections=1)
    try:
        with database.reader() as connection:
            return MigrationContext.configure(connection).get_current_revision()
    finally:
        database.close()


def migrate(url: str, revision: str = "head") -> None:
    _require_known(current_revision(url))
    _require_known(None if revision == "head" else revision)
    stanward_migrations.upgrade(url, revision)


def require_migrated(url: str) -> None:
    _require_known(revision := current_revision(url))
    if revision != _SCRIPTS.get_current_head():
        raise StanwardError("The database is not set up for this release. Run `stanward migrate`.")


def _require_known(revision: str | None) -> None:
    if revision and revision not in {script.revision for script in _SCRIPTS.walk_revisions()}:
        raise StanwardError("A later release of Stanward wrote this data. Upgrade Stanward to open it.")
