"""An ordinal regression on enrollment covariates, shared by all models and baselines."""

import numpy as np

from mindcast.models.base import Weights
from mindcast.models.logistic import ThresholdDesignMatrix, fit_ridge_logistic
from mindcast.models.ordinal import (
    convert_logits_to_probabilities,
    convert_probabilities_to_logits,
    encode_threshold_exceedance,
    sort_descending,
)
from mindcast.samples import Samples
from mindcast.samples.participant_attributes import CATEGORY_SEPARATOR
from mindcast.utils.errors import InputError

# Stored weight keys. Each covariate has a (mean, slope) pair under COVARIATE_KEY_PREFIX + name.
COVARIATE_KEY_PREFIX = "covariate."
INTERCEPTS_KEY = "covariate-intercepts"

REWEIGHTING_ITERATIONS = 5
INTERCEPT_PENALTY = 0.1
MIN_STD = 1e-9
# One participant's answers are correlated, and carry about as much information as this many
# independent answers.
EFFECTIVE_ANSWERS_PER_PARTICIPANT = 3


def fit_covariate_model(training: Samples) -> Weights:
    """Fit a penalized ordinal regression on the covariates. Without any, return no weights."""
    if not training.covariates:
        return {}
    values = np.ma.masked_invalid(np.stack(list(training.covariates.values()), axis=1))
    means = values.mean(axis=0).filled(0)
    stds = values.std(axis=0).filled(0)
    # Indicators stay unscaled: a rare category with unit variance would escape the penalty.
    is_indicator = np.array([CATEGORY_SEPARATOR in name for name in training.covariates])
    scales = np.where(is_indicator | (stds < MIN_STD), 1, stds)

    intercepts, slopes = _fit_with_cauchy_prior(training, ((values - means) / scales).filled(0))
    weights = {INTERCEPTS_KEY: sort_descending(intercepts)}
    means_and_slopes = np.c_[means, slopes / scales]
    for name, mean_and_slope in zip(training.covariates, means_and_slopes, strict=True):
        weights[COVARIATE_KEY_PREFIX + name] = mean_and_slope
    return weights


def _fit_with_cauchy_prior(
    training: Samples, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit intercepts and slopes by iteratively reweighted ridge regression.

    A Cauchy prior hardly shrinks a strong covariate. A Gaussian prior would leave part of its
    effect in the residuals, where a correlated sensor would be credited with it.
    """
    exceeds_threshold = encode_threshold_exceedance(training.level, training.level_count)
    threshold_count = exceeds_threshold.shape[1]
    feature_count = features.shape[1]
    design = ThresholdDesignMatrix.with_intercepts(features, threshold_count)

    column_count = len({name.partition(CATEGORY_SEPARATOR)[0] for name in training.covariates})
    answers_per_participant = len(training) / len(np.unique(training.person))
    design_effect = max(answers_per_participant / EFFECTIVE_ANSWERS_PER_PARTICIPANT, 1)
    level_counts = np.bincount(training.level, minlength=training.level_count) + 0.5
    prior_intercepts = convert_probabilities_to_logits(level_counts / level_counts.sum())
    prior_mean = np.r_[prior_intercepts, np.zeros(feature_count)]

    coefficients = np.r_[prior_intercepts, np.ones(feature_count)]
    for _ in range(REWEIGHTING_ITERATIONS):
        slopes = coefficients[threshold_count:]
        slope_penalties = 2 * design_effect / (1 / column_count + slopes**2)
        penalty = np.r_[np.full(threshold_count, INTERCEPT_PENALTY), slope_penalties]
        coefficients = fit_ridge_logistic(
            design, exceeds_threshold, penalty, prior_mean, coefficients
        )
    return coefficients[:threshold_count], coefficients[threshold_count:]


def compute_covariate_logits(weights: Weights, samples: Samples) -> np.ndarray | None:
    """Compute the covariates' shift of the logits, shape (n_samples,), or None without any.

    A missing covariate is imputed with its training mean.
    """
    if INTERCEPTS_KEY not in weights:
        return None
    logits = np.zeros(len(samples))
    for key in sorted(key for key in weights if key.startswith(COVARIATE_KEY_PREFIX)):
        mean, slope = weights[key]
        values = _get_covariate_values(samples, key.removeprefix(COVARIATE_KEY_PREFIX))
        logits += np.nan_to_num(values - mean) * slope
    return logits


def predict_covariate_frequencies(
    level_frequencies: np.ndarray, weights: Weights, samples: Samples
) -> np.ndarray:
    """Predict level probabilities from the covariates, shape (n_samples, n_levels).

    Without covariates, every row is `level_frequencies`.
    """
    logits = compute_covariate_logits(weights, samples)
    if logits is None:
        return np.tile(level_frequencies, (len(samples), 1))
    return convert_logits_to_probabilities(weights[INTERCEPTS_KEY] + logits[:, None])


def _get_covariate_values(samples: Samples, name: str) -> np.ndarray:
    """Return a covariate's values. The indicator of a category that the study lacks is 0."""
    if name in samples.covariates:
        return samples.covariates[name]
    column, separator, _ = name.partition(CATEGORY_SEPARATOR)
    is_categorical = bool(separator)
    for other_name, values in samples.covariates.items():
        if is_categorical and other_name.startswith(column + CATEGORY_SEPARATOR):
            return values * 0  # Missing values stay NaN.
    raise InputError(
        f"The model was fitted with the covariate {column!r}, as "
        f"{'categories' if is_categorical else 'numbers'}, and this study has no such covariate. "
        "List it under `covariates` in [participants], or fit the model again."
    )
