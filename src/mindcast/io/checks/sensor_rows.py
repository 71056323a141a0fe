"""Checks that need a table's own rows, and so run before those are aggregated by day."""

from collections.abc import Iterator

import polars as pl

from mindcast.io.checks.messages import format_participant_days
from mindcast.io.daily_aggregation import assign_sensed_dates, get_instant_keys, has_subdaily_rows
from mindcast.io.reshaping import find_repeated_times
from mindcast.sensing.wear import count_recorded_hours
from mindcast.study.names import match_columns
from mindcast.study.study import DAY_KEYS, DataQualityWarning
from mindcast.study.table_spec import TableSpec
from mindcast.utils.errors import format_truncated_list

# A partial day stands out only if a usual day has readings in at least this many hours.
MIN_USUAL_HOURS = 12
MAX_PARTIAL_DAY_FRACTION = 0.25  # of the usual number of hours; the message says "a quarter"
MAX_LISTED_DAYS = 4


def check_sensor_rows(
    rows: pl.DataFrame, sensors: list[str], table: TableSpec, label: str
) -> Iterator[DataQualityWarning]:
    """Check a table that has several rows a day for partial days and conflicting rows."""
    rows = assign_sensed_dates(rows)
    if table.sleep_start or not has_subdaily_rows(rows):
        return
    yield from _check_partial_days(rows, sensors, table, label)
    yield from _check_conflicting_rows(rows, sensors, table, label)


def _check_partial_days(
    rows: pl.DataFrame, sensors: list[str], table: TableSpec, label: str
) -> Iterator[DataQualityWarning]:
    summed_sensors = [column for column in sensors if table.get_daily_rule(column) == "sum"]
    if not summed_sensors or (table.wear and table.wear.hours):
        return
    days = count_recorded_hours(rows, summed_sensors)
    usual_hours = days.select(pl.median("hours")).item() or 0
    is_partial = pl.col("hours") <= usual_hours * MAX_PARTIAL_DAY_FRACTION
    partial_days = days.filter(is_partial).sort(DAY_KEYS)
    if usual_hours >= MIN_USUAL_HOURS and partial_days.height:
        yield DataQualityWarning(
            "Partial days",
            f"In {label}, a usual day has readings in {usual_hours:g} of its hours, but these have "
            f"a quarter of that or less: {format_participant_days(partial_days, MAX_LISTED_DAYS)}. "
            f"Their sums of {format_truncated_list(summed_sensors, 3)} look like very quiet days. "
            "To leave them out, give the table wear = { hours = 10 }.",
        )


def _check_conflicting_rows(
    rows: pl.DataFrame, sensors: list[str], table: TableSpec, label: str
) -> Iterator[DataQualityWarning]:
    instant_keys = get_instant_keys(rows)
    is_repeated = find_repeated_times(rows, "participant", "instant")
    repeated_rows = rows.select(*instant_keys, "time", *sensors).filter(is_repeated)
    if repeated_rows.is_empty():
        return
    # Without clock times, a column that has a `daily` rule is expected to have several values.
    columns_with_rule = match_columns(table.daily, sensors)
    has_clock_time = pl.col("time").count() > 0
    has_conflict = pl.any_horizontal(
        (pl.col(column).min() != pl.col(column).max())
        & (has_clock_time | (column not in columns_with_rule))
        for column in sensors
    )
    instants = repeated_rows.group_by(instant_keys).agg(has_conflict=has_conflict)
    days = instants.filter("has_conflict").select(DAY_KEYS).unique().sort(DAY_KEYS)
    if days.height:
        yield DataQualityWarning(
            "Repeated rows",
            f"In {label}, rows about the same time differ, and were averaged: "
            f"{format_participant_days(days, MAX_LISTED_DAYS)}. If a day was synced again, name "
            "the column that says when as `synced`. If the rows are parts of a day, say how they "
            "add up under `daily`.",
        )
