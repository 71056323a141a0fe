"""Compute questionnaire sums and item means from the item columns of a table."""

import polars as pl

from mindcast.io.context import TableContext
from mindcast.io.frames import get_data_columns
from mindcast.study.names import match_columns, validate_column_patterns
from mindcast.study.spec import StudySpec
from mindcast.study.table_spec import TableSpec
from mindcast.utils.errors import InputError


def find_scores_of_unknown_coding(
    rows: pl.DataFrame, table: TableSpec, spec: StudySpec
) -> dict[str, tuple[str, ...]]:
    """Return the items of each questionnaire whose answers may be coded from 0 or from 1.

    The coding is known if the study file states it, or if the unconverted `rows` hold the
    answers as words.
    """
    items_by_score = {}
    for name, target in spec.targets.items():
        score = target.composite_score
        if not (score and target.items) or target.coded_from is not None or score.coded_from:
            continue
        if not set(target.items) <= set(rows.columns):
            continue
        item_texts = (rows[item].cast(pl.String).str.to_lowercase() for item in target.items)
        has_words = any(texts.is_in(list(score.response_codes)).any() for texts in item_texts)
        is_stated = match_columns([*table.words, *table.recode], target.items)
        if not (has_words or is_stated):
            items_by_score[target.get_column(name)] = target.items
    return items_by_score


def validate_item_coding(items: pl.DataFrame, score_name: str, context: TableContext) -> None:
    """Report a questionnaire that is assumed to be coded from 0, but in which no answer is 0."""
    answers = pl.concat(items.get_columns()).drop_nulls()
    if answers.is_empty() or (answers == 0).any():
        return
    score = context.study_spec.composite_scores[score_name]
    response_count = len(score.response_codes)
    error = InputError(
        f"{context.label}: no item of {score_name} holds a 0, so its answers may be coded 0 to "
        f"{response_count - 1} or 1 to {response_count}. Give its target `coded_from = 0` or "
        "`coded_from = 1`."
    )
    context.error_policy.report_file_error(context.label, error, score.self_harm_item or score_name)


def add_composite_scores(rows: pl.DataFrame, context: TableContext) -> pl.DataFrame:
    """Add a column for each score that has any of its items in this table."""
    for name, score in context.study_spec.composite_scores.items():
        if not set(score.items) & set(rows.columns):
            continue
        with context.error_policy.catch_file_error(context.label, name):
            location = f"{context.label}, for the items of {name}"
            validate_column_patterns(score.items, get_data_columns(rows), location)
            rows = rows.with_columns(score.build_expression().alias(name))

            answered_counts = rows.select(pl.sum_horizontal(pl.col(score.items).is_not_null()))
            is_incomplete = answered_counts.to_series().is_between(1, len(score.items) - 1)
            is_scored = rows[name].is_not_null()
            context.cleaning_log.record(
                f"{name} scores prorated for unanswered items",
                int((is_incomplete & is_scored).sum()),
            )
            context.cleaning_log.record(
                f"{name} left unscored for too few items", int((is_incomplete & ~is_scored).sum())
            )
    return rows
