"""Replace values with null, except for the answers that raise an alert."""

from collections.abc import Collection

import polars as pl

from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import match_columns
from mindcast.study.spec import NotRecordedSpec, StudySpec


def find_alerting_values(values: pl.Series, column: str, spec: StudySpec) -> pl.Series:
    """Return which values of `column` raise an alert. No cleaning step may drop these."""
    is_alerting = pl.repeat(False, len(values), eager=True)
    for rule in spec.alert_rules:
        if rule.column == column:
            is_alerting |= rule.is_triggered(values).fill_null(False)
    return is_alerting


def blank_values(
    rows: pl.DataFrame, row_mask: pl.Series, columns: Collection[str], spec: StudySpec
) -> pl.DataFrame:
    """Set `columns` to null where `row_mask` is true, unless the value raises an alert."""
    if not row_mask.any():
        return rows
    return rows.with_columns(
        rows[column].set(row_mask & ~find_alerting_values(rows[column], column, spec), None)
        for column in columns
    )


def blank_not_recorded(
    rows: pl.DataFrame, columns: Collection[str], spec: StudySpec, cleaning_log: CleaningLog
) -> pl.DataFrame:
    """Apply the `[[not_recorded]]` rules whose conditions are all among `columns`."""
    rules = [
        rule
        for rule in spec.not_recorded
        if all(match_columns([pattern], columns) for pattern in rule.when)
    ]
    # All conditions are tested before any blanking, so that the order of the rules has no effect.
    row_masks = [_test_conditions(rows, columns, rule) for rule in rules]
    is_counted = pl.repeat(False, rows.height, eager=True)
    for rule, row_mask in zip(rules, row_masks, strict=True):
        rule_columns = set(match_columns([*rule.when, *rule.columns], columns))
        dependent_scores = {
            name for name, score in spec.composite_scores.items() if rule_columns & set(score.items)
        }
        rows = blank_values(rows, row_mask, rule_columns | dependent_scores, spec)
        condition = " and ".join(f"{name} is {value:g}" for name, value in rule.when.items())
        cleaning_log.record(
            f"rows blanked as zero-filled or not worn, where {condition}",
            int((row_mask & ~is_counted).sum()),
        )
        is_counted |= row_mask
    return rows


def _test_conditions(
    rows: pl.DataFrame, columns: Collection[str], rule: NotRecordedSpec
) -> pl.Series:
    conditions = [
        rows[column] == fill_value
        for pattern, fill_value in rule.when.items()
        for column in match_columns([pattern], columns)
    ]
    return pl.select(pl.all_horizontal(conditions).fill_null(False)).to_series()
