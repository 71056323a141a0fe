"""Convert a score to a probability and a verdict, by logistic regression on earlier weeks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from mindcast.models.calibration import OrdinalCalibration

MIN_WEEKS_PER_CLASS = 3
SLOPE_PENALTY = 1.0  # for a standardized score; the intercept is not penalized
DEFAULT_RISK_THRESHOLD = 0.5
CHANCE_LEVEL_AUC = 0.5
THRESHOLD_TOLERANCE = 1e-9  # so that a probability equal to the threshold counts as at risk
MIN_PROBABILITY = 1e-6


@dataclass(frozen=True)
class ScoreCalibration:
    """A map from a score to a probability of risk. The default is the identity on logits.

    The field names are keys of `assessments.run.json`.
    """

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = DEFAULT_RISK_THRESHOLD
    weeks: int = 0  # the number of weeks that it was fitted on
    auc: float | None = None  # of the score, on those weeks

    @staticmethod
    def can_fit(labels: np.ndarray) -> bool:
        """Return whether the boolean `labels` have enough weeks of both classes."""
        return min(labels.sum(), (~labels).sum()) >= MIN_WEEKS_PER_CLASS

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> Self:
        """Fit on the weeks that have a finite score. A higher score must mean a higher risk."""
        has_score = np.isfinite(scores)
        scores = scores[has_score]
        labels = labels[has_score]
        if not cls.can_fit(labels):
            return cls()

        mean = scores.mean()
        std = scores.std() or 1.0
        regression = OrdinalCalibration.fit(
            (scores - mean) / std,
            labels[:, None],
            penalty=np.array([0, SLOPE_PENALTY]),
            prior_mean=np.zeros(2),
        )
        slope = float(regression.slope / std)
        intercept = float(regression.intercepts[0] - slope * mean)
        auc = float(roc_auc_score(labels, scores))
        if slope <= 0 or auc <= CHANCE_LEVEL_AUC:
            # The score has no skill. Every week gets the base rate, so no participant is cleared.
            slope = 0.0
            intercept = float(logit(labels.mean()))
        return cls(slope, intercept, compute_risk_threshold(labels), len(scores), auc)

    @property
    def diagnostics(self) -> dict[str, float]:
        """The columns that this fit adds to `ablation.csv`."""
        return {"calibration_weeks": self.weeks}

    def predict_probability(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * scores + self.intercept)

    def predict_risk(self, scores: np.ndarray) -> np.ndarray:
        return self.predict_probability(scores) >= self.threshold - THRESHOLD_TOLERANCE


def compute_risk_threshold(labels: np.ndarray) -> float:
    """Return the base rate of risk, capped at 0.5.

    Where risk is rare, few weeks reach a probability of 0.5, which would clear every participant.
    """
    return min(float(labels.mean()), DEFAULT_RISK_THRESHOLD)


def compute_clipped_logits(probabilities: list[float | None] | np.ndarray) -> np.ndarray:
    """Return finite logits, and NaN for None.

    An option that is absent from a server's top tokens has a probability of exactly 0.
    """
    return logit(np.array(probabilities, float).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
