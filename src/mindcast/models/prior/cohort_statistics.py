"""Summary statistics of a study, which are all that the prior learns from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mindcast.models.base import Weights
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.history_statistics import (
    compute_count_and_mean,
    compute_drift,
    compute_other_item_means,
)
from mindcast.samples import Samples
from mindcast.study import AnswerCadence

# Half-lives of the two drift features, in units of the study's typical gap between answers.
FAST_HALF_LIFE = 1.2
SLOW_HALF_LIFE = 8
DRIFT_PRIOR_SLOPE = 0.3
DRIFT_PSEUDOCOUNT = 15
TRANSITION_PSEUDOCOUNT = 5
ANSWERS_PER_INDEPENDENT_OBSERVATION = 3
MIN_COLUMN_NORM = 1e-6

# The key under which saved models store each field of `CohortStatistics`.
STORED_KEYS = {
    "level_frequencies": "cohort",
    "answer_gap_days": "pace",
    "level_width": "width",
    "mean": "mean",
    "total_variance": "variance",
    "within_variance": "within",
    "von_neumann_ratio": "jumpiness",
    "repeat_rate": "repeats",
    "answer_count": "answers",
    "participant_count": "people",
    "drift_slopes": "carried",
    "transition_matrix": "after",
    "other_item_means": "centre",
    "between_slopes": "between",
    "between_r2": "between_fit",
    "within_slopes": "together",
    "within_r2": "together_fit",
}


@dataclass(frozen=True, eq=False)
class CohortStatistics:
    """Cohort-level statistics of one target, on the scale of its raw values.

    Each is shrunk towards a default by a few pseudo-observations, so all are defined for a study
    with no answers. Scalars are 0-d float arrays, as they are stored.
    """

    level_frequencies: np.ndarray  # (n_levels,)
    answer_gap_days: np.ndarray  # The median time between a participant's answers.
    level_width: np.ndarray  # The mean distance between thresholds.
    mean: np.ndarray
    total_variance: np.ndarray
    within_variance: np.ndarray  # The variance around each participant's own mean.
    # Half the mean squared successive difference over `within_variance`, which is about one minus
    # the lag-1 autocorrelation.
    von_neumann_ratio: np.ndarray
    repeat_rate: np.ndarray  # The fraction of answers that equal the previous one.
    answer_count: np.ndarray
    participant_count: np.ndarray
    drift_slopes: np.ndarray  # (2,): how much of the fast and the slow drift persists
    transition_matrix: np.ndarray  # (n_levels, n_levels): P(next level | last level)
    other_item_means: np.ndarray  # (n_other_items,)
    # The regression of a participant's mean on their means of the other items.
    between_slopes: np.ndarray  # (n_other_items,)
    between_r2: np.ndarray
    # The regression of the last answer on the other items' last answers, within participants.
    within_slopes: np.ndarray  # (n_other_items,)
    within_r2: np.ndarray

    @classmethod
    def from_samples(cls, training: Samples) -> Self:
        """Estimate the statistics from labeled samples, of which there may be none."""
        values = training.value
        edges = np.array(training.target.edges)
        level_width = _estimate_level_width(edges, values)
        mean = (values.sum() + edges.mean()) / (len(values) + 1)
        total_variance = (((values - mean) ** 2).sum() + 2 * level_width**2) / (len(values) + 2)
        participant_count = len(np.unique(training.person))
        answer_gap_days = AnswerCadence.from_answers(
            training.person, training.past.latest_time
        ).gap_days

        # The remaining statistics use only the samples that have an earlier answer.
        history_counts, history_means = compute_count_and_mean(training.past)
        has_history = history_counts > 0
        pair_count = has_history.sum()
        last_values = training.past.last
        differences = (values - last_values)[has_history]
        deviations = (values - history_means)[has_history]
        # A deviation from the mean of n earlier answers has (n + 1) / n times the variance.
        corrected = deviations * np.sqrt(history_counts / (history_counts + 1))[has_history]
        squared_deviations = (corrected**2).sum()
        within_variance = (squared_deviations + 2 * total_variance) / (pair_count + 3)
        von_neumann_ratio = ((differences**2).sum() / 2 + 8 * within_variance) / (
            squared_deviations + 10 * within_variance
        )

        other_item_means, other_offsets, other_deviations = _decompose_other_items(training)
        between_slopes, between_r2 = _fit_ridge_through_origin(
            other_offsets[has_history], (history_means - mean)[has_history], participant_count
        )
        within_slopes, within_r2 = _fit_ridge_through_origin(
            other_deviations[has_history],
            (last_values - history_means)[has_history],
            len(values) / ANSWERS_PER_INDEPENDENT_OBSERVATION,
        )

        level_frequencies = compute_cohort_frequencies(training)
        return cls(
            level_frequencies=level_frequencies,
            answer_gap_days=np.asarray(answer_gap_days, float),
            level_width=np.asarray(level_width, float),
            mean=np.asarray(mean, float),
            total_variance=np.asarray(total_variance, float),
            within_variance=np.asarray(within_variance, float),
            von_neumann_ratio=np.asarray(von_neumann_ratio, float),
            repeat_rate=np.asarray(((differences == 0).sum() + 1) / (pair_count + 3), float),
            answer_count=np.asarray(len(values), float),
            participant_count=np.asarray(participant_count, float),
            drift_slopes=_fit_drift_slopes(
                training, has_history, deviations, answer_gap_days, within_variance
            ),
            transition_matrix=_estimate_transitions(training, has_history, level_frequencies),
            other_item_means=other_item_means,
            between_slopes=between_slopes,
            between_r2=np.asarray(between_r2, float),
            within_slopes=within_slopes,
            within_r2=np.asarray(within_r2, float),
        )

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Read the statistics from their stored keys."""
        return cls(**{field_name: weights[key] for field_name, key in STORED_KEYS.items()})

    def to_weights(self) -> Weights:
        """Return the statistics under their stored keys."""
        return {key: getattr(self, field_name) for field_name, key in STORED_KEYS.items()}


def _estimate_level_width(edges: np.ndarray, values: np.ndarray) -> float:
    """Return the mean distance between thresholds, or for one threshold the spread around it."""
    if len(edges) > 1:
        return np.diff(edges).mean() or 1.0
    if len(values):
        return 2 * np.abs(values - edges).mean() or 1.0
    return 1.0


def _fit_drift_slopes(
    training: Samples,
    has_history: np.ndarray,
    deviations: np.ndarray,
    answer_gap_days: float,
    within_variance: float,
) -> np.ndarray:
    """Regress each answer's deviation from the participant's mean on the two drifts before it."""
    half_lives = [FAST_HALF_LIFE * answer_gap_days, SLOW_HALF_LIFE * answer_gap_days]
    drifts = np.stack([compute_drift(training.past, days) for days in half_lives], axis=1)
    drifts = drifts[has_history]
    penalty = DRIFT_PSEUDOCOUNT * within_variance * np.eye(2)
    prior_slopes = np.full(2, DRIFT_PRIOR_SLOPE)
    return np.linalg.solve(
        drifts.T @ drifts + penalty, deviations @ drifts + penalty @ prior_slopes
    )


def _estimate_transitions(
    training: Samples, has_history: np.ndarray, level_frequencies: np.ndarray
) -> np.ndarray:
    """Estimate P(next level | last level), shrunk towards the marginal frequencies."""
    counts = np.tile(TRANSITION_PSEUDOCOUNT * level_frequencies, (training.level_count, 1))
    last_levels = training.target.get_level_indices(training.past.last[has_history])
    np.add.at(counts, (last_levels, training.level[has_history]), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def _decompose_other_items(training: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split each other item's last answer into three parts.

    Returns the cohort mean, shape (n_other_items,); the participant mean's offset from it; and
    the last answer's deviation from the participant mean. The last two have shape
    (n_samples, n_other_items) and are 0 before the item's first answer.
    """
    participant_means = compute_other_item_means(training)
    last_values = [training.others[item].last for item in sorted(training.others)]
    deviations = np.reshape(last_values, participant_means.T.shape).T - participant_means
    observed_counts = np.isfinite(participant_means).sum(axis=0)
    cohort_means = np.nansum(participant_means, axis=0) / np.maximum(observed_counts, 1)
    return cohort_means, np.nan_to_num(participant_means - cohort_means), np.nan_to_num(deviations)


def _fit_ridge_through_origin(
    features: np.ndarray, outcome: np.ndarray, effective_sample_size: float
) -> tuple[np.ndarray, float]:
    """Return ridge slopes without an intercept, and the fraction of squares that they explain."""
    feature_count = features.shape[1]
    norms = np.linalg.norm(features, axis=0)
    norms[norms < MIN_COLUMN_NORM] = np.inf  # A column of zeros gets a slope of 0.
    normalized = features / norms
    penalty = 0.1 + (2 + feature_count) / max(effective_sample_size, 1)
    gram = normalized.T @ normalized + penalty * np.eye(feature_count)
    slopes = np.linalg.solve(gram, outcome @ normalized)
    return slopes / norms, outcome @ normalized @ slopes / (outcome @ outcome + 1e-9)
