"""Convert a table's measures to numbers, blank their missing codes, and check their scales."""

from collections.abc import Collection
from functools import reduce
from operator import or_
from typing import NamedTuple

import polars as pl

from mindcast.io.composite_scores import find_scores_of_unknown_coding, validate_item_coding
from mindcast.io.context import TableContext
from mindcast.io.frames import convert_to_text, get_data_columns
from mindcast.io.internal_columns import INTERNAL_NAME_PATTERN, InternalColumn
from mindcast.io.numbers import (
    MISSING_MARKERS,
    convert_to_numbers,
    infer_decimal_mark,
    normalize_cells,
    normalize_text,
    parse_numbers,
)
from mindcast.io.timestamps import (
    SPREADSHEET_EMPTY_DATE_PATTERN,
    parse_clock_hours,
    parse_local_times,
)
from mindcast.io.value_blanking import find_alerting_values
from mindcast.study.names import get_column_setting, match_columns
from mindcast.study.spec import StudySpec
from mindcast.study.table_spec import TableSpec

COMMON_MISSING_CODES = (-99.0, -999.0, -9999.0)
# A column with values in this range is really negative, so its -99 may be real too.
GENUINELY_NEGATIVE_RANGE = (-98.5, -24)
EVENING_START_HOUR = 18  # clock times from this hour on count back from midnight: 23:30 is -0.5
MAX_PLAIN_HOURS = 48  # a larger number in a column of hours is a serial date or a Unix time


class _ScaleCheck(NamedTuple):
    is_off_scale: pl.Series
    scale_description: str


def convert_measures(
    measures: pl.DataFrame,
    metadata: pl.DataFrame,
    diary_columns: Collection[str],
    context: TableContext,
) -> pl.DataFrame:
    """Convert the diary columns of `measures` to text, and all its other data columns to floats.

    `metadata` has the same rows, with their timestamps and internal columns. To avoid holding a
    large table twice, this may remove columns from `measures` in place.
    """
    table = context.table_spec
    numeric_columns = [
        column for column in get_data_columns(measures) if column not in diary_columns
    ]
    decimal_mark: str | None = table.decimal
    if decimal_mark is None:
        decimal_mark, measures = infer_decimal_mark(measures, numeric_columns, context.error_policy)

    timestamps = (metadata[column] for column in {table.time, table.end} if column)
    are_filled = (
        (convert_to_text(cells) if cells.dtype == pl.String else cells).is_not_null()
        for cells in timestamps
    )
    internal_columns = [
        *metadata.select(pl.col(INTERNAL_NAME_PATTERN)),
        pl.select(pl.any_horizontal(are_filled).alias(InternalColumn.HAS_TIMESTAMP)).to_series(),
    ]
    unknown_codings = find_scores_of_unknown_coding(measures, table, context.study_spec)
    converted = []
    for column in numeric_columns:
        rows = pl.DataFrame([*internal_columns, measures.drop_in_place(column)])
        converted.append(_convert_column(rows, column, decimal_mark, context))
        del rows  # releases the column's text
    diaries = [convert_to_text(measures[column]) for column in diary_columns]
    measures = measures.with_columns(*converted, *diaries)
    for score_name, items in unknown_codings.items():
        validate_item_coding(measures.select(items), score_name, context)
    return measures


def find_rows_with_codable_cells(measures: pl.DataFrame, table: TableSpec) -> pl.Series:
    """Return which rows have a filled cell in a column that has `missing` codes.

    If such a row has no value after conversion, its cells were missing codes.
    """
    codable_columns = measures.select(match_columns(table.missing, get_data_columns(measures)))
    are_filled = (
        cells.is_not_null()
        & (cells.dtype != pl.String or ~cells.str.to_lowercase().is_in(MISSING_MARKERS))
        for cells in codable_columns
    )
    return reduce(or_, are_filled, pl.repeat(False, measures.height, eager=True))


def find_undeclared_missing_code(values: pl.Series) -> float | None:
    """Return the lowest value, if it is a common missing code and far below all the others."""
    lowest = values.min()
    if not isinstance(lowest, float) or lowest not in COMMON_MISSING_CODES:
        return None
    return None if values.is_between(*GENUINELY_NEGATIVE_RANGE).any() else lowest


def _convert_column(
    rows: pl.DataFrame, column: str, decimal_mark: str, context: TableContext
) -> pl.Series:
    """Convert one column to floats on its declared scale, with null for missing or invalid."""
    table = context.table_spec
    declared_codes = get_column_setting(table.missing, column)
    code_texts = pl.Series([str(code) for code in declared_codes or ()], dtype=pl.String)
    code_numbers = parse_numbers(code_texts, ".") if declared_codes else pl.Series(dtype=pl.Float64)

    rows = _blank_missing_words(rows, column, code_texts.filter(code_numbers.is_null()), context)
    raw_values = _parse_column(rows, column, decimal_mark, context)
    raw_values = _blank_non_finite(rows, raw_values, column, context)
    values = _transform_values(raw_values, column, table)
    scale_checks = _check_scales(values, column, context.study_spec)

    if declared_codes:
        is_code = raw_values.is_in(code_numbers.drop_nulls().implode())
        values = _blank_missing_codes(rows, values, is_code, scale_checks, column, context)
    for is_off_scale, scale_description in scale_checks:
        # A row without a timestamp, such as a row of totals, is dropped later anyway.
        is_invalid = is_off_scale & values.is_not_null() & rows[InternalColumn.HAS_TIMESTAMP]
        problem = _describe_off_scale_value(column, scale_description, context.study_spec)
        values = _reject_values(rows, values, is_invalid, column, problem, context)

    # An empty list under `missing` declares that every value is real.
    if declared_codes != ():
        if declared_codes or scale_checks:
            raw_values = raw_values.set(values.is_null(), None)
        code = find_undeclared_missing_code(raw_values)
        if code and code not in (get_column_setting(table.recode, column) or {}):
            problem = (
                f"looks like a missing code. Give this table `missing = [{code:g}]`, or `missing = "
                f'{{ "{column}" = [] }}` if it is a real value.'
            )
            values = _reject_values(rows, values, raw_values == code, column, problem, context)
    return values.alias(column)


def _blank_missing_words(
    rows: pl.DataFrame, column: str, missing_words: pl.Series, context: TableContext
) -> pl.DataFrame:
    if missing_words.is_empty():
        return rows
    is_missing = normalize_cells(rows[column]).is_in(list(map(normalize_text, missing_words)))
    if not is_missing.any():
        return rows
    context.cleaning_log.record(f"missing codes in {column} blanked", int(is_missing.sum()))
    return rows.with_columns(pl.when(~is_missing).then(pl.col(column)))


def _parse_column(
    rows: pl.DataFrame, column: str, decimal_mark: str, context: TableContext
) -> pl.Series:
    """Parse a column as clock times, durations or numbers, according to the table's keys."""
    table = context.table_spec
    if match_columns(table.clock_times, [column]):
        hours = _parse_hours(rows, column, decimal_mark, context)
        return hours - 24 * (hours >= EVENING_START_HOUR).cast(pl.Float64)
    if match_columns(table.durations, [column]):
        return _parse_hours(rows, column, decimal_mark, context)
    scores = context.study_spec.composite_scores.values()
    standard_words = next((score.response_codes for score in scores if column in score.items), {})
    word_values = standard_words | (get_column_setting(table.words, column) or {})
    return convert_to_numbers(rows, column, decimal_mark, word_values, context.error_policy)


def _parse_hours(
    rows: pl.DataFrame, column: str, decimal_mark: str, context: TableContext
) -> pl.Series:
    """Parse cells such as 23:30, 23.5, or a full timestamp, as a number of hours."""
    texts = normalize_cells(rows[column]).str.replace(SPREADSHEET_EMPTY_DATE_PATTERN, "")
    clock_hours = pl.when(texts.str.contains(":")).then(parse_clock_hours(pl.lit(texts)))
    numbers = parse_numbers(texts, decimal_mark)
    plain_hours = numbers.set((numbers.abs() > MAX_PLAIN_HOURS).fill_null(False), None)
    hours = pl.select(clock_hours).to_series().fill_null(plain_hours)

    is_timestamp = hours.is_null() & ~texts.is_in(MISSING_MARKERS).fill_null(True)
    if not is_timestamp.any():
        return hours
    local_times = parse_local_times(
        rows.with_columns(pl.when(is_timestamp).then(pl.col(column))),
        column,
        context.table_spec,
        context.study_spec.timezone,
        error_policy=context.error_policy,
    )
    times = local_times["time"].fill_null(local_times["date"].cast(pl.Datetime("us")))
    return hours.fill_null(times.dt.hour() + times.dt.minute() / 60 + times.dt.second() / 3600)


def _blank_non_finite(
    rows: pl.DataFrame, values: pl.Series, column: str, context: TableContext
) -> pl.Series:
    if values.is_finite().all():
        return values
    is_infinite = values.is_infinite()
    may_hide_alert = is_infinite & find_alerting_values(values, column, context.study_spec)
    problem = "is no answer, and may hide an alert. Correct it."
    context.error_policy.report_invalid_cells(rows, may_hide_alert, column, problem)
    context.cleaning_log.record(f"infinite values in {column} blanked", int(is_infinite.sum()))
    return values.set(~values.is_finite().fill_null(True), None)


def _transform_values(values: pl.Series, column: str, table: TableSpec) -> pl.Series:
    """Apply the table's `recode`, `reverse` and `multiply`, in that order."""
    if new_values := get_column_setting(table.recode, column):
        values = values.replace(new_values)
    if scale_ends := get_column_setting(table.reverse, column):
        values = sum(scale_ends) - values
    if factor := get_column_setting(table.multiply, column):
        values = values * factor
    return values


def _blank_missing_codes(
    rows: pl.DataFrame,
    values: pl.Series,
    is_code: pl.Series,
    scale_checks: list[_ScaleCheck],
    column: str,
    context: TableContext,
) -> pl.Series:
    """Blank numeric missing codes, and report any that might be a valid, alerting answer."""
    if not is_code.any():
        return values
    if column not in context.table_spec.missing:  # the code was declared for a pattern
        may_hide_alert = is_code & find_alerting_values(values, column, context.study_spec)
        for scale_check in scale_checks:
            may_hide_alert &= ~scale_check.is_off_scale
        problem = (
            "would raise an alert, but is also a missing code for many columns. If it is no "
            f"answer, name this column in the table's `missing`: {{ {column} = [...] }}."
        )
        context.error_policy.report_invalid_cells(rows, may_hide_alert, column, problem)
    context.cleaning_log.record(f"missing codes in {column} blanked", int(is_code.sum()))
    return values.set(is_code.fill_null(False), None)


def _check_scales(values: pl.Series, column: str, spec: StudySpec) -> list[_ScaleCheck]:
    """Test the values against each scale that a target or questionnaire gives the column."""
    targets = [
        target for name, target in spec.dated_targets.items() if target.get_column(name) == column
    ]
    level_sets = [list(target.levels) for target in targets if target.levels]
    level_sets += [
        list(score.response_codes.values())
        for score in spec.composite_scores.values()
        if column in score.items and score.response_codes
    ]
    averaging_targets = [target for target in spec.targets.values() if column in target.mean_of]
    ranges = [target.range for target in targets + averaging_targets if target.range]

    checks = [
        _ScaleCheck(~values.is_in(levels), ", ".join(f"{level:g}" for level in levels))
        for levels in level_sets
    ]
    checks += [
        _ScaleCheck(~values.is_between(low, high), f"{low:g} to {high:g}") for low, high in ranges
    ]
    return checks


def _describe_off_scale_value(column: str, scale_description: str, spec: StudySpec) -> str:
    problem = (
        f"is off the scale, {scale_description}. Correct the value or the scale. If it stands for "
        "no answer, list it in this table's `missing`."
    )
    scores = spec.composite_scores.values()
    if any(score.questionnaire and column in score.items for score in scores):
        problem += " If the lowest answer has another number, give the target its `coded_from`."
    return problem


def _reject_values(
    rows: pl.DataFrame,
    values: pl.Series,
    is_invalid: pl.Series,
    column: str,
    problem: str,
    context: TableContext,
) -> pl.Series:
    """Report the invalid values and, if the error policy lets reading continue, blank them."""
    context.error_policy.report_invalid_cells(rows, is_invalid, column, problem)
    return values.set(is_invalid.fill_null(False), None) if is_invalid.any() else values
