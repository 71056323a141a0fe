"""Conversions between the representations of an ordinal forecast.

A target with K levels has K - 1 thresholds. Threshold k is exceeded when the level is above k.
A forecast is given as level probabilities, shape (..., K), or as exceedance probabilities or
their logits, shape (..., K - 1).
"""

import numpy as np
from scipy.special import expit, logit

PROBABILITY_EPSILON = 1e-6  # Keeps the logits of a certain forecast finite.


def convert_exceedance_to_probabilities(exceedance: np.ndarray) -> np.ndarray:
    """Convert exceedance probabilities to level probabilities."""
    return np.diff(1 - exceedance, prepend=0, append=1)


def convert_logits_to_probabilities(logits: np.ndarray) -> np.ndarray:
    """Convert exceedance logits to level probabilities."""
    return convert_exceedance_to_probabilities(expit(logits))


def convert_probabilities_to_logits(probabilities: np.ndarray) -> np.ndarray:
    """Convert level probabilities to finite exceedance logits."""
    exceedance = compute_exceedance_probabilities(probabilities)
    return logit(exceedance.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON))


def compute_exceedance_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Convert level probabilities to the probability of exceeding each threshold."""
    return 1 - probabilities.cumsum(axis=-1)[..., :-1]


def sort_descending(logits: np.ndarray) -> np.ndarray:
    """Sort along the threshold axis, so that no level gets a negative probability."""
    return -np.sort(-logits)


def encode_threshold_exceedance(level: np.ndarray, level_count: int) -> np.ndarray:
    """Return whether each level exceeds each threshold, shape (n_samples, n_thresholds)."""
    return level[:, None] > np.arange(level_count - 1)


def compute_ranked_probability_score(probabilities: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Compute each sample's ranked probability score, from 0 (certain and correct) to 1."""
    exceeds_threshold = encode_threshold_exceedance(level, probabilities.shape[1])
    errors = compute_exceedance_probabilities(probabilities) - exceeds_threshold
    return (errors**2).mean(axis=1)
