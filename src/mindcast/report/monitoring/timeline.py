"""Encode the timelines compactly. The page's script draws one when its participant is opened."""

from typing import TypedDict

import numpy as np

from mindcast.monitoring.alert_timelines import AlertTimeline
from mindcast.monitoring.flagged_targets import DatedAnswer, TargetDetail
from mindcast.monitoring.forecasts import CohortForecasts
from mindcast.monitoring.overall_status import ForecastKey
from mindcast.monitoring.timelines import (
    compute_target_timelines,
    compute_weekly_concept_scores,
    get_origin_days,
)
from mindcast.report.chart_style import BLACK, BLUE, CHART_CONFIG, GREY, RED, ChartSpec
from mindcast.samples.time_keys import EPOCH

# The payload stores fractional values as integer hundredths. ``timeline.js`` decodes them.
FIXED_POINT_SCALE = 100
MISSING_CODE = -1


class EncodedTargetTimeline(TypedDict):
    """One participant's part of `TargetTimelines`. All but `answers` are in fixed point."""

    answers: list[list[int]]
    forecasts: list[list[int]]
    usualLevel: int


class EncodedTarget(TypedDict):
    """The timelines of one target and horizon."""

    horizon: int
    labels: tuple[str, ...]
    timelines: dict[int, EncodedTargetTimeline]  # by row, of the participants who need one


class EncodedAlertTimeline(TypedDict):
    """An `AlertTimeline`. Each answer is its day, counted from `firstDay`, and its raw value."""

    answers: list[tuple[int, float]]
    alertingAnswers: list[tuple[int, float]]


class TimelinePayload(TypedDict):
    """The JSON that ``timeline.js`` reads. A row is an index into the forecasts' arrays."""

    firstDay: int
    lastDay: int  # the ranking forecast's, counted from `firstDay`
    targets: list[EncodedTarget | None]  # in the order of `CohortForecasts.risk_statuses`
    alerts: dict[int, list[EncodedAlertTimeline]]  # by row
    concepts: list[str]
    conceptScores: list[list[list[int]]]  # by row, week and concept, in fixed point
    colors: dict[str, str]
    config: ChartSpec


def build_timeline_payload(
    forecasts: CohortForecasts,
    target_details: list[list[TargetDetail]],
    alert_timelines: dict[str, list[AlertTimeline]],
) -> TimelinePayload:
    """Encode the timelines that each participant's details show."""
    origin_days = get_origin_days(forecasts.snapshot)
    first_day = int(origin_days[0])
    rows_by_key: dict[ForecastKey, list[int]] = {key: [] for key in forecasts.risk_statuses}
    for row, details in enumerate(target_details):
        for detail in details:
            rows_by_key[detail.key].append(row)

    def encode_answers(answers: list[DatedAnswer]) -> list[tuple[int, float]]:
        return [((answer.date - EPOCH).days - first_day, answer.value) for answer in answers]

    return TimelinePayload(
        firstDay=first_day,
        lastDay=len(origin_days) - 1 + forecasts.horizon,
        targets=[
            _encode_target(forecasts, key, rows) if rows else None
            for key, rows in rows_by_key.items()
        ],
        alerts={
            row: [
                EncodedAlertTimeline(
                    answers=encode_answers(timeline.answers),
                    alertingAnswers=encode_answers(timeline.alerting_answers),
                )
                for timeline in alert_timelines[participant]
            ]
            for row, participant in enumerate(forecasts.snapshot.enrolled_ids)
            if participant in alert_timelines
        },
        concepts=list(forecasts.windows.concepts),
        conceptScores=_encode_fixed_point(compute_weekly_concept_scores(forecasts)),
        colors={"answer": BLACK, "forecast": BLUE, "usual": GREY, "alert": RED},
        config=CHART_CONFIG,
    )


def _encode_target(forecasts: CohortForecasts, key: ForecastKey, rows: list[int]) -> EncodedTarget:
    target_name, horizon = key
    timelines = compute_target_timelines(forecasts, key, rows)
    participant_values = zip(
        rows,
        timelines.answers,
        _encode_fixed_point(timelines.forecasts),
        _encode_fixed_point(timelines.usual_levels),
        strict=True,
    )
    return EncodedTarget(
        horizon=horizon,
        labels=forecasts.get_builder(key).study.targets[target_name].labels,
        timelines={
            row: EncodedTargetTimeline(
                answers=answers.tolist(), forecasts=daily_forecasts, usualLevel=usual_level
            )
            for row, answers, daily_forecasts, usual_level in participant_values
        },
    )


def _encode_fixed_point(values: np.ndarray) -> list:
    return np.nan_to_num(values * FIXED_POINT_SCALE, nan=MISSING_CODE).round().astype(int).tolist()
