"""Decide which of a table's columns the study uses, and check that they can be used."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from mindcast.io.column_roles import ColumnRole, assign_column_roles, get_role_patterns
from mindcast.io.context import TableContext
from mindcast.io.fault_table import get_alert_input_columns, get_alert_inputs
from mindcast.io.formats.workbook import find_spreadsheet_errors
from mindcast.io.frames import get_data_columns
from mindcast.io.internal_columns import SOURCE_LOCATION_COLUMNS, InternalColumn
from mindcast.io.reshaping import get_key_columns, get_measure_columns, validate_unique_columns
from mindcast.sensing.rhythms import get_rhythm_feature_names
from mindcast.sensing.sleep import NAP_COLUMN, NIGHT_COLUMNS
from mindcast.study.names import is_pattern, match_columns, validate_column_patterns
from mindcast.study.spec import StudySpec
from mindcast.study.table_spec import PER_COLUMN_KEYS, TableSpec
from mindcast.utils.errors import InputError


@dataclass(frozen=True)
class TableColumns:
    """The columns of one table, under the study's names."""

    file_names: dict[str, str]  # the file's name for each column that could be used
    used: list[str]  # those of them that the study file asks for
    derived: list[str]  # computed from sleep episodes or rhythms
    by_role: dict[ColumnRole, list[str]]

    @property
    def available(self) -> list[str]:
        """Every column that the study file could name."""
        return [*self.file_names, *self.derived]


def get_column_spellings(table: TableSpec, spec: StudySpec) -> list[str]:
    """Return the exact column names in the study file, whose spelling replaces the files' own."""
    wear_column = table.wear.column if table.wear else None
    names = [*_get_requested_patterns(table, spec), *table.columns.values(), wear_column]
    return [name for name in names if name and not is_pattern(name)]


def resolve_table_columns(
    rows: pl.DataFrame, files_by_absent_column: Mapping[str, list[str]], context: TableContext
) -> TableColumns:
    """Match the study file's names to the columns of a reshaped table, and report mismatches."""
    table = context.table_spec
    label = context.label
    if table.wear and table.wear.column:
        location = f"{label}, under `wear`"
        validate_column_patterns([table.wear.column], get_data_columns(rows), location)
    if table.sleep_start:
        derived = [*NIGHT_COLUMNS, NAP_COLUMN]
    else:
        derived = get_rhythm_feature_names(table.rhythms)
    file_names = _find_present_measures(rows, derived, context)
    validate_column_patterns(table.rhythms, file_names, f"{label}, under `rhythms`")

    available = [*file_names, *derived]
    for key in PER_COLUMN_KEYS:
        for pattern in set(getattr(table, key)) - {"*"}:
            with context.error_policy.catch_file_error(label, pattern):
                validate_column_patterns([pattern], available, f"{label}, under `{key}`")
    by_role = assign_column_roles(context.study_spec, available, label)
    non_sensors = {
        *by_role[ColumnRole.SELF_REPORT],
        *by_role[ColumnRole.DIARY],
        *by_role[ColumnRole.RATING],
    }
    if misused := set(table.rhythms) & non_sensors:
        raise InputError(f"{label}: {min(misused)!r} is no sensor. Take it out of `rhythms`.")

    used = match_columns(_get_requested_patterns(table, context.study_spec), file_names)
    with context.error_policy.catch_file_error(label):
        used_file_names = [file_names[column] for column in used]
        validate_unique_columns(rows, [*get_key_columns(table), *used_file_names], label)
    for column in used:
        _report_absent_column(column, files_by_absent_column.get(file_names[column], []), context)
    _report_spreadsheet_errors(rows, file_names, context)
    return TableColumns(file_names, used, derived, by_role)


def _get_requested_patterns(table: TableSpec, spec: StudySpec) -> list[str]:
    condition_patterns = [pattern for rule in spec.not_recorded for pattern in rule.when]
    role_patterns = [
        pattern for patterns in get_role_patterns(spec).values() for pattern in patterns
    ]
    return [*condition_patterns, *role_patterns, *table.rhythms]


def _find_present_measures(
    rows: pl.DataFrame, derived: list[str], context: TableContext
) -> dict[str, str]:
    """Return the measures that the table has, and report those under `columns` that it lacks."""
    data_columns = dict.fromkeys(get_data_columns(rows))
    file_names = {}
    for study_name, file_name in get_measure_columns(rows, context.table_spec).items():
        if study_name in derived:
            continue
        if file_name in data_columns:
            file_names[study_name] = file_name
        else:
            with context.error_policy.catch_file_error(context.label, study_name):
                validate_column_patterns([file_name], data_columns, context.label)
    return file_names


def _report_absent_column(column: str, files: list[str], context: TableContext) -> None:
    """Count the `files` that lack `column`. That is an error if an alert rule monitors it."""
    if column in get_alert_inputs(context.study_spec):
        for file in files:
            error = InputError(
                f"{file} has no column {column!r}, so its alerts would be missed. Spell it as "
                "the table's other files do, or add it empty if it was not asked."
            )
            context.error_policy.report_file_error(file, error, column)
    context.cleaning_log.record(f"files without {column}", len(files))


def _report_spreadsheet_errors(
    rows: pl.DataFrame, file_names: Mapping[str, str], context: TableContext
) -> None:
    """Report a workbook's error cells that may hide an alert. Elsewhere they are missing values."""
    for column in dict.fromkeys(get_alert_input_columns(context.study_spec)):
        if column not in file_names:
            continue
        has_error = find_spreadsheet_errors(rows, file_names[column])
        cells = rows.select(
            *SOURCE_LOCATION_COLUMNS, InternalColumn.PARTICIPANT, pl.lit("#ERROR").alias(column)
        )
        problem = "is a spreadsheet error, which may hide an alert. Correct it."
        context.error_policy.report_invalid_cells(cells, has_error, column, problem)
