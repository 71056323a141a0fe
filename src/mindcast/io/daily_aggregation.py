"""Aggregate a table's sensor rows, which may be finer than a day, by participant and day."""

from collections.abc import Iterable, Mapping
from datetime import time, timedelta
from functools import reduce
from typing import NamedTuple

import polars as pl

from mindcast.io.context import TableContext
from mindcast.io.internal_columns import InternalColumn, select_present_columns
from mindcast.io.reshaping import find_repeated_times
from mindcast.io.row_timestamps import LATEST_BEDTIME_HOUR
from mindcast.io.values import EVENING_START_HOUR
from mindcast.sensing.counters import compute_counter_increments
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import match_columns
from mindcast.study.study import DAY_KEYS
from mindcast.study.table_spec import DailyRule

MIN_EVENING_FRACTION = 0.1  # of a table's timestamps, for them to be bedtimes
QUICK_CHECK_ROWS = 100


class DailySensorValues(NamedTuple):
    """One table's part of `Study.days` and of `Study.wake_times`."""

    days: pl.DataFrame
    wake_times: pl.DataFrame


def build_daily_sensor_values(
    rows: pl.DataFrame, sensors: list[str], overnight_columns: list[str], context: TableContext
) -> DailySensorValues:
    """Assign each column's values to the day that they describe, and aggregate them by day."""
    table = context.table_spec
    next_night_columns = match_columns(table.next_morning, sensors)
    last_night_columns = [
        column for column in overnight_columns if column not in next_night_columns
    ]

    if InternalColumn.SENSED_DATE in rows.columns:
        sensed_date = pl.col(InternalColumn.SENSED_DATE)
        # The end of a device's whole day is a bedtime, and says nothing about waking.
        clock_time: pl.Expr = pl.when(~pl.col(InternalColumn.COVERS_WHOLE_DAY)).then("time")
    else:
        sensed_date = pl.col("date")
        clock_time = pl.col("time")
    # A night that ends at 03:30 belongs to that morning, even if days start at 04:00.
    morning_date = pl.coalesce(clock_time.dt.date(), sensed_date)
    evening_date = sensed_date if table.end else _get_evening_date()
    # The test of `date` is always false. It keeps the expression valid without overnight columns.
    has_night_value = pl.any_horizontal(
        pl.col("date").is_null(), pl.col(last_night_columns).is_not_null()
    )
    wake_times = rows.select(
        "participant", date=morning_date, time=pl.when(has_night_value).then(clock_time)
    ).drop_nulls("time")

    morning_may_differ = context.study_spec.day_starts > time(0) or table.end
    morning_columns = last_night_columns if morning_may_differ else []
    moved_columns = morning_columns + next_night_columns
    column_groups = [
        ([column for column in sensors if column not in moved_columns], sensed_date),
        (morning_columns, morning_date),
        (next_night_columns, evening_date + timedelta(days=1)),
    ]
    rules: dict[str, DailyRule] = {column: table.get_daily_rule(column) for column in sensors}
    frames = []
    # One row may hold columns of all three groups, so each count is the largest of the groups'.
    max_counts: dict[str, int] = {}
    for columns, date in column_groups:
        if not columns:
            continue
        group_log = CleaningLog()
        frames.append(aggregate_by_day(rows.with_columns(date=date), columns, rules, group_log))
        for description, count in group_log.counts.items():
            max_counts[description] = max(count, max_counts.get(description, 0))
    for description, count in max_counts.items():
        context.cleaning_log.record(description, count)
    return DailySensorValues(join_daily_frames(frames), wake_times)


def aggregate_by_day(
    rows: pl.DataFrame,
    sensors: list[str],
    rules: Mapping[str, DailyRule],
    cleaning_log: CleaningLog,
) -> pl.DataFrame:
    """Average the rows at each clock time, then aggregate each day by each column's rule."""
    counter_columns = [column for column in sensors if rules[column] == "increase"]
    has_value = rows.select(pl.any_horizontal(pl.col(sensors).is_not_null())).to_series()
    if not has_value.all():
        rows = rows.filter(has_value)
    if not counter_columns and not has_subdaily_rows(rows):
        return rows.select(*DAY_KEYS, *sensors)

    # A sum of floats depends on their order, which must not depend on the file's.
    rows = rows.select(*get_instant_keys(rows), "time", *sensors).sort(pl.all())
    rows = _average_simultaneous_rows(rows, sensors, cleaning_log)
    if InternalColumn.IS_SECOND_PASS in rows.columns:
        hour = pl.col("instant").dt.truncate("1h")
        rows = rows.sort(*DAY_KEYS, hour, InternalColumn.IS_SECOND_PASS, maintain_order=True)
    rows = rows.with_columns(compute_counter_increments(rows, column) for column in counter_columns)
    days = rows.group_by(DAY_KEYS, maintain_order=True).agg(
        _build_aggregation(column, rules[column]) for column in sensors
    )
    rule_names = " or ".join(sorted(set(rules.values())))
    cleaning_log.record(f"rows merged into their day, by {rule_names}", rows.height - days.height)
    return days


def join_daily_frames(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Outer-join frames that have different columns on participant and date."""
    return reduce(lambda left, right: left.join(right, DAY_KEYS, "full", coalesce=True), frames)


def has_subdaily_rows(rows: pl.DataFrame) -> bool:
    """Return whether any participant has several rows on one day."""
    # If so, the first rows usually show it, which saves a pass over a large table.
    return any(
        find_repeated_times(checked_rows, *DAY_KEYS).any()
        for checked_rows in (rows.head(QUICK_CHECK_ROWS), rows)
    )


def get_instant_keys(rows: pl.DataFrame) -> list[str]:
    """Return the columns in which two rows are equal if they are about the same instant."""
    return [*DAY_KEYS, "instant", *select_present_columns(rows, InternalColumn.IS_SECOND_PASS)]


def assign_sensed_dates(rows: pl.DataFrame) -> pl.DataFrame:
    """Set `date` to the day that the sensor values describe, rather than when they were known."""
    if InternalColumn.SENSED_DATE in rows.columns:
        return rows.with_columns(date=InternalColumn.SENSED_DATE)
    return rows


def _get_evening_date() -> pl.Expr:
    """Return the date of each row's evening. A bedtime after midnight is the previous day's.

    A table whose timestamps are hardly ever in the evening does not hold bedtimes, and uses an
    early hour only to name its days.
    """
    hour = pl.col("time").dt.hour()
    are_bedtimes = (hour >= EVENING_START_HOUR).mean() > MIN_EVENING_FRACTION
    is_after_midnight = are_bedtimes & (hour < LATEST_BEDTIME_HOUR)
    previous_date = pl.col("time").dt.date() - timedelta(days=1)
    return pl.when(is_after_midnight).then(previous_date).otherwise("date")


def _average_simultaneous_rows(
    rows: pl.DataFrame, sensors: list[str], cleaning_log: CleaningLog
) -> pl.DataFrame:
    """Average the rows that have the same clock time. `rows` must be sorted by instant."""
    keys = get_instant_keys(rows)
    equals_previous = pl.all_horizontal(pl.col(keys).eq_missing(pl.col(keys).shift()))
    equals_next = equals_previous.shift(-1, fill_value=False)
    has_clock_time = pl.col("time").is_not_null()
    is_simultaneous = rows.select((equals_previous | equals_next) & has_clock_time).to_series()
    if not is_simultaneous.any():
        return rows
    averages = rows.filter(is_simultaneous).group_by(*keys, "time").agg(pl.col(sensors).mean())
    cleaning_log.record(
        "rows averaged with another at the same time", int(is_simultaneous.sum()) - averages.height
    )
    return pl.concat([rows.filter(~is_simultaneous), averages]).sort(keys, maintain_order=True)


def _build_aggregation(column: str, rule: DailyRule) -> pl.Expr:
    """Build a column's daily aggregate, which is null, not 0, on a day without values."""
    values = pl.col(column).drop_nulls()
    aggregate = getattr(values, "sum" if rule == "increase" else rule)
    return pl.when(values.len() > 0).then(aggregate())
