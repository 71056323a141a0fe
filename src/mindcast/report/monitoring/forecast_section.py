"""The parts of the review page that exist only if there are forecasts."""

from dataclasses import dataclass

from mindcast.monitoring import data_sufficiency, indicators, risk_status, sharp_rise
from mindcast.monitoring.alert_timelines import AlertTimeline, collect_alert_timelines
from mindcast.monitoring.explanations import ParticipantExplanation, explain_forecasts
from mindcast.monitoring.flagged_targets import TargetDetail, select_target_details
from mindcast.monitoring.forecasts import CohortForecasts
from mindcast.monitoring.overall_status import ForecastKey
from mindcast.report.formatting import format_sensor_reading
from mindcast.report.monitoring.timeline import TimelinePayload, build_timeline_payload
from mindcast.report.page import format_horizon, join_with_commas
from mindcast.study.outcome import MAX_RARE_FRACTION


@dataclass(frozen=True)
class RuleSettings:
    """The thresholds that ``monitoring/rules.html`` states."""

    staleness_days: int
    half_life_days: int
    persistence_period_days: int
    min_sensed_days: int
    min_persistent_days: int = indicators.MIN_PERSISTENT_DAYS
    min_sharp_rise_fraction: float = sharp_rise.MIN_RISE_FRACTION
    min_answers: int = data_sufficiency.MIN_ANSWERS
    max_rare_fraction: float = MAX_RARE_FRACTION
    min_forecast_rise_sds: float = risk_status.MIN_FORECAST_RISE_SDS
    min_forecast_rise_levels: float = risk_status.MIN_FORECAST_RISE_LEVELS
    min_answer_rise_sds: float = risk_status.MIN_ANSWER_RISE_SDS
    silent_weeks: int = risk_status.SILENT_WEEKS
    trend_weeks: tuple[int, ...] = indicators.TREND_WEEKS


@dataclass(frozen=True, eq=False)
class ForecastSection:
    """The values that the templates need for the list and for each participant's details."""

    explanations: list[ParticipantExplanation]  # in the order of the forecasts' rows
    rows_by_id: dict[str, list[dict[str, object]]]  # of ``forecasts.csv``
    target_details: list[list[TargetDetail]]  # in the order of the forecasts' rows
    alert_timelines: dict[str, list[AlertTimeline]]  # by participant id
    timelines: TimelinePayload
    timeline_indices: dict[ForecastKey, int]  # into the `targets` of `timelines`
    adverse_labels: list[str]
    risk_definition: str  # completes "Risk is the chance that"
    level_labels: dict[str, dict[float, str]]  # by target name, then by level value
    rule_settings: RuleSettings

    format_reading = staticmethod(format_sensor_reading)


def build_forecast_section(forecasts: CohortForecasts) -> ForecastSection:
    """Collect what the review page shows of `forecasts`."""
    study = forecasts.snapshot.study
    adverse_labels = forecasts.ranking_status.outcome.adverse_labels
    staleness_days = data_sufficiency.compute_staleness_threshold(study, forecasts.target)
    target_details = select_target_details(forecasts)
    alert_timelines = collect_alert_timelines(forecasts.snapshot)
    return ForecastSection(
        explanations=explain_forecasts(forecasts),
        rows_by_id=forecasts.table.rows_by_key("participant", named=True, include_key=True),
        target_details=target_details,
        alert_timelines=alert_timelines,
        timelines=build_timeline_payload(forecasts, target_details, alert_timelines),
        timeline_indices={key: index for index, key in enumerate(forecasts.risk_statuses)},
        adverse_labels=adverse_labels,
        risk_definition=_describe_risk(forecasts, adverse_labels),
        level_labels={
            name: dict(zip(target.levels, target.labels, strict=True))
            for name, target in study.targets.items()
        },
        rule_settings=RuleSettings(
            staleness_days=staleness_days,
            half_life_days=indicators.LONG_HALF_LIFE_FACTOR * staleness_days,
            persistence_period_days=indicators.PERSISTENCE_PERIOD_FACTOR * staleness_days,
            min_sensed_days=data_sufficiency.get_min_sensed_days(forecasts.windows.length),
        ),
    )


def _describe_risk(forecasts: CohortForecasts, adverse_labels: list[str]) -> str:
    target = forecasts.target
    horizon = forecasts.horizon
    subject = target.description if target.is_derived else target.name
    event = f"{subject} is {join_with_commas(adverse_labels, 'or')}"
    if risk_status.get_ranked_day_count(target, horizon) == 1:
        return f"{event}, {format_horizon(horizon)}"
    week = "coming week" if horizon == 1 else f"week from {format_horizon(horizon)}"
    return f"{event} on a typical day of the {week}"
