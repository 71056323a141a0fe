"""All participants' daily sensor values in one matrix, with a row per calendar day."""

import logging
from functools import cached_property

import numpy as np
import polars as pl

from mindcast.samples.time_keys import (
    encode_participants_and_days,
    find_latest_indices,
    make_day_keys,
)
from mindcast.study import Study
from mindcast.study.limits import MAX_SENSOR_DAYS, validate_limit
from mindcast.study.spec import ColumnSpec
from mindcast.utils.sampling import generate_batch_slices

logger = logging.getLogger(__name__)

RECENT_DAYS = 3


class DailySensorMatrix:
    """The sensor values known at the end of each day or, if `at_waking`, on waking that day.

    On waking, a column that is not `overnight` is known only up to the previous day, so its values
    are shifted down by one row.

    A gap between recorded days is shortened to the lookback of a window and its baseline, and the
    same padding separates participants. An outlying date therefore costs a few rows of NaN.
    """

    def __init__(self, study: Study, at_waking: bool = False) -> None:
        # The study itself is not kept, because it would be pickled with every set of samples that
        # is sent to a worker process.
        self._spec = study.spec
        self.concepts = study.concepts
        self.sensors = study.sensors
        self.window_days = study.spec.window
        self.baseline_days = study.spec.baseline
        self.at_waking = at_waking
        self._lookback = self.window_days + self.baseline_days + RECENT_DAYS

        # The participant, key and matrix row of each row of `study.days`.
        self._person, day = encode_participants_and_days(study.days, study.participants)
        self._day_keys = make_day_keys(self._person, day)
        gaps = np.diff(self._day_keys, prepend=self._day_keys[:1] - self._lookback - 1)
        self._rows = np.minimum(gaps, self._lookback + 1).cumsum() + self._lookback

        row_count = self._rows.max(initial=0) + self._lookback + 1
        unit = "sensor-days, counting those that its windows and baselines reach over"
        validate_limit(row_count * len(self.sensors), MAX_SENSOR_DAYS, unit, "The study")
        logger.debug("Building a sensor matrix of %d × %d", row_count, len(self.sensors))
        self.values = np.full((row_count, len(self.sensors)), np.nan, np.float32)
        if self.sensors:
            self._fill_values(study)

    @cached_property
    def column_specs(self) -> dict[str, ColumnSpec]:
        """Each sensor's description and unit."""
        return {sensor: self._spec.get_column_spec(sensor) for sensor in self.sensors}

    def _fill_values(self, study: Study) -> None:
        is_delayed = np.array(
            [self.at_waking and sensor not in study.overnight for sensor in self.sensors], bool
        )
        columns = [pl.col(sensor).cast(pl.Float32) for sensor in self.sensors]
        for batch in generate_batch_slices(len(self._rows), len(self.sensors)):
            values = study.days[batch].select(columns).to_numpy(order="c", writable=True)
            values[np.isinf(values)] = np.nan
            rows = self._rows[batch]
            delayed_values = values[:, is_delayed]
            values[:, is_delayed] = np.nan
            self.values[rows] = values
            self.values[np.ix_(rows + 1, is_delayed)] = delayed_values

    def find_rows(self, person: np.ndarray, day: np.ndarray) -> np.ndarray:
        """Find each participant-day's row. Days before a participant's first share an empty row."""
        query_keys = make_day_keys(person, day)
        latest_indices = find_latest_indices(self._day_keys, self._person, query_keys, person)
        has_data = latest_indices >= 0
        latest_indices = latest_indices[has_data]
        days_since_data = query_keys[has_data] - self._day_keys[latest_indices]
        rows = np.full(len(query_keys), self._lookback)
        rows[has_data] = self._rows[latest_indices] + np.minimum(days_since_data, self._lookback)
        return rows

    def compute_running_mean(self, rows: np.ndarray) -> np.ndarray:
        """Average all of a participant's days up to each row, shape (n_rows, n_sensors)."""
        means = np.full((len(rows), len(self.sensors)), np.nan, np.float32)
        order = rows.argsort()
        first_rows = self._rows[np.diff(self._person, prepend=-1) != 0]
        indices_by_participant = np.split(order, rows[order].searchsorted(first_rows))[1:]
        with np.errstate(invalid="ignore"):
            for first_row, indices in zip(first_rows, indices_by_participant, strict=True):
                if not len(indices):
                    continue
                values = self.values[first_row : rows[indices[-1]] + 1]
                offsets = rows[indices] - first_row
                totals = np.nancumsum(values, axis=0, dtype=float)[offsets]
                counts = (~np.isnan(values)).cumsum(axis=0)[offsets]
                means[indices] = totals / counts
        return means
