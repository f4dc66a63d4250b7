from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

import stanward_migrations
from stanward_core.store.database import Database
from stanward_core.store.models import Base
from tests.service.helpers import new_database


def differences(database):
    with database.reader() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        return compare_metadata(context, Base.metadata)


def test_the_models_and_the_migrations_agree(idle):
    assert differences(idle.database) == []


def test_processes_that_migrate_together_take_turns(stack):
    with new_database(stack) as settings:
        database = Database(settings.database_url)
        with database.reader() as connection:
            connection.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
        assert differences(database)
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            list(pool.map(stanward_migrations.upgrade, [settings.database_url] * 2))
        assert differences(database) == []
        database.close()
