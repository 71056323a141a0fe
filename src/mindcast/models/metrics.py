"""Metrics of predicted levels, used both for hyperparameter selection and for evaluation."""

import numpy as np

from mindcast.samples import Samples
from mindcast.study import AdverseOutcome
from mindcast.utils.arrays import compute_nan_mean, divide_or_nan


def compute_confusion_matrix(samples: Samples, predicted: np.ndarray) -> np.ndarray:
    """Count samples by observed level (rows) and predicted level (columns)."""
    level_count = samples.level_count
    counts = np.bincount(samples.level * level_count + predicted, minlength=level_count**2)
    return counts.reshape(level_count, level_count)


def compute_classification_metrics(samples: Samples, predicted: np.ndarray) -> dict[str, float]:
    """Compute the metrics of `compute_metrics_from_confusion` for one set of predictions."""
    is_adverse_level = AdverseOutcome.from_target(samples.target).adverse_level_mask
    confusion = compute_confusion_matrix(samples, predicted)
    metrics = compute_metrics_from_confusion(confusion[None], is_adverse_level)
    return {name: float(values[0]) for name, values in metrics.items()}


def compute_metrics_from_confusion(
    confusion: np.ndarray, is_adverse_level: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute metrics, each of shape (n_draws,), from counts (n_draws, n_levels, n_levels).

    For a binary target, precision, recall and F1 are those of the adverse level. Otherwise they
    are macro-averaged over the observed levels. MAMAE is the macro-averaged mean absolute error.
    """
    levels = np.arange(confusion.shape[1])
    observed_counts = confusion.sum(axis=2)  # (n_draws, n_levels)
    predicted_counts = confusion.sum(axis=1)
    correct_counts = confusion[:, levels, levels]
    absolute_errors = (confusion * np.abs(levels[:, None] - levels)).sum(axis=2)
    sample_counts = observed_counts.sum(axis=1)

    is_observed = observed_counts > 0
    recall = divide_or_nan(correct_counts, observed_counts)
    precision = np.where(is_observed, correct_counts / np.maximum(predicted_counts, 1), np.nan)
    f1 = divide_or_nan(2 * correct_counts, observed_counts + predicted_counts)
    f1 = np.where(is_observed, f1, np.nan)
    averaged_levels = levels[is_adverse_level] if len(levels) == 2 else levels
    return {
        "mamae": compute_nan_mean(divide_or_nan(absolute_errors, observed_counts), axis=1),
        "mae": absolute_errors.sum(axis=1) / sample_counts,
        "balanced_accuracy": compute_nan_mean(recall, axis=1),
        "accuracy": correct_counts.sum(axis=1) / sample_counts,
        "precision": compute_nan_mean(precision[:, averaged_levels], axis=1),
        "recall": compute_nan_mean(recall[:, averaged_levels], axis=1),
        "f1": compute_nan_mean(f1[:, averaged_levels], axis=1),
    }
