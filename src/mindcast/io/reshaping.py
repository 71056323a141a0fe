"""Bring a table into wide form, with one row for each timestamp and one column for each measure."""

import re
from collections.abc import Sequence

import polars as pl

from mindcast.io.diagnostics import ErrorCollector
from mindcast.io.frames import convert_to_text, get_data_columns
from mindcast.io.internal_columns import (
    DUPLICATE_INFIX,
    SOURCE_LOCATION_COLUMNS,
    InternalColumn,
    select_present_columns,
)
from mindcast.io.numbers import BOOLEAN_WORDS, normalize_cells, normalize_text
from mindcast.io.timestamps import SPREADSHEET_EMPTY_DATE_PATTERN, parse_timestamps
from mindcast.io.timezones import compute_utc_offsets, get_row_timezones
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import validate_table_size
from mindcast.study.names import match_columns, normalize_column_name
from mindcast.study.table_spec import CellValue, TableSpec
from mindcast.utils.errors import InputError

RESERVED_COLUMN_NAMES = ("participant", "date", "time", "instant")


def get_key_columns(table: TableSpec) -> list[str]:
    """Return the columns that date, label or select a row, as opposed to those that measure."""
    columns = (
        *table.time_columns,
        *_get_secondary_time_columns(table),
        table.variable,
        table.value,
        table.time_of_day,
    )
    return [*filter(None, columns), *table.where, *table.unless]


def get_clock_columns(rows: pl.DataFrame) -> list[str]:
    """Return the internal columns of `rows` that say how its timestamps are to be read."""
    return select_present_columns(
        rows, InternalColumn.TIMEZONE, InternalColumn.FILE_TIMEZONE, InternalColumn.IS_SECOND_PASS
    )


def reshape_table(
    rows: pl.DataFrame,
    table: TableSpec,
    spellings: Sequence[str],
    cleaning_log: CleaningLog,
    timezone: str | None = None,
) -> pl.DataFrame:
    """Join the timestamp's columns, drop duplicate rows, and pivot a table in long form.

    Rows that fail `where` or `unless` are kept, with false in `InternalColumn.IS_SELECTED`,
    because they may still raise an alert. `spellings` are the study file's column names, which
    replace a long table's variable names that differ from them only by case or spacing.
    """
    rows = _join_time_columns(rows, table)
    rows = _drop_duplicate_rows(rows, table, timezone, cleaning_log)
    conditions = [
        *(_match_cells(rows[column], values) for column, values in table.where.items()),
        *(~_match_cells(rows[column], values) for column, values in table.unless.items()),
    ]
    rows = rows.with_columns(pl.all_horizontal(True, *conditions).alias(InternalColumn.IS_SELECTED))
    if table.variable and table.value:
        rows = _pivot_long_table(rows, table, table.variable, table.value, spellings, cleaning_log)
    return rows


def get_measure_columns(rows: pl.DataFrame, table: TableSpec) -> dict[str, str]:
    """Map the study's name to the file's name, for each column that may be a sensor or answer."""
    key_columns = {table.participant, table.time, *get_key_columns(table)}
    key_columns -= {*table.where, *table.unless}  # a filter's column may also be a measure
    file_names = table.columns or {
        column: column for column in get_data_columns(rows) if column not in key_columns
    }
    return {
        study_name: file_name
        for study_name, file_name in file_names.items()
        if study_name not in RESERVED_COLUMN_NAMES
    }


def validate_unique_columns(rows: pl.DataFrame, used_columns: list[str], label: str) -> None:
    """Raise `InputError` if the header has one of `used_columns` more than once."""
    repeated_names = [
        column.partition(DUPLICATE_INFIX)[0] for column in rows.columns if DUPLICATE_INFIX in column
    ]
    if ambiguous := match_columns(repeated_names, used_columns):
        raise InputError(f"{label} has two columns named {ambiguous[0]!r}. Rename one of them.")


def find_repeated_times(rows: pl.DataFrame, participant_column: str, time_column: str) -> pl.Series:
    """Return which rows share their participant and time with another row."""
    participant = pl.col(participant_column)
    time = pl.col(time_column)
    # Rows that are grouped by participant and strictly ordered by time need no hashing.
    starts_participant = participant.ne_missing(participant.shift())
    is_increasing = (starts_participant | (time > time.shift()).fill_null(False)).all()
    is_grouped = participant.filter(starts_participant).is_unique().all()
    if rows.select(is_increasing & is_grouped).item():
        return pl.repeat(False, rows.height, eager=True)
    return rows.select(participant_column, time_column).is_duplicated()


def _get_secondary_time_columns(table: TableSpec) -> list[str]:
    return list(filter(None, (table.end, table.sleep_start, table.zone, table.synced)))


def _join_time_columns(rows: pl.DataFrame, table: TableSpec) -> pl.DataFrame:
    """Put each row's whole timestamp into one column, which is named `table.time`."""
    if table.time not in rows.columns:  # a template, such as "{year}-{month}-{day}"
        parts = (convert_to_text(rows[column]).str.zfill(2) for column in table.time_columns)
        timestamp = pl.format(re.sub(r"\{.+?\}", "{}", table.time), *map(pl.lit, parts))
        rows = rows.with_columns(timestamp.alias(table.time))
    if table.time_of_day:
        dates = convert_to_text(rows[table.time]).str.replace(r"[T ]00:00:00(\.0+)?$", "")
        clock_times = convert_to_text(rows[table.time_of_day])
        clock_times = clock_times.str.replace(SPREADSHEET_EMPTY_DATE_PATTERN, "")
        rows = rows.with_columns((dates + (" " + clock_times).fill_null("")).alias(table.time))
    return rows


def _drop_duplicate_rows(
    rows: pl.DataFrame, table: TableSpec, timezone: str | None, cleaning_log: CleaningLog
) -> pl.DataFrame:
    # Comparing whole rows is slow, so only rows that share a participant and time are compared.
    shares_time = find_repeated_times(rows, InternalColumn.PARTICIPANT, table.time)
    shares_time &= rows[table.time].is_not_null()
    if not shares_time.any():
        return rows
    indices = shares_time.arg_true()

    if table.daily or table.rhythms:
        is_second_pass = _find_second_pass_rows(rows.filter(shares_time), table, timezone)
        if is_second_pass.any():
            flags = shares_time.clone().scatter(indices, is_second_pass)
            rows = rows.with_columns(flags.alias(InternalColumn.IS_SECOND_PASS))
            cleaning_log.record(
                "rows of the hour that repeats when summer time ends, kept",
                int(is_second_pass.sum()),
            )

    is_first_copy = pl.struct(pl.exclude(SOURCE_LOCATION_COLUMNS)).is_first_distinct()
    first_copies = rows.filter(shares_time).select(is_first_copy).to_series()
    is_kept = (~shares_time).scatter(indices, first_copies)
    cleaning_log.record("exact duplicate rows counted once", int((~is_kept).sum()))
    return rows if is_kept.all() else rows.filter(is_kept)


def _find_second_pass_rows(rows: pl.DataFrame, table: TableSpec, timezone: str | None) -> pl.Series:
    """Return which rows are from the second occurrence of a clock time that occurs twice.

    These are the later half of a file's rows at that time. They are not duplicates, even if they
    equal the earlier half.
    """
    # Errors are discarded here, and are reported when the timestamps are parsed for use.
    parsed = parse_timestamps(rows, table.time, table.date_order, error_policy=ErrorCollector())
    wall_times = parsed["wall"]
    table_zone = table.clock if table.clock != "local" else None
    zones = table_zone or get_row_timezones(rows, timezone)
    first_offsets = compute_utc_offsets(wall_times, zones, "earliest")
    occurs_twice = first_offsets != compute_utc_offsets(wall_times, zones, "latest")

    group_columns = [
        InternalColumn.FILE,
        InternalColumn.PARTICIPANT,
        table.time,
        *filter(None, [table.variable, table.synced]),
    ]
    if InternalColumn.TIMEZONE in rows.columns:
        zone_count = pl.col(InternalColumn.TIMEZONE).n_unique().over(group_columns)
        occurs_twice |= rows.select(zone_count > 1).to_series()
    in_later_half = (2 * pl.int_range(pl.len()) >= pl.len()).over(group_columns)
    is_later = rows.select(in_later_half).to_series()
    is_naive_clock_time = parsed["timed"] & parsed["offset"].is_null()
    return (is_later & occurs_twice & is_naive_clock_time).fill_null(False)


def _match_cells(cells: pl.Series, expected: CellValue | tuple[CellValue, ...]) -> pl.Series:
    """Return which cells equal an expected value, such that 1, 1.0, true and "Yes" are equal."""

    def normalize_value(value: object) -> str:
        text = normalize_text(str(value))
        return str(BOOLEAN_WORDS.get(text, text)).removesuffix(".0")

    expected_values = expected if isinstance(expected, tuple) else (expected,)
    allowed = set(map(normalize_value, expected_values))
    texts = normalize_cells(cells).fill_null("")
    return texts.is_in([text for text in texts.unique() if normalize_value(text) in allowed])


def _pivot_long_table(
    rows: pl.DataFrame,
    table: TableSpec,
    variable_column: str,
    value_column: str,
    spellings: Sequence[str],
    cleaning_log: CleaningLog,
) -> pl.DataFrame:
    """Give each variable a column. A wide row has the source location of its first long row."""
    index_columns = [
        InternalColumn.PARTICIPANT,
        table.time,
        InternalColumn.IS_SELECTED,
        *_get_secondary_time_columns(table),
        *get_clock_columns(rows),
    ]
    index_columns = list(dict.fromkeys(index_columns))
    variables = convert_to_text(rows[variable_column])
    variable_names = variables.drop_nulls().unique().sort().to_list()
    preferred = {normalize_column_name(name): name for name in [*variable_names, *spellings]}
    column_by_variable = {
        name: preferred[normalize_column_name(name)]
        for name in variable_names
        if name not in index_columns
    }

    # The scratch columns have the internal prefix, so no variable can have the same name.
    long_rows = rows.select(
        *index_columns,
        *SOURCE_LOCATION_COLUMNS,
        __variable=variables.replace_strict(column_by_variable, default=None),
        __value=value_column,
    ).drop_nulls("__variable")
    unnamed_count = rows.height - long_rows.height
    cleaning_log.record(f"rows without a {variable_column!r} dropped", unnamed_count)

    # A variable that is repeated at one timestamp gets a row for each of its values.
    long_rows = long_rows.sort("__value").with_columns(
        __repeat=pl.int_range(pl.len()).over(*index_columns, "__variable")
    )
    index_columns.append("__repeat")
    locations = long_rows.group_by(index_columns).agg(
        pl.col(SOURCE_LOCATION_COLUMNS).sort_by(InternalColumn.ROW).first()
    )
    validate_table_size(locations.height, len(column_by_variable), table.path or "The table")
    wide_rows = long_rows.pivot("__variable", index=index_columns, values="__value")
    return wide_rows.join(locations, on=index_columns, nulls_equal=True).sort(InternalColumn.ROW)
