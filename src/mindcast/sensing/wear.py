"""Find the days on which a device was not worn for long enough."""

import polars as pl

from mindcast.study.study import DAY_KEYS


def count_recorded_hours(rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Count the clock `hours` of each participant-day that have a reading in any of `columns`.

    A day without any timed reading has no row in the result.
    """
    has_reading = pl.any_horizontal(pl.col(columns).is_not_null()) & pl.col("time").is_not_null()
    readings = rows.select(*DAY_KEYS, has_reading=has_reading, hours=pl.col("time").dt.hour())
    # Dropping consecutive rows of the same hour first makes the grouping much faster.
    hour_keys = pl.col(*DAY_KEYS, "hours")
    starts_hour = pl.any_horizontal(hour_keys.ne_missing(hour_keys.shift()))
    hours = readings.filter("has_reading").filter(starts_hour)
    return hours.group_by(DAY_KEYS).agg(pl.col("hours").n_unique())


def find_days_with_few_hours(
    rows: pl.DataFrame, columns: list[str], min_hours: int
) -> pl.DataFrame:
    """Return the participant-days that have readings, but in fewer than `min_hours` clock hours."""
    return count_recorded_hours(rows, columns).filter(pl.col("hours") < min_hours).select(DAY_KEYS)


def find_days_outside_wear_limits(
    daily_totals: pl.DataFrame, column: str, minimum: float | None, maximum: float | None
) -> pl.DataFrame:
    """Return the participant-days whose total in `column` is known, and violates a limit."""
    is_too_low = pl.col(column) < pl.lit(minimum, pl.Float64)
    is_too_high = pl.col(column) > pl.lit(maximum, pl.Float64)
    return daily_totals.filter(is_too_low | is_too_high).select(DAY_KEYS)
