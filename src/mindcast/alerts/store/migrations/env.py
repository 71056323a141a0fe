"""Alembic runs this script, in the transaction that `AlertStore` has opened."""

from alembic import context

from mindcast.alerts.store.schema import VERSION_TABLE_NAME

context.configure(
    connection=context.config.attributes["connection"], version_table=VERSION_TABLE_NAME
)
context.run_migrations()
