"""Tell the team what the rows of the contact log did, and why some closed no alert."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from mindcast.alerts.contact_log import ContactRow, format_row_numbers
from mindcast.alerts.events import Event, EventKind
from mindcast.alerts.history import AlertHistory, ContactRecord
from mindcast.alerts.messages import UNKNOWN_PARTICIPANT
from mindcast.alerts.participants import ParticipantResolver
from mindcast.utils.errors import format_truncated_list

MAX_DESCRIBED_ROWS = 20


def describe_invalid_rows(
    source: str,
    logged_contacts: Sequence[tuple[ContactRow, ContactRecord]],
    problems: Mapping[str, str],
    history: AlertHistory,
) -> Iterator[str]:
    """Describe each row with a problem. `problems` are by contact id."""
    imported_ids = {alert.imported_contact_id for alert in history.alerts.values() if alert.closure}
    invalid_rows = [
        (row, problems[contact.id])
        for row, contact in logged_contacts
        if contact.id in problems
        and contact.id not in imported_ids
        # That is how a planned call is logged.
        and not (contact.is_planned and row.entry.reached is False)
    ]
    for row, problem in invalid_rows[:MAX_DESCRIBED_ROWS]:
        participant = f" ({row.entry.participant})" if row.entry.participant else ""
        location = format_row_numbers(source, [row.line])
        yield f"{location}{participant} {problem}, and closes no alert."
    if other_lines := [row.line for row, _ in invalid_rows[MAX_DESCRIBED_ROWS:]]:
        yield f"{format_row_numbers(source, other_lines)}: also invalid, and close no alert."


def describe_ineffective_rows(
    source: str,
    valid_rows: Sequence[ContactRow],
    alert_table: pl.DataFrame,
    resolver: ParticipantResolver,
) -> Iterator[str]:
    """Name the rows that are dated no earlier than an open alert's answer, and do not close it."""
    open_alerts = alert_table.filter(status="open").select(
        "participant", "id", date=pl.min_horizontal("date", "first_listed")
    )
    oldest_alerts = open_alerts.drop_nulls().sort("date").unique("participant", keep="first")
    alerts_by_participant = oldest_alerts.rows_by_key("participant", unique=True)
    blank_lines = []
    early_rows = {}  # the last row of each participant, by the id of their oldest open alert
    for row in valid_rows:
        alert = alerts_by_participant.get(resolver.resolve_id(row.entry.participant))
        if alert is None or row.entry.date < alert[1]:
            continue
        if row.entry.reached is None:
            blank_lines.append(row.line)
        elif row.entry.reached:
            early_rows[alert[0]] = row
    if blank_lines:
        yield (
            f"{format_row_numbers(source, blank_lines)}: neither yes nor no under `reached`, so "
            "counted as an attempt, which closes no alert."
        )
    for alert_id, row in list(early_rows.items())[:MAX_DESCRIBED_ROWS]:
        remedy = "add a new row" if alert_id in row.entry.alert_ids else "put the id under `alert`"
        yield (
            f"{format_row_numbers(source, [row.line])} ({row.entry.participant}) does not close "
            f"{alert_id}, because it was added or is dated before that was shown or reopened. If "
            f"the call dealt with that answer, {remedy}."
        )


def describe_changes(
    source: str, events: Sequence[Event], alert_table: pl.DataFrame
) -> Iterator[str]:
    """Name the alerts that `events` closed or reopened, and that have stayed so."""
    for kind, status, verb in (
        (EventKind.RESOLVED, "resolved", "closed"),
        (EventKind.REOPENED, "open", "reopened"),
    ):
        alert_ids = [event.subject for event in events if event.kind == kind]
        if not alert_ids:
            continue
        alerts = alert_table.filter(pl.col("id").is_in(alert_ids), status=status)
        names = [
            f"{alert_id} ({participant or UNKNOWN_PARTICIPANT})"
            for alert_id, participant in alerts.select("id", "participant").iter_rows()
        ]
        if names:
            joined_names = format_truncated_list(names, MAX_DESCRIBED_ROWS)
            yield f"Changes to {source} {verb} these alerts: {joined_names}."
