"""Decide which contacts of the log close which alerts, and record the changes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mindcast.alerts.contact_log import ContactRow
from mindcast.alerts.events import AlertingAnswer, ContactEntry, EventKind
from mindcast.alerts.history import AlertRecord, ContactRecord, EventRecorder
from mindcast.alerts.participants import ParticipantResolver


@dataclass(frozen=True, eq=False)
class ContactRules:
    """The rules for the contacts of one run."""

    recorder: EventRecorder
    resolver: ParticipantResolver
    current_answers: Mapping[str, AlertingAnswer]  # by alert id

    def find_problems(
        self, rows: Sequence[ContactRow], contacts: Sequence[ContactRecord]
    ) -> dict[str, str]:
        """Return, by contact id, why a row can close no alert whatever it says under `reached`."""
        participants = [row.entry.participant or "" for row in rows]
        keeps_zeros = any(text.isdigit() and text.startswith("0") for text in participants)
        problems = {}
        for row, contact in zip(rows, contacts, strict=True):
            problem = (
                row.problem
                or self._find_date_problem(contact)
                or self._find_alert_id_problem(contact.entry)
                or self._find_participant_problem(contact.entry, keeps_zeros)
            )
            if problem:
                problems[contact.id] = problem
        return problems

    def close_and_reopen_alerts(self, valid_contacts: Sequence[ContactRecord], source: str) -> None:
        """Reopen each alert whose contact no longer closes it, and resolve those that one does."""
        contacts_by_participant = defaultdict(list)
        contacts_by_alert_id = defaultdict(list)
        for contact in valid_contacts:
            if participant := self.resolver.resolve_id(contact.entry.participant):
                contacts_by_participant[participant].append(contact)
            for alert_id in contact.entry.alert_ids:
                contacts_by_alert_id[alert_id].append(contact)

        valid_ids = {contact.id for contact in valid_contacts}
        for alert in self.recorder.history.alerts.values():
            if alert.closure and not self._is_closure_valid(alert, valid_ids):
                self.recorder.record_event(
                    EventKind.REOPENED,
                    alert.id,
                    source,
                    contact_id=alert.closure.details["contact_id"],
                    reason="The contact that closed it was deleted or changed.",
                )
            if alert.closure:
                continue
            if alert.reopened is None and self._has_imported_closure(alert):
                self.recorder.record_event(
                    EventKind.RESOLVED,
                    alert.id,
                    source,
                    contact_id=alert.imported_contact_id,
                    is_imported=True,
                )
                continue
            candidates = list(contacts_by_alert_id[alert.id])
            for participant in sorted(self._get_participant_ids(alert)):
                candidates += contacts_by_participant[participant]
            for contact in candidates:
                if self._can_close(contact, alert):
                    actor = contact.entry.by or source
                    self.recorder.record_event(
                        EventKind.RESOLVED, alert.id, actor, contact_id=contact.id
                    )
                    break

    def _can_close(self, contact: ContactRecord, alert: AlertRecord) -> bool:
        entry = contact.entry
        if not (entry.reached and entry.date):
            return False
        if alert.id in entry.alert_ids:
            return alert.reopened is None or contact.confirmed.sequence > alert.reopened.sequence

        opening = alert.reopened or alert.shown
        if opening is None or contact.added_sequence < opening.sequence:
            return False
        if self.resolver.resolve_id(entry.participant) not in self._get_participant_ids(alert):
            return False
        # The answer's own time guards against a machine whose clock was behind.
        answer = alert.answer
        if entry.date < max(opening.local_time.date(), answer.date or entry.date):
            return False
        earliest_time = max(opening.local_time, answer.time or opening.local_time)
        return entry.time is None or entry.time >= earliest_time.replace(second=0, microsecond=0)

    def _is_closure_valid(self, alert: AlertRecord, valid_contact_ids: set[str]) -> bool:
        assert alert.closure is not None
        contact = self.recorder.history.contacts.get(alert.closure.details.get("contact_id", ""))
        if contact is None:  # a person's decision, which only a person reverses
            return True
        if alert.closure.details.get("is_imported"):
            return self._has_imported_closure(alert)
        return contact.id in valid_contact_ids and self._can_close(contact, alert)

    def _has_imported_closure(self, alert: AlertRecord) -> bool:
        """Whether the contact that closed it under the CSV ledger's looser rules still stands."""
        contact = self.recorder.history.contacts.get(alert.imported_contact_id or "")
        return bool(contact and not contact.is_retracted and contact.entry.reached is not False)

    def _get_participant_ids(self, alert: AlertRecord) -> set[str]:
        """Return the alert's participant, as stored and as today's export spells them."""
        current = self.current_answers.get(alert.id, alert.answer)
        participants = (alert.answer.participant, current.participant)
        return set(filter(None, map(self.resolver.resolve_id, participants)))

    def _find_date_problem(self, contact: ContactRecord) -> str | None:
        if not contact.is_planned:
            return None
        if contact.is_later_than(self.recorder.local_time):
            return "is dated in the future"
        return "was logged ahead of its date (add a row if the call took place)"

    def _find_alert_id_problem(self, entry: ContactEntry) -> str | None:
        participant = self.resolver.resolve_id(entry.participant)
        for alert_id in entry.alert_ids:
            alert = self.recorder.history.alerts.get(alert_id)
            if alert is None:
                return f"has {alert_id!r} under `alert`, which is no id (text goes under `note`)"
            owners = self._get_participant_ids(alert)
            similar_ids = self.resolver.find_similar_ids(participant or "")
            if participant and owners and not owners & {participant, *similar_ids}:
                return f"names {alert_id}, which is an alert of {min(owners)}"
        return None

    def _find_participant_problem(self, entry: ContactEntry, keeps_zeros: bool) -> str | None:
        if entry.participant is None:
            return None if entry.alert_ids else "has no participant"
        candidates = self.resolver.find_candidates(entry.participant)
        if entry.participant.isdigit() and not keeps_zeros:  # a spreadsheet may have dropped them
            candidates = candidates | self.resolver.find_similar_ids(entry.participant)
        if len(candidates) > 1 and not entry.alert_ids:
            return f"has an id that could be {' or '.join(sorted(candidates))}"
        return None if candidates else "has an id that is in none of the tables read"
