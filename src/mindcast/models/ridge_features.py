"""The calendar and answer features of the ordinal ridge model.

Penalties and other constants were tuned once, on the validation part of the benchmark studies.
Saved models store one coefficient per feature, so the number and order of the features are a
stored format: a change needs a migration in `models.persistence.migrations`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mindcast.models.base import Weights
from mindcast.models.baselines import compute_participant_frequencies
from mindcast.models.history_statistics import (
    compute_count_and_mean,
    compute_drift,
    compute_history_moments,
    compute_other_item_means,
    compute_shrinkage_weight,
    compute_weekday_effects,
)
from mindcast.models.ordinal import convert_probabilities_to_logits
from mindcast.models.prior import CohortStatistics, PriorLogits
from mindcast.samples import Samples
from mindcast.samples.time_keys import IS_WEEKEND, SECONDS_PER_DAY, compute_weekday
from mindcast.study.cadence import DAYS_PER_WEEK

# Before any training data, the logits are a mixture of a heuristic on the answer features, with
# this weight, and the pretrained prior.
HEURISTIC_WEIGHT = 0.2
# The heuristic overweights recent answers in studies with fewer answers than this.
FULL_RECENCY_ANSWER_COUNT = 1000
PERSISTENCE_PSEUDOCOUNT = 20


@dataclass(frozen=True, eq=False)
class RidgeFeature:
    """One column of the design matrix, with the Gaussian prior on its coefficient."""

    values: np.ndarray  # (n_samples, n_thresholds), or (n_samples,) if equal at every threshold
    penalty: float
    prior_mean: float = 0
    is_recent: bool = False  # Whether it counts towards `Forecast.recent` or `Forecast.usual`.
    is_normalized: bool = False  # Whether it is scaled to a root mean square of 1 in training.


@dataclass(frozen=True, eq=False)
class AnswerFeatureParameters:
    """The cohort statistics that the answer features use. Scalars are 0-d arrays."""

    level_frequencies: np.ndarray
    answer_gap_days: np.ndarray
    mean: np.ndarray
    von_neumann_ratio: np.ndarray
    within_variance: np.ndarray
    recency_scale: np.ndarray  # In [0, 1]. Multiplies the prior means of the recency features.

    @classmethod
    def from_cohort_statistics(cls, cohort: CohortStatistics) -> Self:
        """Select the parameters from the prior's statistics."""
        return cls(
            level_frequencies=cohort.level_frequencies,
            answer_gap_days=cohort.answer_gap_days,
            mean=cohort.mean,
            von_neumann_ratio=cohort.von_neumann_ratio,
            within_variance=cohort.within_variance,
            recency_scale=np.asarray(min(cohort.answer_count / FULL_RECENCY_ANSWER_COUNT, 1.0)),
        )

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Read the parameters from their stored keys."""
        return cls(**{field_name: weights[key] for field_name, key in _STORED_KEYS.items()})

    def to_weights(self) -> Weights:
        """Return the parameters under their stored keys."""
        return {key: getattr(self, field_name) for field_name, key in _STORED_KEYS.items()}


_STORED_KEYS = {
    "level_frequencies": "cohort",
    "answer_gap_days": "pace",
    "mean": "mean",
    "von_neumann_ratio": "jumpiness",
    "within_variance": "variance",
    "recency_scale": "settled",
}


def build_calendar_features(samples: Samples, *, corrects_prior: bool) -> list[RidgeFeature]:
    """Build an intercept per threshold, and indicators of the weekday and the time of day.

    The penalties are stronger if the features only correct the pretrained prior.
    """
    intercept_penalty = 200 if corrects_prior else 0.5
    weekend_penalty = 12 if corrects_prior else 5
    weekday_penalty = 150 if corrects_prior else 80
    threshold_count = samples.level_count - 1
    weekdays = compute_weekday(samples.day)

    features = [
        RidgeFeature(np.broadcast_to(one_hot, (len(samples), threshold_count)), intercept_penalty)
        for one_hot in np.eye(threshold_count)
    ]
    features.append(RidgeFeature(IS_WEEKEND[weekdays], weekend_penalty))
    features += [
        RidgeFeature(weekdays == weekday, weekday_penalty) for weekday in range(DAYS_PER_WEEK)
    ]
    if samples.target.per_day == "each" and samples.horizon == 0:
        phase = samples.second * (2 * np.pi / SECONDS_PER_DAY)
        features.append(RidgeFeature(np.sin(phase), penalty=10))
        features.append(RidgeFeature(np.cos(phase), penalty=10))
    return features


def build_answer_features(samples: Samples, cohort: AnswerFeatureParameters) -> list[RidgeFeature]:
    """Build features of the participant's earlier answers to the target and to other items."""
    short_half_life = float(cohort.answer_gap_days)
    medium_half_life = 5 * max(short_half_life, 1)
    long_half_life = 20 * max(short_half_life, 1)
    recency_weight = HEURISTIC_WEIGHT * float(cohort.recency_scale)

    frequencies = compute_participant_frequencies(
        samples, cohort.level_frequencies, prior_answer_count=6
    )
    long_run_logits = convert_probabilities_to_logits(frequencies)
    moments = compute_history_moments(samples.past)
    count = moments.answer_count
    shrunken_offset = (moments.mean - cohort.mean) * count / (count + 3)
    features = [
        RidgeFeature(long_run_logits, penalty=500, prior_mean=HEURISTIC_WEIGHT),
        RidgeFeature(shrunken_offset, penalty=1000, is_normalized=True),
    ]
    for weekday_effect in compute_weekday_effects(samples, moments.mean):
        features.append(RidgeFeature(weekday_effect, penalty=500, is_normalized=True))

    for half_life, prior_answer_count in (
        (long_half_life, 6),
        (medium_half_life, 3),
        (short_half_life, 1.5),
    ):
        recent_frequencies = compute_participant_frequencies(
            samples, frequencies, prior_answer_count, half_life
        )
        logit_change = convert_probabilities_to_logits(recent_frequencies) - long_run_logits
        features.append(
            RidgeFeature(logit_change, penalty=150, prior_mean=0.3 * recency_weight, is_recent=True)
        )

    # States persist longer in some participants than in others. This is the participant's lag-1
    # autocorrelation minus the cohort's, shrunk towards 0.
    expected_differences = cohort.von_neumann_ratio * moments.squared_deviations
    excess_persistence = (expected_differences - moments.squared_differences) / (
        moments.squared_deviations + PERSISTENCE_PSEUDOCOUNT * cohort.within_variance
    )
    for half_life in (short_half_life, medium_half_life):
        drift = compute_drift(samples.past, half_life) / np.sqrt(cohort.within_variance)
        features += [
            RidgeFeature(drift, penalty=150, prior_mean=0.2 * recency_weight, is_recent=True),
            RidgeFeature(drift * excess_persistence, penalty=30, is_recent=True),
        ]

    for item in sorted(samples.others):
        drift = compute_drift(samples.others[item], short_half_life)
        features.append(RidgeFeature(drift, penalty=1000, is_recent=True, is_normalized=True))
    return features


def build_prior_correction_features(
    samples: Samples, prior_logits: PriorLogits, cohort: CohortStatistics
) -> list[RidgeFeature]:
    """Build the prior's logits, and features whose effects are specific to the study."""
    prior_weight = 1 - HEURISTIC_WEIGHT
    features = [
        RidgeFeature(prior_logits.usual, penalty=500, prior_mean=prior_weight),
        RidgeFeature(prior_logits.recent, penalty=100, prior_mean=prior_weight, is_recent=True),
    ]

    # An undated outcome has no history of its own, so the other items matter more for it.
    other_item_penalty = 500 if samples.target.is_dated else 10
    shrinkage_weight = compute_shrinkage_weight(samples.past)
    other_item_offsets = np.nan_to_num(compute_other_item_means(samples) - cohort.other_item_means)
    for offsets in other_item_offsets.T:
        features.append(
            RidgeFeature(offsets * shrinkage_weight, other_item_penalty, is_normalized=True)
        )

    if raw_history := samples.raw_history:
        _, raw_mean = compute_count_and_mean(raw_history)
        for values in (
            np.nan_to_num(raw_history.last - raw_mean),
            compute_drift(raw_history, half_life=2),
            compute_drift(raw_history, half_life=7),
        ):
            features.append(RidgeFeature(values, penalty=100, is_recent=True, is_normalized=True))
    return features
