"""Recognize sensor columns that divide a day into four six-hour periods."""

import re

import numpy as np

# The column suffixes of CrossCheck and of RAPIDS. Index 0 is the whole day.
PERIOD_SUFFIXES = (
    ("ep_0", "ep_1", "ep_2", "ep_3", "ep_4"),
    ("allday", "night", "morning", "afternoon", "evening"),
)
WHOLE_DAY = 0
SIX_HOUR_PERIODS = (1, 2, 3, 4)
_PERIOD_BY_SUFFIX = {
    suffix: period for suffixes in PERIOD_SUFFIXES for period, suffix in enumerate(suffixes)
}
_PERIOD_COLUMN_PATTERN = re.compile(rf"(.+)[_:]({'|'.join(_PERIOD_BY_SUFFIX)})")


def find_period_columns(sensors: tuple[str, ...]) -> np.ndarray:
    """Find the sensor index of each feature in each period, shape (n_periods, n_features).

    A feature that has all four periods omits its whole-day column, and any other sensor is repeated
    in every period. If no feature has all four, the only period is the whole day.
    """
    indices_by_feature: dict[str, dict[int, int]] = {}
    for sensor_index, sensor in enumerate(sensors):
        if match := _PERIOD_COLUMN_PATTERN.fullmatch(sensor):
            feature, suffix = match.groups()
            indices_by_feature.setdefault(feature, {})[_PERIOD_BY_SUFFIX[suffix]] = sensor_index

    periodic_features = [
        indices for indices in indices_by_feature.values() if indices.keys() >= {*SIX_HOUR_PERIODS}
    ]
    periodic_indices = {index for indices in periodic_features for index in indices.values()}
    daily_indices = [index for index in range(len(sensors)) if index not in periodic_indices]
    periods = SIX_HOUR_PERIODS if periodic_features else (WHOLE_DAY,)
    rows = [
        [indices[period] for indices in periodic_features] + daily_indices for period in periods
    ]
    return np.array(rows, int)
