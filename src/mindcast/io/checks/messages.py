"""Phrases that the messages of several checks share."""

import polars as pl

from mindcast.study.study import DAY_KEYS, Study
from mindcast.utils.errors import format_truncated_list


def format_column_sources(study: Study, *columns: str) -> str:
    """Name the first tables that hold any of `columns`."""
    sources = [table.source for table in study.tables if set(columns) & set(table.columns)]
    return format_truncated_list(sources, 2)


def format_participant_days(days: pl.DataFrame, max_count: int) -> str:
    """List the first rows of `days`, as in "P01 on 2024-03-01"."""
    rows = days.select(DAY_KEYS).iter_rows()
    return format_truncated_list(
        [f"{participant} on {date}" for participant, date in rows], max_count
    )
