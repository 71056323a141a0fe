"""Record the rows of the contact log as events. An edited row is a correction, not a new call."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from mindcast.alerts.contact_log import ContactRow
from mindcast.alerts.events import ContactEntry, EventKind, compute_unused_id
from mindcast.alerts.history import ContactRecord, EventRecorder
from mindcast.alerts.participants import ParticipantResolver


def import_contact_rows(
    rows: Sequence[ContactRow], source: str, recorder: EventRecorder, resolver: ParticipantResolver
) -> list[ContactRecord]:
    """Record new, edited and deleted rows. Return the contact of each of `rows`."""
    contacts = recorder.history.contacts
    imported = [contact for contact in contacts.values() if contact.origin != "decision"]
    contacts_by_index = _match_rows([row.entry for row in rows], imported, resolver)

    matched_contacts = set(contacts_by_index.values())
    for contact in imported:
        if contact.origin == "file" and not (contact.is_retracted or contact in matched_contacts):
            recorder.record_event(EventKind.RETRACTED, contact.id, source)
    for index, row in enumerate(rows):
        entry = row.entry
        matched = contacts_by_index.get(index)
        if matched and matched.entry == entry and not matched.is_retracted:
            continue
        if matched:
            contact_id = matched.id
        else:
            contact_id = compute_unused_id("C", contacts, entry.participant, entry.date)
        recorder.record_event(
            EventKind.CONTACT, contact_id, entry.by or source, entry=entry.to_json_object()
        )
        contacts_by_index[index] = contacts[contact_id]
    if recorder.history.contacts_unread_since is not None:
        recorder.record_event(EventKind.CONTACTS_READ, source)
    return [contacts_by_index[index] for index in range(len(rows))]


def _match_rows(
    entries: Sequence[ContactEntry],
    contacts: Sequence[ContactRecord],
    resolver: ParticipantResolver,
) -> dict[int, ContactRecord]:
    """Pair entries with stored contacts, the most similar first. The keys index `entries`.

    A contact keeps the position in the store's order at which it was added. It therefore does not
    become new if it is edited, or if it is absent for a run.
    """
    matches: dict[int, ContactRecord] = {}

    def match_by_fields(candidates: Sequence[ContactRecord], *fields: str) -> None:
        def get_key(entry: ContactEntry) -> Hashable:
            values = vars(entry) | {"participant": resolver.resolve_id(entry.participant)}
            return tuple(values[name] for name in fields)

        _add_matches(matches, entries, candidates, get_key)

    active = [contact for contact in contacts if not contact.is_retracted]
    retracted = [contact for contact in contacts if contact.is_retracted]
    match_by_fields(active, *ContactEntry.model_fields)
    match_by_fields(retracted, *ContactEntry.model_fields)
    match_by_fields(active, "participant", "date", "reached")
    match_by_fields(retracted, "participant", "date", "reached")
    match_by_fields(
        sorted(active, key=lambda contact: not contact.entry.reached), "participant", "date"
    )

    # A row's date or participant may have been corrected.
    match_by_fields(active, "participant", "reached", "by", "alert_ids", "note")
    match_by_fields([contact for contact in active if contact.entry.date is None], "participant")
    match_by_fields(
        [
            contact
            for contact in active
            if len(resolver.find_candidates(contact.entry.participant or "")) != 1
        ],
        "date",
    )
    return matches


def _add_matches(
    matches: dict[int, ContactRecord],
    entries: Sequence[ContactEntry],
    candidates: Sequence[ContactRecord],
    get_key: Callable[[ContactEntry], Hashable],
) -> None:
    matched_contacts = set(matches.values())
    candidates_by_key = defaultdict(list)
    for contact in candidates:
        if contact not in matched_contacts:
            candidates_by_key[get_key(contact.entry)].append(contact)
    for index, entry in enumerate(entries if candidates_by_key else ()):
        if index not in matches and (group := candidates_by_key.get(get_key(entry))):
            matches[index] = group.pop(0)
