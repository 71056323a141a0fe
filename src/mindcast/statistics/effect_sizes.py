"""Effect sizes within and between participants, in the units of the answer scale."""

import numpy as np
from scipy.special import ndtri

from mindcast.statistics.bootstrap import compute_margin_of_error, compute_two_way_cluster_variance
from mindcast.statistics.moments import ResidualMoments
from mindcast.utils.arrays import divide_or_nan

# With fewer, intervals are over segments of time, and apply to these participants only.
MIN_PARTICIPANTS = 5


def estimate_within_participant_effects(moments: ResidualMoments) -> np.ndarray:
    """Estimate the pooled slope of each term, as rows (estimate, low, high): (3, n_terms)."""
    weights = moments.expand_to_segments(moments.day_weights)
    sum_xy = moments.sum_xy * weights
    sum_xx = moments.sum_xx * weights
    total_xx = sum_xx.sum(axis=0)
    slopes = divide_or_nan(sum_xy.sum(axis=0), total_xx)
    one_way_variances, one_way_degrees_of_freedom = np.where(
        moments.is_usable.sum(axis=0) >= MIN_PARTICIPANTS,
        _estimate_cluster_variance(
            moments.sum_by_participant(sum_xy), moments.sum_by_participant(sum_xx)
        ),
        _estimate_cluster_variance(sum_xy, sum_xx),
    )
    two_way_variances, degrees_of_freedom = compute_two_way_cluster_variance(
        participant_variance=one_way_variances,
        block_variance=(moments.block_scores**2).sum(axis=0),
        cell_variance=moments.cell_score_squares.sum(axis=0),
        participant_degrees_of_freedom=one_way_degrees_of_freedom,
        block_degrees_of_freedom=np.full(len(slopes), max(len(moments.block_scores) - 1.0, 1)),
    )
    variances = np.maximum(two_way_variances, one_way_variances * moments.design_effects)
    margins = divide_or_nan(compute_margin_of_error(variances, degrees_of_freedom), total_xx)
    return np.array([slopes, slopes - margins, slopes + margins])


def estimate_between_participant_effect(
    mean_answers: np.ndarray, mean_readings: np.ndarray
) -> np.ndarray:
    """Regress participants' mean answers on the normal scores of their mean readings.

    Returns (estimate, low, high) per SD of the readings, with HC3 standard errors.
    """
    has_reading = ~np.isnan(mean_readings)
    participant_count = has_reading.sum()
    readings = mean_readings[has_reading]
    if participant_count < MIN_PARTICIPANTS or np.ptp(readings) == 0:
        return np.full(3, np.nan)
    sorted_readings = np.sort(readings)
    midranks = sum(sorted_readings.searchsorted(readings, side) for side in ("left", "right")) / 2
    scores = ndtri(midranks / participant_count)
    x = (scores - scores.mean()) / scores.std()
    y = mean_answers[has_reading] - mean_answers[has_reading].mean()
    slope = x @ y / participant_count
    leverages = (1 + x**2) / participant_count
    scaled_residuals = divide_or_nan(y - slope * x, (1 - leverages).round(12))
    variance = ((x * scaled_residuals) ** 2).sum() / participant_count**2
    margin = compute_margin_of_error(variance, participant_count - 2.0)
    return slope + margin * np.array([0, -1, 1])


def _estimate_cluster_variance(sum_xy: np.ndarray, sum_xx: np.ndarray) -> np.ndarray:
    """Estimate the variance of the summed scores, with one cluster per row.

    Returns the variances and their effective degrees of freedom, as shape (2, n_terms).
    """
    leverages = divide_or_nan(sum_xx, sum_xx.sum(axis=0))
    scores = sum_xy - leverages * sum_xy.sum(axis=0)
    variances = divide_or_nan(scores**2, (1 - leverages).round(12)).sum(axis=0)
    degrees_of_freedom = np.maximum(1 / (leverages**2).sum(axis=0) - 1, 1)
    return np.array([variances, degrees_of_freedom])
