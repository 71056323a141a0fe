from dataclasses import replace

import numpy as np
import pytest

from mindcast.monitoring.indicators import TrendIndicators
from mindcast.monitoring.risk_rules import RISK_RULES, RiskSignals, select_risk_rules

YES = np.array([True])
NO = np.array([False])
CALM_INDICATORS = TrendIndicators(
    answer_count=np.array([20]),
    week_answer_count=np.array([7]),
    is_repeatedly_high=NO,
    is_mostly_high=NO,
    is_week_mostly_high=NO,
    is_latest_high=NO,
    has_risen_sharply=NO,
    is_worsening=NO,
    recent_severity=np.array([0.0]),
)
CALM_SIGNALS = RiskSignals(
    indicators=CALM_INDICATORS,
    uses_sensors_only=False,
    has_recent_answer=YES,
    has_recent_inputs=YES,
    has_usual_level=YES,
    has_implausible_readings=NO,
    has_recently_stopped=NO,
    is_high_forecast=NO,
    is_worse_than_usual=NO,
)
STOPPED = {"has_recent_answer": NO, "has_recent_inputs": NO, "has_recently_stopped": YES}
# (changed signals, changed indicators, expected reason, expected status)
CASES = [
    ({}, {}, None, "usual"),
    ({}, {"is_mostly_high": YES, "is_repeatedly_high": YES}, "persistently high", "elevated"),
    ({"is_high_forecast": YES}, {"is_repeatedly_high": YES}, "persistently high", "elevated"),
    ({}, {"is_repeatedly_high": YES}, None, "usual"),
    ({"is_worse_than_usual": YES}, {"is_mostly_high": YES}, "high, on few answers", "elevated"),
    ({"is_high_forecast": YES}, {}, "a high answer is likely", "elevated"),
    ({}, {"has_risen_sharply": YES}, "sharp rise", "elevated"),
    (STOPPED, {"has_risen_sharply": YES}, "no recent answer", "no-data"),
    (
        {},
        {"is_week_mostly_high": YES, "week_answer_count": np.array([1])},
        "the past week's only answer was high",
        "elevated",
    ),
    ({"is_high_forecast": YES, "is_worse_than_usual": YES}, {}, "high for this person", "elevated"),
    ({}, {"is_week_mostly_high": YES}, "high for most of the past week", "elevated"),
    ({}, {"is_worsening": YES}, "worsening for weeks", "elevated"),
    (STOPPED, {"is_mostly_high": YES}, "high, then silent", "no-data"),
    (STOPPED, {"is_latest_high": YES}, "high, then silent", "no-data"),
    (STOPPED, {"is_worsening": YES}, "no recent answer", "no-data"),
    ({"has_recent_inputs": NO, "uses_sensors_only": True}, {}, "no recent sensing", "no-data"),
    ({"has_implausible_readings": YES}, {}, "implausible readings", "no-data"),
    ({"has_usual_level": NO}, {}, "too new to have a usual level", "no-data"),
    # A data problem never hides an elevated status.
    ({"has_implausible_readings": YES}, {"is_worsening": YES}, "worsening for weeks", "elevated"),
    ({"has_usual_level": NO}, {"is_mostly_high": YES}, "high, on few answers", "elevated"),
]


@pytest.mark.parametrize(("signal_changes", "indicator_changes", "reason", "status"), CASES)
def test_first_matching_rule_gives_the_reason_and_status(
    signal_changes, indicator_changes, reason, status
):
    indicators = replace(CALM_INDICATORS, **indicator_changes)
    (rule,) = select_risk_rules(replace(CALM_SIGNALS, indicators=indicators, **signal_changes))
    assert (rule.reason, rule.status) == (reason, status)


def test_every_rule_has_a_case():
    assert {rule.reason for rule in RISK_RULES} == {reason for _, _, reason, _ in CASES}
