"""Standard rest-activity features for each day, from readings by the minute or hour.

M10, L5, interdaily stability and intradaily variability follow Witting et al. (1990), relative
amplitude follows Van Someren et al. (1999), and the sleep regularity index follows Phillips et al.
(2017). A day's features use nothing after that day.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import time
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from mindcast.study.study import DAY_SCHEMA
from mindcast.study.table_spec import RhythmKind
from mindcast.utils.arrays import compute_nan_mean

HOURS_PER_DAY = 24
MINUTES_PER_HOUR = 60
MINUTES_PER_DAY = HOURS_PER_DAY * MINUTES_PER_HOUR
MICROSECONDS_PER_MINUTE = 60_000_000

DAY_SEGMENTS = ("night", "morning", "afternoon", "evening")  # six hours each, from midnight
ACTIVITY_FEATURES = (*DAY_SEGMENTS, "wear_minutes", "m10", "l5", "ra", "is", "iv")
SLEEP_FEATURES = ("minutes", "sri")
MOST_ACTIVE_HOURS = 10  # the length of M10's period
LEAST_ACTIVE_HOURS = 5  # the length of L5's period

# The fraction that needs readings, of an hour, a day segment or a window.
MIN_COVERAGE = 0.5
# The same for a whole day, and for the periods of M10 and L5.
MIN_DAY_COVERAGE = 0.8
MIN_WINDOW_HOURS = 2 * HOURS_PER_DAY
# A standard deviation under this fraction of the mean is the rounding error of a constant series.
CONSTANT_SERIES_TOLERANCE = 1e-9
THREAD_COUNT = 2


def get_rhythm_feature_names(rhythms: Mapping[str, RhythmKind]) -> list[str]:
    """Return the names of the daily columns that a table's `rhythms` key produces.

    >>> get_rhythm_feature_names({"sleep": "asleep"})
    ['sleep_minutes', 'sleep_sri']
    """
    return [
        f"{column}_{feature}"
        for column, kind in rhythms.items()
        for feature in (SLEEP_FEATURES if kind == "asleep" else ACTIVITY_FEATURES)
    ]


def compute_rhythm_features(
    rows: pl.DataFrame, column: str, kind: RhythmKind, window_days: int, day_starts: time
) -> pl.DataFrame:
    """Compute one column's daily features, for each participant-day that has a reading.

    Parameters
    ----------
    rows
        The readings: `participant`, the local `time` at which each starts, and `column`.
    column
        The column of values.
    kind
        Whether the values are counts, levels or a sleep indicator.
    window_days
        The number of days, ending with each day, over which its regularity is measured.
    day_starts
        The clock time at which a study day starts.
    """
    feature_names = get_rhythm_feature_names({column: kind})
    day_start_minute = day_starts.hour * MINUTES_PER_HOUR + day_starts.minute

    def compute_for_participant(readings: pl.DataFrame) -> pl.DataFrame:
        minutes, values = _aggregate_by_minute(readings, kind, day_start_minute)
        days, minute_grid = _build_minute_grid(minutes, values, kind)
        with np.errstate(invalid="ignore", divide="ignore"):
            if kind == "asleep":
                features = _compute_sleep_features(days, minute_grid, window_days)
            else:
                features = _compute_activity_features(
                    days, minute_grid, window_days, kind, day_starts.hour
                )
        table = pl.DataFrame(dict(zip(feature_names, features, strict=True))).fill_nan(None)
        participants = readings["participant"][: len(days)]
        return table.select(participants, pl.Series("date", days).cast(pl.Date), *feature_names)

    readings = rows.select("participant", "time", value=column).drop_nulls()
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        tables = pool.map(compute_for_participant, _split_by_participant(readings))
    empty_table = pl.DataFrame(schema=DAY_SCHEMA | dict.fromkeys(feature_names, pl.Float64))
    return pl.concat([empty_table, *tables])


def _split_by_participant(readings: pl.DataFrame) -> list[pl.DataFrame]:
    runs = readings["participant"].rle().struct.unnest()
    # In nearly every file each participant's rows are contiguous, and slicing is far quicker.
    if runs["value"].is_unique().all():
        return [readings[start:stop] for start, stop in pairwise([0, *runs["len"].cum_sum()])]
    return readings.partition_by("participant")


def _aggregate_by_minute(
    readings: pl.DataFrame, kind: RhythmKind, day_start_minute: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted minutes that have a reading, and the sum or mean of each one's values.

    Minutes count from the start of the study day 1970-01-01.
    """
    epoch_minutes = readings["time"].dt.epoch("us").to_numpy() // MICROSECONDS_PER_MINUTE
    minutes = (epoch_minutes - day_start_minute).astype(np.int32)
    values = readings["value"].cast(pl.Float64).to_numpy()
    if (minutes[1:] > minutes[:-1]).all():
        return minutes, values
    minutes, minute_indices, counts = np.unique(minutes, return_inverse=True, return_counts=True)
    sums = np.bincount(minute_indices, values)
    return minutes, sums if kind == "count" else sums / counts


def _build_minute_grid(
    minutes: np.ndarray, values: np.ndarray, kind: RhythmKind
) -> tuple[np.ndarray, np.ndarray]:
    """Spread the readings over the minutes that they cover.

    A reading lasts until the next one, but no longer than its day's median gap between readings,
    and no longer than an hour. A count is divided equally among its minutes.

    Returns
    -------
    days : ndarray of shape (n_days,)
        The days that have readings, counted from 1970-01-01.
    minute_grid : ndarray of shape (n_days, 1440)
        The value in each minute, or NaN where no reading covers it.
    """
    first_day, last_day = minutes[[0, -1]] // MINUTES_PER_DAY
    day_boundaries = np.arange(first_day, last_day + 2, dtype=minutes.dtype) * MINUTES_PER_DAY
    boundary_indices = np.searchsorted(minutes, day_boundaries)
    recorded_offsets = np.flatnonzero(np.diff(boundary_indices))
    days = first_day + recorded_offsets
    first_indices = boundary_indices[recorded_offsets]  # of each day's first reading
    reading_counts = np.diff(boundary_indices)[recorded_offsets]
    last_indices = first_indices + reading_counts - 1

    # The grid has no rows for days without readings, so their minutes are subtracted.
    skipped_minutes = (days - np.arange(len(days))).astype(minutes.dtype) * MINUTES_PER_DAY
    grid_indices = minutes - np.repeat(skipped_minutes, reading_counts)
    gaps = np.diff(grid_indices, append=grid_indices[:1])
    gaps[last_indices] = MINUTES_PER_DAY - grid_indices[last_indices] % MINUTES_PER_DAY
    median_gaps = [
        np.sort(day_gaps)[(len(day_gaps) - 1) // 2]
        for day_gaps in np.split(gaps, first_indices[1:])
    ]
    max_durations = np.repeat(np.minimum(median_gaps, MINUTES_PER_HOUR), reading_counts)
    durations = np.minimum(gaps, max_durations)

    minute_values = values / durations if kind == "count" else values
    minute_grid = np.full(len(days) * MINUTES_PER_DAY, np.nan)
    minute_grid[grid_indices] = minute_values
    for offset in range(1, durations.max()):
        is_ongoing = durations > offset
        minute_grid[grid_indices[is_ongoing] + offset] = minute_values[is_ongoing]
    return days, minute_grid.reshape(-1, MINUTES_PER_DAY)


def _compute_activity_features(
    days: np.ndarray, minute_grid: np.ndarray, window_days: int, kind: RhythmKind, first_hour: int
) -> list[np.ndarray]:
    """Return an array of shape (n_days,) for each of `ACTIVITY_FEATURES`.

    `first_hour` is the clock hour at which the grid's days start.
    """
    by_hour = minute_grid.reshape(len(days), HOURS_PER_DAY, MINUTES_PER_HOUR)
    worn_minutes = np.isfinite(by_hour).sum(axis=2)  # (n_days, 24)
    totals = np.nansum(by_hour, axis=2)

    def sum_by_segment(hourly: np.ndarray) -> np.ndarray:
        from_midnight = np.roll(hourly, first_hour, axis=1)
        return from_midnight.reshape(len(days), len(DAY_SEGMENTS), -1).sum(axis=2)

    segment_minutes = sum_by_segment(worn_minutes)  # (n_days, 4)
    segment_values = sum_by_segment(totals)
    if kind != "count":
        segment_values = segment_values / segment_minutes
    is_segment_covered = segment_minutes >= MIN_COVERAGE * MINUTES_PER_DAY / len(DAY_SEGMENTS)
    segment_values = np.where(is_segment_covered, segment_values, np.nan)

    # A count is scaled up to a full hour, and a level is averaged.
    hourly_values = totals / worn_minutes * (MINUTES_PER_HOUR if kind == "count" else 1)
    hourly_values = np.where(worn_minutes >= MIN_COVERAGE * MINUTES_PER_HOUR, hourly_values, np.nan)
    return [
        *segment_values.T,
        worn_minutes.sum(axis=1).astype(float),
        *_compute_m10_and_l5(hourly_values),
        *_compute_window_features(_gather_trailing_windows(days, hourly_values, window_days)),
    ]


def _compute_m10_and_l5(hourly_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's highest mean over ten consecutive hours, and its lowest over five.

    `hourly_values` has shape (n_days, 24).
    """

    def compute_moving_means(length: int) -> np.ndarray:
        wrapped = np.c_[hourly_values, hourly_values[:, : length - 1]]  # a night spans midnight
        periods = sliding_window_view(wrapped, length, axis=1)
        return compute_nan_mean(periods, axis=2, min_count=MIN_DAY_COVERAGE * length)

    is_covered = np.isfinite(hourly_values).mean(axis=1) >= MIN_DAY_COVERAGE
    m10 = np.fmax.reduce(compute_moving_means(MOST_ACTIVE_HOURS), axis=1)
    l5 = np.fmin.reduce(compute_moving_means(LEAST_ACTIVE_HOURS), axis=1)
    return np.where(is_covered, m10, np.nan), np.where(is_covered, l5, np.nan)


def _compute_window_features(windows: np.ndarray) -> list[np.ndarray]:
    """Return the relative amplitude, interdaily stability and intradaily variability.

    `windows` has hourly values of shape (n_days, window_days, 24).
    """
    series = windows.reshape(len(windows), -1)  # (n_days, window_days * 24)
    average_day = compute_nan_mean(windows, axis=1)  # (n_days, 24)
    min_hours = max(MIN_COVERAGE * series.shape[1], MIN_WINDOW_HOURS)
    means = compute_nan_mean(series, axis=1, min_count=min_hours)
    variances = compute_nan_mean((series - means[:, None]) ** 2, axis=1)
    variances[variances <= (CONSTANT_SERIES_TOLERANCE * means) ** 2] = np.nan

    m10, l5 = _compute_m10_and_l5(average_day)
    relative_amplitude = np.where(np.isfinite(means) & (l5 >= 0), (m10 - l5) / (m10 + l5), np.nan)
    squared_deviations = (average_day - means[:, None])[:, None] ** 2
    explained = np.where(np.isfinite(windows), squared_deviations, np.nan).reshape(series.shape)
    interdaily_stability = compute_nan_mean(explained, axis=1) / variances
    intradaily_variability = compute_nan_mean(np.diff(series) ** 2, axis=1) / variances
    return [relative_amplitude, interdaily_stability, intradaily_variability]


def _compute_sleep_features(
    days: np.ndarray, minute_grid: np.ndarray, window_days: int
) -> list[np.ndarray]:
    """Return the minutes asleep and the sleep regularity index, each of shape (n_days,)."""
    is_known = np.isfinite(minute_grid)
    is_asleep = minute_grid > 0
    is_covered = is_known.mean(axis=1) >= MIN_DAY_COVERAGE
    sleep_minutes = np.where(is_covered, is_asleep.sum(axis=1), np.nan)

    # Each minute is compared with the same minute of the day before.
    is_comparable = is_known[1:] & is_known[:-1] & (np.diff(days) == 1)[:, None]
    has_same_state = is_comparable & (is_asleep[1:] == is_asleep[:-1])
    daily_counts = np.c_[has_same_state.sum(axis=1), is_comparable.sum(axis=1)]
    daily_counts = np.r_[[[0, 0]], daily_counts]  # the first day has no day before
    day_pair_count = max(window_days - 1, 1)
    windows = _gather_trailing_windows(days, daily_counts, day_pair_count)
    same_counts, compared_counts = np.nansum(windows, axis=1).T
    has_enough_pairs = compared_counts >= MIN_COVERAGE * day_pair_count * MINUTES_PER_DAY
    # The index rescales the fraction of agreeing minutes to run from -100 to 100.
    regularity_index = np.where(has_enough_pairs, 200 * same_counts / compared_counts - 100, np.nan)
    return [sleep_minutes, regularity_index]


def _gather_trailing_windows(days: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
    """Return the rows of `values` for the `length` calendar days that end with each of `days`.

    The result has shape (n_days, length, n_columns), with NaN for a day that is not in `days`.
    """
    window_days = days[:, None] + np.arange(1 - length, 1)
    indices = np.searchsorted(days, window_days)
    return np.where((days[indices] == window_days)[..., None], values[indices], np.nan)
