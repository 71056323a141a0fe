"""The prior's input features, which do not depend on the target's scale or direction.

Saved models contain the prior's parameters, so the features and their order are a stored format.
The numbers in the formulas are of two kinds: pseudocounts that shrink an estimate towards a more
general one, and affine constants that bring a feature to about unit range. Changing either
requires retraining the prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from mindcast.models.history_statistics import (
    compute_drift,
    compute_history_moments,
    compute_other_item_means,
    compute_weekday_effects,
)
from mindcast.models.ordinal import (
    compute_exceedance_probabilities,
    convert_exceedance_to_probabilities,
    convert_probabilities_to_logits,
    encode_threshold_exceedance,
)
from mindcast.models.prior.cohort_statistics import (
    FAST_HALF_LIFE,
    SLOW_HALF_LIFE,
    CohortStatistics,
)
from mindcast.samples import Samples
from mindcast.samples.answers import AnswerSeries
from mindcast.study import SpanTarget

HALF_LIVES = (FAST_HALF_LIFE, 3, SLOW_HALF_LIFE, 24)  # In typical gaps between answers.
LOGIT_SCALE = 3  # Divides the long-run logit features.
LOGIT_CHANGE_SCALE = 1.5  # Divides the features that are differences of logits.
SOFT_CLIP_LIMIT = 4
BASE_LOGIT_FEATURE = "participant_logit"  # The networks output a correction to this feature.

type FeatureArrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class PriorFeatures:
    """Named features, in the order of the rows of a network's first layer.

    Each array has shape (n_samples, n_thresholds), or (n_samples,) if it is equal at every
    threshold. Reversing the target's scale negates the odd features and preserves the even ones.
    """

    odd: FeatureArrays
    even: FeatureArrays

    def __add__(self, other: PriorFeatures) -> PriorFeatures:
        """Append the features of `other`."""
        return PriorFeatures(self.odd | other.odd, self.even | other.even)


def build_prior_features(
    samples: Samples, cohort: CohortStatistics
) -> tuple[PriorFeatures, PriorFeatures]:
    """Build the features of the participant's long-run level, and those of recent answers."""
    builder = _PriorFeatureBuilder(samples, cohort)
    recent_features = builder.build_last_answer_features()
    for half_life in HALF_LIVES:
        recent_features += builder.build_decayed_features(half_life)
    for half_life in (FAST_HALF_LIFE, SLOW_HALF_LIFE):
        recent_features += builder.build_related_answer_features(half_life)
    return builder.build_long_run_features(), recent_features


def stack_features(features: FeatureArrays, rows: slice = slice(None)) -> np.ndarray:
    """Stack the features of `rows` as a matrix (n_samples × n_thresholds, n_features).

    The first feature must vary by threshold.
    """
    columns = list(features.values())
    matrix = np.empty((len(columns), *columns[0][rows].shape))
    for destination, values in zip(matrix, columns, strict=True):
        destination[:] = values[rows] if values.ndim == 2 else values[rows, None]
    return matrix.reshape(len(columns), -1).T


@dataclass(frozen=True, eq=False)
class _HistorySums:
    """Sums over each sample's earlier answers, optionally with exponentially decaying weights."""

    weight: np.ndarray
    value: np.ndarray
    repeats: np.ndarray  # Answers that equal the previous one.
    squared_differences: np.ndarray  # Half the squared successive differences.
    exceedances: np.ndarray  # (n_samples, n_thresholds)


class _PriorFeatureBuilder:
    """Holds the per-sample statistics that several feature groups share."""

    def __init__(self, samples: Samples, cohort: CohortStatistics) -> None:
        self.samples = samples
        self.cohort = cohort
        self.edges = np.array(samples.target.edges)
        self.answer_gap_days = float(cohort.answer_gap_days)
        self.cohort_exceedance = compute_exceedance_probabilities(cohort.level_frequencies)
        self.history = samples.past

        self.moments = compute_history_moments(self.history)
        count = self.moments.answer_count
        pair_count = np.maximum(count - 1, 0)
        self.has_history = count > 0
        self.mean = np.where(self.has_history, self.moments.mean, cohort.mean)
        self.variance = (self.moments.squared_deviations + 2 * cohort.within_variance) / (
            pair_count + 2
        )
        self.std = np.sqrt(self.variance + 0.02 * cohort.level_width**2)

        self.sums_by_half_life = self._sum_history((np.inf, *HALF_LIVES))
        sums = self.sums_by_half_life[np.inf]
        self.exceedance = (sums.exceedances + 1.5 * self.cohort_exceedance) / (count[:, None] + 1.5)
        self.logits = logit(self.exceedance)
        self.repeat_rate = (sums.repeats + 3 * cohort.repeat_rate) / (pair_count + 3)

    def build_long_run_features(self) -> PriorFeatures:
        """Describe the participant's and the cohort's overall distribution of answers."""
        cohort = self.cohort
        count = self.moments.answer_count
        per_sample = self._broadcast_to_samples
        per_threshold = self._broadcast_to_thresholds
        below, above = _compute_adjacent_level_roots(self.exceedance)
        cohort_below, cohort_above = _compute_adjacent_level_roots(self.cohort_exceedance)
        other_offsets = compute_other_item_means(self.samples) - cohort.other_item_means
        mean_from_other_items = cohort.mean + np.nan_to_num(other_offsets) @ cohort.between_slopes
        threshold_positions = (2 * np.arange(len(self.edges)) + 1) / len(self.edges) - 1
        weekday_effect, day_type_effect = compute_weekday_effects(self.samples, self.mean)
        within_fraction = cohort.within_variance / cohort.total_variance

        odd = {
            BASE_LOGIT_FEATURE: self.logits / LOGIT_SCALE,
            "cohort_logit": per_threshold(logit(self.cohort_exceedance) / LOGIT_SCALE),
            "threshold_position": per_threshold(threshold_positions),
            "participant_mean_margin": self._compute_margins(self.mean),
            "cohort_mean_margin": self._compute_margins(per_sample(cohort.mean)),
            "other_items_margin": self._compute_margins(mean_from_other_items),
            "adjacent_level_difference": above - below,
            "cohort_adjacent_level_difference": per_threshold(cohort_above - cohort_below),
            "weekday_effect": _soft_clip(3 * weekday_effect / self.std),
            "day_type_effect": _soft_clip(3 * day_type_effect / self.std),
        }
        even = {
            "adjacent_level_sum": above + below,
            "cohort_adjacent_level_sum": per_threshold(cohort_above + cohort_below),
            "log_answer_count": np.log1p(count.clip(max=500)) / 2 - 1,
            "inverse_answer_count": 2 / (1 + count),
            "log_variance_ratio": np.log(self.variance / cohort.within_variance).clip(-4, 4) / 2,
            "log_std_in_levels": np.log(self.std / cohort.level_width).clip(-3, 3),
            "log_within_variance_fraction": per_sample(np.log(within_fraction).clip(-4, 1)),
            "log_cohort_answer_count": per_sample(
                np.log1p(cohort.answer_count.clip(max=5000)) / 3 - 2
            ),
            "log_participant_count": per_sample(
                np.log1p(cohort.participant_count.clip(max=200)) / 2 - 1
            ),
            "inverse_level_count": per_sample(2 / self.samples.level_count),
            "between_r2": per_sample(2 * cohort.between_r2),
            "log_span_days": per_sample(np.log(self.samples.target.span_days) / 2),
        }
        return PriorFeatures(odd, even)

    def build_last_answer_features(self) -> PriorFeatures:
        """Describe the last answer, its age, and how persistent answers have been."""
        cohort = self.cohort
        samples = self.samples
        per_sample = self._broadcast_to_samples
        has_history = self.has_history[:, None]
        last_values = np.where(self.has_history, self.history.last, self.mean)
        last_levels = samples.target.get_level_indices(last_values)
        last_exceeds = encode_threshold_exceedance(last_levels, samples.level_count)
        transition_shift = logit(self._estimate_next_exceedance(last_exceeds)) - self.logits
        cohort_transition_logits = convert_probabilities_to_logits(cohort.transition_matrix)
        cohort_shift = cohort_transition_logits[last_levels] - logit(self.cohort_exceedance)

        # The days from the last answer to the end of the outcome.
        lead_days = np.nan_to_num(samples.past.age) + samples.horizon + samples.target.span_days - 1
        prior_squares = 5 * cohort.within_variance
        differences = self.moments.squared_differences + cohort.von_neumann_ratio * prior_squares
        deviations = self.moments.squared_deviations + prior_squares
        fast_slope, slow_slope = cohort.drift_slopes.clip(-0.5, 1.5)

        odd = {
            "last_answer_margin": self._compute_margins(last_values),
            "last_answer_residual": (last_exceeds - self.exceedance) * has_history,
            "transition_logit": transition_shift / LOGIT_CHANGE_SCALE,
            "cohort_transition_logit": cohort_shift * has_history / LOGIT_CHANGE_SCALE,
        }
        even = {
            "fast_drift_slope": per_sample(3 * fast_slope - 1),
            "slow_drift_slope": per_sample(3 * slow_slope - 1),
            "log_lead_in_gaps": np.log1p((lead_days / self.answer_gap_days).clip(max=100)) - 1,
            "log_lead_days": np.log1p(lead_days.clip(max=60)) - 1,
            "log_answer_gap": per_sample(np.log(np.clip(self.answer_gap_days, 0.1, 14)) / 2),
            "von_neumann_ratio": 3 * differences / deviations - 2,
            "cohort_von_neumann_ratio": per_sample(3 * cohort.von_neumann_ratio.clip(max=1.5) - 2),
            "repeat_rate": 3 * self.repeat_rate - 1,
            "cohort_repeat_rate": per_sample(3 * cohort.repeat_rate - 1),
            "within_r2": per_sample(2 * cohort.within_r2),
        }
        return PriorFeatures(odd, even)

    def build_decayed_features(self, half_life: float) -> PriorFeatures:
        """Compare exponentially weighted recent answers with the participant's long run."""
        sums = self.sums_by_half_life[half_life]
        weight = sums.weight
        exceedance = (sums.exceedances + 0.5 * self.exceedance) / (weight[:, None] + 0.5)
        deviation = sums.value - weight * self.mean
        odd = {
            f"decayed_logit_{half_life}": (logit(exceedance) - self.logits) / LOGIT_CHANGE_SCALE,
            f"decayed_mean_{half_life}": _soft_clip(2 * deviation / (weight + 0.5) / self.std),
        }
        if half_life not in (FAST_HALF_LIFE, SLOW_HALF_LIFE):
            return PriorFeatures(odd, {})

        variance = self.std**2
        volatility = (sums.squared_differences + 0.3 * variance) / (weight + 0.3) / variance
        excess_repeats = sums.repeats - weight * self.repeat_rate
        even = {
            f"answer_density_{half_life}": weight / half_life,
            f"excess_repeat_rate_{half_life}": 3 * excess_repeats / (weight + 0.5),
            f"log_volatility_{half_life}": np.log(volatility) / 2,
        }
        return PriorFeatures(odd, even)

    def build_related_answer_features(self, half_life: float) -> PriorFeatures:
        """Describe the drift of the other items, and of the single answers of a span target."""
        samples = self.samples
        half_life_days = half_life * self.answer_gap_days
        other_drift = np.zeros(len(samples))  # On the scale of the target.
        for slope, item in zip(self.cohort.within_slopes, sorted(samples.others), strict=True):
            other_drift += slope * compute_drift(samples.others[item], half_life_days)
        raw_drift = np.zeros(len(samples))
        if samples.raw_history and isinstance(samples.target, SpanTarget):
            raw_drift = compute_drift(samples.raw_history, half_life_days)
        odd = {
            f"other_items_drift_{half_life}": _soft_clip(4 * other_drift / self.std),
            f"raw_answer_drift_{half_life}": _soft_clip(raw_drift / self.std),
        }
        return PriorFeatures(odd, {})

    def _sum_history(self, half_lives: tuple[float, ...]) -> dict[float, _HistorySums]:
        """Sum the history for each of `half_lives`, which are in typical gaps between answers."""

        def build_terms(answers: AnswerSeries) -> np.ndarray:
            exceeds = self._encode_exceedance(answers.value)
            is_repeat = answers.has_previous & (answers.change == 0)
            ones = np.ones(len(answers.value))
            return np.vstack([ones, answers.value, is_repeat, answers.change**2 / 2, exceeds]).T

        # Weights do not decay after the last answer, because that gap is a feature of its own.
        all_sums = self.history.sum_terms_by_half_life(
            build_terms, [gaps * self.answer_gap_days for gaps in half_lives], decay_to_origin=False
        )
        return {
            half_life: _HistorySums(sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 3], sums[:, 4:])
            for half_life, sums in zip(half_lives, all_sums, strict=True)
        }

    def _estimate_next_exceedance(self, last_exceeds: np.ndarray) -> np.ndarray:
        """Estimate the exceedance rate after answers on the same side as the last answer."""

        def build_terms(answers: AnswerSeries) -> np.ndarray:
            has_previous = answers.has_previous
            current = self._encode_exceedance(answers.value) & has_previous
            previous = self._encode_exceedance(answers.value - answers.change) & has_previous
            return np.vstack([has_previous, current, previous, current & previous]).T

        sums = self.history.sum_terms(build_terms)
        pair_counts = sums[:, :1]
        current_counts, previous_counts, joint_counts = np.hsplit(sums[:, 1:], 3)
        trials = np.where(last_exceeds, previous_counts, pair_counts - previous_counts)
        successes = np.where(last_exceeds, joint_counts, current_counts - joint_counts)
        return (successes + 3 * self.exceedance) / (trials + 3)

    def _encode_exceedance(self, values: np.ndarray) -> np.ndarray:
        """Return whether `values` exceed each threshold, shape (n_thresholds, n_values)."""
        return values >= self.edges[:, None]

    def _compute_margins(self, values: np.ndarray) -> np.ndarray:
        """Compute the distance of `values` above each threshold, in the participant's SDs."""
        return _soft_clip((values[:, None] - self.edges) / self.std[:, None])

    def _broadcast_to_samples(self, value: float | np.ndarray) -> np.ndarray:
        return np.broadcast_to(value, len(self.samples))

    def _broadcast_to_thresholds(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (len(self.samples), len(self.edges)))


def _compute_adjacent_level_roots(exceedance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the root frequencies of the levels just below and just above each threshold."""
    roots = np.sqrt(convert_exceedance_to_probabilities(exceedance).clip(0))
    return roots[..., :-1], roots[..., 1:]


def _soft_clip(values: np.ndarray) -> np.ndarray:
    """Map values smoothly into (-SOFT_CLIP_LIMIT, SOFT_CLIP_LIMIT), with slope 1 at 0."""
    return values / (1 + np.abs(values) / SOFT_CLIP_LIMIT)
