"""Find sensor columns that duplicate a self-report, and would leak it into the models."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from mindcast.study.study import DAY_KEYS, Study
from mindcast.utils.errors import InputError

MIN_COPY_CORRELATION = 0.9999  # the sensor is the self-report, perhaps rescaled
MIN_SUSPICIOUS_CORRELATION = 0.9  # no real sensor reaches this
MAX_COMPARED_DAYS = 3000  # for each item, spread evenly over the study
# The answers need this many days on each side of their mean, to rule out a match by chance.
MIN_DAYS_PER_SIDE = 8
ZERO_TOLERANCE = 1e-9


class SensorCorrelation(NamedTuple):
    """The absolute correlation between an item and a sensor on the same day."""

    item: str
    sensor: str
    correlation: float


def validate_no_copied_answers(study: Study, source: str) -> None:
    """Raise `InputError` if a sensor is a copy of a self-report."""
    for item, sensor, correlation in find_most_correlated_sensors(study):
        if correlation >= MIN_COPY_CORRELATION:
            raise InputError(
                f"{source}: the sensor column {sensor!r} is a copy of the self-report {item!r}, "
                "and would give the answer away. Take it out of [concepts]."
            )


def check_sensors_resembling_answers(study: Study) -> Iterator[str]:
    """Find sensors that may have been computed from a self-report."""
    for item, sensor, correlation in find_most_correlated_sensors(study):
        if correlation >= MIN_SUSPICIOUS_CORRELATION:
            yield (
                f"{sensor} all but equals the self-report {item} (correlation {correlation:.2f}). "
                "If it was worked out from the answers, take it out of [concepts]."
            )


def find_most_correlated_sensors(study: Study) -> Iterator[SensorCorrelation]:
    """Yield, for each item, the sensor that is most correlated with its last answer of the day."""
    if not study.sensors:
        return
    day_indices = study.days.select(DAY_KEYS).with_row_index("day_index")
    is_last_of_day = pl.any_horizontal(pl.col(DAY_KEYS).ne_missing(pl.col(DAY_KEYS).shift(-1)))
    for item in study.answers["item"].unique(maintain_order=True):
        daily_answers = study.answers.filter(item=item).filter(is_last_of_day)
        sampled_answers = daily_answers.gather_every(daily_answers.height // MAX_COMPARED_DAYS + 1)
        pairs = sampled_answers.join(day_indices, on=DAY_KEYS).sort("day_index")
        sensor_values = study.days.select(study.sensors)[pairs["day_index"]].to_numpy()
        correlations = compute_absolute_correlations(sensor_values, pairs["value"].to_numpy())
        best_sensor = study.sensors[correlations.argmax()]
        yield SensorCorrelation(str(item), best_sensor, float(correlations.max()))


def compute_absolute_correlations(sensor_values: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return each sensor's absolute Pearson correlation with the answers, ignoring its NaNs.

    `sensor_values` has shape (n_days, n_sensors), and `answers` has shape (n_days,). The result is
    0 where either hardly varies.
    """
    is_observed = ~np.isnan(sensor_values)
    centered_sensors = _center_columns(sensor_values, is_observed)
    centered_answers = _center_columns(answers[:, None], is_observed)
    count_above = (centered_answers > ZERO_TOLERANCE).sum(axis=0)
    count_below = (centered_answers < -ZERO_TOLERANCE).sum(axis=0)
    answers_vary = np.minimum(count_above, count_below) >= MIN_DAYS_PER_SIDE
    with np.errstate(all="ignore"):
        cross_products = (centered_sensors * centered_answers).sum(axis=0)
        sensor_squares = (centered_sensors * centered_sensors).sum(axis=0)
        answer_squares = (centered_answers * centered_answers).sum(axis=0)
        correlations = np.abs(cross_products) / np.sqrt(sensor_squares * answer_squares)
    return np.where(answers_vary & np.isfinite(correlations), correlations, 0)


def _center_columns(values: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Subtract each column's mean over its observed rows, and set its other rows to 0."""
    sums = np.where(is_observed, values, 0).sum(axis=0)
    means = sums / np.maximum(is_observed.sum(axis=0), 1)
    return np.where(is_observed, values - means, 0)
