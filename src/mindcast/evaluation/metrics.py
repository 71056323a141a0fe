"""Forecast metrics. Each is a function of sums, so that bootstrapping is one matrix product."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mindcast.models.metrics import compute_metrics_from_confusion
from mindcast.models.ordinal import (
    compute_exceedance_probabilities,
    compute_ranked_probability_score,
    encode_threshold_exceedance,
)
from mindcast.statistics.bootstrap import ClusterBootstrap
from mindcast.utils.arrays import compute_nan_mean, divide_or_nan

CALIBRATION_BIN_COUNT = 10
TIE_DECIMALS = 12  # probabilities that differ only by floating-point error must tie
# An offset per participant that exceeds any integer score, so that one sort separates participants.
PARTICIPANT_STRIDE = 1 << 41


@dataclass(frozen=True)
class MetricDefinition:
    """The label, direction and range of a metric."""

    label: str
    better: Literal["low", "high"]
    bounds: tuple[float, float] = (0, 1)


METRICS = {
    "rps": MetricDefinition("RPS", "low"),
    "skill": MetricDefinition("Skill", "high", (-np.inf, 1)),
    "mamae": MetricDefinition("MAMAE", "low", (0, np.inf)),
    "mae": MetricDefinition("MAE", "low", (0, np.inf)),
    "balanced_accuracy": MetricDefinition("Balanced accuracy", "high"),
    "accuracy": MetricDefinition("Accuracy", "high"),
    "precision": MetricDefinition("Precision", "high"),
    "recall": MetricDefinition("Recall", "high"),
    "f1": MetricDefinition("F1", "high"),
    "auc": MetricDefinition("AUC", "high"),
    "within_person_auc": MetricDefinition("Within-person AUC", "high"),
    "calibration_error": MetricDefinition("Calibration error", "low"),
    "range_coverage": MetricDefinition("Range coverage", "high"),
    "range_width": MetricDefinition("Range width", "low", (1, np.inf)),
}


def compute_metrics(
    bootstrap: ClusterBootstrap,
    levels: np.ndarray,
    probabilities: np.ndarray,
    predicted_levels: np.ndarray,
    ranges: np.ndarray,
    adverse_level_mask: np.ndarray,
) -> dict[str, np.ndarray]:
    """Compute every metric except skill in each bootstrap draw, with NaN where it is undefined.

    Parameters
    ----------
    bootstrap : ClusterBootstrap
        Weights over the answers.
    levels, predicted_levels : ndarray of shape (n_answers,)
        Observed and predicted level indices.
    probabilities : ndarray of shape (n_answers, n_levels)
        Forecast probabilities.
    ranges : ndarray of shape (n_answers, 2)
        Lowest and highest level of each prediction range.
    adverse_level_mask : ndarray of shape (n_levels,)
        The positive class, for a target with two levels.
    """
    level_count = probabilities.shape[1]
    confusion_cells = levels * level_count + predicted_levels
    confusion = bootstrap.compute_sums(None, confusion_cells, level_count**2)
    confusion = confusion.reshape(-1, level_count, level_count)
    # One binary problem per threshold: (probability of exceeding it, whether the answer did).
    binary_problems = list(
        zip(
            compute_exceedance_probabilities(probabilities).round(TIE_DECIMALS).T,
            encode_threshold_exceedance(levels, level_count).T,
            strict=True,
        )
    )
    aucs = [_compute_auc(bootstrap, *problem) for problem in binary_problems]
    calibration_errors = [
        _compute_calibration_error(bootstrap, *problem) for problem in binary_problems
    ]
    range_low, range_high = ranges.T
    return {
        "rps": bootstrap.compute_mean(compute_ranked_probability_score(probabilities, levels)),
        **compute_metrics_from_confusion(confusion, adverse_level_mask),
        "auc": compute_nan_mean(aucs, axis=0),
        "within_person_auc": _compute_within_participant_auc(bootstrap, binary_problems),
        "calibration_error": np.mean(calibration_errors, axis=0),
        "range_coverage": bootstrap.compute_mean((range_low <= levels) & (levels <= range_high)),
        "range_width": bootstrap.compute_mean(range_high - range_low + 1),
    }


def assign_calibration_bins(probabilities: np.ndarray) -> np.ndarray:
    """Assign each probability to one of `CALIBRATION_BIN_COUNT` bins of equal width."""
    return (probabilities * CALIBRATION_BIN_COUNT).astype(int).clip(0, CALIBRATION_BIN_COUNT - 1)


def _compute_auc(
    bootstrap: ClusterBootstrap, probabilities: np.ndarray, is_positive: np.ndarray
) -> np.ndarray:
    """Compute the AUC: exact in draw 0, and from DeLong's placement values in the other draws."""
    if is_positive.all() or not is_positive.any():
        return np.full(bootstrap.draw_count, np.nan)
    _, ranks = np.unique(probabilities, return_inverse=True)

    def compute_mid_cdf(class_mask: np.ndarray) -> np.ndarray:
        """Evaluate the distribution function of one class at each answer, with ties as halves."""
        fractions = np.bincount(ranks, class_mask) / class_mask.sum()
        return (fractions.cumsum() - fractions / 2)[ranks]

    placements = np.where(
        is_positive, compute_mid_cdf(~is_positive), 1 - compute_mid_cdf(is_positive)
    )
    class_means = divide_or_nan(
        bootstrap.compute_sums(placements, is_positive, 2),
        bootstrap.compute_sums(None, is_positive, 2),
    )
    return class_means.sum(axis=1) - placements[is_positive].mean()


def _compute_within_participant_auc(
    bootstrap: ClusterBootstrap, binary_problems: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Compute the fraction of concordant pairs among pairs of answers from one participant."""
    offsets = bootstrap.participant_indices * PARTICIPANT_STRIDE
    concordant_counts = np.zeros(len(offsets))
    pair_counts = np.zeros(len(offsets))
    for probabilities, is_positive in binary_problems:
        scores = offsets + np.round(probabilities * 10.0**TIE_DECIMALS).astype(np.int64)
        negative_scores = np.sort(scores[~is_positive])
        starts = negative_scores.searchsorted(offsets[is_positive])
        stops = negative_scores.searchsorted(offsets[is_positive] + PARTICIPANT_STRIDE)
        below = negative_scores.searchsorted(scores[is_positive], "left")
        below_or_tied = negative_scores.searchsorted(scores[is_positive], "right")
        concordant_counts[is_positive] += (below + below_or_tied) / 2 - starts
        pair_counts[is_positive] += stops - starts
    return divide_or_nan(
        bootstrap.compute_sums(concordant_counts), bootstrap.compute_sums(pair_counts)
    )[:, 0]


def _compute_calibration_error(
    bootstrap: ClusterBootstrap, probabilities: np.ndarray, is_positive: np.ndarray
) -> np.ndarray:
    """Compute the expected calibration error."""
    bins = assign_calibration_bins(probabilities)
    bin_errors = bootstrap.compute_sums(probabilities - is_positive, bins, CALIBRATION_BIN_COUNT)
    return np.abs(bin_errors).sum(axis=1) / bootstrap.compute_sums()[:, 0]
