"""Load a study for weekly use, so that no error in its tables can hide an alert."""

from datetime import date

import polars as pl

from mindcast.alerts.messages import append_alerts_to_errors
from mindcast.alerts.update import update_alert_store
from mindcast.api.load import StudySource, read_study, require_targets
from mindcast.monitoring.snapshot import StudySnapshot, update_store_and_create_snapshot
from mindcast.utils.errors import InputError


def require_readable_tables(snapshot: StudySnapshot) -> None:
    """Raise `InputError` if a whole file could not be read.

    An unreadable cell or row affects only itself, but a missing file can change any participant's
    status.
    """
    faults = snapshot.alert_state.study.faults
    file_faults = faults.filter(pl.col("line").is_null(), pl.col("column").is_null())
    if file_faults.height:
        raise InputError("\n".join(file_faults["message"].unique(maintain_order=True)))


def load_snapshot_and_record_alerts(
    source: StudySource, as_of: date | str | None, replay: bool = False
) -> StudySnapshot:
    """Read the study tolerantly up to `as_of`, and record today's alerts unless `replay` is True.

    Every `InputError` names the participants with an open alert. After displaying the alerts, the
    caller must call `alert_state.mark_alerts_shown()` on the result.
    """
    study = read_study(source, tolerant=True)
    try:
        snapshot = update_store_and_create_snapshot(study, as_of, replay)
    except InputError:
        if replay:
            raise
        with append_alerts_to_errors(update_alert_store(study).alerts):
            raise
    with append_alerts_to_errors(snapshot.alerts):
        require_readable_tables(snapshot)
        require_targets(study)
    return snapshot
