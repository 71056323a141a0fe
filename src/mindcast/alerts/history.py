"""The state of every alert, contact and source, as it follows from the events in their order."""

import datetime as dt
import getpass
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from mindcast.alerts.events import AlertingAnswer, ContactEntry, Event, EventKind

# "file" is a row of the contact log, and "archive" an imported contact from before its first row.
# "decision" was recorded with a resolution.
type ContactOrigin = Literal["file", "archive", "decision"]
type AlertStatus = Literal["open", "resolved", "dismissed"]

CLOCK_TOLERANCE = dt.timedelta(hours=1)  # between a caller's clock and the study's


@dataclass(eq=False, slots=True)
class AlertRecord:
    """One alert."""

    id: str
    answer: AlertingAnswer
    source_keys: list[str]  # see `ParticipantResolver.get_source_keys`
    shown: Event | None = None
    closure: Event | None = None  # RESOLVED or DISMISSED
    reopened: Event | None = None  # by a person, after which no earlier contact may close it
    assignee: str | None = None
    imported_contact_id: str | None = None  # the contact that closed it in the CSV ledger
    is_superseded: bool = False
    duplicate_of: str | None = None  # an imported alert about the same answer as that one

    @property
    def status(self) -> AlertStatus:
        if self.closure is None:
            return "open"
        return "resolved" if self.closure.kind == EventKind.RESOLVED else "dismissed"


@dataclass(eq=False, slots=True)
class ContactRecord:
    """One contact, with its corrections applied."""

    id: str
    entry: ContactEntry
    origin: ContactOrigin
    added_sequence: int  # it was in the log no earlier than the event with this number
    confirmed: Event  # the last event that changed its date, `reached` or `alert_ids`
    is_retracted: bool = False

    @property
    def is_planned(self) -> bool:
        """Whether it was logged before its date. It then stays a plan once the date has passed."""
        return self.is_later_than(self.confirmed.local_time)

    def is_later_than(self, local_time: dt.datetime) -> bool:
        if self.entry.time and self.entry.time > local_time + CLOCK_TOLERANCE:
            return True
        return self.entry.date is not None and self.entry.date > local_time.date()


@dataclass(frozen=True, slots=True)
class SourceRecord:
    """A file, or a series of dated files, that is expected to hold answers to one column."""

    # The last date of each participant, or None for one who was not answering regularly.
    last_dates: dict[str, dt.date | None]
    removed_participants: frozenset[str]  # whose rows vanished, and have not returned
    newest_file: str | None
    latest_date: dt.date


@dataclass(eq=False)
class AlertHistory:
    """The events of a store, and the records that they describe."""

    events: list[Event] = field(default_factory=list)
    store_id: str | None = None
    ledger_digests: set[str] = field(default_factory=set)
    # The last event before an alert was shown with the contact log unreadable, until it is read.
    contacts_unread_since: int | None = None
    alerts: dict[str, AlertRecord] = field(default_factory=dict)
    contacts: dict[str, ContactRecord] = field(default_factory=dict)
    sources: dict[tuple[str, str], SourceRecord] = field(default_factory=dict)  # by column and name

    @property
    def last_sequence(self) -> int:
        return self.events[-1].sequence if self.events else 0

    def apply_event(self, event: Event) -> None:
        """Append `event`, and update the record that it is about."""
        self.events.append(event)
        details = event.details
        match event.kind:
            case EventKind.CREATED:
                self.store_id = event.subject
            case EventKind.LEDGER_IMPORTED:
                self.ledger_digests.add(event.subject)
            case EventKind.CONTACTS_READ:
                self.contacts_unread_since = None
            case EventKind.RAISED:
                answer = AlertingAnswer.model_validate(details["answer"])
                source_keys = details.get("source_keys", [])
                self.alerts[event.subject] = AlertRecord(event.subject, answer, source_keys)
            case EventKind.CONTACT:
                self._apply_contact(event)
            case EventKind.RETRACTED:
                self.contacts[event.subject].is_retracted = True
            case EventKind.SOURCE_SEEN:
                self.sources[details["column"], event.subject] = SourceRecord(
                    {
                        participant: text and dt.date.fromisoformat(text)
                        for participant, text in details["last_dates"].items()
                    },
                    frozenset(details.get("removed_participants", ())),
                    details.get("newest_file"),
                    dt.date.fromisoformat(details["latest_date"]),
                )
            case EventKind.SOURCE_ENDED:
                del self.sources[details["column"], event.subject]
            case _:
                if details.get("contacts_unread") and self.contacts_unread_since is None:
                    self.contacts_unread_since = event.sequence - 1
                _apply_alert_event(self.alerts[event.subject], event)

    def _apply_contact(self, event: Event) -> None:
        entry = ContactEntry.model_validate(event.details["entry"])
        contact = self.contacts.get(event.subject)
        if contact is None:
            origin = event.details.get("origin", "file")
            added_sequence = self.contacts_unread_since or event.sequence
            self.contacts[event.subject] = ContactRecord(
                event.subject, entry, origin, added_sequence, event
            )
            return
        previous = contact.entry
        confirming_fields = ("date", "reached", "alert_ids")
        if any(getattr(entry, name) != getattr(previous, name) for name in confirming_fields):
            contact.confirmed = event
        contact.entry = entry
        contact.is_retracted = False


@dataclass(frozen=True)
class EventRecorder:
    """Appends new events to a history. The store saves them when its transaction commits."""

    history: AlertHistory
    local_time: dt.datetime  # now, on the study's clock

    def record_event(
        self, kind: EventKind, subject: str, actor: str | None = None, **details: Any
    ) -> None:
        """Append an event. The default `actor` is the program, with the account that runs it."""
        self.history.apply_event(
            Event(
                sequence=self.history.last_sequence + 1,
                kind=kind,
                subject=subject,
                actor=(actor or _get_program_actor()).replace("\0", ""),  # PostgreSQL rejects NUL
                recorded_at=dt.datetime.now(dt.UTC),
                local_time=self.local_time,
                details={name: value for name, value in details.items() if value is not None},
            )
        )


def _apply_alert_event(alert: AlertRecord, event: Event) -> None:
    match event.kind:
        case EventKind.SHOWN:
            alert.shown = alert.shown or event
        case EventKind.REVISED:
            alert.answer = AlertingAnswer.model_validate(event.details["answer"])
        case EventKind.SUPERSEDED:
            alert.is_superseded = True
            alert.duplicate_of = event.details.get("duplicate_of")
        case EventKind.ASSIGNED:
            alert.assignee = event.details["assignee"]
        case EventKind.RESOLVED | EventKind.DISMISSED:
            alert.closure = event
            if event.details.get("is_imported"):
                alert.imported_contact_id = event.details["contact_id"]
        case EventKind.REOPENED:
            alert.closure = None
            if "contact_id" not in event.details:
                alert.reopened = event


@cache
def _get_program_actor() -> str:
    with suppress(OSError):  # a container may have no name for its user
        return f"mindcast ({getpass.getuser()})"
    return "mindcast"
