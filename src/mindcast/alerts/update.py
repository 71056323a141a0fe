"""Compute a study's alert state, from its tables, its contact log and its alert store."""

import datetime as dt
from dataclasses import replace

import polars as pl

from mindcast.alerts.contact_log import write_starter_contact_log
from mindcast.alerts.history import AlertHistory, EventRecorder
from mindcast.alerts.ledger_import import Ledger, import_missing_alerts, read_unimported_ledger
from mindcast.alerts.reconciliation import initialize_history, reconcile_history
from mindcast.alerts.rule_checks import check_rule
from mindcast.alerts.source_checks import SourceChecker
from mindcast.alerts.state import AlertState
from mindcast.alerts.store.paths import is_store_kept
from mindcast.study import Study
from mindcast.study.as_of import get_study_now, truncate_study
from mindcast.utils.errors import InputError
lazy from mindcast.alerts.store.database import AlertStore, AlertStoreError, copy_events
lazy from mindcast.alerts.store.location import (
    create_alert_store,
    find_used_store,
    write_store_marker,
)

NO_STORE_NOTICE = (
    "No alert store is kept, so an answer that leaves the export is missed, and only a contact "
    "that names an alert closes it. Name a file as `store` under `review`."
)


def update_alert_store(study: Study, previous: AlertState | None = None) -> AlertState:
    """Record today's alerts and contacts in the study's store, and return the result.

    If the store is missing, or cannot be read or written, the result still has all the alerts that
    are known, and gives the cause in `store_failure`.

    Parameters
    ----------
    study
        The study, which need only have the columns that alert rules depend on.
    previous
        An earlier result of the same run. Its notices are kept, and its events are not read again.
    """
    if not is_store_kept(study):
        state = _compute_unsaved_state(study, AlertHistory())
        return replace(state, store_notices=(NO_STORE_NOTICE,) if study.alerts else ())
    try:
        return _write_to_store(study, previous)
    except InputError as error:
        history, _ = _read_history_if_possible(study)
        return replace(_compute_unsaved_state(study, history), store_failure=str(error))


def replay_alert_state(study: Study, day: dt.date) -> AlertState:
    """Compute the alerts that were open at the end of `day`. The store is read, but not written."""
    history, failure = _read_history_if_possible(study)
    reconciliation = reconcile_history(study, _create_unsaved_recorder(study, history))
    was_closed = pl.col("closed_on") <= day
    reconciliation = replace(
        reconciliation,
        alert_table=reconciliation.alert_table.remove(pl.col("date") > day).with_columns(
            status=pl.when(was_closed).then("status").otherwise(pl.lit("open"))
        ),
        contact_table=reconciliation.contact_table.remove(pl.col("date") > day),
        contact_notices=[],  # they describe today's log
    )
    past_study = truncate_study(study, day)
    checks = [
        check_rule(rule, SourceChecker.from_study(past_study, rule.column, day), [])
        for rule in study.alerts
    ]
    return AlertState(past_study, day, True, reconciliation, checks, store_failure=failure)


def _write_to_store(study: Study, previous: AlertState | None) -> AlertState:
    if previous and previous.store:
        store = previous.store
        notices = list(previous.store_notices)
        failure = previous.store_failure
    else:
        store = create_alert_store(study)
        notices = []
        failure = None
    used_store, messages = find_used_store(study, store)
    notices += messages.notices
    failure = failure or messages.failure
    if used_store is not store:
        copy_events(used_store.read_history(), store)
        notices.append(
            f"The alert store {used_store.name} was copied to {store.name}, and is no longer "
            "updated."
        )

    with store.begin_transaction() as history:
        recorder = EventRecorder(history, get_study_now(study))
        ledger = read_unimported_ledger(study, history)
        _require_complete_ledger(ledger)
        notices += _initialize_and_import(study, store, recorder, ledger)
        state = _compute_state(study, recorder)
    unique_notices = tuple(dict.fromkeys([*notices, *state.reconciliation.change_notices]))
    write_store_marker(study, store, history, unique_notices, failure)
    write_starter_contact_log(study, history)
    return replace(state, store=store, store_failure=failure, store_notices=unique_notices)


def _compute_state(study: Study, recorder: EventRecorder) -> AlertState:
    today = recorder.local_time.date()
    reconciliation = reconcile_history(study, recorder)
    checkers = {
        column: SourceChecker.from_study(study, column, today)
        for column in study.spec.alert_columns
    }
    store_failures = {
        column: checker.compare_with_store(recorder, reconciliation.resolver)
        for column, checker in checkers.items()
    }
    checks = [
        check_rule(rule, checkers[rule.column], store_failures[rule.column])
        for rule in study.alerts
    ]
    return AlertState(study, today, False, reconciliation, checks)


def _compute_unsaved_state(study: Study, history: AlertHistory) -> AlertState:
    return _compute_state(study, _create_unsaved_recorder(study, history))


def _create_unsaved_recorder(study: Study, history: AlertHistory) -> EventRecorder:
    recorder = EventRecorder(history, get_study_now(study))
    if not history.events:
        initialize_history(study, recorder, read_unimported_ledger(study, history))
    return recorder


def _read_history_if_possible(study: Study) -> tuple[AlertHistory, str | None]:
    """Read the study's store. If that fails, return an empty history and the cause."""
    if not is_store_kept(study):
        return AlertHistory(), None
    try:
        store, messages = find_used_store(study, create_alert_store(study))
        return store.read_history(), messages.failure
    except InputError as error:
        return AlertHistory(), str(error)


def _require_complete_ledger(ledger: Ledger | None) -> None:
    if ledger and not ledger.is_complete:
        raise AlertStoreError(
            f"The ledger {ledger.path} cannot be read in full, so it was not imported. Earlier "
            "alerts may be missing, and new ones are not recorded. Restore it from a copy, or move "
            "it away to start without it."
        )


def _initialize_and_import(
    study: Study, store: AlertStore, recorder: EventRecorder, ledger: Ledger | None
) -> list[str]:
    """Initialize an empty store, import `ledger`, and return the notices about both."""
    if recorder.history.events:
        if ledger is None:
            return []
        added_count = import_missing_alerts(ledger, study, recorder)
        return [
            f"The ledger {ledger.path} is new or has changed since the alert store was created. "
            f"Its open alerts that the store lacked were added ({added_count:,}), but none of its "
            "contacts. Check that no machine still runs release 0.3.0."
        ]
    initialize_history(study, recorder, ledger)
    if ledger is None:
        return [
            f"The alert store {store.name} was created. If the study had one, or a CSV ledger, "
            "restore it: only it has the decisions, and the alerts that have left the export."
        ]
    alert_count = ledger.rows.filter(kind="alert").height
    return [
        f"The ledger {ledger.path} was imported into the alert store {store.name} (alerts: "
        f"{alert_count:,}; contacts: {ledger.rows.height - alert_count:,}), and is no longer "
        "written. Back up the store from now on."
    ]
