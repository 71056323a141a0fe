"""Remove the data that is dated on or after a participant's withdrawal."""

from dataclasses import replace

import polars as pl

from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.study import Study


def drop_withdrawn_data(study: Study, cleaning_log: CleaningLog) -> Study:
    """Drop that data from every table, and keep its alerting answers in `withdrawn_alerts`."""
    withdrawals = study.enrollment.drop_nulls("withdrawn")
    if withdrawals.is_empty():
        return study
    withdrawal_date = pl.col("participant").replace_strict(
        withdrawals["participant"], withdrawals["withdrawn"], default=None
    )
    is_withdrawn = (pl.col("date") >= withdrawal_date).fill_null(False)
    triggers = (
        (pl.col("item") == rule.column) & rule.is_triggered(pl.col("value"))
        for rule in study.alerts
    )

    def drop_and_count(rows: pl.DataFrame, row_name: str) -> pl.DataFrame:
        kept_rows = rows.filter(~is_withdrawn)
        dropped_count = rows.height - kept_rows.height
        cleaning_log.record(f"{row_name} dated from a withdrawal on dropped", dropped_count)
        return kept_rows

    return replace(
        study,
        days=drop_and_count(study.days, "days of sensing"),
        answers=drop_and_count(study.answers, "answers"),
        ratings=drop_and_count(study.ratings, "ratings"),
        diaries=drop_and_count(study.diaries, "diary entries"),
        wake_times=study.wake_times.filter(~is_withdrawn),
        withdrawn_alerts=study.answers.filter(is_withdrawn, pl.any_horizontal(False, *triggers)),
    )
