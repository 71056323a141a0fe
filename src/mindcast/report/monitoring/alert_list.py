"""The output of `mindcast alerts list`."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from mindcast.alerts.messages import UNKNOWN_PARTICIPANT
from mindcast.alerts.state import AlertState
from mindcast.utils.terminal import escape_control_characters


def generate_alert_list_lines(state: AlertState, alerts: pl.DataFrame) -> Iterator[str]:
    """Yield the headline, `alerts` under the instructions of their rule, and the rules' checks."""
    yield state.headline
    if alerts.is_empty() and state.alerts.height:
        yield "No alert matches the selection."
    groups = alerts.group_by("alert", "instructions", maintain_order=True)
    for (rule_name, instructions), rows in groups:
        yield escape_control_characters(f"{rule_name}: {' '.join(instructions.split())}")
        for row in rows.iter_rows(named=True):
            yield escape_control_characters(_format_alert(row))
    yield from map(str, state.checks)


def _format_alert(row: dict[str, Any]) -> str:
    answer = "could not be read" if row["value"] is None else f"was {row['value']:g}"
    day = row["time"].strftime("%Y-%m-%d %H:%M") if row["time"] else row["date"]
    parts = [f"{row['column']} {answer} on {day or 'an unknown day'}"]
    if row["status"] != "open":
        reason = f" ({row['reason']})" if row["reason"] else ""
        parts.append(f"{row['status']} on {row['closed_on']} by {row['closed_by']}{reason}")
    else:
        if row["first_listed"]:
            parts.append(f"first listed {row['first_listed']}")
        if row["assigned_to"]:
            parts.append(f"assigned to {row['assigned_to']}")
    note = f" {row['note']}" if row["note"] else ""
    return f"  {row['id']}  {row['participant'] or UNKNOWN_PARTICIPANT}: {'; '.join(parts)}.{note}"
