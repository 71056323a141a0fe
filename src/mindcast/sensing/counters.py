"""Convert a cumulative counter, such as a phone's step counter, to increments."""

import polars as pl

RESTART_FRACTION = 0.5  # a counter that falls below this fraction of itself restarted from 0
# A 0 is a failed reading if the next nonzero value, divided by the previous one, is in this range.
RESUMED_RATIO_RANGE = (1, 2)
MIN_NIGHTLY_RESET_FRACTION = 0.5  # of nights with a fall, for the counter to be a daily one


def compute_counter_increments(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return how much the counter in `column` rose by each reading.

    `rows` needs `participant` and `date`, and must be in time order within each participant. A
    counter that falls on most nights counts the day so far. Any other runs on across days, and its
    increment is null where the previous reading is absent or older than yesterday.
    """
    value = pl.col("value")
    previous_value = pl.col("previous_value")
    gap_days = pl.col("gap_days")
    has_restarted = value < previous_value * RESTART_FRACTION
    increment = pl.when(has_restarted).then(value).otherwise((value - previous_value).clip(0))

    valid_readings = _add_previous_readings(_blank_failed_readings(rows, column), column)
    nightly_fall_fraction = (value < previous_value).filter(gap_days > 0).mean()
    resets_nightly = valid_readings.select(
        nightly_fall_fraction > MIN_NIGHTLY_RESET_FRACTION
    ).item()
    if resets_nightly:
        # A day's first reading counts in full, and a 0 is a real value.
        daily_increment = pl.when(gap_days == 0).then(increment).otherwise(value)
        return (
            _add_previous_readings(rows, column).select(daily_increment.alias(column)).to_series()
        )
    return valid_readings.select(pl.when(gap_days <= 1).then(increment).alias(column)).to_series()


def _blank_failed_readings(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """Blank each 0 after which the counter resumes from where it was."""
    nonzero_value = pl.when(pl.col(column) != 0).then(column)
    ratio = (nonzero_value.backward_fill() / nonzero_value.forward_fill()).over("participant")
    is_failed = (pl.col(column) == 0) & ratio.is_between(*RESUMED_RATIO_RANGE).fill_null(False)
    return rows.with_columns(pl.when(~is_failed).then(column))


def _add_previous_readings(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """Return each `value`, the participant's `previous_value`, and the `gap_days` between them."""

    def get_previous(known: pl.Expr) -> pl.Expr:
        return known.forward_fill().shift().over("participant")

    value = pl.col(column)
    previous_date = get_previous(pl.when(value.is_not_null()).then("date"))
    return rows.select(
        value=value,
        previous_value=get_previous(value),
        gap_days=(pl.col("date") - previous_date).dt.total_days(),
    )
