"""Import the CSV ledger of release 0.3.0 into a new alert store. The file is never changed."""

import datetime as dt
import hashlib
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from mindcast.alerts.contact_log import ContactLog
from mindcast.alerts.detection import get_relative_file_name
from mindcast.alerts.events import AlertingAnswer, ContactEntry, EventKind, compute_id
from mindcast.alerts.history import AlertHistory, EventRecorder
from mindcast.alerts.participants import ParticipantResolver
from mindcast.study import Study
from mindcast.study.study import TIMESTAMP_SCHEMA
from mindcast.utils.csv_escaping import ESCAPE_PREFIX

DEFAULT_LEDGER_FILE_NAME = "alert-ledger.csv"
LEDGER_SCHEMA = pl.Schema(
    {
        "kind": pl.String,  # "alert" or "contact"
        "id": pl.String,
        **TIMESTAMP_SCHEMA,
        "alert": pl.String,
        "column": pl.String,
        "value": pl.Float64,
        "instructions": pl.String,
        "file": pl.String,
        "line": pl.Int64,
        "problem": pl.String,
        "first_listed": pl.Date,
        "turn": pl.Int64,  # the run in which an alert was first shown, or a contact first read
        "closed_by": pl.String,  # the id of a contact
    }
)
LEDGER_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.f"
MAX_DECODED_CONTACTS_PER_DAY = 20


@dataclass(frozen=True, eq=False)
class Ledger:
    """The rows of a ledger that could be read."""

    path: Path
    digest: str
    rows: pl.DataFrame
    is_complete: bool


def read_unimported_ledger(study: Study, history: AlertHistory) -> Ledger | None:
    """Read the file of `[review] ledger` or else the default file.

    Return None if there is neither, or if `history` has imported it as it is now.
    """
    configured = study.spec.review.ledger
    paths = [study.resolve_path(configured)] if configured else []
    if study.directory:
        paths.append(study.directory / DEFAULT_LEDGER_FILE_NAME)
    path = next(filter(os.path.lexists, paths), None)
    if path is None:
        return None
    data = b""
    with suppress(OSError):
        data = path.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    if digest in history.ledger_digests:
        return None
    for is_strict in (True, False):
        with suppress(pl.exceptions.PolarsError):
            rows = _parse_ledger(data, is_strict)
            is_valid = pl.col("id").is_not_null() & (
                (pl.col("kind") == "contact")
                | ((pl.col("kind") == "alert") & pl.col("column").is_not_null())
            )
            valid_rows = rows.filter(is_valid).unique("id", keep="first", maintain_order=True)
            return Ledger(path, digest, valid_rows, is_strict and valid_rows.height == rows.height)
    return Ledger(path, digest, LEDGER_SCHEMA.to_frame(), is_complete=False)


def import_missing_alerts(ledger: Ledger, study: Study, recorder: EventRecorder) -> int:
    """Add a ledger's open alerts to a store that is already in use, and return their number.

    This is for a ledger that an earlier release has changed, or that was absent at first.
    """

    def get_answer_key(answer: AlertingAnswer) -> tuple:
        return answer.participant, answer.column, answer.date, answer.time, answer.value

    alerts = recorder.history.alerts
    known_counts = Counter(get_answer_key(alert.answer) for alert in alerts.values())
    resolver = ParticipantResolver(study, recorder.history)
    previous_count = len(alerts)
    for row in ledger.rows.filter(kind="alert").iter_rows(named=True):
        key = get_answer_key(_build_answer(study, row))
        known_counts[key] -= 1
        if known_counts[key] < 0 and row["closed_by"] is None and row["id"] not in alerts:
            _raise_alert(row, ledger, study, resolver, recorder)
    recorder.record_event(EventKind.LEDGER_IMPORTED, ledger.digest, ledger.path.name)
    return len(alerts) - previous_count


def import_ledger(
    ledger: Ledger, study: Study, contact_log: ContactLog, recorder: EventRecorder
) -> None:
    """Record the ledger's alerts, contacts and closures, in the order in which they were seen."""
    actor = ledger.path.name
    recorder.record_event(EventKind.LEDGER_IMPORTED, ledger.digest, actor)
    resolver = ParticipantResolver(study, recorder.history)
    alert_rows = ledger.rows.filter(kind="alert")
    for row in alert_rows.iter_rows(named=True):
        _raise_alert(row, ledger, study, resolver, recorder)
    # The ledger had an alert for each rule that an answer triggered. Now the first stands for it.
    answer_columns = ["participant", "date", "time", "column", "value", "file", "line"]
    first_ids = alert_rows.select("id", first_id=pl.first("id").over(answer_columns))
    for alert_id, first_id in first_ids.iter_rows():
        if alert_id != first_id:
            recorder.record_event(EventKind.SUPERSEDED, alert_id, actor, duplicate_of=first_id)

    # The ledger let a team shorten its log. What the removed rows closed must stay closed.
    logged_dates = filter(None, (row.entry.date for row in contact_log.rows or ()))
    first_logged_date = min(logged_dates, default=dt.date.max)
    calendar_dates = _map_to_calendar_dates(study, contact_log)
    seen_rows = ledger.rows.drop_nulls("first_listed")
    for row in seen_rows.sort("turn", pl.col("kind") == "alert").iter_rows(named=True):
        local_time = dt.datetime.combine(row["first_listed"], dt.time(0))
        past_recorder = replace(recorder, local_time=local_time)
        if row["kind"] == "alert":
            past_recorder.record_event(EventKind.SHOWN, row["id"], actor)
            continue
        date = calendar_dates.get((row["participant"], row["date"]), row["date"])
        entry = ContactEntry(
            participant=row["participant"], date=date, reached=_decode_reached(row)
        )
        origin = "archive" if date and date < first_logged_date else "file"
        past_recorder.record_event(
            EventKind.CONTACT, row["id"], actor, entry=entry.to_json_object(), origin=origin
        )

    # An alert that was closed before any page listed it is imported as open.
    closed_rows = alert_rows.drop_nulls(["closed_by", "first_listed"])
    for alert_id, contact_id in closed_rows.select("id", "closed_by").iter_rows():
        if contact_id in recorder.history.contacts:
            recorder.record_event(
                EventKind.RESOLVED, alert_id, actor, contact_id=contact_id, is_imported=True
            )


def _raise_alert(
    row: dict[str, Any],
    ledger: Ledger,
    study: Study,
    resolver: ParticipantResolver,
    recorder: EventRecorder,
) -> None:
    recorder.record_event(
        EventKind.RAISED,
        row["id"],
        ledger.path.name,
        answer=_build_answer(study, row).to_json_object(),
        source_keys=resolver.get_source_keys(row["participant"]),
    )


def _map_to_calendar_dates(
    study: Study, contact_log: ContactLog
) -> dict[tuple[str | None, dt.date], dt.date]:
    """The ledger dated a call before `day_starts` on the previous day. Map those to the log's."""
    entries = [row.entry for row in contact_log.rows or ()]
    logged_days = {(entry.participant, entry.date) for entry in entries}
    shifted_dates = {
        (entry.participant, entry.time.date() - dt.timedelta(1)): entry.time.date()
        for entry in entries
        if entry.time and entry.time.time() < study.spec.day_starts
    }
    return {key: date for key, date in shifted_dates.items() if key not in logged_days}


def _parse_ledger(data: bytes, is_strict: bool) -> pl.DataFrame:
    cells = pl.read_csv(
        data,
        infer_schema=False,
        truncate_ragged_lines=not is_strict,
        encoding="utf8" if is_strict else "utf8-lossy",
    ).select(pl.col(*LEDGER_SCHEMA).str.strip_prefix(ESCAPE_PREFIX))
    return cells.with_columns(
        pl.col("date", "first_listed").str.to_date("%Y-%m-%d", strict=is_strict),
        pl.col("time").str.to_datetime(LEDGER_TIME_FORMAT, strict=is_strict),
    ).cast(LEDGER_SCHEMA, strict=is_strict)


def _build_answer(study: Study, row: dict[str, Any]) -> AlertingAnswer:
    return AlertingAnswer(
        **{name: row[name] for name in (*TIMESTAMP_SCHEMA, "column", "value", "line", "problem")},
        rule_name=row["alert"] or row["column"],
        instructions=row["instructions"] or "",
        file=row["file"] and get_relative_file_name(study, row["file"]),
    )


def _decode_reached(row: dict[str, Any]) -> bool | None:
    """Recover `reached`, which the ledger stored only as a part of the contact's id."""
    date = row["date"] and str(row["date"])
    for reached, number in product((True, False), range(MAX_DECODED_CONTACTS_PER_DAY)):
        fields = row["participant"], date, str(reached).lower(), str(number)
        if compute_id("C", *fields) == row["id"]:
            return reached
    return None
