"""Statistics of each participant's answers up to each forecast origin.

Unless stated otherwise, results have shape (n_samples,).
"""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mindcast.samples import AnswerHistory, Samples
from mindcast.samples.answers import AnswerSeries
from mindcast.samples.time_keys import IS_WEEKEND, compute_weekday
from mindcast.study.cadence import DAYS_PER_WEEK

# Both matrices are indexed by two weekdays.
IS_SAME_WEEKDAY = np.eye(DAYS_PER_WEEK)
IS_SAME_DAY_TYPE = IS_WEEKEND[:, None] == IS_WEEKEND
# Each pseudocount shrinks a statistic towards zero, as that many neutral answers would.
SHRINKAGE_PSEUDOCOUNT = 2
DRIFT_PSEUDOCOUNT = 1
WEEKDAY_PSEUDOCOUNT = 7


class HistoryMoments(NamedTuple):
    """The first and second moments of the answers so far."""

    answer_count: np.ndarray
    mean: np.ndarray  # 0 before the first answer
    squared_deviations: np.ndarray  # The sum of squared deviations from the mean.
    squared_differences: np.ndarray  # Half the sum of squared successive differences.


def _cache_by_history[Result](
    function: Callable[[AnswerHistory], Result],
) -> Callable[[AnswerHistory], Result]:
    """Cache a statistic that several features need, for as long as its history exists."""
    results = WeakKeyDictionary[AnswerHistory, Result]()

    @wraps(function)
    def get_or_compute(history: AnswerHistory) -> Result:
        if history not in results:
            results[history] = function(history)
        return results[history]

    return get_or_compute


@_cache_by_history
def compute_count_and_mean(history: AnswerHistory) -> tuple[np.ndarray, np.ndarray]:
    """Compute the number of answers and their mean, which is 0 before the first answer."""
    count, total = history.sum_terms(_build_count_and_value_terms).T
    return count, total / np.maximum(count, 1)


def compute_shrinkage_weight(history: AnswerHistory) -> np.ndarray:
    """Compute the weight of information other than the participant's own answers.

    It is 1 before the first answer and decays towards 0.
    """
    count, _ = compute_count_and_mean(history)
    return SHRINKAGE_PSEUDOCOUNT / (SHRINKAGE_PSEUDOCOUNT + count)


@_cache_by_history
def compute_history_moments(history: AnswerHistory) -> HistoryMoments:
    """Compute the count, the mean and two sums of squares."""

    def build_terms(answers: AnswerSeries) -> np.ndarray:
        return np.array([answers.value**2, answers.change**2 / 2]).T

    count, mean = compute_count_and_mean(history)
    squares, squared_differences = history.sum_terms(build_terms).T
    squared_deviations = np.maximum(squares - count * mean**2, 0)
    return HistoryMoments(count, mean, squared_deviations, squared_differences)


def compute_drift(history: AnswerHistory, half_life: float) -> np.ndarray:
    """Compute the exponentially weighted deviation of recent answers from the overall mean.

    It decays to 0 as the answers age. `half_life` is in days.
    """
    weight, weighted_total = history.sum_terms(_build_count_and_value_terms, half_life).T
    _, mean = compute_count_and_mean(history)
    return (weighted_total - weight * mean) / (weight + DRIFT_PSEUDOCOUNT)


def compute_weekday_effects(samples: Samples, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the shrunken deviation from `mean` of earlier answers on similar days.

    Returns the effect of the same weekday, and that of the same day type (weekday or weekend).
    """
    counts, totals = np.hsplit(_sum_by_weekday(samples.past), 2)  # (n_samples, 7) each
    deviations = totals - mean[:, None] * counts
    weekdays = compute_weekday(samples.day)

    def compute_effect(is_similar: np.ndarray) -> np.ndarray:
        mask = is_similar[weekdays]
        return (deviations * mask).sum(axis=1) / ((counts * mask).sum(axis=1) + WEEKDAY_PSEUDOCOUNT)

    return compute_effect(IS_SAME_WEEKDAY), compute_effect(IS_SAME_DAY_TYPE)


def compute_other_item_means(samples: Samples) -> np.ndarray:
    """Compute the mean so far of each other item, shape (n_samples, n_other_items).

    Items are sorted by name. A mean is NaN before the item's first answer.
    """
    means = np.empty((len(samples), len(samples.others)))
    for column, item in enumerate(sorted(samples.others)):
        count, mean = compute_count_and_mean(samples.others[item])
        means[:, column] = np.where(count > 0, mean, np.nan)
    return means


@_cache_by_history
def _sum_by_weekday(history: AnswerHistory) -> np.ndarray:
    """Compute the number of answers on each weekday, and then their totals: (n_samples, 14)."""

    def build_terms(answers: AnswerSeries) -> np.ndarray:
        weekdays = compute_weekday(answers.day)
        rows = np.arange(len(weekdays))
        terms = np.zeros((len(rows), 2 * DAYS_PER_WEEK), order="F")
        terms[rows, weekdays] = 1
        terms[rows, DAYS_PER_WEEK + weekdays] = answers.value
        return terms

    return history.sum_terms(build_terms)


def _build_count_and_value_terms(answers: AnswerSeries) -> np.ndarray:
    return np.array([np.ones_like(answers.value), answers.value]).T
