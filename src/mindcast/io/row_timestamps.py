"""Assign each row its participant and local time. A row with a duration is dated by its end."""

from datetime import timedelta
from typing import NamedTuple

import polars as pl

from mindcast.io.context import TableContext
from mindcast.io.diagnostics import format_source_location
from mindcast.io.frames import convert_to_text, get_data_columns
from mindcast.io.internal_columns import SOURCE_LOCATION_COLUMNS, InternalColumn
from mindcast.io.timestamps import is_plausible_date, parse_local_times
from mindcast.io.value_blanking import blank_values, find_alerting_values
from mindcast.study.limits import PLAUSIBLE_YEARS
from mindcast.study.study import DataQualityWarning
from mindcast.study.table_spec import TableSpec

# Some devices define their own day, from one bedtime to the next.
DEVICE_DAY_LENGTH_RANGE = (timedelta(hours=18), timedelta(hours=32))
LATEST_BEDTIME_HOUR = 6  # a bedtime before this hour ends the previous calendar day


class TimestampedRows(NamedTuple):
    """The result of `assign_row_timestamps`."""

    rows: pl.DataFrame  # all rows, with `participant`, `date`, `time` and `instant`
    is_usable: pl.Series  # whether each has a participant, a plausible date and a value
    warnings: list[DataQualityWarning]


def assign_row_timestamps(
    measures: pl.DataFrame, metadata: pl.DataFrame, context: TableContext
) -> TimestampedRows:
    """Add the participant and local time to each row of `measures`.

    `metadata` has the same rows, with their unparsed timestamps and internal columns. Values in
    rows that fail `where` or `unless` are blanked, unless they raise an alert.
    """
    value_columns = [column for column in measures.columns if column not in SOURCE_LOCATION_COLUMNS]
    is_deselected = ~metadata[InternalColumn.IS_SELECTED]
    measures = blank_values(measures, is_deselected, value_columns, context.study_spec)
    is_in_use = _find_rows_in_use(measures, metadata, context)
    times = _parse_row_times(
        metadata.with_columns(is_in_use.alias(InternalColumn.IS_IN_USE)), context
    )

    is_plausible = is_plausible_date(times["date"])  # null without a date
    undated_count = int((is_in_use & is_plausible.is_null()).sum())
    context.cleaning_log.record("rows without a date dropped", undated_count)
    context.cleaning_log.record("rows with a placeholder date dropped", int((~is_plausible).sum()))
    has_date = is_plausible.fill_null(False)
    participants = metadata[InternalColumn.PARTICIPANT]
    _report_unassignable_rows(measures, participants, has_date, context)

    warnings = []
    if (~is_plausible).any():
        warnings.append(_describe_placeholders(metadata.filter(~is_plausible), context.table_spec))
    rows = measures.with_columns(*times, participant=participants)
    return TimestampedRows(rows, has_date & participants.is_not_null(), warnings)


def _find_rows_in_use(
    measures: pl.DataFrame, metadata: pl.DataFrame, context: TableContext
) -> pl.Series:
    """Return which rows have a value or an error, and count the others as dropped.

    A footer such as "Exported on Monday" has no value, and must not be reported as a bad date.
    """
    # The test of the row number is always false. It keeps the length without value columns.
    has_value = pl.any_horizontal(
        pl.col(InternalColumn.ROW) < 0, pl.exclude(*SOURCE_LOCATION_COLUMNS).is_not_null()
    )
    is_in_use = measures.select(has_value).to_series()
    is_in_use |= context.error_policy.get_error_mask(measures)

    is_selected = metadata[InternalColumn.IS_SELECTED]
    # Missing codes were already counted when they were blanked.
    was_empty = ~is_in_use & is_selected & ~metadata[InternalColumn.HAS_MISSING_CODE]
    filtered_count = int((~is_in_use & ~is_selected).sum())
    context.cleaning_log.record("rows dropped by `where` or `unless`", filtered_count)
    context.cleaning_log.record("rows without a value in use dropped", int(was_empty.sum()))
    return is_in_use


def _parse_row_times(metadata: pl.DataFrame, context: TableContext) -> pl.DataFrame:
    """Return the `date`, `time` and `instant` at which each row's values became known.

    In a table with `end`, the result also has the internal columns SENSED_DATE and
    COVERS_WHOLE_DAY.
    """
    table = context.table_spec
    study = context.study_spec

    def parse_column(column: str) -> pl.DataFrame:
        return parse_local_times(
            metadata,
            column,
            table,
            study.timezone,
            study.day_starts,
            error_policy=context.error_policy,
        )

    starts = parse_column(table.time)
    if not table.end:
        return starts.drop("is_day_boundary")
    is_stamped_by_end = table.end == table.time
    ends = starts if is_stamped_by_end else parse_column(table.end)

    durations = ends["instant"] - starts["instant"]
    has_end_time = ends["time"].is_not_null()
    ends_too_early = (ends["date"] < starts["date"]) | ((durations < timedelta(0)) & has_end_time)
    has_end = is_plausible_date(ends["date"]).fill_null(False) & ~ends_too_early.fill_null(False)
    context.cleaning_log.record(
        f"rows without a later {table.end}, dated by {table.time}",
        int((~has_end & starts["date"].is_not_null()).sum()),
    )
    times = pl.DataFrame([ends[name].zip_with(has_end, starts[name]) for name in starts.columns])

    covers_whole_day = (
        has_end
        & durations.is_between(*DEVICE_DAY_LENGTH_RANGE)
        & (has_end_time | ends["is_day_boundary"])
    ).fill_null(False)
    has_duration = has_end & ((durations > timedelta(0)).fill_null(True) | is_stamped_by_end)
    clock_time = pl.col("time")
    date = pl.col("date")
    ends_at_day_start = pl.col("is_day_boundary") & has_duration
    ends_at_late_bedtime = (
        covers_whole_day
        & (clock_time.dt.hour() < LATEST_BEDTIME_HOUR)
        & (clock_time.dt.date() == date)
    )
    sensed_date = (
        pl.when(ends_at_day_start | ends_at_late_bedtime)
        .then(date - timedelta(days=1))
        .otherwise(date)
    )
    return times.with_columns(
        sensed_date.alias(InternalColumn.SENSED_DATE),
        covers_whole_day.alias(InternalColumn.COVERS_WHOLE_DAY),
    ).drop("is_day_boundary")


def _report_unassignable_rows(
    measures: pl.DataFrame, participants: pl.Series, has_date: pl.Series, context: TableContext
) -> None:
    """Report dated rows without a participant, and alerting answers that would be dropped."""
    table = context.table_spec
    error_policy = context.error_policy
    lacks_participant = has_date & participants.is_null()
    id_column = table.participant or "id"
    error_policy.report_invalid_cells(
        measures.select(*SOURCE_LOCATION_COLUMNS, participants.alias(id_column)),
        lacks_participant,
        id_column,
        "leaves this row without a participant. Fill in the id, or delete the row.",
    )
    alert_columns = set(context.study_spec.alert_columns)
    for column in sorted(alert_columns & set(get_data_columns(measures))):
        is_alerting = find_alerting_values(measures[column], column, context.study_spec)
        problem = f"raises an alert, but its row has no real date. Fill in {table.time!r}."
        error_policy.report_invalid_cells(measures, is_alerting & ~has_date, column, problem)
        problem = "raises an alert, but its row has no id."
        error_policy.report_invalid_cells(
            measures, is_alerting & lacks_participant, column, problem
        )


def _describe_placeholders(rows: pl.DataFrame, table: TableSpec) -> DataQualityWarning:
    location = format_source_location(rows[InternalColumn.FILE][0], rows[InternalColumn.ROW][0])
    first_year, last_year = PLAUSIBLE_YEARS
    cell = convert_to_text(rows[table.time])[0]
    other_rows = f", and so have {rows.height - 1:,} more rows" if rows.height > 1 else ""
    return DataQualityWarning(
        "Placeholder dates",
        f"{location} has a date outside {first_year} to {last_year} ({cell} in {table.time!r})"
        f"{other_rows}. Such rows are not used. If they hold real values, correct their dates, or "
        "name another column as the table's `time`.",
    )
