"""List a study's alerts, record decisions about them, and export or back up the alert store."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from mindcast.alerts.decisions import AlertSelection, Decision, record_decision
from mindcast.alerts.events import EventKind
from mindcast.alerts.state import AlertState
from mindcast.alerts.store.database import AlertStore, copy_events
from mindcast.alerts.tables import build_event_table
from mindcast.alerts.update import update_alert_store
from mindcast.api.load import StudySource, read_study
from mindcast.report.monitoring.alert_list import generate_alert_list_lines
from mindcast.study.as_of import parse_date_option
from mindcast.utils.errors import InputError
from mindcast.utils.output import write_files

type StringOrSequence = str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class AlertList:
    """The result of :func:`list_alerts`. Printing it gives one line for each alert.

    Attributes
    ----------
    alerts : polars.DataFrame
        The listed alerts, sorted by rule and then newest first. It has the columns of
        ``alerts.csv``, and ``is_obsolete``, ``status``, ``closed_on``, ``closed_by`` and
        ``reason``.

    Examples
    --------
    >>> import mindcast
    >>> result = mindcast.list_alerts(mindcast.simulate(people=3).study)
    >>> result.summary, result.alerts.height
    ('The study has no alert rules.', 0)
    """

    alerts: pl.DataFrame
    _state: AlertState

    @property
    def summary(self) -> str:
        """The number of participants with an open alert, whichever alerts were selected."""
        return self._state.headline

    @property
    def notices(self) -> list[str]:
        """The warnings about the contact log, the store and the rules."""
        return self._state.notices

    def __str__(self) -> str:
        return "\n".join(generate_alert_list_lines(self._state, self.alerts))

    def __repr__(self) -> str:
        return f"<AlertList: {self.summary}>"


class AlertCheckError(InputError):
    """Raised by :func:`list_alerts` if some alerts may be missing.

    Attributes
    ----------
    result : AlertList
        The alerts that are known.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> try:  # the simulated answers end in 2025
    ...     result = mindcast.list_alerts(mindcast.simulate().study | {"alerts": [rule]})
    ... except mindcast.AlertCheckError as error:
    ...     result = error.result
    >>> result.summary[:36]
    'Alerts could not be checked in full.'
    """

    def __init__(self, result: AlertList) -> None:
        super().__init__("\n".join(result._state.failures))
        self.result = result


def list_alerts(
    study: StudySource,
    *,
    participants: StringOrSequence | None = None,
    before: date | str | None = None,
    obsolete: bool = False,
    include_closed: bool = False,
) -> AlertList:
    """Check the study's answers and contacts, list its open alerts, and record them as shown.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts. No sensor table is read.
    participants : str or sequence of str, optional
        List only the alerts of these participants.
    before : datetime.date or str, optional
        List only the alerts whose answer is dated before this day.
    obsolete : bool, default=False
        If True, list only the alerts that a corrected row or rule no longer raises.
    include_closed : bool, default=False
        If True, also list the resolved and the dismissed alerts.

    Returns
    -------
    AlertList
        The alerts that meet all the conditions.

    Raises
    ------
    AlertCheckError
        If a source or the store could not be read. Its ``result`` has the known alerts.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> keys = {"alerts": [rule], "ended": "2025-06-01", "review": {"store": "alerts.sqlite"}}
    >>> study = mindcast.simulate(people=10).study | keys
    >>> mindcast.list_alerts(study).alerts["value"].unique().to_list()
    [3.0]
    """
    selection = _build_selection(None, participants, before, obsolete)
    state = _update_store(study)
    alerts = selection.select_alerts(state)
    if not include_closed:
        alerts = alerts.filter(status="open")
    state.mark_alerts_shown(alerts["id"])
    result = AlertList(state.fill_first_listed(alerts), state)
    if not state.is_complete:
        raise AlertCheckError(result)
    return result


def resolve_alerts(
    study: StudySource,
    ids: StringOrSequence | None = None,
    *,
    by: str,
    note: str | None = None,
    reached: bool = False,
    participants: StringOrSequence | None = None,
    before: date | str | None = None,
    obsolete: bool = False,
) -> list[str]:
    """Close alerts that have been followed up.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    ids : str or sequence of str, optional
        The ids of the alerts. Without them, every selected alert must have been shown.
    by : str
        The name of the person who decided.
    note : str, optional
        What was done.
    reached : bool, default=False
        If True, also record that `by` reached each participant today, so that the check-on list
        shows them as done.
    participants, before, obsolete : optional
        Select alerts as in :func:`list_alerts`.

    Returns
    -------
    list of str
        The ids of the alerts that were closed. One that was closed already is left unchanged.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> keys = {"alerts": [rule], "ended": "2025-06-01", "review": {"store": "alerts.sqlite"}}
    >>> study = mindcast.simulate(people=10).study | keys
    >>> first_id = mindcast.list_alerts(study).alerts["id"][0]
    >>> mindcast.resolve_alerts(study, first_id, by="On-call nurse") == [first_id]
    True
    """
    decision = Decision(EventKind.RESOLVED, _require_text("by", by), note, reached=reached)
    return _record_selected_decision(
        study, _build_selection(ids, participants, before, obsolete), decision
    )


def dismiss_alerts(
    study: StudySource,
    ids: StringOrSequence | None = None,
    *,
    by: str,
    reason: str,
    participants: StringOrSequence | None = None,
    before: date | str | None = None,
    obsolete: bool = False,
) -> list[str]:
    """Close alerts that need no follow-up.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    ids : str or sequence of str, optional
        The ids of the alerts. Without them, every selected alert must have been shown.
    by : str
        The name of the person who decided.
    reason : str
        Why no follow-up is needed.
    participants, before, obsolete : optional
        Select alerts as in :func:`list_alerts`.

    Returns
    -------
    list of str
        The ids of the alerts that were closed. One that was closed already is left unchanged.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> keys = {"alerts": [rule], "ended": "2025-06-01", "review": {"store": "alerts.sqlite"}}
    >>> study = mindcast.simulate(people=10).study | keys
    >>> shown = mindcast.list_alerts(study)
    >>> _ = mindcast.dismiss_alerts(study, before="2026-01-01", by="PI", reason="Handled on paper")
    >>> mindcast.list_alerts(study).alerts.height
    0
    """
    decision = Decision(
        EventKind.DISMISSED, _require_text("by", by), _require_text("reason", reason)
    )
    return _record_selected_decision(
        study, _build_selection(ids, participants, before, obsolete), decision
    )


def reopen_alerts(
    study: StudySource,
    ids: StringOrSequence | None = None,
    *,
    by: str,
    reason: str | None = None,
    participants: StringOrSequence | None = None,
    before: date | str | None = None,
    obsolete: bool = False,
) -> list[str]:
    """Open closed alerts again. Only a later contact or decision closes them.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    ids : str or sequence of str, optional
        The ids of the alerts.
    by : str
        The name of the person who decided.
    reason : str, optional
        Why they are reopened.
    participants, before, obsolete : optional
        Select alerts as in :func:`list_alerts`.

    Returns
    -------
    list of str
        The ids of the alerts that were reopened. One that is open is left unchanged.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> keys = {"alerts": [rule], "ended": "2025-06-01", "review": {"store": "alerts.sqlite"}}
    >>> study = mindcast.simulate(people=10).study | keys
    >>> ids = mindcast.resolve_alerts(study, mindcast.list_alerts(study).alerts["id"], by="PI")
    >>> mindcast.reopen_alerts(study, ids, by="PI", reason="Closed by mistake") == ids
    True
    """
    decision = Decision(EventKind.REOPENED, _require_text("by", by), reason)
    return _record_selected_decision(
        study, _build_selection(ids, participants, before, obsolete), decision
    )


def assign_alerts(
    study: StudySource,
    ids: StringOrSequence | None = None,
    *,
    to: str,
    by: str,
    participants: StringOrSequence | None = None,
    before: date | str | None = None,
    obsolete: bool = False,
) -> list[str]:
    """Record who is to follow up open alerts. They stay open.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    ids : str or sequence of str, optional
        The ids of the alerts.
    to : str
        The name of the person who follows them up.
    by : str
        The name of the person who decided.
    participants, before, obsolete : optional
        Select alerts as in :func:`list_alerts`.

    Returns
    -------
    list of str
        The ids of the alerts that were assigned.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> keys = {"alerts": [rule], "ended": "2025-06-01", "review": {"store": "alerts.sqlite"}}
    >>> study = mindcast.simulate(people=10).study | keys
    >>> _ = mindcast.assign_alerts(study, before="2026-01-01", to="On-call nurse", by="PI")
    >>> mindcast.list_alerts(study).alerts["assigned_to"][0]
    'On-call nurse'
    """
    decision = Decision(
        EventKind.ASSIGNED, _require_text("by", by), assignee=_require_text("to", to)
    )
    return _record_selected_decision(
        study, _build_selection(ids, participants, before, obsolete), decision
    )


def export_alerts(study: StudySource, output_directory: str | Path) -> Path:
    """Write every alert to ``alert-history.csv``, and every event to ``alert-events.csv``.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts. Its store is brought up to date first.
    output_directory : str or pathlib.Path
        Created if it does not exist.

    Returns
    -------
    pathlib.Path
        The output directory.

    Raises
    ------
    AlertCheckError
        If a source could not be read. The files are written all the same.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> keys = {"alerts": [rule], "ended": "2025-06-01", "review": {"store": "alerts.sqlite"}}
    >>> directory = mindcast.export_alerts(mindcast.simulate(people=10).study | keys, "audit")
    >>> sorted(path.name for path in directory.glob("*.csv"))
    ['alert-events.csv', 'alert-history.csv']
    """
    state = _update_store(study)
    events = build_event_table(state.require_store().read_history())
    files = {
        "alert-events.csv": events.with_columns(pl.col("recorded_at").dt.strftime("%FT%TZ")),
        "alert-history.csv": state.all_alerts,
    }
    directory = write_files(output_directory, files)
    if not state.is_complete:
        raise AlertCheckError(AlertList(state.all_alerts, state))
    return directory


def backup_alerts(study: StudySource, path: str | Path) -> Path:
    """Copy the alert store to a new SQLite file. This is safe while other runs write to it.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    path : str or pathlib.Path
        The file to write, which must not exist. To restore it, put it where the store was.

    Returns
    -------
    pathlib.Path
        The path of the backup.

    Examples
    --------
    >>> import mindcast
    >>> rule = {"name": "Severe", "column": "anxiety", "above": 2, "instructions": "Phone."}
    >>> keys = {"alerts": [rule], "ended": "2025-06-01", "review": {"store": "alerts.sqlite"}}
    >>> mindcast.backup_alerts(mindcast.simulate(people=10).study | keys, "backup.sqlite").name
    'backup.sqlite'
    """
    path = Path(path).expanduser()
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a backup replaces nothing. Name a new file.")
    history = _update_store(study).require_store().read_history()
    try:
        copy_events(history, AlertStore(path))
    except BaseException:
        if path.is_file():  # an empty file must not be taken for a backup
            path.unlink()
        raise
    return path


def _update_store(study: StudySource) -> AlertState:
    return update_alert_store(read_study(study, alerts_only=True))


def _record_selected_decision(
    study: StudySource, selection: AlertSelection, decision: Decision
) -> list[str]:
    if selection.is_empty:
        raise InputError(
            "No alert was selected. Give the alerts' ids, or select them with the option "
            "`participants`, `before` or `obsolete`."
        )
    return record_decision(_update_store(study), selection, decision)


def _build_selection(
    ids: StringOrSequence | None,
    participants: StringOrSequence | None,
    before: date | str | None,
    obsolete: bool,
) -> AlertSelection:
    return AlertSelection(
        _convert_to_strings("ids", ids),
        _convert_to_strings("participants", participants),
        None if before is None else parse_date_option("before", before),
        obsolete,
    )


def _convert_to_strings(name: str, value: StringOrSequence | None) -> list[str] | None:
    if value is None:
        return None
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"The option `{name}` takes strings; got a {type(item).__name__}.")
    return list(map(str, items))


def _require_text(name: str, value: str) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise InputError(f"The option `{name}` must be text that is not empty; got {value!r}.")
    return value.strip()
