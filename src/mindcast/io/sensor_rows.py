"""Apply a table's `synced`, `wear`, `sleep_start` and `rhythms` keys to its sensor rows."""

from collections.abc import Collection

import polars as pl

from mindcast.io.context import TableContext
from mindcast.io.daily_aggregation import (
    aggregate_by_day,
    assign_sensed_dates,
    get_instant_keys,
    join_daily_frames,
)
from mindcast.io.frames import convert_to_text
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.timestamps import parse_local_times, parse_timestamps
from mindcast.sensing.rhythms import compute_rhythm_features
from mindcast.sensing.sleep import summarize_sleep_episodes
from mindcast.sensing.wear import find_days_outside_wear_limits, find_days_with_few_hours
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import match_columns
from mindcast.study.study import DAY_KEYS
from mindcast.study.table_spec import WearSpec
from mindcast.utils.errors import InputError


def clean_sensor_rows(
    rows: pl.DataFrame,
    metadata: pl.DataFrame,
    sensors: list[str],
    overnight_columns: Collection[str],
    context: TableContext,
) -> pl.DataFrame:
    """Blank superseded and unworn readings, and reduce sleep episodes to one row a day.

    `metadata` has the same rows, with their unparsed timestamps and internal columns.
    """
    table = context.table_spec
    # A derived sensor has no column yet, and the input of a rhythm need not be a sensor.
    measured_columns = [
        column for column in dict.fromkeys([*sensors, *table.rhythms]) if column in rows.columns
    ]
    if InternalColumn.IS_SECOND_PASS in metadata.columns:
        rows = rows.with_columns(metadata[InternalColumn.IS_SECOND_PASS])
    if table.synced and measured_columns:
        sync_order = _parse_sync_order(metadata, table.synced, context)
        rows = rows.with_columns(sync_order.alias(InternalColumn.SYNC_ORDER))
        rows = _blank_superseded_values(rows, measured_columns, context.cleaning_log)
    if table.wear and measured_columns:
        # A ring that is worn only in bed still gives a night, which is known before the day's wear.
        night_columns = {*overnight_columns, *match_columns(table.next_morning, measured_columns)}
        day_columns = [column for column in measured_columns if column not in night_columns]
        rows = _blank_unworn_days(rows, day_columns or measured_columns, table.wear, context)
    if table.sleep_start:
        start_times = _parse_clock_times(metadata, table.sleep_start, context)
        problem = "has no clock time, which a table with `sleep_start` needs for each sleep's end."
        _report_rows_without_clock_time(rows, metadata, problem, context)
        rows = summarize_sleep_episodes(rows, start_times, sensors, table, context.cleaning_log)
    return rows


def derive_rhythm_features(
    rows: pl.DataFrame, metadata: pl.DataFrame, context: TableContext
) -> pl.DataFrame:
    """Compute the daily features of each column under the table's `rhythms`."""
    table = context.table_spec
    study = context.study_spec
    problem = "has no clock time, which `rhythms` needs for each reading."
    _report_rows_without_clock_time(rows, metadata, problem, context)

    # In a table with `end`, `time` is now each interval's end, but rhythms need its start.
    if table.end == table.time:
        usual_gap = pl.col("time").unique().sort().diff().median().over("participant")
        rows = rows.with_columns(pl.col("time") - usual_gap)
    elif table.end:
        rows = rows.with_columns(_parse_clock_times(metadata, table.time, context))
    days = join_daily_frames(
        compute_rhythm_features(rows, column, kind, study.window, study.day_starts)
        for column, kind in table.rhythms.items()
    )
    context.cleaning_log.record("readings turned into daily rhythms", rows.height)
    return days


def _parse_clock_times(metadata: pl.DataFrame, column: str, context: TableContext) -> pl.Series:
    return parse_local_times(
        metadata,
        column,
        context.table_spec,
        context.study_spec.timezone,
        error_policy=context.error_policy,
    )["time"]


def _report_rows_without_clock_time(
    rows: pl.DataFrame, metadata: pl.DataFrame, problem: str, context: TableContext
) -> None:
    time_column = context.table_spec.time
    context.error_policy.report_invalid_cells(
        metadata, rows["time"].is_null(), time_column, problem
    )


def _parse_sync_order(metadata: pl.DataFrame, column: str, context: TableContext) -> pl.Series:
    """Parse the `synced` column as version numbers or, if it has none, as timestamps."""
    versions = convert_to_text(metadata[column]).cast(pl.Float64, strict=False)
    if versions.count():
        return versions
    parsed = parse_timestamps(
        metadata, column, context.table_spec.date_order, error_policy=context.error_policy
    )
    return (parsed["wall"] - parsed["offset"]).fill_null(parsed["wall"])


def _blank_superseded_values(
    rows: pl.DataFrame, sensors: list[str], cleaning_log: CleaningLog
) -> pl.DataFrame:
    """Of a column's values about one instant, keep only the one that was synced last."""
    sync_rank = pl.col(InternalColumn.SYNC_ORDER)
    rows = rows.with_columns(sync_rank.rank("dense").fill_null(0))
    instant_keys = get_instant_keys(rows)

    def find_superseded(column: str) -> pl.Expr:
        has_value = pl.col(column).is_not_null()
        latest_rank = sync_rank.filter(has_value).max().over(instant_keys)
        return (has_value & (sync_rank < latest_rank)).alias(column)

    columns = [column for column in (*sensors, InternalColumn.WEAR) if column in rows.columns]
    is_superseded = rows.select(map(find_superseded, columns))
    superseded_count = is_superseded.select(pl.any_horizontal(pl.all()).sum()).item()
    cleaning_log.record("rows replaced by a later sync", superseded_count)
    return rows.with_columns(rows[column].set(is_superseded[column], None) for column in columns)


def _blank_unworn_days(
    rows: pl.DataFrame, columns: list[str], wear: WearSpec, context: TableContext
) -> pl.DataFrame:
    """Blank `columns` on days with too little wear. A day whose wear is unknown is kept."""
    dated_rows = assign_sensed_dates(rows)
    rejected_days = []
    if wear.column:
        wear_column = InternalColumn.WEAR
        totals = aggregate_by_day(dated_rows, [wear_column], {wear_column: "sum"}, CleaningLog())
        rejected_days.append(
            find_days_outside_wear_limits(totals, wear_column, wear.least, wear.most)
        )
    if wear.hours:
        if rows.height and not rows["time"].count():
            raise InputError(
                f"{context.label}: `wear` counts `hours`, but the rows have no clock times."
            )
        rejected_days.append(find_days_with_few_hours(dated_rows, columns, wear.hours))
    unworn_days = pl.concat(rejected_days).unique().with_columns(is_unworn=True)
    context.cleaning_log.record("days blanked for too little wear", unworn_days.height)

    flags = dated_rows.select(DAY_KEYS).join(unworn_days, DAY_KEYS, "left", maintain_order="left")
    is_unworn = flags["is_unworn"].is_not_null()
    return rows.with_columns(rows[column].set(is_unworn, None) for column in columns)
