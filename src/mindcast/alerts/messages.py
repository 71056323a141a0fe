"""Name the participants with an open alert in error messages, so that no failure hides one."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from mindcast.utils.errors import InputError, format_truncated_list
from mindcast.utils.terminal import escape_control_characters

UNKNOWN_PARTICIPANT = "an unknown person"
MAX_NAMED_PARTICIPANTS = 50


def list_alerted_participants(alerts: pl.DataFrame) -> list[str]:
    """Return the distinct participants of `alerts`, in their order."""
    return alerts["participant"].drop_nulls().unique(maintain_order=True).to_list()


def format_alert_suffix(alerts: pl.DataFrame) -> str:
    """Return a line to append to an error message, or an empty string if no alert is open."""
    participants = alerts["participant"].fill_null(UNKNOWN_PARTICIPANT).unique(maintain_order=True)
    if participants.is_empty():
        return ""
    names = format_truncated_list(participants.to_list(), MAX_NAMED_PARTICIPANTS)
    names = escape_control_characters(names)
    return f"\nPeople with an open alert: {len(participants)} ({names})."


@contextmanager
def append_alerts_to_errors(alerts: pl.DataFrame) -> Iterator[None]:
    """Append `format_alert_suffix` to the message of any `InputError` in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{error}{format_alert_suffix(alerts)}") from None
