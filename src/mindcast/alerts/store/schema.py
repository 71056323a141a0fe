"""The store's table, as the latest migration leaves it."""

import sqlalchemy as sa

SCHEMA_REVISION = "0001"
VERSION_TABLE_NAME = "alert_store_version"

METADATA = sa.MetaData()
# The columns are the fields of `Event`. Triggers reject every UPDATE and DELETE.
EVENTS = sa.Table(
    "alert_events",
    METADATA,
    sa.Column("sequence", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("local_time", sa.DateTime, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
)
