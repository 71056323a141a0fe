"""The teacher `ocsvm`: the one-class SVM of Wang et al., section 3.3."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import StandardScaler
lazy from sklearn.svm import OneClassSVM

from mindcast.concepts.teacher import ConceptAnnotation
from mindcast.samples import SensorWindows
from mindcast.utils.sampling import make_systematic_sample_mask

MIN_OBSERVED_FRACTION = 0.7  # A window with fewer of its features is neither fitted nor scored.
MAX_TRAINING_WINDOWS = 5000  # The time to fit is quadratic in this number.
SCORE_RANGE_PERCENTILES = (1, 99)  # These training percentiles map to the scores 0 and 1.


@dataclass(frozen=True)
class OneClassSVMTeacher:
    """Scores a concept by how anomalous its summary statistics are among the training windows."""

    name: ClassVar[str] = "ocsvm"

    def annotate(self, windows: SensorWindows, training: SensorWindows) -> ConceptAnnotation:
        training = training[make_systematic_sample_mask(len(training), MAX_TRAINING_WINDOWS)]
        detectors = [_AnomalyDetector(training, columns) for columns in windows.concepts.values()]
        score = np.vstack(
            [
                np.stack([detector.compute_scores(batch) for detector in detectors], axis=1)
                for batch in windows.iterate_batches()
            ]
        )
        evidence = np.empty(score.shape, object)
        evidence.fill(())
        return ConceptAnnotation(score, np.isfinite(score).astype(float), evidence)


class _AnomalyDetector:
    """A one-class SVM that is fitted on one concept's slice of the sensor axis."""

    def __init__(self, training: SensorWindows, columns: slice) -> None:
        self._columns = columns
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        self._pipeline = make_pipeline(imputer, StandardScaler(), OneClassSVM())
        self._low = self._high = 0.0
        features = self._build_features(training)
        features = features[_has_enough_features(features)]
        if len(features) >= 2:
            anomalies = -self._pipeline.fit(features).decision_function(features)
            self._low, self._high = np.percentile(anomalies, SCORE_RANGE_PERCENTILES)

    def compute_scores(self, windows: SensorWindows) -> np.ndarray:
        """Compute scores in [0, 1]. All are NaN if there was too little training data."""
        features = self._build_features(windows)
        is_scorable = _has_enough_features(features)
        scores = np.full(len(windows), np.nan)
        if is_scorable.any() and self._high > self._low:
            anomalies = -self._pipeline.decision_function(features[is_scorable])
            scores[is_scorable] = (anomalies - self._low) / (self._high - self._low)
        return scores.clip(0, 1)

    def _build_features(self, windows: SensorWindows) -> np.ndarray:
        statistics = [values[:, self._columns] for values in windows.summary.values()]
        return np.hstack(statistics, dtype=float)


def _has_enough_features(features: np.ndarray) -> np.ndarray:
    return np.isfinite(features).mean(axis=1) >= MIN_OBSERVED_FRACTION
