"""Find nights that are dated by their evening, which would let a forecast see the future."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from mindcast.io.checks.target_leakage import compute_absolute_correlations
from mindcast.sensing.sleep import NAP_COLUMN
from mindcast.study.study import DAY_KEYS, Study

MAX_COMPARED_DAYS = 20_000
MAX_COMPARED_COLUMNS = 30  # of sleep columns in a table, and of items
MIN_PAIR_COUNT = 30
MIN_Z_SCORE = 3  # by which the next day's correlation must exceed the same day's


class _LagComparison(NamedTuple):
    """A sleep column's correlations with an item. Instances sort by the first."""

    next_day_correlation: float
    same_day_correlation: float
    pair_count: int
    column: str
    item: str


def check_night_dates(study: Study) -> Iterator[str]:
    """Find tables whose sleep columns correlate more with the next day's answers.

    A night should say most about the morning on which it ends, and that is its correct date.
    """
    sleep_columns = {*study.overnight, *study.concepts.get("sleep", ())} - {NAP_COLUMN}
    target_columns = [target.column for target in study.targets.values()]
    items = list(dict.fromkeys([*target_columns, *study.history]))[:MAX_COMPARED_COLUMNS]
    first_answers = study.answers.filter(pl.col("item").is_in(items)).unique(
        ["item", *DAY_KEYS], keep="first", maintain_order=True
    )
    for table in study.tables:
        columns = [column for column in table.columns if column in sleep_columns]
        columns = columns[:MAX_COMPARED_COLUMNS]
        if not columns:
            continue
        nights = study.days.select(*DAY_KEYS, *columns).head(MAX_COMPARED_DAYS)
        comparisons = [
            comparison
            for (item,), answers in first_answers.group_by("item", maintain_order=True)
            for comparison in _compare_lags(nights, columns, answers, item)
        ]
        if not comparisons:
            continue
        best = max(comparisons)
        best_same_day = max(comparison.same_day_correlation for comparison in comparisons)
        # The difference of two correlations has a standard error of about sqrt(2 / pair_count).
        difference = best.next_day_correlation - best.same_day_correlation
        z_score = difference * np.sqrt(best.pair_count / 2)
        if best.next_day_correlation > best_same_day and z_score > MIN_Z_SCORE:
            yield (
                f"In {table.source}, {best.column} agrees better with the next day's {best.item} "
                f"(correlation {best.next_day_correlation:.2f}) than with its own day's "
                f"({best.same_day_correlation:.2f}). If these nights are dated by the evening on "
                "which they begin, forecasts see the future: list their columns under the table's "
                "`next_morning`."
            )


def _compare_lags(
    nights: pl.DataFrame, columns: list[str], answers: pl.DataFrame, item: str
) -> Iterator[_LagComparison]:
    next_day, next_day_counts = _correlate_within_participants(nights, columns, answers, lag_days=1)
    same_day, same_day_counts = _correlate_within_participants(nights, columns, answers, lag_days=0)
    pair_counts = np.minimum(next_day_counts, same_day_counts)
    for index, column in enumerate(columns):
        if pair_counts[index] >= MIN_PAIR_COUNT:
            yield _LagComparison(next_day[index], same_day[index], pair_counts[index], column, item)


def _correlate_within_participants(
    nights: pl.DataFrame, columns: list[str], answers: pl.DataFrame, lag_days: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's absolute correlation with the answer `lag_days` later, and its count."""
    shifted_answers = answers.select(
        "participant", pl.col("date") - timedelta(days=lag_days), __answer="value"
    )
    values = pl.col(*columns, "__answer")
    centered = nights.join(shifted_answers, on=DAY_KEYS).select(
        values - values.mean().over("participant")
    )
    sensor_values = centered.select(columns).to_numpy()
    correlations = compute_absolute_correlations(sensor_values, centered["__answer"].to_numpy())
    return correlations, np.isfinite(sensor_values).sum(axis=0)
