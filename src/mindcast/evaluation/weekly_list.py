"""Reconstruct, for the backtest, the inputs of the list that `forecast` would make each Sunday."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from mindcast.model_selection import Fold
from mindcast.models import TrainedModel
from mindcast.monitoring.data_sufficiency import compute_staleness_threshold
from mindcast.monitoring.risk_rules import RISK_RULES
from mindcast.monitoring.risk_status import (
    ForecastOrigins,
    compute_risk_status,
    forecast_weekly_risk,
)
from mindcast.monitoring.snapshot import find_enrolled_participants
from mindcast.samples import SampleBuilder, Samples
from mindcast.samples.time_keys import EPOCH, compute_weekday, make_day_keys
from mindcast.study.as_of import truncate_study
from mindcast.study.cadence import DAYS_PER_WEEK

SUNDAY = 6
NO_ANSWER = -1


@dataclass(frozen=True, eq=False)
class WeeklyListPredictions:
    """One model's assessment of every enrolled participant on every Sunday, and what followed."""

    participants: np.ndarray
    days: np.ndarray  # the Sundays
    rule_indices: np.ndarray  # in `RISK_RULES`, of the rule that decided the status
    risk: np.ndarray  # probability of an adverse answer in the coming week
    is_answered: np.ndarray  # whether there was an answer in that week
    is_adverse: np.ndarray  # whether the first such answer was adverse

    @property
    def has_data(self) -> np.ndarray:
        """Whether the status is anything but "no-data"."""
        return np.array([rule.status != "no-data" for rule in RISK_RULES])[self.rule_indices]


@dataclass(frozen=True, eq=False)
class WeeklyListProbe:
    """The participants enrolled on the Sundays that one fold's models serve, answering or not."""

    origins: ForecastOrigins
    next_levels: np.ndarray  # of the first answer in the week from the forecast day, or NO_ANSWER

    def predict(self, trained_model: TrainedModel) -> WeeklyListPredictions | None:
        """Assess the participants with the fold's model. Return None if it serves no Sunday."""
        if not len(self.next_levels):
            return None
        samples = self.origins.samples
        risk_status = compute_risk_status(trained_model, self.origins)
        is_answered = self.next_levels != NO_ANSWER
        return WeeklyListPredictions(
            participants=samples.person,
            days=samples.day - samples.horizon,
            rule_indices=np.array([RISK_RULES.index(rule) for rule in risk_status.rules]),
            risk=forecast_weekly_risk(trained_model, samples).risk,
            is_answered=is_answered,
            is_adverse=is_answered & risk_status.outcome.adverse_level_mask[self.next_levels],
        )


def build_weekly_list_probes(
    builder: SampleBuilder, samples: Samples, folds: list[Fold]
) -> list[WeeklyListProbe]:
    """Build one probe per fold of a calendar split, or none if `forecast` would make no list."""
    study = builder.study
    target = samples.target
    horizon = samples.horizon
    if target.worse_guessed or not target.is_dated or horizon == 0:
        return []
    refit_days = [int(samples.last_day[fold.training].max()) for fold in folds]
    all_days = np.arange(refit_days[0], samples.day.max() - horizon + 1)
    sundays = all_days[compute_weekday(all_days) == SUNDAY]
    days, participants = find_enrolled_participants(study, sundays)
    fold_indices = np.searchsorted(refit_days, days, "right") - 1
    next_levels = _find_next_levels(samples, participants, days + horizon)

    probes = []
    for fold_index, refit_day in enumerate(refit_days):
        rows = fold_indices == fold_index
        origins = build_forecast_origins(
            builder, samples, participants[rows], days[rows], refit_day
        )
        probes.append(WeeklyListProbe(origins, next_levels[rows]))
    return probes


def build_forecast_origins(
    builder: SampleBuilder,
    samples: Samples,
    participants: np.ndarray,
    days: np.ndarray,
    fit_day: int,
) -> ForecastOrigins:
    """Build origins for the target and horizon of `samples`, with the cadence up to `fit_day`."""
    known_study = truncate_study(builder.study, EPOCH + timedelta(fit_day))
    staleness_days = compute_staleness_threshold(known_study, samples.target)
    return ForecastOrigins.from_builder(
        builder, samples.target, samples.horizon, participants, days, staleness_days
    )


def _find_next_levels(samples: Samples, participants: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Find the level of each participant's first answer in the week that starts on `days`."""
    answer_keys = make_day_keys(samples.person, samples.day)
    query_keys = make_day_keys(participants, days)
    indices = np.searchsorted(answer_keys, query_keys).clip(max=len(answer_keys) - 1)
    delays = answer_keys[indices] - query_keys
    return np.where((delays >= 0) & (delays < DAYS_PER_WEEK), samples.level[indices], NO_ANSWER)
