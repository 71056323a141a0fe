"""Create the append-only table of events."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

MESSAGE = "alert_events is append-only"


def upgrade() -> None:
    op.create_table(
        "alert_events",
        sa.Column("sequence", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("local_time", sa.DateTime, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        for operation in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER reject_{operation.lower()} BEFORE {operation} ON alert_events "
                f"BEGIN SELECT RAISE(ABORT, '{MESSAGE}'); END"
            )
    else:
        op.execute(
            "CREATE OR REPLACE FUNCTION reject_alert_event_change() RETURNS trigger "
            f"LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION '{MESSAGE}'; END $$"
        )
        op.execute(
            "CREATE TRIGGER reject_change BEFORE UPDATE OR DELETE OR TRUNCATE ON alert_events "
            "EXECUTE FUNCTION reject_alert_event_change()"
        )
