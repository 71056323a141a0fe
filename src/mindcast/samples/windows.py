"""The sensor values known at each forecast origin, and their summary against the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from mindcast.samples import rolling
from mindcast.samples.periods import find_period_columns
from mindcast.samples.sensor_matrix import RECENT_DAYS, DailySensorMatrix
from mindcast.study.spec import ColumnSpec
from mindcast.utils.sampling import generate_batch_slices

MAX_ABS_Z_SCORE = 10.0
MIN_BASELINE_DAYS = 3

# The statistics of Wang et al., section 2.1.1, with the paper's name for each.
SUMMARY_STATISTICS = {
    "mean": "mean7",
    "std": "std7",
    "slope": "slope7",
    "last": "last",
    "missing": "miss7",
    "base_mean": "baseMean",
    "base_std": "baseStd",
    "z_last": "zBase",
    "z_mean": "zBaseMean7",
    "change_mean": "pctBase",
    "change_last": "pctBaseLast",
}


@dataclass(frozen=True, eq=False)
class SensorWindows:
    """A sequence of sensor windows, each preceded by its baseline period.

    Results have shape (n_windows, n_sensors) unless stated otherwise, and are NaN where there are
    too few values.
    """

    _matrix: DailySensorMatrix
    rows: np.ndarray  # (n_windows,): the matrix row of each window's last day

    @classmethod
    def from_end_days(cls, matrix: DailySensorMatrix, person: np.ndarray, day: np.ndarray) -> Self:
        """Build the windows that end on the given participant-days."""
        return cls(matrix, matrix.find_rows(person, day))

    @classmethod
    def deduplicate(cls, window_sets: list[Self]) -> list[Self]:
        """Merge sets of windows without repeats, into one set per sensor matrix."""
        rows_by_matrix: dict[DailySensorMatrix, list[np.ndarray]] = {}
        for windows in window_sets:
            rows_by_matrix.setdefault(windows._matrix, []).append(windows.rows)
        return [
            cls(matrix, np.unique(np.concatenate(rows))) for matrix, rows in rows_by_matrix.items()
        ]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[indices])

    def iterate_batches(self) -> Iterator[Self]:
        """Yield the windows in batches whose statistics take little memory."""
        return (self[batch] for batch in generate_batch_slices(len(self), len(self.sensors)))

    @property
    def keys(self) -> np.ndarray:
        """One integer per window. Within a study, windows with equal keys have equal values."""
        return self.rows * 2 + self._matrix.at_waking

    @property
    def length(self) -> int:
        """The number of days in a window."""
        return self._matrix.window_days

    @property
    def baseline_length(self) -> int:
        """The number of days in a baseline period."""
        return self._matrix.baseline_days

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names along the sensor axis."""
        return self._matrix.sensors

    @cached_property
    def concepts(self) -> dict[str, slice]:
        """Each concept's slice of the sensor axis."""
        concepts = self._matrix.concepts
        bounds = pairwise(accumulate(map(len, concepts.values()), initial=0))
        return {name: slice(*bound) for name, bound in zip(concepts, bounds, strict=True)}

    @property
    def period_columns(self) -> np.ndarray:
        """The sensor index of each feature in each period of a day: see `find_period_columns`."""
        return find_period_columns(self.sensors)

    def describe_sensor(self, sensor: str) -> ColumnSpec:
        """Return the study file's description and unit of `sensor`."""
        return self._matrix.column_specs[sensor]

    def days(self, day_count: int | None = None) -> np.ndarray:
        """Return the daily values, oldest first, shape (n_windows, n_days, n_sensors).

        These are the last `day_count` days, or by default the whole window.
        """
        offsets = np.arange(1 - (day_count or self.length), 1)
        return self._matrix.values[self.rows[:, None] + offsets]

    def get_readings(
        self, person: np.ndarray, day: np.ndarray, sensor_indices: np.ndarray
    ) -> np.ndarray:
        """Look up arbitrary participant-days, shape (n_days, n_sensor_indices).

        This method can read past an origin. The caller must use each day only for later origins.
        """
        return self._matrix.values[self._matrix.find_rows(person, day)[:, None], sensor_indices]

    def get_period_values(self, day_count: int) -> np.ndarray:
        """Return the last days as sequences, shape (n_windows, n_steps, n_features).

        A step is a six-hour period if the study has columns for periods, and otherwise a day.
        """
        period_count, feature_count = self.period_columns.shape
        values = self.days(day_count)[..., self.period_columns]
        return values.reshape(len(self), day_count * period_count, feature_count)

    def compute_mean(self) -> np.ndarray:
        """Average the window."""
        return rolling.compute_mean(self._matrix.values, self.rows, self.length)

    def compute_recent_mean(self) -> np.ndarray:
        """Average the last `RECENT_DAYS` days."""
        return rolling.compute_mean(self._matrix.values, self.rows, RECENT_DAYS)

    def compute_running_mean(self) -> np.ndarray:
        """Average all of the participant's days up to the origin."""
        return self._matrix.compute_running_mean(self.rows)

    @cached_property
    def baseline(self) -> np.ndarray:
        """The mean and SD of the baseline period, shape (2, n_windows, n_sensors)."""
        return rolling.compute_mean_and_std(
            self._matrix.values, self.rows - self.length, self.baseline_length, MIN_BASELINE_DAYS
        )

    def z(self, values: np.ndarray) -> np.ndarray:
        """Convert values to clipped z-scores against each window's baseline.

        `values` has shape (n_windows, n_sensors) or (n_windows, n_days, n_sensors). Any deviation
        from a constant baseline gives ±`MAX_ABS_Z_SCORE`.
        """
        mean, std = self.baseline if values.ndim == 2 else self.baseline[:, :, None]
        z_scores = _divide_in_place(values - mean, std)
        return z_scores.clip(-MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE, out=z_scores)

    @cached_property
    def summary(self) -> dict[str, np.ndarray]:
        """The `SUMMARY_STATISTICS`. A change is relative to the baseline mean, so 0.1 is +10%."""
        values = self._matrix.values
        mean, std = rolling.compute_mean_and_std(values, self.rows, self.length)
        slope, last, missing = rolling.compute_slope_last_and_missing(
            values, self.rows, self.length
        )
        base_mean, base_std = self.baseline
        return {
            "mean": mean,
            "std": std,
            "slope": slope,
            "last": last,
            "missing": missing,
            "base_mean": base_mean,
            "base_std": base_std,
            "z_last": self.z(last),
            "z_mean": self.z(mean),
            "change_mean": _compute_relative_change(mean, base_mean),
            "change_last": _compute_relative_change(last, base_mean),
        }


def _compute_relative_change(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compute (values − reference) / |reference|. A change from 0 is NaN."""
    change = _divide_in_place(values - reference, np.abs(reference))
    change[np.isinf(change)] = np.nan
    return change


def _divide_in_place(differences: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Divide `differences` by `scales`, overwriting it. 0 / 0 is 0."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.divide(differences, scales, out=differences, where=differences != 0)
