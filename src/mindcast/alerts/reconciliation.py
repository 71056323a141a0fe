"""Bring an alert history up to date with the study's tables and its contact log."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

import polars as pl

from mindcast.alerts.contact_import import import_contact_rows
from mindcast.alerts.contact_log import ContactLog, ContactRow, read_contact_log
from mindcast.alerts.contact_notices import (
    describe_changes,
    describe_ineffective_rows,
    describe_invalid_rows,
)
from mindcast.alerts.contact_rules import ContactRules
from mindcast.alerts.detection import detect_alerting_answers
from mindcast.alerts.events import EventKind
from mindcast.alerts.history import EventRecorder
from mindcast.alerts.ledger_import import Ledger, import_ledger
from mindcast.alerts.matching import match_or_raise_alerts
from mindcast.alerts.participants import ParticipantResolver
from mindcast.alerts.tables import build_alert_table, build_contact_table
from mindcast.study import Study


@dataclass(frozen=True, eq=False)
class Reconciliation:
    """The alerts and contacts once the history is up to date."""

    alert_table: pl.DataFrame  # see `ALERT_SCHEMA`
    contact_table: pl.DataFrame  # the valid contacts; see `CONTACT_SCHEMA`
    contact_source: str
    contact_notices: list[str]
    change_notices: list[str]  # the alerts that the contact log closed or reopened in this run
    resolver: ParticipantResolver


def initialize_history(study: Study, recorder: EventRecorder, ledger: Ledger | None) -> None:
    """Record the first events of an empty history: its id, and the contents of `ledger`."""
    recorder.record_event(EventKind.CREATED, str(uuid4()))
    if ledger:
        contact_log = _read_contacts(study, recorder, ParticipantResolver(study, recorder.history))
        import_ledger(ledger, study, contact_log, recorder)


def reconcile_history(study: Study, recorder: EventRecorder) -> Reconciliation:
    """Record new alerts and contacts, and the alerts that contacts close or no longer close."""
    history = recorder.history
    resolver = ParticipantResolver(study, history)
    answers = detect_alerting_answers(study)
    current_answers = match_or_raise_alerts(study, answers, recorder, resolver)

    previous_event_count = len(history.events)
    contact_log = _read_contacts(study, recorder, resolver)
    notices = list(contact_log.notices)
    rules = ContactRules(recorder, resolver, current_answers)
    # A log that is absent or unreadable says nothing about its rows, so it reopens nothing.
    rows = contact_log.rows or []
    if contact_log.rows is None:
        contacts = [contact for contact in history.contacts.values() if not contact.is_retracted]
        problems = rules.find_problems([ContactRow(0, item.entry) for item in contacts], contacts)
    else:
        contacts = import_contact_rows(rows, contact_log.source, recorder, resolver)
        problems = rules.find_problems(rows, contacts)
        valid_contacts = [contact for contact in contacts if contact.id not in problems]
        rules.close_and_reopen_alerts(valid_contacts, contact_log.source)

    alert_table = build_alert_table(study, history, current_answers, resolver)
    if rows:
        logged_contacts = list(zip(rows, contacts, strict=True))
        notices += describe_invalid_rows(contact_log.source, logged_contacts, problems, history)
        notices += describe_ineffective_rows(
            contact_log.source,
            [row for row, contact in logged_contacts if contact.id not in problems],
            alert_table,
            resolver,
        )
    counted_contacts = [
        contact
        for contact in history.contacts.values()
        if contact.entry.date and not (contact.is_retracted or contact.id in problems)
    ]
    contact_table = build_contact_table(counted_contacts, resolver)
    changes = describe_changes(
        contact_log.source, history.events[previous_event_count:], alert_table
    )
    return Reconciliation(
        alert_table, contact_table, contact_log.source, notices, list(changes), resolver
    )


def record_alerts_shown(study: Study, recorder: EventRecorder, alert_ids: Sequence[str]) -> None:
    """Record that the team can see these alerts.

    The contact log is imported first, so that a row added while the page was being made does not
    count as added after it. If the log cannot be read, nor does any row of its next import.
    """
    resolver = ParticipantResolver(study, recorder.history)
    contact_log = _read_contacts(study, recorder, resolver)
    if contact_log.rows is not None:
        import_contact_rows(contact_log.rows, contact_log.source, recorder, resolver)
    for alert_id in alert_ids:
        alert = recorder.history.alerts.get(alert_id)
        if alert and alert.shown is None:
            recorder.record_event(
                EventKind.SHOWN, alert_id, contacts_unread=contact_log.may_hide_rows or None
            )


def _read_contacts(
    study: Study, recorder: EventRecorder, resolver: ParticipantResolver
) -> ContactLog:
    return read_contact_log(study, recorder.history, resolver, recorder.local_time.date())
