"""Indicators of level and trend that come from a participant's own answers, without any model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mindcast.monitoring.sharp_rise import BASELINE_DAYS, MAX_RISE_DAYS, detect_sharp_rise
from mindcast.samples import AnswerHistory
from mindcast.samples.answers import AnswerSeries
from mindcast.study import AdverseOutcome, Target
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.arrays import TOLERANCE

TREND_WEEKS = (6, 12)  # the periods over which a worsening trend is tested
LOOKBACK_WEEKS = (1, *TREND_WEEKS)
# Of the answers with time. It corresponds to a rise of twice the residual SD.
MIN_TREND_CORRELATION = 0.5
MIN_TREND_T_STATISTIC = 3.0  # a few answers seldom reach it by chance
MIN_TREND_ANSWERS = 4
MIN_TREND_DAYS = 3 * DAYS_PER_WEEK
# Half-lives of the answers' weights, in multiples of the staleness threshold.
LONG_HALF_LIFE_FACTOR = 2
SHORT_HALF_LIFE_FACTOR = 0.5
# "Persistently" needs this many high days, within this multiple of the staleness threshold.
MIN_PERSISTENT_DAYS = 3
PERSISTENCE_PERIOD_FACTOR = 4


@dataclass(frozen=True, eq=False)
class TrendIndicators:
    """Arrays have one entry per origin. A high answer is one at an adverse level."""

    answer_count: np.ndarray
    week_answer_count: np.ndarray  # in the last seven days
    is_repeatedly_high: np.ndarray  # on at least `MIN_PERSISTENT_DAYS` of the last weeks' days
    is_mostly_high: np.ndarray  # at least half of all answers, with older ones weighted less
    is_week_mostly_high: np.ndarray  # more than half of the last seven days' answers
    is_latest_high: np.ndarray  # the latest answer or most of the last few, however old
    has_risen_sharply: np.ndarray  # over the latest answers, however old
    is_worsening: np.ndarray
    recent_severity: np.ndarray  # mean of the last few levels, from 0 (best) to 1; NaN without any

    @classmethod
    def from_history(
        cls,
        history: AnswerHistory,
        earlier_histories: dict[int, AnswerHistory],
        outcome: AdverseOutcome,
        staleness_days: int,
    ) -> Self:
        """Compute the indicators. `earlier_histories` has an entry for each of `LOOKBACK_WEEKS`."""
        target = outcome.target
        # Each answer votes 1 if it is high and -1 otherwise, so a positive sum is a majority.
        level_votes = np.where(outcome.adverse_level_mask, 1, -1)

        def build_level_terms(answers: AnswerSeries) -> np.ndarray:
            levels = target.get_level_indices(answers.value)
            return np.c_[
                np.ones(len(levels)), level_votes[levels], compute_severity(target, levels)
            ]

        def build_trend_terms(answers: AnswerSeries) -> np.ndarray:
            t = answers.time
            y = answers.value * target.adverse_sign
            return np.c_[np.ones(len(t)), t, y, t * t, t * y, y * y]

        counts, votes, _ = history.sum_terms(build_level_terms).T
        counts_a_week_ago, votes_a_week_ago, _ = earlier_histories[1].sum_terms(build_level_terms).T
        _, long_votes, _ = history.sum_terms(
            build_level_terms, LONG_HALF_LIFE_FACTOR * staleness_days
        ).T
        recent_weights, recent_votes, recent_severity_sums = history.sum_terms(
            build_level_terms, SHORT_HALF_LIFE_FACTOR * staleness_days
        ).T
        is_last_high = outcome.adverse_level_mask[target.get_level_indices(history.last)]

        daily_levels, daily_ages = history.get_latest_daily_means(
            target.get_level_indices, MAX_RISE_DAYS + BASELINE_DAYS
        )
        is_high_day = (daily_ages < PERSISTENCE_PERIOD_FACTOR * staleness_days) & (
            np.interp(daily_levels, np.arange(len(level_votes)), level_votes) >= 0
        )

        trend_sums = history.sum_terms(build_trend_terms)
        has_trend = [
            _has_rising_trend(trend_sums - earlier_histories[weeks].sum_terms(build_trend_terms))
            for weeks in TREND_WEEKS
        ]
        has_not_recovered = _has_not_recovered(history, earlier_histories, target.adverse_sign)
        return cls(
            answer_count=counts,
            week_answer_count=counts - counts_a_week_ago,
            is_repeatedly_high=is_high_day.sum(axis=1) >= MIN_PERSISTENT_DAYS,
            is_mostly_high=(counts > 0) & (long_votes >= 0),
            is_week_mostly_high=votes - votes_a_week_ago > 0,
            is_latest_high=(counts > 0) & (is_last_high | (recent_votes > 0)),
            has_risen_sharply=detect_sharp_rise(compute_severity(target, daily_levels)),
            is_worsening=np.any(has_trend, axis=0) & has_not_recovered,
            recent_severity=recent_severity_sums
            / np.where(recent_weights > 0, recent_weights, np.nan),
        )


def compute_severity(target: Target, level_indices: np.ndarray) -> np.ndarray:
    """Rescale level indices, or means of them, to run from 0 (best) to 1 (worst)."""
    fractions = level_indices / (len(target.levels) - 1)
    return fractions if target.adverse_sign > 0 else 1 - fractions


def _has_rising_trend(sums: np.ndarray) -> np.ndarray:
    """Test the correlation of y with time t, from the sums of 1, t, y, t², ty and y²."""
    counts = sums[:, 0]
    mean_t, mean_y, mean_tt, mean_ty, mean_yy = sums[:, 1:].T / np.maximum(counts, 1)
    time_variance = mean_tt - mean_t * mean_t
    answer_variance = mean_yy - mean_y * mean_y
    # Times that are spread evenly over d days have a variance of d² / 12.
    min_time_variance = MIN_TREND_DAYS**2 / 12 - 1
    is_testable = (
        (counts >= MIN_TREND_ANSWERS)
        & (time_variance >= min_time_variance)
        & (answer_variance > TOLERANCE)
    )
    scale = np.sqrt(np.where(is_testable, time_variance * answer_variance, np.inf))
    correlation = (mean_ty - mean_t * mean_y) / scale
    degrees_of_freedom = np.maximum(counts - 2, 0)
    critical_correlation = MIN_TREND_T_STATISTIC / np.sqrt(
        MIN_TREND_T_STATISTIC**2 + degrees_of_freedom
    )
    return correlation >= np.maximum(MIN_TREND_CORRELATION, critical_correlation)


def _has_not_recovered(
    history: AnswerHistory, earlier_histories: dict[int, AnswerHistory], adverse_sign: int
) -> np.ndarray:
    """Check that the last week, or else the latest answer, is as bad as the last six weeks."""

    def build_terms(answers: AnswerSeries) -> np.ndarray:
        return np.c_[np.ones(len(answers.value)), answers.value * adverse_sign]

    totals = history.sum_terms(build_terms)
    week_counts, week_sums = (totals - earlier_histories[1].sum_terms(build_terms)).T
    period_totals = totals - earlier_histories[TREND_WEEKS[0]].sum_terms(build_terms)
    period_counts, period_sums = period_totals.T
    recent_means = np.where(
        week_counts > 0, week_sums / np.maximum(week_counts, 1), history.last * adverse_sign
    )
    return recent_means >= period_sums / np.maximum(period_counts, 1) - TOLERANCE
