"""Reference models, which use no sensors and have no hyperparameters."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mindcast.models.base import Forecast, Weights
from mindcast.models.covariates import fit_covariate_model, predict_covariate_frequencies
from mindcast.models.description import About
from mindcast.samples import Samples
from mindcast.samples.container import count_past_levels

PRIOR_ANSWER_COUNT = 3  # The weight of the cohort in a participant's frequencies, in answers.
LEVEL_PSEUDOCOUNT = 0.5


def compute_cohort_frequencies(samples: Samples) -> np.ndarray:
    """Compute the smoothed frequency of each level, shape (n_levels,)."""
    counts = np.bincount(samples.level, minlength=samples.level_count) + LEVEL_PSEUDOCOUNT
    return counts / counts.sum()


def compute_participant_frequencies(
    samples: Samples, prior: np.ndarray, prior_answer_count: float, half_life: float = np.inf
) -> np.ndarray:
    """Compute each participant's level frequencies so far, shape (n_samples, n_levels).

    They are shrunk towards the frequencies `prior`, which count as `prior_answer_count` answers.
    An answer's weight halves every `half_life` days.
    """
    counts = count_past_levels(samples, half_life)
    total_counts = counts.sum(axis=1, keepdims=True)
    return (counts + prior_answer_count * prior) / (total_counts + prior_answer_count)


@dataclass(frozen=True)
class CohortFrequencyBaseline:
    """The model `cohort`: the training frequencies, adjusted for any covariates."""

    answers: ClassVar[bool] = False
    sensors: ClassVar[bool] = False
    about: ClassVar[About] = About("Cohort", "the training frequencies", "reference")

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[Weights, np.ndarray]:
        tuning_weights = _fit_cohort_weights(training[~validation])
        validation_forecast = self.predict(tuning_weights, training[validation])
        return _fit_cohort_weights(training), validation_forecast.probabilities

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        return Forecast(_predict_cohort_frequencies(weights, samples))


@dataclass(frozen=True)
class LastAnswerBaseline(CohortFrequencyBaseline):
    """The model `last`: the latest answer with certainty, or `cohort` before the first."""

    answers: ClassVar[bool] = True
    about: ClassVar[About] = About(
        "Last answer", "the participant's latest known answer", "reference"
    )

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        last_values = samples.past.last
        one_hot = np.eye(samples.level_count)[samples.target.get_level_indices(last_values)]
        cohort_frequencies = _predict_cohort_frequencies(weights, samples)
        return Forecast(np.where(np.isnan(last_values)[:, None], cohort_frequencies, one_hot))


@dataclass(frozen=True)
class ParticipantFrequencyBaseline(CohortFrequencyBaseline):
    """The model `person`: the participant's frequencies so far, shrunk towards `cohort`."""

    answers: ClassVar[bool] = True
    about: ClassVar[About] = About(
        "The person's usual answers",
        "the participant's own answer frequencies so far, shrunk to the cohort's",
        "reference",
    )

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        prior = _predict_cohort_frequencies(weights, samples)
        return Forecast(compute_participant_frequencies(samples, prior, PRIOR_ANSWER_COUNT))


def _fit_cohort_weights(training: Samples) -> Weights:
    return {"cohort": compute_cohort_frequencies(training)} | fit_covariate_model(training)


def _predict_cohort_frequencies(weights: Weights, samples: Samples) -> np.ndarray:
    """Predict level probabilities without using the participant's answers."""
    return predict_covariate_frequencies(weights["cohort"], weights, samples)
