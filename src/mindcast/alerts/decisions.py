"""Select alerts, and record what a person decided about them."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from mindcast.alerts.events import ContactEntry, EventKind, compute_unused_id
from mindcast.alerts.history import AlertRecord, EventRecorder
from mindcast.alerts.state import AlertState
from mindcast.utils.errors import InputError, format_truncated_list

CLOSING_KINDS = (EventKind.RESOLVED, EventKind.DISMISSED)


@dataclass(frozen=True)
class AlertSelection:
    """The alerts that meet all the given conditions. An empty sequence matches none."""

    ids: Sequence[str] | None = None
    participants: Sequence[str] | None = None
    before: dt.date | None = None  # the date of the answer is earlier
    obsolete: bool = False  # a corrected row or rule no longer raises the alert

    @property
    def is_empty(self) -> bool:
        return self == AlertSelection()

    def select_alerts(self, state: AlertState) -> pl.DataFrame:
        """Return the matching rows of `state.all_alerts`. An unknown id is an `InputError`."""
        alerts = state.all_alerts
        if self.ids is not None:
            alert_ids = [alert_id.strip().upper() for alert_id in self.ids]
            if unknown_ids := sorted(set(alert_ids) - set(alerts["id"])):
                raise InputError(
                    f"There is no alert {format_truncated_list(list(map(repr, unknown_ids)))}. "
                    "Copy its id from the page, or from `mindcast alerts list`."
                )
            alerts = alerts.filter(pl.col("id").is_in(alert_ids))
        if self.participants is not None:
            resolver = state.reconciliation.resolver
            for participant in self.participants:
                if len(resolver.find_candidates(participant)) != 1:
                    raise InputError(
                        f"No single participant of the study has the id {participant!r}."
                    )
            participants = [resolver.resolve_id(participant) for participant in self.participants]
            alerts = alerts.filter(pl.col("participant").is_in(participants))
        if self.before:
            alerts = alerts.filter(pl.col("date") < self.before)
        return alerts.filter("is_obsolete") if self.obsolete else alerts


@dataclass(frozen=True)
class Decision:
    """What a person decided."""

    kind: EventKind  # ASSIGNED, RESOLVED, DISMISSED or REOPENED
    by: str
    reason: str | None = None
    assignee: str | None = None
    reached: bool = False  # whether to record a contact with each participant, too


def record_decision(state: AlertState, selection: AlertSelection, decision: Decision) -> list[str]:
    """Record `decision` for each selected alert that it changes, and return their ids.

    All of them are recorded, or none. Raises `InputError` if the store cannot be written, or if a
    selection without ids would close an alert that no one has been shown.
    """
    state.require_store()
    if selection.obsolete and not state.is_complete:
        raise InputError(
            "`obsolete` cannot be used while alerts could not be checked in full, because the "
            f"answers in a missing file would count as obsolete. {' '.join(state.failures)}"
        )
    participants_by_id = dict(
        selection.select_alerts(state).select("id", "participant").iter_rows()
    )
    with state.begin_recording() as recorder:
        # The status is tested under the lock, because a colleague may have decided meanwhile.
        expects_open = decision.kind != EventKind.REOPENED
        alerts = [recorder.history.alerts[alert_id] for alert_id in participants_by_id]
        alerts = [alert for alert in alerts if (alert.status == "open") == expects_open]
        if decision.kind in CLOSING_KINDS and selection.ids is None:
            _require_shown(alerts)

        for alert in alerts:
            recorder.record_event(
                decision.kind,
                alert.id,
                decision.by,
                reason=decision.reason,
                assignee=decision.assignee,
            )
        if decision.reached:
            participants = dict.fromkeys(participants_by_id[alert.id] for alert in alerts)
            for participant in filter(None, participants):
                _record_contact(recorder, participant, decision)
    return [alert.id for alert in alerts]


def _require_shown(alerts: Sequence[AlertRecord]) -> None:
    if unshown_ids := [alert.id for alert in alerts if alert.shown is None]:
        raise InputError(
            "Nothing was recorded, because the selection includes alerts that have never been "
            f"shown: {format_truncated_list(unshown_ids)}. Read them with `mindcast alerts list`, "
            "and then repeat the command."
        )


def _record_contact(recorder: EventRecorder, participant: str, decision: Decision) -> None:
    today = recorder.local_time.date()
    entry = ContactEntry(
        participant=participant, date=today, reached=True, by=decision.by, note=decision.reason
    )
    contact_id = compute_unused_id("C", recorder.history.contacts, participant, today)
    recorder.record_event(
        EventKind.CONTACT, contact_id, decision.by, entry=entry.to_json_object(), origin="decision"
    )
