"""Where a study keeps its alert store. This module does not import SQLAlchemy, which is slow."""

from pathlib import Path

from mindcast.alerts.ledger_import import DEFAULT_LEDGER_FILE_NAME
from mindcast.study import Study

DEFAULT_STORE_FILE_NAME = "alert-store.sqlite"
MARKER_SUFFIX = ".alert-store"


def resolve_store_location(study: Study) -> Path | str | None:
    """Return the path of the SQLite file or the text of a URL, or None if nothing names one."""
    review = study.spec.review
    if review.store:
        return str(review.store) if "://" in str(review.store) else study.resolve_path(review.store)
    if not review.ledger:
        return study.directory / DEFAULT_STORE_FILE_NAME if study.directory else None
    ledger_path = study.resolve_path(review.ledger)
    if ledger_path.name == DEFAULT_LEDGER_FILE_NAME:
        return ledger_path.with_name(DEFAULT_STORE_FILE_NAME)
    return ledger_path.parent / f"{ledger_path.name.removesuffix('.csv')}.sqlite"


def get_marker_path(study: Study) -> Path | None:
    """Return the path of the file that records which store the study last used.

    It is beside the study file or, without one, beside an SQLite store.
    """
    anchor = study.path or resolve_store_location(study)
    return anchor.parent / f".{anchor.name}{MARKER_SUFFIX}" if isinstance(anchor, Path) else None


def is_store_kept(study: Study) -> bool:
    """Return whether the study has a store. One that never had alert rules needs none."""
    location = resolve_store_location(study)
    if location is None:
        return False
    if study.alerts or isinstance(location, str):
        return True
    ledger_path = study.resolve_path(study.spec.review.ledger or DEFAULT_LEDGER_FILE_NAME)
    return any(path and path.exists() for path in (location, get_marker_path(study), ledger_path))
