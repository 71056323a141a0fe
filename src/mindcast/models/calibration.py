"""Calibrate continuous scores or existing logits to level probabilities and cut points."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mindcast.models.base import Weights
from mindcast.models.logistic import ThresholdDesignMatrix, fit_ridge_logistic
from mindcast.models.ordinal import (
    convert_logits_to_probabilities,
    convert_probabilities_to_logits,
    encode_threshold_exceedance,
    sort_descending,
)
from mindcast.models.training import predict_balanced_level

SCORE_CALIBRATION_PENALTY = 0.5
LOGIT_CALIBRATION_PENALTY = 1.0
CUT_POINT_GRID_SIZE = 200


@dataclass(frozen=True, eq=False)
class OrdinalCalibration:
    """The map `logits = intercepts + slope * predictor`, with one intercept per threshold.

    The predictor is either a score of shape (n_samples,), or exceedance logits of shape
    (n_samples, n_thresholds).
    """

    intercepts: np.ndarray  # (n_thresholds,)
    slope: float

    @classmethod
    def fit(
        cls,
        predictor: np.ndarray,
        exceeds_threshold: np.ndarray,
        penalty: np.ndarray,
        prior_mean: np.ndarray,
    ) -> Self:
        """Fit by ridge regression. `penalty` and `prior_mean` are ordered (*intercepts, slope)."""
        design = ThresholdDesignMatrix.with_intercepts(
            predictor[..., None], exceeds_threshold.shape[1]
        )
        coefficients = fit_ridge_logistic(design, exceeds_threshold, penalty, prior_mean)
        return cls(coefficients[:-1], coefficients[-1])

    @classmethod
    def from_scores(
        cls, scores: np.ndarray, levels: np.ndarray, level_frequencies: np.ndarray
    ) -> Self:
        """Calibrate scores on an arbitrary scale, shrinking towards `level_frequencies`.

        The prior keeps a level that is absent from `levels` as likely as it was in training.
        """
        level_count = len(level_frequencies)
        mean_score = scores.mean()
        centered = cls.fit(
            scores - mean_score,
            encode_threshold_exceedance(levels, level_count),
            penalty=np.full(level_count, SCORE_CALIBRATION_PENALTY),
            prior_mean=np.r_[convert_probabilities_to_logits(level_frequencies), 0],
        )
        intercepts = centered.intercepts - centered.slope * mean_score
        return cls(sort_descending(intercepts), centered.slope)

    @classmethod
    def from_logits(cls, logits: np.ndarray, levels: np.ndarray) -> Self:
        """Recalibrate a model's exceedance logits, shrinking towards the identity map."""
        sample_count, threshold_count = logits.shape
        identity = cls(np.zeros(threshold_count), 1.0)
        if not sample_count:
            return identity
        return cls.fit(
            logits,
            encode_threshold_exceedance(levels, threshold_count + 1),
            penalty=np.full(threshold_count + 1, LOGIT_CALIBRATION_PENALTY),
            prior_mean=np.r_[identity.intercepts, identity.slope],
        )

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Read the calibration from a portable model's weights."""
        return cls(weights["intercepts"], weights["slope"].item())

    def to_weights(self) -> Weights:
        """Return the arrays that a portable model stores."""
        return {"intercepts": self.intercepts, "slope": np.array(self.slope)}

    def compute_logits(self, predictor: np.ndarray) -> np.ndarray:
        """Compute calibrated exceedance logits, shape (n_samples, n_thresholds)."""
        per_threshold = predictor[:, None] if predictor.ndim == 1 else predictor
        return sort_descending(self.intercepts + self.slope * per_threshold.astype(float))

    def predict_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        """Compute calibrated level probabilities, shape (n_samples, n_levels)."""
        return convert_logits_to_probabilities(self.compute_logits(predictor))


def tune_cut_points(
    scores: np.ndarray, levels: np.ndarray, level_frequencies: np.ndarray
) -> np.ndarray:
    """Find the score cut points that minimize the expected MAMAE under a calibration.

    Minimizing the empirical MAMAE instead would let the two or three answers at a rare level
    determine a cut point. A threshold that no score should exceed gets infinity.
    """
    calibration = OrdinalCalibration.from_scores(scores, levels, level_frequencies)
    margin = scores.std()
    grid = np.linspace(scores.min() - margin, scores.max() + margin, CUT_POINT_GRID_SIZE)
    best_levels = predict_balanced_level(calibration.predict_probabilities(grid), level_frequencies)
    thresholds = range(len(level_frequencies) - 1)
    return np.array([grid[best_levels > index].min(initial=np.inf) for index in thresholds])
