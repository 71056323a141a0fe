"""Detect readings far outside a saved model's training range, such as seconds for minutes."""

from dataclasses import dataclass

import numpy as np

from mindcast.samples import SensorWindows
from mindcast.study import Study
from mindcast.utils.errors import InputError
from mindcast.utils.sampling import make_systematic_sample_mask

TAIL_QUANTILES = (0.01, 0.99)
MARGIN_FACTOR = 3  # a reading may lie this many times the central 98% range beyond that range
MIN_MAGNITUDE_DIVISOR = 5  # it may be this many times nearer to zero than the smallest 1%
MAX_MEDIAN_RATIO = 8  # the cohort's median may change by up to this factor
# Fewer participants with odd readings may be ill or away. They are flagged, and the run continues.
MIN_PARTICIPANTS = 3
MIN_READINGS = 14
MAX_SAMPLED_READINGS = 50_000  # of one sensor, to estimate its bounds from


@dataclass(frozen=True)
class SensorBounds:
    """The plausible values of one sensor. The field names are stored in the manifest."""

    low: float
    high: float
    least: float  # the smallest plausible absolute value
    typical: float  # the median absolute value, excluding zeros


def estimate_sensor_bounds(study: Study) -> dict[str, SensorBounds]:
    """Estimate the bounds of each sensor that varies."""
    bounds = {}
    for sensor in study.sensors:
        values = study.days[sensor].drop_nulls().to_numpy()
        if not len(values):
            continue
        values = values[make_systematic_sample_mask(len(values), MAX_SAMPLED_READINGS)]
        low, high = np.quantile(values, TAIL_QUANTILES)
        margin = MARGIN_FACTOR * (high - low)
        if not margin:
            continue
        min_magnitude = np.quantile(np.abs(values), TAIL_QUANTILES[0]) / MIN_MAGNITUDE_DIVISOR
        bounds[sensor] = SensorBounds(
            low=float(low - margin),
            high=float(high + margin),
            least=_round_for_privacy(min_magnitude),
            typical=_round_for_privacy(np.median(np.abs(values[values != 0]))),
        )
    return bounds


def detect_implausible_readings(
    windows: SensorWindows, bounds: dict[str, SensorBounds]
) -> np.ndarray:
    """Flag where most of a window, or of its baseline, is out of bounds: (n_windows, n_sensors).

    Raises
    ------
    InputError
        If a sensor is implausible for most participants. The fault is then in the table, and no
        forecast should be made.
    """
    readings = windows.days(windows.length + windows.baseline_length)
    is_implausible = np.zeros((len(windows), len(windows.sensors)), bool)
    problems = []
    for index, sensor in enumerate(windows.sensors):
        sensor_bounds = bounds.get(sensor)
        if sensor_bounds is None:
            continue
        baseline, window = np.split(readings[:, :, index], [windows.baseline_length], axis=1)
        is_implausible[:, index] = _is_mostly_out_of_bounds(window, sensor_bounds, axis=1)
        is_implausible[:, index] |= _is_mostly_out_of_bounds(baseline, sensor_bounds, axis=1)
        median = _find_implausible_median(window, baseline, sensor_bounds)
        if median is not None:
            problems.append(
                f"{sensor!r} is about {median:,.4g}, against {sensor_bounds.typical:,g} in training"
            )
    if problems:
        raise InputError(
            f"Recent readings are far from those the model was fitted on: {'; '.join(problems)}. "
            "If the unit has changed, convert the column back. If the last day is unfinished, give "
            "the day before as the option `as_of`. If the change is real, fit again without the "
            "column."
        )
    return is_implausible


def _round_for_privacy(value: float) -> float:
    """Round to two significant digits, so that the manifest repeats no participant's reading."""
    return float(f"{value:.2g}")


def _find_implausible_median(
    window: np.ndarray, baseline: np.ndarray, bounds: SensorBounds
) -> float | None:
    """Find the cohort's median, if it is implausible. Inputs are (n_participants, n_days)."""
    is_bad_day = _is_mostly_out_of_bounds(window, bounds, axis=0, min_count=MIN_PARTICIPANTS)
    if is_bad_day.any():
        return float(np.nanmedian(window[:, is_bad_day]))
    return _find_rescaled_median(window, bounds) or _find_rescaled_median(baseline, bounds)


def _is_mostly_out_of_bounds(
    values: np.ndarray, bounds: SensorBounds, axis: int, min_count: int = 1
) -> np.ndarray:
    is_outside = (values < bounds.low) | (values > bounds.high) | (np.abs(values) < bounds.least)
    is_inside = ~is_outside & (np.abs(values) > 0)  # zero is the same in every unit
    outside_counts = is_outside.sum(axis)
    return (outside_counts > is_inside.sum(axis)) & (outside_counts >= min_count)


def _find_rescaled_median(values: np.ndarray, bounds: SensorBounds) -> float | None:
    """Find the median magnitude, if it differs from training's by `MAX_MEDIAN_RATIO` or more."""
    is_nonzero = np.abs(values) > 0
    if is_nonzero.any(axis=1).sum() < MIN_PARTICIPANTS or is_nonzero.sum() < MIN_READINGS:
        return None
    median = float(np.median(np.abs(values[is_nonzero])))
    is_similar = 1 / MAX_MEDIAN_RATIO < median / bounds.typical < MAX_MEDIAN_RATIO
    return None if is_similar else median
