"""Flatten samples into named feature columns, for users' estimators and for export."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from mindcast.samples.answers import AnswerSeries
from mindcast.samples.container import Samples, count_past_levels
from mindcast.samples.history import AnswerHistory
from mindcast.samples.time_keys import END_OF_DAY, IS_WEEKEND, SECONDS_PER_HOUR, compute_weekday
from mindcast.samples.windows import SUMMARY_STATISTICS

HALF_LIFE_DAYS = {"short": 3, "long": 14}
ITEM_STATISTICS = ("last", "mean", "short")  # The history statistics that every item gets.
SENSOR_STATISTIC_DESCRIPTIONS = {
    "mean": "mean over the window",
    "std": "SD over the window",
    "slope": "least-squares change a day over the window",
    "last": "latest value in the window",
    "missing": "share of the window's days without a value",
    "base_mean": "mean over the baseline, the days before the window",
    "base_std": "SD over the baseline",
    "z_last": "latest value, in baseline SDs from the baseline mean",
    "z_mean": "window mean, in baseline SDs from the baseline mean",
    "change_mean": "window mean less baseline mean, as a share of the baseline mean",
    "change_last": "latest value less baseline mean, as a share of the baseline mean",
    "running_mean": "mean of all the person's days so far",
}


@dataclass(frozen=True, eq=False)
class FeatureColumn:
    """One feature, with its entry in the exported data dictionary."""

    name: str
    kind: Literal["calendar", "covariate", "answers", "sensors"]
    source: str  # The study's column or target.
    description: str
    values: np.ndarray  # (n_samples,), with NaN for missing


class _HistoryStatistic(NamedTuple):
    description: str
    values: np.ndarray


def build_feature_columns(
    samples: Samples, answers: bool = True, sensors: bool = True
) -> list[FeatureColumn]:
    """Build float32 features, optionally without those from `answers` or from `sensors`.

    Names are unique, and have only letters, digits and underscores, which every tool accepts.
    """
    columns = list(_generate_calendar_columns(samples))
    columns += [
        FeatureColumn(f"covariate__{name}", "covariate", name, "known at enrolment", values)
        for name, values in samples.covariates.items()
    ]
    if sensors and samples.windows.sensors:
        columns += _generate_sensor_columns(samples)
    if answers:
        columns += _generate_answer_columns(samples)

    name_counts = Counter[str]()
    normalized_columns = []
    for column in columns:
        name = re.sub(r"\W", "_", column.name)
        name_counts[name] += 1
        if name_counts[name] > 1:
            name = f"{name}_{name_counts[name]}"
        with np.errstate(over="ignore"):
            values = column.values.astype(np.float32, copy=False)
        values[np.isinf(values)] = np.nan
        normalized_columns.append(replace(column, name=name, values=values))
    return normalized_columns


def _generate_calendar_columns(samples: Samples) -> Iterator[FeatureColumn]:
    weekdays = compute_weekday(samples.day)
    is_weekend = IS_WEEKEND[weekdays]
    yield FeatureColumn("weekday", "calendar", "date", "its day of the week; Monday is 0", weekdays)
    yield FeatureColumn("weekend", "calendar", "date", "1 on a Saturday or Sunday", is_weekend)
    if samples.target.per_day == "each" and samples.horizon == 0:
        hours = np.where(samples.second == END_OF_DAY, np.nan, samples.second / SECONDS_PER_HOUR)
        yield FeatureColumn("hour", "calendar", "time", "the prompt's hour of the day", hours)


def _generate_sensor_columns(samples: Samples) -> Iterator[FeatureColumn]:
    windows = samples.windows
    summaries = [batch.summary for batch in windows.iterate_batches()]
    # Popping frees each batch's array as soon as it has been copied.
    statistics = {
        name: np.concatenate([summary.pop(name) for summary in summaries])
        for name in SUMMARY_STATISTICS
    }
    statistics["running_mean"] = windows.compute_running_mean()
    for sensor_index, sensor in enumerate(windows.sensors):
        for name, values in statistics.items():
            description = SENSOR_STATISTIC_DESCRIPTIONS[name]
            yield FeatureColumn(
                f"{sensor}__{name}", "sensors", sensor, description, values[:, sensor_index]
            )


def _generate_answer_columns(samples: Samples) -> Iterator[FeatureColumn]:
    histories = dict(samples.others)
    if samples.target.is_dated:
        histories[samples.target.name] = samples.raw_history or samples.past
        statistics = _summarize_history(samples.past) | _compute_level_fractions(samples)
        for name, statistic in statistics.items():
            yield FeatureColumn(f"outcome__{name}", "answers", "the row's target", *statistic)
    for item in sorted(histories):
        statistics = _summarize_history(histories[item])
        for name in ITEM_STATISTICS:
            yield FeatureColumn(f"{item}__{name}", "answers", item, *statistics[name])


def _compute_level_fractions(samples: Samples) -> dict[str, _HistoryStatistic]:
    counts = count_past_levels(samples)
    fractions = _divide_by_count(counts.T, counts.sum(axis=1))
    return {
        f"share_{level}": _HistoryStatistic(
            f"share of known values at the level of p{level}", values
        )
        for level, values in enumerate(fractions)
    }


def _summarize_history(history: AnswerHistory) -> dict[str, _HistoryStatistic]:
    def build_powers(answers: AnswerSeries) -> np.ndarray:
        return answers.value[:, None] ** np.arange(3)

    statistics = {}
    for name, half_life in HALF_LIFE_DAYS.items():
        weight, weighted_total, _ = history.sum_terms(build_powers, half_life).T
        description = f"mean, with weights that halve every {half_life} days"
        statistics[name] = _HistoryStatistic(description, _divide_by_count(weighted_total, weight))

    count, total, squares = history.sum_terms(build_powers).T
    mean = _divide_by_count(total, count)
    variance = _divide_by_count(squares - total * mean, count - 1).clip(0)
    return statistics | {
        "last": _HistoryStatistic("latest known value", history.last),
        "age": _HistoryStatistic("days from that value to the origin", history.age),
        "count": _HistoryStatistic("number of known values", count),
        "mean": _HistoryStatistic("mean of the known values", mean),
        "sd": _HistoryStatistic("their SD", np.sqrt(variance)),
    }


def _divide_by_count(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where `count` is not positive."""
    return total / np.where(count > 0, count, np.nan)
