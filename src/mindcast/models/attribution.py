"""Aggregate per-feature attributions into concept contributions and their main drivers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mindcast.samples import SensorWindows

NO_SENSOR = -1
NO_DRIVER = (NO_SENSOR, 0, 0, NO_SENSOR)
DRIVER_FIELD_COUNT = len(NO_DRIVER)


@dataclass(frozen=True, eq=False)
class FeatureAttributions:
    """The additive effect of each sensor feature on the logits."""

    values: np.ndarray  # (n_samples, n_features), in logits
    features: np.ndarray  # (n_features, 4), with the fields of `Forecast.drivers`

    @classmethod
    def create_empty(cls, sample_count: int) -> Self:
        """Create attributions with no features."""
        return cls(np.empty((sample_count, 0)), np.empty((0, DRIVER_FIELD_COUNT), int))

    @classmethod
    def from_summaries(cls, values: np.ndarray, day_counts: np.ndarray, lags: np.ndarray) -> Self:
        """Flatten `values` of shape (n_samples, n_summaries, n_sensors).

        Summary i is the mean of `day_counts[i]` days that end `lags[i]` days before the last.
        """
        sample_count, summary_count, sensor_count = values.shape
        columns = np.broadcast_arrays(
            np.arange(sensor_count), day_counts[:, None], lags[:, None], NO_SENSOR
        )
        return cls(
            values.reshape(sample_count, summary_count * sensor_count),
            np.stack(columns, axis=-1).reshape(-1, DRIVER_FIELD_COUNT),
        )

    def __add__(self, other: FeatureAttributions) -> FeatureAttributions:
        """Concatenate the features of two attributions of the same samples."""
        return FeatureAttributions(
            np.c_[self.values, other.values], np.r_[self.features, other.features]
        )

    def sum_by_concept(self, windows: SensorWindows) -> np.ndarray:
        """Sum the attributions of each concept's features, shape (n_samples, n_concepts)."""
        masks = self._make_concept_masks(windows)
        return np.stack([self.values[:, mask].sum(axis=1) for mask in masks], axis=1)

    def find_drivers(self, windows: SensorWindows, contributions: np.ndarray) -> np.ndarray:
        """Find the feature with the largest attribution in the direction of each contribution.

        The result has the layout of `Forecast.drivers`.
        """
        drivers = np.full((*contributions.shape, DRIVER_FIELD_COUNT), NO_DRIVER, np.int16)
        for concept_index, mask in enumerate(self._make_concept_masks(windows)):
            if mask.any():
                aligned = self.values[:, mask] * np.sign(contributions[:, [concept_index]])
                has_driver = aligned.max(axis=1) > 0
                largest = aligned.argmax(axis=1)[has_driver]
                drivers[has_driver, concept_index] = self.features[mask][largest]
        return drivers

    def _make_concept_masks(self, windows: SensorWindows) -> list[np.ndarray]:
        sensor_indices = self.features[:, 0]
        return [
            (columns.start <= sensor_indices) & (sensor_indices < columns.stop)
            for columns in windows.concepts.values()
        ]
