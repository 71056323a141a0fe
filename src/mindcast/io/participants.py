"""Read the `[participants]` table: enrollment dates, groups, covariates and time zones."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.io.frames import convert_to_text, get_data_columns
from mindcast.io.internal_columns import SOURCE_LOCATION_COLUMNS, InternalColumn
from mindcast.io.numbers import (
    MISSING_MARKERS,
    convert_to_numbers,
    infer_decimal_mark,
    parse_numbers,
)
from mindcast.io.participant_ids import ParticipantIdResolver
from mindcast.io.sources import read_source
from mindcast.io.timestamps import is_plausible_date, parse_local_times
from mindcast.io.timezones import parse_timezones
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.spec import StudySpec
from mindcast.study.study import ENROLLMENT_SCHEMA
from mindcast.study.table_spec import ParticipantsSpec
from mindcast.utils.errors import InputError


class ParticipantData(NamedTuple):
    """What the `[participants]` table holds. The defaults are for a study without one."""

    enrollment: pl.DataFrame = pl.DataFrame(schema=ENROLLMENT_SCHEMA)
    attributes: pl.DataFrame = pl.DataFrame(schema={"participant": pl.String})
    timezones: Mapping[str, str] = frozendict()  # of the participants who have their own
    hashes: Mapping[str, str] = frozendict()


def read_participants(
    spec: StudySpec,
    base_directory: Path,
    id_resolver: ParticipantIdResolver,
    error_policy: ErrorPolicy,
    cleaning_log: CleaningLog,
) -> ParticipantData:
    """Read the study's `[participants]` table into one row for each participant."""
    table = spec.participants
    if table is None:
        return ParticipantData()
    if reserved_names := set(table.groups) & set(ENROLLMENT_SCHEMA):
        raise InputError(
            f"[participants]: a group cannot be named {reserved_names.pop()!r}. Rename it."
        )
    outcome_columns = [
        column
        for name, target in spec.targets.items()
        for column in target.get_participant_columns(name)
    ]
    attribute_columns = list(dict.fromkeys([*table.groups, *table.covariates, *outcome_columns]))
    required_columns = [
        *filter(None, [table.start, table.end, table.withdrawn, table.zone]),
        *attribute_columns,
    ]
    label = table.path or "participants"
    source = read_source(table, base_directory, label, required_columns, error_policy=error_policy)
    unowned_count = source.rows[InternalColumn.PARTICIPANT].null_count()
    cleaning_log.record("rows without a participant dropped", unowned_count)
    rows = source.rows.drop_nulls(InternalColumn.PARTICIPANT)
    rows = id_resolver.resolve_rows(rows, None, error_policy, cleaning_log)

    enrollment = _read_enrollment(rows, table, spec.timezone, error_policy, cleaning_log)
    excluded_columns = (*required_columns, table.participant, *ENROLLMENT_SCHEMA)
    other_columns = [column for column in get_data_columns(rows) if column not in excluded_columns]
    attributes = _read_attributes(
        rows, attribute_columns, outcome_columns, other_columns, error_policy
    )
    timezones = enrollment.select("participant", InternalColumn.TIMEZONE).drop_nulls()
    return ParticipantData(
        enrollment.select(*ENROLLMENT_SCHEMA, *table.groups),
        attributes,
        dict(timezones.rows()),
        source.hashes,
    )


def _read_enrollment(
    rows: pl.DataFrame,
    table: ParticipantsSpec,
    timezone: str | None,
    error_policy: ErrorPolicy,
    cleaning_log: CleaningLog,
) -> pl.DataFrame:
    """Return each participant's time zone, groups and enrollment dates."""
    zones: pl.Series | pl.Expr = pl.lit(None, pl.String)
    if table.zone:
        zones = parse_timezones(rows, table.zone, error_policy)
    rows = rows.with_columns(zones.alias(InternalColumn.TIMEZONE))

    date_columns = {"start": table.start, "end": table.end, "withdrawn": table.withdrawn}
    dates: dict[str, pl.Series | pl.Expr] = {}
    for key, column in date_columns.items():
        if column:
            times = parse_local_times(rows, column, table, timezone, error_policy=error_policy)
            dates[key] = _blank_placeholder_dates(times["date"], cleaning_log)
        else:
            dates[key] = pl.lit(None, pl.Date)

    parsed_rows = rows.select(
        *SOURCE_LOCATION_COLUMNS,
        InternalColumn.TIMEZONE,
        *(convert_to_text(rows[group]) for group in table.groups),
        participant=InternalColumn.PARTICIPANT,
        **dates,
    )
    file_column_names = {InternalColumn.TIMEZONE: table.zone, **date_columns}
    enrollment = _merge_participant_rows(parsed_rows, file_column_names, error_policy)
    merged_count = rows.height - enrollment.height
    cleaning_log.record("rows merged with another of the same participant", merged_count)

    invalid_ids = enrollment.filter(pl.col("end") < pl.col("start"))["participant"]
    error_policy.report_invalid_cells(
        rows.with_columns(participant=InternalColumn.PARTICIPANT),
        rows[InternalColumn.PARTICIPANT].is_in(invalid_ids.implode()),
        "participant",
        "ends before they start. Correct the dates.",
    )
    return enrollment


def _read_attributes(
    rows: pl.DataFrame,
    attribute_columns: list[str],
    outcome_columns: list[str],
    other_columns: list[str],
    error_policy: ErrorPolicy,
) -> pl.DataFrame:
    """Build `Study.participant_attributes`.

    An attribute is numeric if it is an outcome or holds only numbers. `other_columns`, which the
    study file does not name, are kept as text if they have one value for each participant.
    """
    cells = rows.select(
        *SOURCE_LOCATION_COLUMNS,
        *(convert_to_text(rows[column]) for column in attribute_columns + other_columns),
        participant=InternalColumn.PARTICIPANT,
    )
    cells = cells.drop(column for column in other_columns if _find_conflicts(cells, column).any())
    cells = cells.with_columns(
        pl.when(~pl.col(column).str.to_lowercase().is_in(MISSING_MARKERS)).then(column)
        for column in attribute_columns
    )
    numeric_columns = [
        column
        for column in attribute_columns
        if column in outcome_columns
        or parse_numbers(cells[column], ".").count() == cells[column].count()
    ]
    decimal_mark, cells = infer_decimal_mark(cells, numeric_columns, error_policy)
    cells = cells.with_columns(
        convert_to_numbers(cells, column, decimal_mark, {}, error_policy).alias(column)
        for column in numeric_columns
    )
    return _merge_participant_rows(cells, {}, error_policy)


def _merge_participant_rows(
    rows: pl.DataFrame, file_column_names: Mapping[str, str | None], error_policy: ErrorPolicy
) -> pl.DataFrame:
    """Merge each participant's rows into one, and report those that contradict each other.

    REDCap repeats a participant's id on rows that leave the participant's own fields empty.
    `file_column_names` gives the file's name for a column that was renamed.
    """
    key_columns = (*SOURCE_LOCATION_COLUMNS, "participant")
    columns = [column for column in rows.columns if column not in key_columns]
    for column in columns:
        name = file_column_names.get(column) or column
        problem = f"has rows that differ in {name!r}. Keep one row a person."
        has_conflict = _find_conflicts(rows, column)
        error_policy.report_invalid_cells(rows, has_conflict, "participant", problem)
    return rows.group_by("participant").agg(pl.col(columns).min()).sort("participant")


def _find_conflicts(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return which rows belong to a participant who has several values in `column`."""
    return rows.select(pl.col(column).drop_nulls().n_unique().over("participant") > 1).to_series()


def _blank_placeholder_dates(dates: pl.Series, cleaning_log: CleaningLog) -> pl.Series:
    """Blank dates such as a withdrawal in 1900, which must not remove its participant."""
    is_placeholder = ~is_plausible_date(dates).fill_null(True)
    cleaning_log.record("placeholder dates blanked", int(is_placeholder.sum()))
    return pl.select(pl.when(~is_placeholder).then(dates)).to_series()
