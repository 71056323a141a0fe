"""A max-T sign-flip test of whether any sensor term is associated with the answer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mindcast.statistics.bootstrap import compute_margin_of_error
from mindcast.statistics.moments import EPSILON, ResidualMoments

# The heterogeneity test can also establish an association. Together they stay under 5%.
SIGN_FLIP_ALPHA = 0.035
SIGN_FLIP_COUNT = 2000
MIN_SEGMENTS = 3
FLOAT32_TOLERANCE = 1e-5  # makes a flip that ties with the observed statistic count against it


@dataclass(frozen=True, eq=False)
class SignFlipTestResult:
    """Arrays have shape (n_terms,), with NaN for a term in under `MIN_SEGMENTS` segments."""

    correlations: np.ndarray  # weighted mean over participants
    penalized_z_scores: np.ndarray  # absolute z score minus the term's penalty
    p_values: np.ndarray  # family-wise
    # Of the absolute correlation. They hold jointly, and are positive where p <= SIGN_FLIP_ALPHA.
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray  # of the absolute correlation, one-sided at 97.5%
    usable_fractions: np.ndarray  # of the answers, from participants who have the term

    @classmethod
    def from_moments(cls, moments: ResidualMoments, z_penalties: np.ndarray, seed: int) -> Self:
        """Run the test. A term's entry in `z_penalties` leaves more of alpha to the other terms."""
        weights = moments.day_weights * moments.degrees_of_freedom * moments.is_usable
        scores = moments.segment_correlations * moments.expand_to_segments(weights)
        segment_counts = moments.expand_to_segments(moments.is_usable).sum(axis=0)
        total_weights = np.where(segment_counts >= MIN_SEGMENTS, weights.sum(axis=0), np.nan)
        correlations = scores.sum(axis=0) / total_weights
        magnitudes = np.abs(correlations)

        # Rare values skew the scores, so that most segments have a small score of the same sign.
        # The theoretical null variance is a floor against that.
        variance_floor = (weights**2 / moments.degrees_of_freedom).sum(axis=0)
        design_effects = moments.design_effects
        null_variances = np.maximum((scores**2).sum(axis=0), variance_floor) * design_effects
        null_errors = np.sqrt(null_variances) / total_weights
        penalized_z_scores = magnitudes / null_errors - z_penalties

        is_tested = ~np.isnan(total_weights)
        null_maxima = simulate_max_t_null(scores[:, is_tested], z_penalties[is_tested], seed)
        tail_fractions = 1 - null_maxima.searchsorted(penalized_z_scores) / (SIGN_FLIP_COUNT + 1)

        segment_weights = moments.expand_to_segments(weights / moments.segment_counts[:, None])
        squared_deviations = ((scores - correlations * segment_weights) ** 2).sum(axis=0)
        score_variances = squared_deviations * segment_counts / np.maximum(segment_counts - 1, 1)
        variances = np.maximum(score_variances, variance_floor) * design_effects / total_weights**2
        upper_bounds = magnitudes + compute_margin_of_error(variances, segment_counts - 1.0)

        # A large effect inflates the null standard error. A positive lower bound is therefore
        # raised to the Student bound at the same significance level, if that is higher.
        critical_value = get_critical_value(null_maxima)
        null_bounds = (penalized_z_scores - critical_value) * null_errors
        critical_t = _convert_to_student_t(critical_value + z_penalties, segment_counts)
        student_bounds = np.maximum(null_bounds, magnitudes - critical_t * np.sqrt(variances))
        return cls(
            correlations=correlations,
            penalized_z_scores=penalized_z_scores,
            p_values=np.where(is_tested, tail_fractions, np.nan),
            lower_bounds=np.where(null_bounds > 0, student_bounds, null_bounds),
            upper_bounds=upper_bounds.clip(max=1),
            usable_fractions=moments.usable_fraction,
        )

    @property
    def ranking_scores(self) -> np.ndarray:
        """Scores that order significant terms by explained variance, and then the rest by z."""
        explained_variance = self.correlations**2 * self.usable_fractions
        is_significant = self.p_values <= SIGN_FLIP_ALPHA
        return np.where(is_significant, explained_variance, -np.exp(-self.penalized_z_scores))


def simulate_max_t_null(scores: np.ndarray, z_penalties: np.ndarray, seed: int) -> np.ndarray:
    """Simulate the sorted null distribution of the largest penalized z score.

    Each draw flips the signs of whole rows of `scores`, of shape (n_segments, n_terms).
    """
    rng = np.random.default_rng(seed)
    signs = 2 * rng.integers(2, size=(SIGN_FLIP_COUNT, len(scores)), dtype=np.int8) - 1
    normalized = (scores / np.sqrt((scores**2).sum(axis=0) + EPSILON)).astype(np.float32)
    maxima = (np.abs(signs @ normalized) - z_penalties).max(axis=1, initial=0)
    return np.sort(maxima) + FLOAT32_TOLERANCE


def get_critical_value(null_maxima: np.ndarray) -> float:
    """Get the penalized z score above which p <= `SIGN_FLIP_ALPHA`."""
    return null_maxima[-int(SIGN_FLIP_ALPHA * (SIGN_FLIP_COUNT + 1))]


def _convert_to_student_t(z_scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Convert self-normalized sums of `counts` values to the equivalent t statistics."""
    return z_scores * np.sqrt((counts - 1).clip(0) / np.maximum(counts - z_scores**2, 1e-9))
