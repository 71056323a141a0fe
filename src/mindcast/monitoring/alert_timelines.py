"""The recent answers to each column in which a participant has an open alert."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from mindcast.monitoring.flagged_targets import DatedAnswer
from mindcast.monitoring.snapshot import StudySnapshot
from mindcast.monitoring.timelines import TIMELINE_WEEKS
from mindcast.study.as_of import get_study_today


@dataclass(frozen=True)
class AlertTimeline:
    """One participant's raw answers to one column. Both lists are in date order."""

    column: str
    answers: list[DatedAnswer]  # from the timeline's first day or the oldest open alert, if earlier
    alerting_answers: list[DatedAnswer]  # of the open alerts, even if their rows have left the data
    latest_answer: DatedAnswer | None  # of those in the data that are not dated in the future


def collect_alert_timelines(snapshot: StudySnapshot) -> dict[str, list[AlertTimeline]]:
    """Collect the timelines by participant id, in the order of the alerts.

    Alerts are today's whatever `snapshot.day` is, so their answers do not end on that day either.
    """
    study = snapshot.alert_state.study
    today = get_study_today(study)
    timeline_start = snapshot.day - timedelta(weeks=TIMELINE_WEEKS) + timedelta(1)
    alerts = snapshot.alerts.drop_nulls(["participant", "column"])
    answers_by_key = (
        study.answers.filter(pl.col("participant").is_in(alerts["participant"].implode()))
        .filter(pl.col("item").is_in(alerts["column"].implode()))
        .partition_by("participant", "item", as_dict=True)
    )
    timelines: dict[str, list[AlertTimeline]] = {}
    for key, rows in alerts.partition_by("participant", "column", as_dict=True).items():
        participant, column = key
        alerting_answers = _list_answers(rows.sort("date", "time"))
        answers = _list_answers(answers_by_key.get(key, study.answers.clear()))
        start = min([timeline_start, *(answer.date for answer in alerting_answers)])
        timeline = AlertTimeline(
            column=column,
            answers=[answer for answer in answers if answer.date >= start],
            alerting_answers=alerting_answers,
            latest_answer=next((item for item in reversed(answers) if item.date <= today), None),
        )
        timelines.setdefault(participant, []).append(timeline)
    return timelines


def _list_answers(rows: pl.DataFrame) -> list[DatedAnswer]:
    """List the rows that have a date and a value. An unreadable row may lack either."""
    pairs = zip(rows["date"].to_list(), rows["value"].to_list(), strict=True)
    return [DatedAnswer(day, value) for day, value in pairs if day and value is not None]
