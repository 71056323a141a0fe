"""Open a study's alert store, and refuse to start a new one where one has been lost.

A marker file beside the study file records which store the study last used.
"""

import logging
import os
from pathlib import Path
from tempfile import NamedTemporaryFile

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, ValidationError

from mindcast.alerts.history import AlertHistory
from mindcast.alerts.store.database import AlertStore, AlertStoreError
from mindcast.alerts.store.paths import MARKER_SUFFIX, get_marker_path, resolve_store_location
from mindcast.study import Study
from mindcast.utils.output import make_private_directory

logger = logging.getLogger(__name__)

POSTGRES_SCHEMES = ("postgres", "postgresql")


class StoreMessages(BaseModel):
    """What a run has to tell the team about the store. It is kept until a list shows it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    notices: tuple[str, ...] = ()
    failure: str | None = None  # why alerts may be missing


class StoreMarker(BaseModel):
    """The contents of a marker file."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    location: str  # a path relative to the marker, or a URL without its password
    store_id: str
    event_count: int
    table_paths: tuple[str, ...]
    messages: StoreMessages


def create_alert_store(study: Study) -> AlertStore:
    """Create the object for the store of a study that keeps one. This opens no connection."""
    location = resolve_store_location(study)
    assert location is not None
    return AlertStore(location if isinstance(location, Path) else _parse_url(location))


def find_used_store(study: Study, store: AlertStore) -> tuple[AlertStore, StoreMessages]:
    """Find the store that the study last used, without writing anything.

    That is `store`, unless the study file names a new location while the previous SQLite file
    still exists. Raises `AlertStoreError` if it has been lost, or belongs to another study.
    """
    # The marker is read first, because another run writes it after its events.
    marker_path, marker = _find_marker(study, store)
    history = store.read_history()
    if marker_path is None or marker is None:
        return store, StoreMessages()
    if history.store_id == marker.store_id:
        if len(history.events) >= marker.event_count:
            return store, marker.messages
        failure = (
            f"The alert store {store.name} has {len(history.events):,} events, but had "
            f"{marker.event_count:,} when it was last used, as after restoring a backup. It lacks "
            f"the alerts and decisions since {history.events[-1].recorded_at:%Y-%m-%d %H:%M} UTC. "
            "Run once with the exports since then, and record those decisions again. This is "
            "reported only once."
        )
        return store, StoreMessages(notices=marker.messages.notices, failure=failure)

    if not history.events and "://" not in marker.location:
        previous_store = AlertStore(marker_path.parent / marker.location)
        if previous_store.read_history().store_id == marker.store_id:
            return previous_store, marker.messages
    problem = "is not the one that this study used" if history.events else "is missing or empty"
    raise AlertStoreError(
        f"The alert store {store.name} {problem}. The study last used {marker.location}, which "
        "holds its earlier alerts and decisions. Restore that, or name it as `store` under "
        f"[review]. To go on without it, delete {marker_path}."
    )


def write_store_marker(
    study: Study,
    store: AlertStore,
    history: AlertHistory,
    notices: tuple[str, ...] = (),
    failure: str | None = None,
) -> None:
    """Record that the study uses `store`, with the messages that no list has shown yet."""
    path = get_marker_path(study)
    if path is None or history.store_id is None:
        return
    marker = StoreMarker(
        location=_format_location(store, path.parent),
        store_id=history.store_id,
        event_count=len(history.events),
        table_paths=_get_table_paths(study),
        messages=StoreMessages(notices=notices, failure=failure),
    )
    if marker == _read_marker(path):
        return
    try:
        with NamedTemporaryFile("w", dir=path.parent, prefix=".tmp", delete=False) as file:
            file.write(marker.model_dump_json())
        Path(file.name).chmod(make_private_directory(path.parent))
        Path(file.name).replace(path)
    except OSError as error:
        logger.warning("Cannot write %s: %s", path, error.strerror)


def _parse_url(text: str) -> sa.URL:
    # The message must not repeat the text, which may hold a password.
    error = AlertStoreError(
        "`store` under [review] must be the path of an SQLite file, or a URL such as "
        "postgresql://user@host/database."
    )
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise error from None
    if url.get_backend_name() not in POSTGRES_SCHEMES:
        raise error
    return url


def _find_marker(study: Study, store: AlertStore) -> tuple[Path | None, StoreMarker | None]:
    """Find the study's own marker or, for a renamed or copied study file, one of the same store.

    Raises `AlertStoreError` if a study file with other tables uses that store.
    """
    own_path = get_marker_path(study)
    if own_path is None:
        return None, None
    if marker := _read_marker(own_path):
        return own_path, marker
    location = _format_location(store, own_path.parent)
    for path in sorted(own_path.parent.glob(f".*{MARKER_SUFFIX}")):
        marker = _read_marker(path)
        if not (marker and marker.location == location):
            continue
        other_study = path.with_name(path.name.removeprefix(".").removesuffix(MARKER_SUFFIX))
        shares_table = set(marker.table_paths) & set(_get_table_paths(study))
        if other_study.exists() and not shares_table:
            raise AlertStoreError(
                f"The alert store {store.name} belongs to {other_study}, which has other tables. "
                "Give this study its own `store` and `contacts` under [review]."
            )
        return path, marker
    return None, None


def _get_table_paths(study: Study) -> tuple[str, ...]:
    return tuple(table.path for table in study.spec.tables if table.path)


def _read_marker(path: Path) -> StoreMarker | None:
    try:
        return StoreMarker.model_validate_json(path.read_bytes())
    except OSError, ValidationError:
        return None


def _format_location(store: AlertStore, directory: Path) -> str:
    if isinstance(store.location, Path):
        return Path(os.path.relpath(store.location, directory)).as_posix()
    return store.name
