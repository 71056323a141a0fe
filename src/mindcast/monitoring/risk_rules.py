"""The clinical rules that give a participant a status, in order of precedence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mindcast.monitoring.indicators import TrendIndicators

type Status = Literal["elevated", "usual", "no-data"]


@dataclass(frozen=True, eq=False)
class RiskSignals:
    """What the rules decide on. Each array is a boolean mask with one entry per origin."""

    indicators: TrendIndicators
    uses_sensors_only: bool  # whether the model sees no answers
    has_recent_answer: np.ndarray
    has_recent_inputs: np.ndarray  # answers or, if the model sees none, sensor readings
    has_usual_level: np.ndarray  # whether there are enough earlier data to compare against
    has_implausible_readings: np.ndarray
    has_recently_stopped: np.ndarray  # whether the answers stopped in the last `SILENT_WEEKS`
    is_high_forecast: np.ndarray  # a high answer is at least as likely as not
    is_worse_than_usual: np.ndarray  # the forecast or the latest answer, for this participant


@dataclass(frozen=True, eq=False)
class RiskRule:
    """A condition, with the status that it gives and the reason that the outputs show."""

    reason: str | None
    status: Status
    condition: Callable[[RiskSignals], np.ndarray]


# Each elevated rule but `HIGH_FORECAST` can hold on the answers alone, so no forecast can turn a
# run of high answers into "usual".
PERSISTENTLY_HIGH = RiskRule(
    reason="persistently high",
    status="elevated",
    condition=lambda signals: (
        signals.indicators.is_repeatedly_high
        & (
            (signals.has_recent_answer & signals.indicators.is_mostly_high)
            | (signals.is_high_forecast & ~signals.is_worse_than_usual)
        )
    ),
)
HIGH_ON_FEW_ANSWERS = RiskRule(
    reason="high, on few answers",
    status="elevated",
    condition=lambda signals: signals.has_recent_answer & signals.indicators.is_mostly_high,
)
HIGH_FOR_PARTICIPANT = RiskRule(
    reason="high for this person",
    status="elevated",
    condition=lambda signals: signals.is_worse_than_usual,
)
HIGH_LAST_WEEK = RiskRule(
    reason="high for most of the past week",
    status="elevated",
    condition=lambda signals: (
        signals.indicators.is_week_mostly_high & (signals.indicators.week_answer_count > 1)
    ),
)
SHARP_RISE = RiskRule(
    reason="sharp rise",
    status="elevated",
    condition=lambda signals: signals.has_recent_answer & signals.indicators.has_risen_sharply,
)
ONLY_ANSWER_HIGH = RiskRule(
    reason="the past week's only answer was high",
    status="elevated",
    condition=lambda signals: signals.indicators.is_week_mostly_high,
)
WORSENING = RiskRule(
    reason="worsening for weeks",
    status="elevated",
    condition=lambda signals: signals.has_recent_answer & signals.indicators.is_worsening,
)
HIGH_FORECAST = RiskRule(
    reason="a high answer is likely",
    status="elevated",
    condition=lambda signals: signals.is_high_forecast,
)
HIGH_THEN_SILENT = RiskRule(
    reason="high, then silent",
    status="no-data",
    condition=lambda signals: (
        signals.has_recently_stopped
        & (signals.indicators.is_mostly_high | signals.indicators.is_latest_high)
    ),
)
NO_RECENT_ANSWER = RiskRule(
    reason="no recent answer",
    status="no-data",
    condition=lambda signals: ~signals.has_recent_inputs & (not signals.uses_sensors_only),
)
NO_RECENT_SENSING = RiskRule(
    reason="no recent sensing",
    status="no-data",
    condition=lambda signals: ~signals.has_recent_inputs & signals.uses_sensors_only,
)
IMPLAUSIBLE_READINGS = RiskRule(
    reason="implausible readings",
    status="no-data",
    condition=lambda signals: signals.has_implausible_readings,
)
NO_USUAL_LEVEL = RiskRule(
    reason="too new to have a usual level",
    status="no-data",
    condition=lambda signals: ~signals.has_usual_level,
)
USUAL = RiskRule(
    reason=None,
    status="usual",
    condition=lambda signals: np.ones_like(signals.has_usual_level),
)

RISK_RULES = (
    PERSISTENTLY_HIGH,
    HIGH_ON_FEW_ANSWERS,
    HIGH_FOR_PARTICIPANT,
    HIGH_LAST_WEEK,
    SHARP_RISE,
    ONLY_ANSWER_HIGH,
    WORSENING,
    HIGH_FORECAST,
    HIGH_THEN_SILENT,
    NO_RECENT_ANSWER,
    NO_RECENT_SENSING,
    IMPLAUSIBLE_READINGS,
    NO_USUAL_LEVEL,
    USUAL,
)


def select_risk_rules(signals: RiskSignals) -> list[RiskRule]:
    """Select, for each origin, the first of `RISK_RULES` whose condition holds."""
    holds = np.array([rule.condition(signals) for rule in RISK_RULES])
    return [RISK_RULES[index] for index in holds.argmax(axis=0)]
