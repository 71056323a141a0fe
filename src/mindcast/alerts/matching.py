"""Identify each alerting answer in today's export with a stored alert, or raise a new one.

Exports carry no reliable id of an answer, so answers are compared by what they say. Within one
file, every row is a different answer. Where it stays uncertain whether two rows are the same
answer, a new alert is raised.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from mindcast.alerts.detection import get_relative_file_name
from mindcast.alerts.events import AlertingAnswer, EventKind, compute_unused_id
from mindcast.alerts.history import AlertRecord, EventRecorder
from mindcast.alerts.participants import ParticipantResolver
from mindcast.study import Study
from mindcast.study.alert_inputs import RESPONSE_ID_PREFIX
from mindcast.study.names import normalize_participant_id

type GroupKey = tuple[str, str | None, dt.date | None]  # column, participant and calendar date


def match_or_raise_alerts(
    study: Study,
    answers: Sequence[AlertingAnswer],
    recorder: EventRecorder,
    resolver: ParticipantResolver,
) -> dict[str, AlertingAnswer]:
    """Record an alert for each of `answers` that has none. Return each alert's current answer."""
    alerts_by_key = defaultdict(list)
    for alert in recorder.history.alerts.values():
        if not alert.is_superseded:
            participant = resolver.resolve_id(alert.answer.participant)
            alerts_by_key[_get_group_key(alert.answer, participant)].append(alert)
    answers_by_key = defaultdict(list)
    for answer in answers:
        answers_by_key[_get_group_key(answer, answer.participant)].append(answer)

    matcher = _GroupMatcher(study, recorder, resolver)
    for key, group_answers in answers_by_key.items():
        matcher.match_group(alerts_by_key[key], group_answers)

    # Without a date or a participant, a later row cannot be told from one that has been corrected.
    removed_alerts = [
        alert
        for alerts in alerts_by_key.values()
        for alert in alerts
        if not (alert.answer.is_attributable or alert.id in matcher.current_answers)
    ]
    if removed_alerts and not study.faults["line"].has_nulls():
        read_participants = set(study.alert_inputs.answers["participant"].unique())
        for alert in removed_alerts:
            participant = resolver.resolve_id(alert.answer.participant)
            if alert.answer.file in matcher.file_names or participant in read_participants:
                matcher.supersede_alert(alert)
    return matcher.current_answers


class _GroupMatcher:
    """Matches the answers and the alerts that share a `GroupKey`."""

    def __init__(
        self, study: Study, recorder: EventRecorder, resolver: ParticipantResolver
    ) -> None:
        self.rules = study.alerts
        self.study = study
        self.recorder = recorder
        self.resolver = resolver
        self.current_answers: dict[str, AlertingAnswer] = {}

    @cached_property
    def file_names(self) -> dict[str, str]:
        """The name in `AlertInputs.answers` of each file that has any, by its relative name."""
        files = self.study.alert_inputs.answers["file"].unique()
        return {get_relative_file_name(self.study, file): file for file in files}

    def match_group(self, alerts: list[AlertRecord], answers: list[AlertingAnswer]) -> None:
        """Match the answers of each file one to one. New alerts are appended to `alerts`."""

        known_files = {alert.answer.file for alert in alerts}

        def get_batch_key(answer: AlertingAnswer) -> tuple[bool, str, str, str]:
            is_new_file = answer.file not in known_files  # an alert's own file is matched first
            return is_new_file, answer.participant or "", answer.file or "", answer.table or ""

        spellings = {answer.participant for answer in answers}
        new_answers = []
        for _, batch in groupby(sorted(answers, key=get_batch_key), get_batch_key):
            file_answers = list(batch)
            # Ids that differ by case alone are two participants if both have such an answer.
            other_spellings = spellings - {file_answers[0].participant}
            candidates = [
                alert
                for alert in alerts
                if self.resolver.resolve_id(alert.answer.participant) not in other_spellings
            ]
            for answer in self._match_file_answers(candidates, file_answers):
                alerts.append(self._raise_alert(answer))
                new_answers.append(answer)

        for alert in alerts:
            if alert.id in self.current_answers:
                self._revise_alert(alert, self.current_answers[alert.id])
            elif any(_have_compatible_times(alert.answer, answer) for answer in new_answers):
                self.supersede_alert(alert)  # it was edited to be worse, or replaced

    def supersede_alert(self, alert: AlertRecord) -> None:
        if not alert.is_superseded:
            self.recorder.record_event(EventKind.SUPERSEDED, alert.id)

    def _match_file_answers(
        self, alerts: list[AlertRecord], answers: list[AlertingAnswer]
    ) -> list[AlertingAnswer]:
        """Pair answers with alerts, the most similar first. Return the answers without a pair."""
        alerts_by_content = defaultdict(list)
        for alert in alerts:
            alerts_by_content[_get_content(alert.answer)].append(alert)
        # Unchanged rows are paired by a lookup, which keeps a large group from taking n² steps.
        changed_answers = []
        for answer in answers:
            identical_alerts = alerts_by_content[_get_content(answer)]
            if identical_alerts and self._is_available(identical_alerts[0], answer):
                self._set_current_answer(identical_alerts.pop(0), answer)
            else:
                changed_answers.append(answer)

        free_alerts = [alert for group in alerts_by_content.values() for alert in group]
        pairs = [
            (_compute_distance(alert.answer, answer), answer_index, alert_index)
            for answer_index, answer in enumerate(changed_answers)
            for alert_index, alert in enumerate(free_alerts)
            if self._is_same_answer(alert.answer, answer) and self._is_available(alert, answer)
        ]
        unpaired_answers = dict(enumerate(changed_answers))
        unpaired_alerts = dict(enumerate(free_alerts))
        for _, answer_index, alert_index in sorted(pairs):
            if answer_index in unpaired_answers and alert_index in unpaired_alerts:
                alert = unpaired_alerts.pop(alert_index)
                self._set_current_answer(alert, unpaired_answers.pop(answer_index))
        return list(unpaired_answers.values())

    def _set_current_answer(self, alert: AlertRecord, answer: AlertingAnswer) -> None:
        """Keep the worst of the versions that overlapping exports have of one answer."""
        current = self.current_answers.get(alert.id)
        if current is None or self._is_worse(answer, current):
            self.current_answers[alert.id] = answer

    def _is_available(self, alert: AlertRecord, answer: AlertingAnswer) -> bool:
        """Return False if another file has a row for `alert`, of which `answer` is no copy."""
        other = self.current_answers.get(alert.id)
        if other is None or (_has_clock_time(other) and _has_clock_time(answer)):
            return True
        is_same_value = other.table == answer.table and other.value == answer.value
        return is_same_value and not _find_context_conflicts(other, answer)

    def _is_same_answer(self, stored: AlertingAnswer, answer: AlertingAnswer) -> bool:
        if not _have_compatible_times(stored, answer):
            return False
        if answer.value is None or stored.value is None:
            # The ledger of release 0.3.0 did not store the text of a cell.
            is_same_cell = stored.cell in (None, answer.cell)
            if not (answer.value == stored.value and is_same_cell):
                return False
        elif self._is_worse(answer, stored):
            return False
        if _has_clock_time(stored) and _has_clock_time(answer) and answer.is_attributable:
            return True
        conflicts = _find_context_conflicts(stored, answer)
        if any(column.startswith(RESPONSE_ID_PREFIX) for column in conflicts):
            return False
        return not conflicts or self._is_corrected_row(stored, answer)

    def _is_corrected_row(self, stored: AlertingAnswer, answer: AlertingAnswer) -> bool:
        """Decide whether a row without a clock time, whose other answers differ, was corrected.

        It must be the participant's only answer that day in the same file. They must also have
        earlier dates there, or else an export of new answers only may have replaced the row.
        """
        is_unchanged = (stored.file, stored.value) == (answer.file, answer.value)
        if not (is_unchanged and answer.is_attributable and answer.file in self.file_names):
            return False
        dates = self.study.alert_inputs.answers.filter(
            file=self.file_names[answer.file], item=answer.column, participant=answer.participant
        )["date"]
        return (dates == answer.date).sum() == 1 and bool((dates < answer.date).any())

    def _is_worse(self, answer: AlertingAnswer, other: AlertingAnswer) -> bool:
        if answer.value is None or other.value is None:
            return False
        return any(
            answer.value > other.value if rule.above is not None else answer.value < other.value
            for rule in self.rules
            if rule.column == answer.column and rule.is_triggered(answer.value)
        )

    def _raise_alert(self, answer: AlertingAnswer) -> AlertRecord:
        history = self.recorder.history
        minute = answer.time and answer.time.strftime("%H:%M")
        key = _get_group_key(answer, answer.participant)
        alert_id = compute_unused_id("A", history.alerts, *key, minute, answer.value, answer.cell)
        self.recorder.record_event(
            EventKind.RAISED,
            alert_id,
            answer=answer.to_json_object(),
            source_keys=self.resolver.get_source_keys(answer.participant),
        )
        self.current_answers[alert_id] = answer
        return history.alerts[alert_id]

    def _revise_alert(self, alert: AlertRecord, answer: AlertingAnswer) -> None:
        """Record what later comparisons need. A new line, file name or spelling is not recorded."""
        stored = alert.answer
        gained_context = bool(answer.context and not stored.context)
        gained_time = _has_clock_time(answer) and not _has_clock_time(stored)
        has_changed = (stored.value, stored.cell) != (answer.value, answer.cell)
        is_edited = not _has_clock_time(answer) and _find_context_conflicts(stored, answer)
        if gained_context or gained_time or has_changed or is_edited:
            self.recorder.record_event(EventKind.REVISED, alert.id, answer=answer.to_json_object())


def _get_group_key(answer: AlertingAnswer, participant: str | None) -> GroupKey:
    # The calendar date does not depend on the study's `day_starts`.
    calendar_date = answer.time.date() if answer.time else answer.date
    return answer.column, participant and normalize_participant_id(participant), calendar_date


def _get_content(answer: AlertingAnswer) -> tuple:
    return answer.time, answer.value, answer.cell, frozenset(answer.context.items())


def _has_clock_time(answer: AlertingAnswer) -> bool:
    """Whether midnight is a clock time or a way to write a date depends on the other rows."""
    return answer.time is not None and answer.time.time() != dt.time(0)


def _have_compatible_times(first: AlertingAnswer, second: AlertingAnswer) -> bool:
    """Return whether the two times are equal, to the precision of the less precise."""
    if not (first.time and second.time and _has_clock_time(first) and _has_clock_time(second)):
        return True
    if any(time.second == time.microsecond == 0 for time in (first.time, second.time)):
        return abs(first.time - second.time) < dt.timedelta(minutes=1)
    return abs(first.time - second.time) < dt.timedelta(seconds=1)


def _find_context_conflicts(first: AlertingAnswer, second: AlertingAnswer) -> list[str]:
    """Find the columns that both rows have, with different cells."""
    return [name for name, cell in first.context.items() if second.context.get(name, cell) != cell]


def _compute_distance(stored: AlertingAnswer, answer: AlertingAnswer) -> tuple:
    time_difference = dt.timedelta.max
    if stored.time and answer.time:
        time_difference = abs(stored.time - answer.time)
    conflict_count = len(_find_context_conflicts(stored, answer))
    return stored.value != answer.value, conflict_count, time_difference
