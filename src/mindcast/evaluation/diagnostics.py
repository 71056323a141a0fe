"""Diagnostics of one model's test predictions, as small tables for charts."""

import numpy as np
import polars as pl

from mindcast.evaluation.metrics import assign_calibration_bins
from mindcast.evaluation.predictions import ModelPredictions
from mindcast.models.metrics import compute_confusion_matrix
from mindcast.models.ordinal import (
    compute_exceedance_probabilities,
    compute_ranked_probability_score,
    encode_threshold_exceedance,
)
from mindcast.statistics.bootstrap import ClusterBootstrap
from mindcast.utils.arrays import divide_or_nan

ROC_THRESHOLD_COUNT = 100
ROC_FALSE_POSITIVE_RATES = np.linspace(0, 1, 41)
ROC_SCHEMA = dict.fromkeys(("false_positive_rate", "true_positive_rate", "low", "high"), pl.Float64)


def compute_reliability_curve(predictions: ModelPredictions) -> pl.DataFrame:
    """Bin the forecast and observed frequency of exceeding a level, pooled over all thresholds."""
    samples = predictions.task.test_samples
    probabilities = compute_exceedance_probabilities(predictions.forecast.probabilities).ravel()
    exceeds_threshold = encode_threshold_exceedance(samples.level, samples.level_count).ravel()
    bins = assign_calibration_bins(probabilities)
    return (
        pl.DataFrame({"bin": bins, "forecast": probabilities, "observed": exceeds_threshold})
        .group_by("bin")
        .agg(pl.col("forecast", "observed").mean(), count=pl.len())
        .sort("bin")
    )


def build_confusion_table(predictions: ModelPredictions) -> pl.DataFrame:
    """Tabulate the confusion matrix, with each cell's fraction of its observed level."""
    samples = predictions.task.test_samples
    labels = np.array(samples.target.labels)
    counts = compute_confusion_matrix(samples, predictions.predicted)
    return pl.DataFrame(
        {
            "observed": labels.repeat(samples.level_count),
            "predicted": np.tile(labels, samples.level_count),
            "count": counts.ravel(),
            "fraction": (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).ravel(),
        }
    )


def compute_participant_errors(
    predictions: ModelPredictions, reference: ModelPredictions, participant_ids: tuple[str, ...]
) -> pl.DataFrame:
    """Compute each participant's mean ranked probability score under both models."""
    columns = {
        "participant": pl.Series(participant_ids).gather(predictions.task.test_samples.person),
        "rps": predictions.compute_errors(),
        "reference": reference.compute_errors(),
    }
    return (
        pl.DataFrame(columns)
        .group_by("participant", maintain_order=True)
        .agg(pl.col("rps", "reference").mean(), answers=pl.len())
    )


def compute_concept_importance(predictions: ModelPredictions) -> pl.DataFrame:
    """Compute each concept's mean absolute contribution, and the relative rise in RPS without it.

    The columns are `concept`, `size` and `gain`.
    """
    samples = predictions.task.test_samples
    forecast = predictions.forecast
    assert forecast.contributions is not None
    errors_without = [
        compute_ranked_probability_score(forecast.predict_without_concept(index), samples.level)
        for index in range(len(samples.windows.concepts))
    ]
    mean_errors_without = np.array([errors.mean() for errors in errors_without])
    return pl.DataFrame(
        {
            "concept": pl.Series(list(samples.windows.concepts), dtype=pl.String),
            "size": np.abs(forecast.contributions).mean(axis=0),
            "gain": mean_errors_without / predictions.compute_errors().mean() - 1,
        }
    )


def compute_roc_curve(predictions: ModelPredictions, bootstrap: ClusterBootstrap) -> pl.DataFrame:
    """Compute the ROC curve of the adverse outcome with a 95% band; empty with only one class."""
    is_adverse = predictions.task.is_adverse
    if is_adverse.all() or not is_adverse.any():
        return pl.DataFrame(schema=ROC_SCHEMA)
    # Bins run from the highest risk down. Bin 0 stays empty, so that every curve starts at (0, 0).
    negated_risk = -predictions.risk
    quantiles = np.linspace(0, 1, ROC_THRESHOLD_COUNT)
    edges = np.unique(np.quantile(negated_risk, quantiles, method="lower"))
    bins = np.searchsorted(edges, negated_risk) + 1
    bin_count = len(edges) + 1
    counts = bootstrap.compute_sums(None, is_adverse * bin_count + bins, 2 * bin_count)
    cumulative_counts = counts.reshape(-1, 2, bin_count).cumsum(axis=2)  # (n_draws, class, bin)
    rates = divide_or_nan(cumulative_counts, cumulative_counts[..., -1:])
    curves = np.array([np.interp(ROC_FALSE_POSITIVE_RATES, *draw_rates) for draw_rates in rates])
    lacks_a_class = (cumulative_counts[..., -1] == 0).any(axis=1)
    curves[lacks_a_class] = np.nan
    intervals = np.clip([bootstrap.compute_interval(draws) for draws in curves.T], 0, 1)
    return pl.DataFrame([ROC_FALSE_POSITIVE_RATES, *intervals.T], ROC_SCHEMA, orient="col")
