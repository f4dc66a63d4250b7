"""Alembic runs this file, on the connection that `upgrade` has locked."""

from alembic import context

from stanward_core.store.models import Base

context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
with context.begin_transaction():
    context.run_migrations()
