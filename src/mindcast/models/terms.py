"""Nonlinear, lagged and participant-specific sensor terms, selected by score tests.

A set of terms is an integer array of shape (n_terms, 3), with the columns (term type, sensor
index, parameter). The parameter is a lag in days, the second sensor of a pair, or 0. A term's
value is 0 for a window at the participant's baseline, and NaN if the window lacks the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri

from mindcast.models.attribution import NO_SENSOR, FeatureAttributions
from mindcast.models.logistic import compute_logistic_residuals, compute_score_statistic
from mindcast.samples import Samples, SensorWindows
from mindcast.samples.answers import AnswerSeries
from mindcast.utils.sampling import make_systematic_sample_mask

MAX_ABS_Z_SCORE = 3
FAMILYWISE_ERROR_RATE = 0.02  # The probability that a term type with no effect yields a term.
MAX_TERMS = 8
MAX_SHORTLIST_SIZE = 40
MAX_LAG_DAYS = 13
MAX_PAIRED_SENSORS = 60
SENSOR_BATCH_SIZE = 16
# This fraction of the previous answer is subtracted before correlating answers with a sensor.
AUTOREGRESSION_COEFFICIENT = 0.3
CORRELATION_PSEUDOCOUNT = 20  # A correlation from this many answers is shrunk by half.


class TermType(IntEnum):
    """The functional form of a term. Saved models store these numbers."""

    EXTREME = 0  # The last day's absolute z-score.
    NON_WEAR = 1  # Whether the last day is missing, in a window that has other readings.
    PARTICIPANT_SLOPE = 2  # The last day's z-score times the participant's own correlation so far.
    LAGGED = 3  # The z-score `parameter` days before the last.
    LAGGED_EXTREME = 4  # The absolute z-score `parameter` days before the last.
    PAIR = 5  # The last day's z-score times that of the sensor with index `parameter`.


@dataclass(frozen=True, eq=False)
class TermBuilder:
    """Evaluates and selects terms on one set of samples."""

    samples: Samples
    _z_scores_by_lag: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def compute_values(self, terms: np.ndarray) -> np.ndarray:
        """Evaluate `terms`, shape (n_samples, n_terms)."""
        columns = [
            self._compute_group_values(TermType(term_type), np.array([sensor_index]), parameter)
            for term_type, sensor_index, parameter in terms
        ]
        return np.hstack([np.empty((len(self.samples), 0)), *columns])

    def select_terms(
        self,
        term_types: tuple[TermType, ...],
        base_logits: np.ndarray,
        exceeds_threshold: np.ndarray,
    ) -> np.ndarray:
        """Select the terms that explain the residuals of `base_logits`, strongest first.

        Selection is forward and stepwise, by score tests with a Bonferroni correction within each
        term type. The tests treat answers as independent, because the errors of a good forecast
        are uncorrelated over time.
        """
        residuals, variances = compute_logistic_residuals(expit(base_logits), exceeds_threshold)
        terms, critical_values = self._shortlist_terms(term_types, residuals)
        values = center_columns(self.compute_values(terms))

        selected_indices: list[int] = []
        while len(selected_indices) < min(MAX_TERMS, len(terms)):
            margins = _compute_test_statistics(values, residuals, terms) - critical_values
            if margins.max() <= 0:
                break
            best_index = int(margins.argmax())
            selected_indices.append(best_index)
            critical_values[best_index] = np.inf
            # Project the selected term out of the residuals and the remaining candidates.
            best_values = values[:, best_index]
            projection = variances * best_values / (variances @ best_values**2)
            residuals = residuals - projection * (residuals @ best_values)
            values = values - np.outer(best_values, projection @ values)
        return terms[selected_indices]

    def _shortlist_terms(
        self, term_types: tuple[TermType, ...], residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the most significant terms by marginal tests, with their critical values."""
        terms = [np.empty((0, 3), int)]
        critical_values = [np.empty(0)]
        margins = [np.empty(0)]
        for term_type in term_types:
            groups = list(self._generate_candidate_groups(term_type))
            candidate_count = sum(len(sensor_indices) for sensor_indices, _ in groups)
            critical_value = -ndtri(FAMILYWISE_ERROR_RATE / 2 / max(candidate_count, 1))
            for sensor_indices, parameter in groups:
                group = np.c_[np.broadcast_arrays(term_type, sensor_indices, parameter)]
                values = self._compute_group_values(term_type, sensor_indices, parameter)
                statistics = _compute_test_statistics(center_columns(values), residuals, group)
                terms.append(group)
                critical_values.append(np.full(len(group), critical_value))
                margins.append(statistics - critical_value)

        all_margins = np.concatenate(margins)
        shortlist_size = min((all_margins > 0).sum(), MAX_SHORTLIST_SIZE)
        shortlist = np.argsort(-all_margins, kind="stable")[:shortlist_size]
        return np.concatenate(terms)[shortlist], np.concatenate(critical_values)[shortlist]

    def _generate_candidate_groups(self, term_type: TermType) -> Iterator[tuple[np.ndarray, int]]:
        """Yield the candidates of one type as (sensor indices, their common parameter)."""
        sensor_indices = np.arange(len(self.samples.windows.sensors))
        match term_type:
            case TermType.PAIR:
                mask = make_systematic_sample_mask(len(sensor_indices), MAX_PAIRED_SENSORS)
                paired_indices = sensor_indices[mask]
                for second_index in paired_indices[1:]:
                    yield paired_indices[paired_indices < second_index], int(second_index)
            case TermType.LAGGED | TermType.LAGGED_EXTREME:
                for lag in range(1, self._readings.shape[1]):
                    yield sensor_indices, lag
            case TermType.EXTREME | TermType.NON_WEAR:
                yield sensor_indices, 0
            case TermType.PARTICIPANT_SLOPE:
                # An earlier answer of the same day may precede a reading in that day's window.
                if self.samples.horizon == 0 and self.samples.target.per_day == "each":
                    return
                for start in sensor_indices[::SENSOR_BATCH_SIZE]:
                    yield sensor_indices[start : start + SENSOR_BATCH_SIZE], 0

    def _compute_group_values(
        self, term_type: TermType, sensor_indices: np.ndarray, parameter: int
    ) -> np.ndarray:
        """Evaluate terms that differ only in their sensor, shape (n_samples, n_sensors)."""
        match term_type:
            case TermType.EXTREME | TermType.LAGGED_EXTREME:
                return np.abs(self._get_z_scores(parameter)[sensor_indices].T)
            case TermType.LAGGED:
                return self._get_z_scores(parameter)[sensor_indices].T
            case TermType.PAIR:
                z_scores = self._get_z_scores(0)
                return (z_scores[sensor_indices] * z_scores[parameter]).T
            case TermType.PARTICIPANT_SLOPE:
                correlations = self._compute_participant_correlations(sensor_indices)
                return self._get_z_scores(0)[sensor_indices].T * correlations
            case TermType.NON_WEAR:
                is_missing = np.isnan(self.samples.windows.days()[..., sensor_indices])
                return np.where(is_missing.all(axis=1), np.nan, is_missing[:, -1])

    @cached_property
    def _readings(self) -> np.ndarray:
        """Daily readings, shape (n_samples, n_lags, n_sensors). Lag 0 is the last day."""
        windows = self.samples.windows
        return windows.days(min(windows.length, MAX_LAG_DAYS + 1))[:, ::-1]

    def _get_z_scores(self, lag: int) -> np.ndarray:
        """Return one day's clipped z-scores, shape (n_sensors, n_samples), computed on first use.

        Each sensor's samples are contiguous, because the candidates are read a sensor at a time.
        """
        if lag not in self._z_scores_by_lag:
            z_scores = self.samples.windows.z(self._readings[:, lag])
            z_scores.clip(-MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE, out=z_scores)
            self._z_scores_by_lag[lag] = np.ascontiguousarray(z_scores.T)
        return self._z_scores_by_lag[lag]

    def _compute_participant_correlations(self, sensor_indices: np.ndarray) -> np.ndarray:
        """Correlate each participant's earlier answers with the readings one horizon before them.

        The result has shape (n_samples, n_sensors) and is shrunk towards 0.
        """
        samples = self.samples

        def build_terms(answers: AnswerSeries) -> np.ndarray:
            reading_days = answers.day - samples.horizon
            readings = samples.windows.get_readings(answers.person, reading_days, sensor_indices)
            previous_values = answers.value - answers.change
            innovations = answers.value - AUTOREGRESSION_COEFFICIENT * previous_values
            is_observed = ~np.isnan(readings)
            x = np.nan_to_num(readings).astype(float)
            y = is_observed * innovations[:, None]
            return np.hstack([is_observed, x, y, x * x, y * y, x * y])

        history = samples.raw_history or samples.past
        count, sum_x, sum_y, sum_xx, sum_yy, sum_xy = np.hsplit(history.sum_terms(build_terms), 6)

        def compute_scaled_variance(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
            # The second term outweighs the rounding error of a constant series.
            return (count * squares - total**2).clip(0) + 1e-9 * count * squares

        variance_x = compute_scaled_variance(sum_x, sum_xx)
        variance_y = compute_scaled_variance(sum_y, sum_yy)
        correlations = (count * sum_xy - sum_x * sum_y) / np.sqrt(variance_x * variance_y + 1e-300)
        return correlations * count / (count + CORRELATION_PSEUDOCOUNT)


def compute_column_means(values: np.ndarray) -> np.ndarray:
    """Average each column over its observed values. A column without any has mean 0."""
    return np.nansum(values, axis=0, dtype=float) / np.isfinite(values).sum(axis=0).clip(1)


def center_columns(values: np.ndarray) -> np.ndarray:
    """Subtract each column's mean and impute 0 for NaN.

    Terms are centered because the participant's long-run level already includes their mean effect.
    """
    centered = values - compute_column_means(values).astype(values.dtype)
    centered[np.isnan(centered)] = 0
    return centered


def attribute_term_effects(
    terms: np.ndarray, effects: np.ndarray, windows: SensorWindows
) -> tuple[FeatureAttributions, np.ndarray | None]:
    """Attribute `effects`, shape (n_samples, n_terms), to sensor features.

    A pair's effect is split equally between its two sensors. The second result is
    `Forecast.interaction_contributions`, or None if no pair spans two concepts.
    """
    term_types, sensor_indices, parameters = terms.T
    is_pair = term_types == TermType.PAIR
    day_counts = np.ones(len(terms), int)
    effects = effects / (1 + is_pair)
    lags = np.where(is_pair, 0, parameters)
    paired_sensors = np.where(is_pair, parameters, NO_SENSOR)
    first_sensors = np.c_[sensor_indices, day_counts, lags, paired_sensors]
    second_sensors = np.c_[parameters, day_counts, lags, sensor_indices][is_pair]
    features = np.r_[first_sensors, second_sensors]
    attributions = FeatureAttributions(np.c_[effects, effects[:, is_pair]], features)

    concept_ends = [columns.stop for columns in windows.concepts.values()]
    first_concepts = np.searchsorted(concept_ends, sensor_indices, side="right")
    second_concepts = np.searchsorted(concept_ends, parameters, side="right")
    is_cross_concept = is_pair & (first_concepts != second_concepts)
    if not is_cross_concept.any():
        return attributions, None
    cross_effects = effects * is_cross_concept
    interactions = FeatureAttributions(np.c_[cross_effects, cross_effects[:, is_pair]], features)
    return attributions, interactions.sum_by_concept(windows)


def _compute_test_statistics(
    values: np.ndarray, residuals: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """Compute two-sided z statistics, or one-sided ones for participant slopes.

    A participant's slope is useful only if it keeps the sign that it has had so far.
    """
    z_scores = compute_score_statistic(values, residuals)
    return np.where(terms[:, 0] == TermType.PARTICIPANT_SLOPE, z_scores, np.abs(z_scores))
