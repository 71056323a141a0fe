"""Read one of a study's tables into daily sensor values and raw answers."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from mindcast.io.alert_inputs import (
    RawRows,
    build_alert_file_table,
    concatenate_alert_inputs,
    extract_alert_inputs,
)
from mindcast.io.checks.sensor_rows import check_sensor_rows
from mindcast.io.chunked import CompactFileReader, partition_by_participant
from mindcast.io.column_roles import ColumnRole
from mindcast.io.composite_scores import add_composite_scores
from mindcast.io.context import TableContext
from mindcast.io.daily_aggregation import build_daily_sensor_values, join_daily_frames
from mindcast.io.fault_table import get_alert_inputs
from mindcast.io.frames import get_data_columns
from mindcast.io.internal_columns import SOURCE_LOCATION_COLUMNS, InternalColumn
from mindcast.io.numbers import convert_to_numbers
from mindcast.io.participant_ids import ParticipantIdResolver
from mindcast.io.reshaping import get_clock_columns, get_key_columns, reshape_table
from mindcast.io.row_timestamps import assign_row_timestamps
from mindcast.io.sensor_rows import clean_sensor_rows, derive_rhythm_features
from mindcast.io.sources import read_source
from mindcast.io.table_columns import get_column_spellings, resolve_table_columns
from mindcast.io.timezones import parse_timezones
from mindcast.io.value_blanking import blank_not_recorded
from mindcast.io.values import convert_measures, find_rows_with_codable_cells
from mindcast.sensing.sleep import NAP_COLUMN
from mindcast.study.alert_inputs import AlertInputs
from mindcast.study.names import match_columns
from mindcast.study.study import DAY_KEYS, TIMESTAMP_SCHEMA, DataQualityWarning, TableSummary
from mindcast.study.table_spec import TableSpec

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReadContext:
    """What is needed to locate the files and identify the participants of every table."""

    base_directory: Path
    id_resolver: ParticipantIdResolver
    participant_timezones: Mapping[str, str]  # of those who have their own


@dataclass(frozen=True)
class LoadedTable:
    """The contents of one table, or of one chunk of its participants."""

    spec: TableSpec
    days: pl.DataFrame  # `participant`, `date` and the sensors
    answers: dict[str, pl.DataFrame]  # by item: `participant`, `date`, `time` and `value`
    diaries_and_ratings: dict[str, pl.DataFrame]  # by column, with the same columns as an item
    wake_times: pl.DataFrame
    overnight_columns: list[str]
    available_columns: list[str]  # every column that the study file could have named
    faulty_rows: pl.DataFrame  # the location, participant, times and monitored values of each
    alert_inputs: AlertInputs
    summary: TableSummary
    hashes: dict[str, str]


def read_table(context: TableContext, read_context: ReadContext) -> LoadedTable:
    """Read a table. One with `rhythms` is processed in chunks of participants, to save memory."""
    table = context.table_spec
    is_chunked = bool(table.rhythms and table.path and not table.variable)
    timestamp_columns = list(filter(None, (table.time, table.end)))
    rows, hashes, files_by_absent_column, format_log, has_header_by_file = read_source(
        table,
        read_context.base_directory,
        context.label,
        get_key_columns(table),
        get_column_spellings(table, context.study_spec),
        error_policy=context.error_policy,
        compact_reader=CompactFileReader(timestamp_columns) if is_chunked else None,
    )
    row_count = rows.height
    # A path is not logged, because it can contain a participant's id.
    logger.info("Read a table: rows=%d, files=%d", row_count, len(hashes))
    empty_file_count = len(hashes) - rows[InternalColumn.FILE].n_unique()
    context.cleaning_log.record("files without a row", empty_file_count)
    rows = read_context.id_resolver.resolve_rows(
        rows, table.ids, context.error_policy, context.cleaning_log
    )
    context.cleaning_log.merge(format_log)

    pending_chunks = partition_by_participant(rows) if is_chunked else [rows.lazy()]
    del rows  # no reference may remain, so that each column is freed once it is converted
    chunks = []
    while pending_chunks:
        chunks.append(
            _read_chunk(
                pending_chunks.pop(0).collect(), files_by_absent_column, context, read_context
            )
        )
        files_by_absent_column = {}  # they are reported once, with the first chunk
    loaded_table = _concatenate_chunks(chunks)
    summary = replace(loaded_table.summary, file_count=len(hashes), row_count=row_count)
    alert_files = build_alert_file_table(
        has_header_by_file, loaded_table.available_columns, context
    )
    alert_inputs = replace(loaded_table.alert_inputs, files=alert_files)
    return replace(loaded_table, summary=summary, hashes=hashes, alert_inputs=alert_inputs)


def _read_chunk(
    rows: pl.DataFrame,
    files_by_absent_column: Mapping[str, list[str]],
    context: TableContext,
    read_context: ReadContext,
) -> LoadedTable:
    """Process all rows of some participants. The caller fills in the hashes and file counts."""
    table = context.table_spec
    study = context.study_spec
    raw_rows = RawRows.from_rows(rows, context)
    rows = _add_timezones(rows, context, read_context.participant_timezones)
    spellings = get_column_spellings(table, study)
    rows = reshape_table(rows, table, spellings, context.cleaning_log, study.timezone)
    columns = resolve_table_columns(rows, files_by_absent_column, context)

    # From here on, `rows` has the measures under the study's names, which may be the same as the
    # file's names of the timestamp columns. Those are therefore kept apart, in `metadata`.
    metadata = _select_metadata(rows, table)
    wear_values = _convert_wear_values(rows, context)
    rows = rows.select(
        *SOURCE_LOCATION_COLUMNS,
        *(rows[columns.file_names[column]].alias(column) for column in columns.used),
    )
    has_missing_code = find_rows_with_codable_cells(rows, table)
    metadata = metadata.with_columns(has_missing_code.alias(InternalColumn.HAS_MISSING_CODE))
    rows = convert_measures(rows, metadata, columns.by_role[ColumnRole.DIARY], context)
    rows = add_composite_scores(rows, context)
    score_columns = [name for name in study.composite_scores if name in rows.columns]

    rows, is_usable, date_warnings = assign_row_timestamps(
        rows.with_columns(wear_values), metadata, context
    )
    monitored_columns = [column for column in get_alert_inputs(study) if column in rows.columns]
    faulty_rows = rows.select(*SOURCE_LOCATION_COLUMNS, *TIMESTAMP_SCHEMA, *monitored_columns)
    faulty_rows = faulty_rows.filter(context.error_policy.get_error_mask(rows))
    if not is_usable.all():
        rows = rows.filter(is_usable)
        metadata = metadata.filter(is_usable)

    # Rules about sensors are applied later, to the joined days, since they may span tables.
    sensors = columns.by_role[ColumnRole.SENSOR]
    non_sensors = [column for column in get_data_columns(rows) if column not in sensors]
    rows = blank_not_recorded(rows, non_sensors, study, context.cleaning_log)
    items = match_columns(
        [*study.answer_columns, *study.history],
        [*columns.by_role[ColumnRole.SELF_REPORT], *score_columns],
    )
    answers = _extract_entries(rows, items)
    alert_inputs = AlertInputs()
    if raw_rows:
        alert_inputs = extract_alert_inputs(rows, faulty_rows, raw_rows, context)
    diaries_and_ratings = _extract_entries(
        rows, columns.by_role[ColumnRole.DIARY] + columns.by_role[ColumnRole.RATING]
    )
    participants = tuple(rows["participant"].unique().sort())

    rhythm_features = [column for column in sensors if table.rhythms and column in columns.derived]
    aggregated_sensors = [column for column in sensors if column not in rhythm_features]
    overnight_columns = [
        column
        for column in match_columns(table.overnight, aggregated_sensors)
        if column != NAP_COLUMN  # naps are not known on waking
    ]
    days = rows.select(DAY_KEYS).clear()
    wake_times = pl.DataFrame(schema=TIMESTAMP_SCHEMA)
    sensor_warnings: list[DataQualityWarning] = []
    if sensors:
        rows = clean_sensor_rows(rows, metadata, sensors, overnight_columns, context)
    if aggregated_sensors:
        sensor_warnings += check_sensor_rows(rows, aggregated_sensors, table, context.label)
        days, wake_times = build_daily_sensor_values(
            rows, aggregated_sensors, overnight_columns, context
        )
    if rhythm_features:
        rhythm_days = derive_rhythm_features(rows, metadata, context)
        days = join_daily_frames([days, rhythm_days.select(*DAY_KEYS, *rhythm_features)])

    summary = TableSummary(
        source=context.label,
        file_count=0,
        row_count=0,
        columns=(*items, *diaries_and_ratings, *sensors),
        participants=participants,
        warnings=(*date_warnings, *sensor_warnings),
    )
    return LoadedTable(
        spec=table,
        days=days,
        answers=answers,
        diaries_and_ratings=diaries_and_ratings,
        wake_times=wake_times,
        overnight_columns=overnight_columns,
        available_columns=[*columns.available, *score_columns],
        faulty_rows=faulty_rows,
        alert_inputs=alert_inputs,
        summary=summary,
        hashes={},
    )


def _add_timezones(
    rows: pl.DataFrame, context: TableContext, participant_timezones: Mapping[str, str]
) -> pl.DataFrame:
    """Add `InternalColumn.TIMEZONE` from the table's `zone`, or else from the participant's."""
    zones: list[pl.Series | pl.Expr] = []
    if zone_column := context.table_spec.zone:
        zones.append(parse_timezones(rows, zone_column, context.error_policy))
    if participant_timezones:
        participant = pl.col(InternalColumn.PARTICIPANT)
        zones.append(participant.replace_strict(dict(participant_timezones), default=None))
    if not zones:
        return rows
    return rows.with_columns(pl.coalesce(zones).cast(pl.Categorical).alias(InternalColumn.TIMEZONE))


def _select_metadata(rows: pl.DataFrame, table: TableSpec) -> pl.DataFrame:
    """Select the columns that say whose each row is, when it is from, and where it was read."""
    timestamp_columns = filter(None, (table.time, table.end, table.sleep_start, table.synced))
    return rows.select(
        *SOURCE_LOCATION_COLUMNS,
        InternalColumn.PARTICIPANT,
        InternalColumn.IS_SELECTED,
        *dict.fromkeys(timestamp_columns),
        *get_clock_columns(rows),
    )


def _convert_wear_values(rows: pl.DataFrame, context: TableContext) -> list[pl.Series]:
    """Return the table's wear column as `InternalColumn.WEAR`, or nothing if it has none."""
    table = context.table_spec
    if not (table.wear and table.wear.column):
        return []
    decimal_mark = table.decimal or "."
    values = convert_to_numbers(rows, table.wear.column, decimal_mark, {}, context.error_policy)
    return [values.alias(InternalColumn.WEAR)]


def _extract_entries(rows: pl.DataFrame, columns: list[str]) -> dict[str, pl.DataFrame]:
    """Return each column's non-null values, with their participant, date and time."""
    return {
        column: rows.select(*TIMESTAMP_SCHEMA, value=column).drop_nulls("value")
        for column in columns
    }


def _concatenate_chunks(chunks: list[LoadedTable]) -> LoadedTable:
    first = chunks[0]
    if len(chunks) == 1:
        return first
    participants = sorted(
        participant for chunk in chunks for participant in chunk.summary.participants
    )
    # One warning of each kind is kept, from the earliest chunk that has it.
    warnings_by_kind = {
        warning.kind: warning for chunk in reversed(chunks) for warning in chunk.summary.warnings
    }
    return replace(
        first,
        days=pl.concat(chunk.days for chunk in chunks),
        answers={
            item: pl.concat(chunk.answers[item] for chunk in chunks) for item in first.answers
        },
        diaries_and_ratings={
            column: pl.concat(chunk.diaries_and_ratings[column] for chunk in chunks)
            for column in first.diaries_and_ratings
        },
        wake_times=pl.concat(chunk.wake_times for chunk in chunks),
        faulty_rows=pl.concat(chunk.faulty_rows for chunk in chunks),
        alert_inputs=concatenate_alert_inputs([chunk.alert_inputs for chunk in chunks]),
        summary=replace(
            first.summary,
            participants=tuple(participants),
            warnings=tuple(warnings_by_kind.values()),
        ),
    )
