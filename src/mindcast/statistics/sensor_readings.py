"""Summaries of single sensors against a participant's baseline, to explain a forecast with."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mindcast.samples import SensorWindows

# A mean over several days varies less by chance than one day does, so its z score counts double.
WINDOW_MEAN_WEIGHT = 2

# "days": the mean of `day_count` days that end `lag_days` before the window's last day.
# "window": the mean of the whole window. "last": its last reading. "running": the mean of all days.
type ReadingPeriod = Literal["days", "window", "last", "running"]


@dataclass(frozen=True)
class SensorReading:
    """The value of one sensor over a period, beside the participant's baseline mean."""

    description: str
    unit: str | None
    period: ReadingPeriod
    value: float  # NaN if the period has no reading
    baseline_mean: float  # NaN without a baseline
    day_count: int = 0
    lag_days: int = 0
    paired_reading: SensorReading | None = None  # if the model uses the product of the two


def summarize_driver(windows: SensorWindows, row: int, driver: np.ndarray) -> SensorReading | None:
    """Summarize the reading behind one entry of `Forecast.drivers`, or None if there is none."""
    sensor_index, day_count, lag_days, paired_index = driver.tolist()
    if sensor_index < 0:
        return None
    reading = _summarize_period(windows, row, sensor_index, day_count, lag_days)
    if paired_index < 0:
        return reading
    paired_reading = _summarize_period(windows, row, paired_index, day_count, lag_days)
    return replace(reading, paired_reading=paired_reading)


def _summarize_period(
    windows: SensorWindows, row: int, sensor_index: int, day_count: int, lag_days: int
) -> SensorReading:
    window = windows[row : row + 1]
    if not day_count:
        running_mean = window.compute_running_mean()[0, sensor_index]
        return _build_reading(windows, row, sensor_index, "running", running_mean)
    values = window.days(day_count + lag_days)[0, :day_count, sensor_index]
    mean = np.nan if np.isnan(values).all() else np.nanmean(values)
    return _build_reading(windows, row, sensor_index, "days", mean, day_count, lag_days)


def find_largest_deviations(
    windows: SensorWindows, row: int, concept: str, max_count: int = 2
) -> list[SensorReading]:
    """Find the sensors of `concept` that are furthest from baseline, used by a model or not."""
    columns = windows.concepts[concept]
    summary = windows.summary
    last_distances = np.abs(summary["z_last"][row, columns])
    mean_distances = WINDOW_MEAN_WEIGHT * np.abs(summary["z_mean"][row, columns])
    distances = np.fmax(last_distances, mean_distances)
    reading_count = min(max_count, np.isfinite(distances).sum())
    readings = []
    for offset in np.argsort(-distances, kind="stable")[:reading_count]:
        sensor_index = columns.start + offset
        if last_distances[offset] > mean_distances[offset]:
            last = summary["last"][row, sensor_index]
            readings.append(_build_reading(windows, row, sensor_index, "last", last))
        else:
            mean = summary["mean"][row, sensor_index]
            readings.append(
                _build_reading(windows, row, sensor_index, "window", mean, windows.length)
            )
    return readings


def _build_reading(
    windows: SensorWindows,
    row: int,
    sensor_index: int,
    period: ReadingPeriod,
    value: float,
    day_count: int = 0,
    lag_days: int = 0,
) -> SensorReading:
    column_spec = windows.describe_sensor(windows.sensors[sensor_index])
    return SensorReading(
        description=str(column_spec.description),
        unit=column_spec.unit,
        period=period,
        value=value,
        baseline_mean=windows.baseline[0, row, sensor_index],
        day_count=day_count,
        lag_days=lag_days,
    )
