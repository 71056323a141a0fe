"""The targets that a participant's details show: those that flagged them, and the ranking one."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from mindcast.monitoring.forecasts import CohortForecasts
from mindcast.monitoring.overall_status import ForecastKey
from mindcast.monitoring.risk_rules import HIGH_THEN_SILENT
from mindcast.samples.time_keys import EPOCH
from mindcast.study import Target


@dataclass(frozen=True)
class DatedAnswer:
    """An answer on its column's raw scale."""

    date: date
    value: float


@dataclass(frozen=True)
class TargetDetail:
    """One target in one participant's details."""

    key: ForecastKey
    target: Target
    flag_reason: str | None  # None if the target did not flag the participant
    latest_answer: DatedAnswer | None  # combined as `target.per_day` says; None before the first


def select_target_details(forecasts: CohortForecasts) -> list[list[TargetDetail]]:
    """List each participant's flagged targets, in the order of the forecasts' rows.

    The ranking forecast is always last, flagged or not. Any other target that is flagged at
    several horizons is listed once, at the first.
    """
    ranking_key = forecasts.ranking_key
    details: list[list[TargetDetail]] = [[] for _ in forecasts.snapshot.enrolled_indices]
    # The ranking forecast goes first here, so that its flag takes precedence over other horizons.
    for key in dict.fromkeys([ranking_key, *forecasts.risk_statuses]):
        target = forecasts.get_builder(key).study.targets[key[0]]
        rules = forecasts.risk_statuses[key].rules
        latest_answers = _find_latest_answers(forecasts, key)
        for listed, rule, latest_answer in zip(details, rules, latest_answers, strict=True):
            is_flagged = rule.status == "elevated" or rule is HIGH_THEN_SILENT
            is_repeat = any(item.flag_reason and item.target is target for item in listed)
            if key == ranking_key or (is_flagged and not is_repeat):
                flag_reason = rule.reason if is_flagged else None
                listed.append(TargetDetail(key, target, flag_reason, latest_answer))
    return [[*others, ranking] for ranking, *others in details]


def _find_latest_answers(forecasts: CohortForecasts, key: ForecastKey) -> list[DatedAnswer | None]:
    builder = forecasts.get_builder(key)
    answers = builder.get_answers(builder.study.targets[key[0]])
    enrolled = forecasts.snapshot.enrolled_indices
    return [
        DatedAnswer(EPOCH + timedelta(int(answers.day[stop - 1])), float(answers.value[stop - 1]))
        if start < stop
        else None
        for start, stop in np.searchsorted(answers.person, enrolled[:, None] + [0, 1]).tolist()
    ]
