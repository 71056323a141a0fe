"""Train a model, and derive point predictions and ranges from its probabilities."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mindcast.model_selection import make_fallback_validation_mask
from mindcast.models.base import Forecast, Model, predict_in_batches
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.samples import Samples
from mindcast.utils.sampling import make_participant_sample_mask

logger = logging.getLogger(__name__)

RANGE_COVERAGE = 0.8  # The fraction of answers that the predicted range should contain.
COVERAGE_MARGIN_Z = 1.28  # With this margin, 90% of validation sets give at least that coverage.
MIN_CONFORMAL_QUANTILE = 0.7  # A range never excludes a tail with a probability of 30% or more.
UNCALIBRATED_CONFORMAL_QUANTILE = 0.8  # For the pretrained model before it has seen a study.
ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class TrainedModel[State = Any]:
    """A model with its learned state, for one target and horizon."""

    model: Model[State]
    weights: State
    level_frequencies: np.ndarray  # (n_levels,), in the training samples
    conformal_quantile: float  # The largest nonconformity score inside a predicted range.

    def forecast(self, samples: Samples) -> Forecast:
        """Forecast `samples` without their labels. The result always has `predicted`."""
        forecast = predict_in_batches(self.model, self.weights, samples.drop_labels())
        if forecast.predicted is not None:
            return forecast
        predicted = predict_balanced_level(forecast.probabilities, self.level_frequencies)
        return replace(forecast, predicted=predicted)

    def predict_range(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the lowest and highest level of each conformal range, shape (n_samples, 2)."""
        scores = _compute_nonconformity_scores(probabilities)
        is_in_range = scores <= self.conformal_quantile + ROUNDING_TOLERANCE
        lowest = is_in_range.argmax(axis=1)
        highest = lowest + is_in_range.sum(axis=1) - 1
        return np.c_[lowest, highest]


def train_model[State](
    model: Model[State],
    training: Samples,
    validation: np.ndarray,
    seed: int,
    max_validation_count: int | None = None,
) -> tuple[TrainedModel[State], np.ndarray | None]:
    """Fit a model, and calibrate its predicted range on the validation samples.

    Parameters
    ----------
    model : Model
        The model to fit.
    training : Samples
        All labeled samples, including the validation samples.
    validation : ndarray of shape (n_samples,)
        Mask of the validation samples. If it selects all or none, every fifth sample is used.
    seed : int
        Random seed.
    max_validation_count : int, optional
        Subsample the validation participants to about this many samples.

    Returns
    -------
    trained : TrainedModel
        The model after its refit on all of `training`.
    validation_probabilities : ndarray of shape (n_validation_samples, n_levels) or None
        Predictions from before the refit, or None if the model makes none.
    """
    if validation.all() or not validation.any():
        validation = make_fallback_validation_mask(len(training))
    if max_validation_count:
        validation = validation.copy()
        validation[validation] = make_participant_sample_mask(
            training.person[validation], max_validation_count
        )
    logger.debug(
        "Fitting %s for target %r at horizon %d on %d samples, %d of them for validation",
        model.about.label,
        training.target.name,
        training.horizon,
        len(training),
        validation.sum(),
    )
    weights, validation_probabilities = model.fit(training, validation, seed)
    conformal_quantile = MIN_CONFORMAL_QUANTILE
    if validation_probabilities is not None:
        conformal_quantile = _estimate_conformal_quantile(
            validation_probabilities, training.level[validation]
        )
    trained = TrainedModel(model, weights, compute_cohort_frequencies(training), conformal_quantile)
    return trained, validation_probabilities


def train_and_validate_model[State](
    model: Model[State],
    training: Samples,
    validation: np.ndarray,
    seed: int,
    max_validation_count: int | None = None,
) -> tuple[TrainedModel[State], np.ndarray]:
    """Call `train_model` for a model that must return validation probabilities."""
    trained, probabilities = train_model(model, training, validation, seed, max_validation_count)
    if probabilities is None:
        raise TypeError(f"The model {model.about.label!r} returns no validation probabilities.")
    return trained, probabilities


def predict_balanced_level(probabilities: np.ndarray, level_frequencies: np.ndarray) -> np.ndarray:
    """Return the level that minimizes the expected macro-averaged absolute error.

    This is the median after each level's probability is divided by its training frequency.
    """
    cumulative = (probabilities / level_frequencies).cumsum(axis=1)
    return (cumulative < cumulative[:, -1:] * (0.5 - ROUNDING_TOLERANCE)).sum(axis=1)


def _estimate_conformal_quantile(probabilities: np.ndarray, level: np.ndarray) -> float:
    """Calibrate the range on held-out predictions, by split conformal prediction."""
    scores = _compute_nonconformity_scores(probabilities)[np.arange(len(probabilities)), level]
    standard_error = np.sqrt(RANGE_COVERAGE * (1 - RANGE_COVERAGE) / len(scores))
    coverage = min(RANGE_COVERAGE + COVERAGE_MARGIN_Z * standard_error, 1)
    return max(float(np.quantile(scores, coverage, method="higher")), MIN_CONFORMAL_QUANTILE)


def _compute_nonconformity_scores(probabilities: np.ndarray) -> np.ndarray:
    """Return max(P(lower level), P(higher level)) for each level. The median's is smallest."""
    cumulative = probabilities.cumsum(axis=1)
    return np.maximum(cumulative - probabilities, 1 - cumulative)
