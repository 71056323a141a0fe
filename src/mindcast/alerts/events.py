"""The events of the alert store, and the values that they carry.

This is a stored format. A new kind or a new required field needs a migration.
"""

import base64
import datetime as dt
import hashlib
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

ID_LENGTH = 10


class EventKind(StrEnum):
    """The kinds of event, grouped by their subject."""

    CREATED = "created"  # the subject is the id of the store
    LEDGER_IMPORTED = "ledger-imported"  # the subject is the digest of a CSV ledger

    # The subject is the id of an alert.
    RAISED = "raised"
    SHOWN = "shown"
    REVISED = "revised"  # its row was edited, and the answer is no worse
    SUPERSEDED = "superseded"  # no later answer may be identified with it
    ASSIGNED = "assigned"
    RESOLVED = "resolved"
    DISMISSED = "dismissed"
    REOPENED = "reopened"

    # The subject is the id of a contact.
    CONTACT = "contact"  # a later event with the same subject corrects or restores it
    RETRACTED = "retracted"

    # The subject is the name of the contact log, which was unreadable when an alert was shown.
    CONTACTS_READ = "contacts-read"

    # The subject is the name of a source of answers.
    SOURCE_SEEN = "source-seen"
    SOURCE_ENDED = "source-ended"


@dataclass(frozen=True, slots=True)
class Event:
    """One row of the store. Only `sequence` orders events."""

    sequence: int
    kind: EventKind
    subject: str
    actor: str
    recorded_at: dt.datetime  # in UTC
    local_time: dt.datetime  # naive, on the study's clock, to compare with the dates of contacts
    details: dict[str, Any]


class EventPayload(BaseModel):
    """A value that is stored as JSON in the `details` of an event."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json_object(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class AlertingAnswer(EventPayload):
    """An answer that triggers a rule, or a row that cannot be read and might."""

    column: str
    rule_name: str  # several are joined, if the answer triggers several rules
    instructions: str
    participant: str | None = None
    date: dt.date | None = None
    time: dt.datetime | None = None
    value: float | None = None
    cell: str | None = None  # the text, if it has no `value`
    context: dict[str, str] = {}  # see `AlertInputs.row_contexts`
    table: str | None = Field(None, exclude=True)  # its label, which is not stable between runs
    file: str | None = None  # relative to the study's directory
    line: int | None = None
    problem: str | None = None  # why its row could not be read

    @property
    def is_attributable(self) -> bool:
        """Whether both its participant and its date are known."""
        return self.participant is not None and self.date is not None


class ContactEntry(EventPayload):
    """What was logged about one call. A cell that is empty or cannot be read is None."""

    participant: str | None = None
    date: dt.date | None = None
    time: dt.datetime | None = None
    reached: bool | None = None
    alert_ids: tuple[str, ...] = ()
    by: str | None = None
    note: str | None = None


def compute_id(prefix: str, *fields: object) -> str:
    """Hash `fields` to a short code that no spreadsheet reformats.

    >>> compute_id("C", "P01", "2027-01-05", "true", "0")
    'C-NTJ3MI6JD6'
    """
    digest = hashlib.sha256(repr(fields).encode()).digest()
    return f"{prefix}-{base64.b32encode(digest)[:ID_LENGTH].decode()}"


def compute_unused_id(prefix: str, used_ids: Container[str], *fields: object) -> str:
    """Return the first id of `fields` and a counter that is not in `used_ids`."""
    candidates = (compute_id(prefix, *map(str, fields), number) for number in count())
    return next(candidate for candidate in candidates if candidate not in used_ids)
