"""The alerts of one run: which are open, what was checked, and what the team must be told."""

import datetime as dt
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from mindcast.alerts.history import EventRecorder
from mindcast.alerts.messages import MAX_NAMED_PARTICIPANTS, list_alerted_participants
from mindcast.alerts.reconciliation import Reconciliation, record_alerts_shown
from mindcast.alerts.rule_checks import RuleCheck
from mindcast.alerts.tables import OPEN_ALERT_SCHEMA
from mindcast.study import Study
from mindcast.study.as_of import get_study_now
from mindcast.utils.errors import InputError, format_truncated_list
lazy from mindcast.alerts.store.location import write_store_marker

if TYPE_CHECKING:  # importing SQLAlchemy is slow, and a study without alert rules needs no store
    from mindcast.alerts.store.database import AlertStore

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class AlertState:
    """The result of `update_alert_store` or `replay_alert_state`."""

    study: Study
    day: dt.date  # today, or the day that is replayed
    replay: bool
    reconciliation: Reconciliation
    checks: list[RuleCheck]
    store: AlertStore | None = None  # None unless this run wrote to a store
    store_failure: str | None = None
    store_notices: tuple[str, ...] = ()

    @property
    def all_alerts(self) -> pl.DataFrame:
        """The open and the closed alerts, sorted by rule and then newest first."""
        return self.reconciliation.alert_table

    @cached_property
    def alerts(self) -> pl.DataFrame:
        """The open alerts, with the columns of ``alerts.csv``."""
        open_alerts = self.fill_first_listed(self.all_alerts.filter(status="open"))
        return open_alerts.select(*OPEN_ALERT_SCHEMA)

    @property
    def failures(self) -> list[str]:
        """The reasons why alerts may be missing."""
        rule_failures = [failure for check in self.checks for failure in check.failures]
        return list(filter(None, dict.fromkeys([*rule_failures, self.store_failure])))

    @property
    def is_complete(self) -> bool:
        return not self.failures

    @property
    def headline(self) -> str:
        """The first sentences of a page. They give an all-clear only if `is_complete`."""
        sentences = ["Alerts could not be checked in full."] if self.failures else []
        if count := len(list_alerted_participants(self.alerts)):
            subject = "person has" if count == 1 else "people have"
            sentences.append(f"{count:,} {subject} an open alert.")
        if count := self.alerts["participant"].null_count():
            subject = "alert has" if count == 1 else "alerts have"
            sentences.append(f"{count:,} open {subject} no participant.")
        prefix = f"Replay of {self.day}, which leaves out today's alerts. " if self.replay else ""
        return prefix + (" ".join(sentences) or self._format_all_clear())

    @cached_property
    def notices(self) -> list[str]:
        """The warnings about the contact log, the store and the rules."""
        lapse_notices = [
            f"{check.rule.name} cannot be checked for people with no answer to it in "
            f"{check.overdue_days} days, who still answer other items: "
            f"{format_truncated_list(check.lapsed_participants, MAX_NAMED_PARTICIPANTS)}."
            for check in self.checks
            if check.lapsed_participants
        ]
        return [*self.reconciliation.contact_notices, *self.store_notices, *lapse_notices]

    @cached_property
    def last_contacts(self) -> pl.DataFrame:
        """By participant: `last_contact`, `contacted_by`, a later `last_attempt`, and `note`."""
        contacts = self.reconciliation.contact_table.drop_nulls("participant")
        return contacts.group_by("participant").agg(
            last_contact=pl.col("date").filter("reached").last(),
            contacted_by=pl.col("by").filter("reached").last(),
            last_attempt=pl.when(~pl.col("reached").last()).then(pl.col("date").last()),
            note=pl.col("note").last(),
        )

    def list_participants_alerted_on(self, day: dt.date) -> list[str]:
        """Return the participants with an alerting answer by `day` that was not yet closed."""
        was_open = (pl.col("closed_on") > day).fill_null(True)
        return list_alerted_participants(self.all_alerts.filter(pl.col("date") <= day, was_open))

    def fill_first_listed(self, alerts: pl.DataFrame) -> pl.DataFrame:
        """Give today's date to the open `alerts` that are being listed for the first time."""
        if self.store is None:
            return alerts
        today = pl.when(pl.col("status") == "open").then(self.day)
        return alerts.with_columns(pl.col("first_listed").fill_null(today))

    def require_store(self) -> AlertStore:
        """Return the store, or raise `InputError` with the reason why there is none."""
        if self.store is None:
            raise InputError(
                self.store_failure
                or "The study keeps no alert store. It needs [[alerts]] and, if it has no study "
                "file, a path as `store` under `review`."
            )
        return self.store

    @contextmanager
    def begin_recording(self, *, shows_messages: bool = False) -> Iterator[EventRecorder]:
        """Lock the store, and commit the events that the block records.

        Unless `shows_messages` is True, the next run repeats `store_notices` and `store_failure`.
        """
        store = self.require_store()
        with store.begin_transaction() as history:
            if not history.events:
                raise InputError(f"The alert store {store.name} was removed during this run.")
            yield EventRecorder(history, get_study_now(self.study))
        if shows_messages:
            write_store_marker(self.study, store, history)
        else:
            write_store_marker(self.study, store, history, self.store_notices, self.store_failure)

    def mark_alerts_shown(self, alert_ids: pl.Series | None = None) -> None:
        """Record that the team can now see these alerts, by default all that are open.

        From then on, a new contact closes them without naming them.
        """
        unshown_ids = self.all_alerts.filter(pl.col("first_listed").is_null(), status="open")["id"]
        if alert_ids is not None:
            unshown_ids = unshown_ids.filter(unshown_ids.is_in(alert_ids.implode()))
        has_messages = self.store_notices or self.store_failure
        if self.store is None or (unshown_ids.is_empty() and not has_messages):
            return
        try:
            with self.begin_recording(shows_messages=True) as recorder:
                record_alerts_shown(self.study, recorder, unshown_ids.to_list())
        except InputError as error:
            # They stay open, and the next run that lists them records it.
            logger.warning("The alerts were not recorded as shown. %s", error)

    def _format_all_clear(self) -> str:
        if not self.checks:
            return "The study has no alert rules."
        old_dates = [
            check.latest_date
            for check in self.checks
            if check.latest_date and (self.day - check.latest_date).days > check.overdue_days
        ]
        if old_dates:
            return f"No alert is open, but the answers end on {min(old_dates)}."
        return "No alert is open."
