"""Convert the records of an alert history to frames."""

import datetime as dt
import json
from collections.abc import Iterable, Mapping

import polars as pl

from mindcast.alerts.detection import RULE_NAME_SEPARATOR, get_relative_file_name
from mindcast.alerts.events import AlertingAnswer
from mindcast.alerts.file_series import replace_dates
from mindcast.alerts.history import AlertHistory, AlertRecord, ContactRecord
from mindcast.alerts.participants import ParticipantResolver
from mindcast.study import Study
from mindcast.study.study import TIMESTAMP_SCHEMA, FrameSchema

type SeriesKey = tuple[str, str | None, str]  # a column, a participant and a series of files

# The columns of ``alerts.csv``.
OPEN_ALERT_SCHEMA = {
    **TIMESTAMP_SCHEMA,
    "alert": pl.String,
    "column": pl.String,
    "value": pl.Float64,
    "instructions": pl.String,
    "id": pl.String,
    "first_listed": pl.Date,
    "file": pl.String,
    "line": pl.Int64,
    "note": pl.String,
    "assigned_to": pl.String,
}
ALERT_SCHEMA = OPEN_ALERT_SCHEMA | {
    "is_obsolete": pl.Boolean,  # whether its row or its rule was corrected, and no longer raises it
    "status": pl.String,
    "closed_on": pl.Date,
    "closed_by": pl.String,
    "reason": pl.String,
}
CONTACT_SCHEMA = {**TIMESTAMP_SCHEMA, "reached": pl.Boolean, "by": pl.String, "note": pl.String}
EVENT_SCHEMA: FrameSchema = {
    "sequence": pl.Int64,
    "recorded_at": pl.Datetime("us", "UTC"),
    "by": pl.String,
    "kind": pl.String,
    "subject": pl.String,
    "participant": pl.String,
    "details": pl.String,
}
REMOVED_NOTE = "Its row has since been edited or removed, or its rule has."
OBSOLETE_NOTE = "It is obsolete: its row or its rule was corrected, and no longer raises it."


def build_alert_table(
    study: Study,
    history: AlertHistory,
    current_answers: Mapping[str, AlertingAnswer],
    resolver: ParticipantResolver,
) -> pl.DataFrame:
    """Tabulate all alerts, sorted by rule and then newest first."""
    first_dates = _find_first_dates(study) if len(current_answers) < len(history.alerts) else {}
    rows = []
    for alert in history.alerts.values():
        current = current_answers.get(alert.duplicate_of or alert.id)
        answer = current if current and not alert.duplicate_of else alert.answer
        participant = resolver.resolve_id(answer.participant)
        is_obsolete = current is None and _is_obsolete(study, answer, participant, first_dates)
        note = answer.problem if current else OBSOLETE_NOTE if is_obsolete else REMOVED_NOTE
        rows.append(
            (
                participant,
                answer.date,
                answer.time,
                answer.rule_name,
                answer.column,
                answer.value,
                answer.instructions,
                alert.id,
                alert.shown.local_time.date() if alert.shown else None,
                *((answer.file, answer.line) if answer.problem else (None, None)),
                note,
                alert.assignee,
                is_obsolete,
                alert.status,
                *_describe_closure(alert, history),
            )
        )
    table = pl.DataFrame(rows, ALERT_SCHEMA, orient="row")
    rule_names = [rule.name for rule in study.alerts]
    rule_indices = {name: _find_first_rule(name, rule_names) for name in table["alert"].unique()}
    rule_index = pl.col("alert").replace_strict(rule_indices, default=None, return_dtype=pl.Int64)
    return table.sort(
        [rule_index, "date", "time", "participant", "id"],
        descending=[False, True, True, False, False],
    )


def build_contact_table(
    contacts: Iterable[ContactRecord], resolver: ParticipantResolver
) -> pl.DataFrame:
    """Tabulate `contacts` from the earliest to the latest."""
    entries = [contact.entry for contact in contacts]
    rows = [
        (
            resolver.resolve_id(entry.participant),
            entry.date,
            entry.time,
            bool(entry.reached),
            entry.by,
            entry.note,
        )
        for entry in entries
    ]
    return pl.DataFrame(rows, CONTACT_SCHEMA, orient="row").sort("date", maintain_order=True)


def build_event_table(history: AlertHistory) -> pl.DataFrame:
    """Tabulate all events in the store's order, with `details` as JSON."""
    participants = {alert.id: alert.answer.participant for alert in history.alerts.values()}
    participants |= {contact.id: contact.entry.participant for contact in history.contacts.values()}
    rows = [
        (
            event.sequence,
            event.recorded_at,
            event.actor,
            event.kind.value,
            event.subject,
            participants.get(event.subject),
            json.dumps(event.details, ensure_ascii=False),
        )
        for event in history.events
    ]
    return pl.DataFrame(rows, EVENT_SCHEMA, orient="row")


def _is_obsolete(
    study: Study,
    answer: AlertingAnswer,
    participant: str | None,
    first_dates: Mapping[SeriesKey, dt.date],
) -> bool:
    """Tell a corrected row or rule from an alerting answer that has only left a rolling export."""
    rules = [rule for rule in study.alerts if rule.column == answer.column]
    if not any(answer.value is None or rule.is_triggered(answer.value) for rule in rules):
        return True
    if not answer.is_attributable:
        return True
    first_date = first_dates.get((answer.column, participant, replace_dates(answer.file or "")))
    return bool(first_date and answer.date and first_date < answer.date)


def _find_first_dates(study: Study) -> dict[SeriesKey, dt.date]:
    spans = study.alert_inputs.answers.group_by("item", "participant", "file").agg(pl.min("date"))
    series = {
        file: replace_dates(get_relative_file_name(study, file)) for file in spans["file"].unique()
    }
    latest_first = spans.sort("date", descending=True).iter_rows()
    return {
        (item, participant, series[file]): date for item, participant, file, date in latest_first
    }


def _describe_closure(
    alert: AlertRecord, history: AlertHistory
) -> tuple[dt.date | None, str | None, str | None]:
    """Return `closed_on`, `closed_by` and `reason`."""
    closure = alert.closure
    if closure is None:
        return None, None, None
    if contact := history.contacts.get(closure.details.get("contact_id", "")):
        return contact.entry.date, contact.entry.by or closure.actor, contact.entry.note
    return closure.local_time.date(), closure.actor, closure.details.get("reason")


def _find_first_rule(joined_name: str, rule_names: list[str]) -> int:
    """Find the index of the first rule in `joined_name`, or else the number of rules."""
    matches = (
        index
        for index, name in enumerate(rule_names)
        if joined_name == name or joined_name.startswith(name + RULE_NAME_SEPARATOR)
    )
    return next(matches, len(rule_names))
