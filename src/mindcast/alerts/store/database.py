"""Read and append the events of one database. Writers take turns, in one transaction each."""

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config

from mindcast.alerts.events import Event, EventKind
from mindcast.alerts.history import AlertHistory
from mindcast.alerts.store.schema import EVENTS, SCHEMA_REVISION, VERSION_TABLE_NAME
from mindcast.utils.errors import InputError, format_error_cause
from mindcast.utils.extras import require_extra
from mindcast.utils.output import make_private_directory

LOCK_TIMEOUT_SECONDS = 60
CONNECT_TIMEOUT_SECONDS = 10
POSTGRES_LOCK_KEY = 0x6D696E64  # any number that other programs are unlikely to use
MIGRATIONS_DIRECTORY = Path(__file__).parent / "migrations"

type StoreLocation = Path | sa.URL


class AlertStoreError(InputError):
    """Raised if the alert store is missing, or cannot be read or written."""


class AlertStore:
    """One database. It keeps the history that it has read, and reads only later events again."""

    def __init__(self, location: StoreLocation) -> None:
        self.location = location
        self._history = AlertHistory()

    @property
    def name(self) -> str:
        """The path or the URL, without any password."""
        if isinstance(self.location, Path):
            return str(self.location)
        return self.location.difference_update_query(["password"]).render_as_string()

    def read_history(self) -> AlertHistory:
        """Read all events, without writing. The history is empty if the store does not exist."""
        if isinstance(self.location, Path) and not self.location.exists():
            self._history = AlertHistory()
            return self._history
        with self._connect(for_writing=False) as connection:
            if self._read_revision(connection) is None:
                self._history = AlertHistory()
            else:
                self._read_new_events(connection)
        return self._history

    @contextmanager
    def begin_transaction(self) -> Iterator[AlertHistory]:
        """Lock the store, creating it if needed, and yield its history.

        The events that the block appends to the history are committed together, or not at all.
        """
        with self._connect(for_writing=True) as connection:
            self._acquire_write_lock(connection)
            revision = self._read_revision(connection)
            if revision != SCHEMA_REVISION:
                self._upgrade_schema(connection)
                self._history = AlertHistory()
            self._read_new_events(connection)
            stored_count = len(self._history.events)
            yield self._history
            _insert_events(connection, self._history.events[stored_count:])
            connection.commit()

    @contextmanager
    def _connect(self, *, for_writing: bool) -> Iterator[sa.Connection]:
        try:
            with self._create_engine(may_create=for_writing).connect() as connection:
                yield connection
        except BaseException as error:
            self._history = AlertHistory()  # it may have events that were not committed
            if not isinstance(error, sa.exc.SQLAlchemyError | OSError):
                raise
            cause = format_error_cause(getattr(error, "orig", None) or error)
            participle = "written" if for_writing else "read"
            raise AlertStoreError(
                f"The alert store {self.name} cannot be {participle} ({cause}). Correct that, or "
                "restore the store from a backup."
            ) from error

    def _create_engine(self, may_create: bool) -> sa.Engine:
        if isinstance(self.location, sa.URL):
            require_extra("postgres", "An alert store in PostgreSQL")
            url = self.location.set(drivername="postgresql+psycopg")
            connect_args: dict[str, object] = {"connect_timeout": CONNECT_TIMEOUT_SECONDS}
        else:
            if may_create and not self.location.exists():
                # SQLite would create the file with the process's umask.
                file_mode = make_private_directory(self.location.parent)
                self.location.touch(file_mode)
                self.location.chmod(file_mode)
            url = sa.URL.create("sqlite", database=str(self.location))
            # The driver must not begin transactions itself, because it takes no lock with them.
            connect_args = {"timeout": LOCK_TIMEOUT_SECONDS, "isolation_level": None}
        return sa.create_engine(
            url, connect_args=connect_args, poolclass=sa.NullPool, hide_parameters=True
        )

    def _acquire_write_lock(self, connection: sa.Connection) -> None:
        if isinstance(self.location, Path):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            # A stricter default would hide the events committed while this waited for the lock.
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(POSTGRES_LOCK_KEY)))

    def _read_revision(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table(VERSION_TABLE_NAME):
            return None
        version_table = sa.table(VERSION_TABLE_NAME, sa.column("version_num"))
        revision = connection.execute(sa.select(version_table)).scalar()
        if revision and revision > SCHEMA_REVISION:
            raise AlertStoreError(
                f"The alert store {self.name} has schema revision {revision}, and this release "
                f"reads up to {SCHEMA_REVISION}. Update mindcast."
            )
        return revision

    def _upgrade_schema(self, connection: sa.Connection) -> None:
        """Run the migrations. Importing Alembic is slow, so an up-to-date store avoids this."""
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
        command.upgrade(config, "head")

    def _read_new_events(self, connection: sa.Connection) -> None:
        """Apply the events after those in memory, or all if the database has been replaced."""
        history = self._history
        query = sa.select(EVENTS).order_by(EVENTS.c.sequence)
        query = query.where(EVENTS.c.sequence >= history.last_sequence)
        try:
            events = [_parse_event(row) for row in connection.execute(query).all()]
            if history.events and events[:1] != history.events[-1:]:
                self._history = AlertHistory()
                self._read_new_events(connection)
                return
            for event in events[bool(history.events) :]:
                history.apply_event(event)
        except (KeyError, TypeError, ValueError) as error:
            raise AlertStoreError(
                f"The alert store {self.name} has an invalid event ({type(error).__name__}). "
                "Restore it from a backup."
            ) from error


def copy_events(source: AlertHistory, destination: AlertStore) -> None:
    """Copy a history to a store that has no events. One that has any is left unchanged."""
    with destination.begin_transaction() as history:
        if not history.events:
            for event in source.events:
                history.apply_event(event)


def _parse_event(row: sa.Row) -> Event:
    sequence, kind, subject, actor, recorded_at, local_time, details = row
    # SQLite returns no zone, and PostgreSQL that of the session.
    recorded_at = recorded_at.replace(tzinfo=recorded_at.tzinfo or dt.UTC).astimezone(dt.UTC)
    return Event(sequence, EventKind(kind), subject, actor, recorded_at, local_time, details)


def _insert_events(connection: sa.Connection, events: Sequence[Event]) -> None:
    rows = [{name: getattr(event, name) for name in EVENTS.columns.keys()} for event in events]  # noqa: SIM118
    if rows:
        connection.execute(sa.insert(EVENTS), rows)
