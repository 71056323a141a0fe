"""Estimate how much an LLM's score adds to a forecast, from earlier weeks with known outcomes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from mindcast.assessment.calibration import ScoreCalibration
from mindcast.models.logistic import compute_logistic_residuals

MIN_Z_STATISTIC = 2.0  # an uninformative score exceeds this in about 1 of 40 fits
MAX_STANDARDIZED_RESIDUAL = 3.0
MIN_RESIDUAL_STD = 1e-6


@dataclass(frozen=True)
class SignalWeight:
    """The effect on a forecast's logit of the part of a score that the forecast lacks."""

    coefficient: float = 0.0  # logits for each SD of the score's residual
    week_count: int = 0  # 0 if there were too few weeks to fit on
    z_statistic: float = 0.0  # of the score test for a positive coefficient
    regression_line: tuple[float, float] = (0.0, 0.0)  # (slope, intercept) of score on logit
    residual_std: float = 1.0

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        forecast_logits: np.ndarray,
        labels: np.ndarray,
        participant_indices: np.ndarray,
    ) -> Self:
        """Fit on the weeks that have a finite score. All arrays have shape (n_weeks,).

        `forecast_logits` must come from a model that was not trained on these `labels`.
        """
        has_score = np.isfinite(scores)
        scores = scores[has_score]
        forecast_logits = forecast_logits[has_score]
        labels = labels[has_score]
        if not ScoreCalibration.can_fit(labels):
            return cls()
        label_residuals, bernoulli_variances = compute_logistic_residuals(
            expit(forecast_logits)[:, None], labels[:, None]
        )

        # With these weights the residuals are orthogonal to a recalibration of the forecast, so
        # a score gains nothing from a forecast that is only biased or underconfident.
        row_weights = bernoulli_variances**0.5
        design = np.c_[forecast_logits, np.ones(len(scores))]
        line = np.linalg.lstsq(design * row_weights[:, None], scores * row_weights)[0]
        score_residuals = scores - design @ line
        residual_std = float(score_residuals.std())
        if residual_std < MIN_RESIDUAL_STD:
            return cls(week_count=len(scores))
        predictor = _clip_residuals(score_residuals / residual_std)

        # Rao's score test. A participant's weeks can be correlated, so the variance is the larger
        # of the model-based and the cluster-robust estimates.
        _, cluster_indices = np.unique(participant_indices[has_score], return_inverse=True)
        cluster_gradients = np.bincount(cluster_indices, predictor * label_residuals)
        gradient = cluster_gradients.sum()
        model_variance = bernoulli_variances @ predictor**2
        cluster_variance = ((cluster_gradients - cluster_gradients.mean()) ** 2).sum()
        z_statistic = float(gradient / np.sqrt(max(model_variance, cluster_variance)))

        def compute_posterior_gradient(weight: float) -> float:  # with a standard normal prior
            return predictor @ (labels - expit(forecast_logits + weight * predictor)) - weight

        coefficient = 0.0
        if z_statistic > MIN_Z_STATISTIC:
            shrinkage = 1 - (MIN_Z_STATISTIC / z_statistic) ** 2
            coefficient = float(brentq(compute_posterior_gradient, 0, gradient) * shrinkage)
        return cls(coefficient, len(scores), z_statistic, tuple(line.tolist()), residual_std)

    def adjust_logits(self, scores: np.ndarray, forecast_logits: np.ndarray) -> np.ndarray:
        """Add the weighted scores to `forecast_logits`. A NaN score leaves its logit unchanged."""
        residuals = (scores - np.polyval(self.regression_line, forecast_logits)) / self.residual_std
        return forecast_logits + self.coefficient * _clip_residuals(np.nan_to_num(residuals))


def _clip_residuals(standardized_residuals: np.ndarray) -> np.ndarray:
    return standardized_residuals.clip(-MAX_STANDARDIZED_RESIDUAL, MAX_STANDARDIZED_RESIDUAL)
