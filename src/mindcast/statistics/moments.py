"""Sufficient statistics of adjusted answers and terms, from which all tests and effects follow."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import ceil
from typing import Self

import numpy as np

from mindcast.statistics.adjustment import PanelResiduals
from mindcast.statistics.panel import PanelData
from mindcast.utils.arrays import divide_or_nan

TARGET_SEGMENT_COUNT = 24  # with fewer participants, records are cut to give about this many
MIN_ANSWERS_PER_SEGMENT = 6
ASSUMED_CORRELATION_SD = 0.1  # between participants; it sets the participants' weights
AUTOCORRELATION_LAGS = 4
ANGULAR_FREQUENCIES = np.pi * (np.arange(48) + 0.5) / 48  # in radians per day
FREQUENCY_BAND_COUNT = 6
# Independent participants can show a design effect of 1 + NULL_EXCESS_SCALE / n_days by chance,
# where n_days is capped at NULL_EXCESS_MAX_DAYS.
NULL_EXCESS_SCALE = 6
NULL_EXCESS_MAX_DAYS = 60
NORMAL_KURTOSIS = 3
EPSILON = 1e-30  # keeps a denominator that may be 0 positive

_FIELDS_WITHOUT_TERM_AXIS = {"day_counts", "segment_counts", "degrees_of_freedom"}


@dataclass(frozen=True, eq=False)
class ResidualMoments:
    """Sums of products of term residuals (x) and answer residuals (y).

    A segment is a participant's whole record or, in a small study, a contiguous run of it. Arrays
    have shape (n_participants, n_terms) unless a comment says otherwise.
    """

    sum_xy: np.ndarray  # (n_segments, n_terms)
    sum_xx: np.ndarray  # (n_segments, n_terms)
    sum_yy: np.ndarray
    # (n_blocks, n_terms): weighted x·y after removing each participant's own slope, by time block.
    block_scores: np.ndarray
    cell_score_squares: np.ndarray  # squares of a participant's parts of those, summed over blocks
    # (n_frequency_pairs, n_terms): of x and y within each band, summed over participants.
    cross_spectrum: np.ndarray
    spectral_power: np.ndarray  # squared magnitude of a participant's part of that, summed
    day_counts: np.ndarray  # (n_batches,): calendar days with an answer
    segment_counts: np.ndarray  # (n_participants,)
    degrees_of_freedom: np.ndarray  # (n_participants, 1)
    autocorrelation_inflation: np.ndarray  # factor on the variance of a correlation
    heteroscedasticity_inflation: np.ndarray  # likewise, from days on which x and y both vary more
    excess_kurtosis: np.ndarray  # of a correlation; it is large where rare values drive it

    @classmethod
    def from_residuals(
        cls,
        panel: PanelData,
        residuals: PanelResiduals,
        time_blocks: np.ndarray,
        participant_count: int,
    ) -> Self:
        """Compute the moments of one batch.

        `time_blocks` has the block of each row. `participant_count` is that of the whole study.
        """
        x = residuals.terms
        y = residuals.answers
        xy = x * y
        x_squared = x * x
        y_squared = y * y
        sum_xx = panel.sum_by_participant(x_squared) + EPSILON
        sum_yy = panel.sum_by_participant(y_squared) + EPSILON

        max_segments = ceil(TARGET_SEGMENT_COUNT / participant_count)
        segment_counts = np.clip(panel.row_counts // MIN_ANSWERS_PER_SEGMENT, 1, max_segments)
        row_positions = np.arange(len(x)) - panel.expand_to_rows(panel.first_rows)
        segments = (
            row_positions
            * panel.expand_to_rows(segment_counts)
            // panel.expand_to_rows(panel.row_counts)
        )
        segment_starts = _find_run_starts(segments, row_positions)

        slopes = panel.sum_by_participant(xy) / sum_xx
        weighted_errors = y - panel.expand_to_rows(slopes) * x
        day_weights = _compute_day_weights(residuals.degrees_of_freedom)
        weighted_errors *= panel.expand_to_rows(day_weights)[:, None]
        cross_spectrum, spectral_power = _compute_cross_spectrum(panel, x, weighted_errors)
        cell_starts = _find_run_starts(time_blocks, row_positions)
        cell_scores = np.add.reduceat(x * weighted_errors, cell_starts)
        block_scores = np.zeros((time_blocks.max() + 1, x.shape[1]))
        np.add.at(block_scores, time_blocks[cell_starts], cell_scores)

        dot = panel.dot_by_participant
        row_counts = panel.row_counts[:, None]
        lags = range(1, AUTOCORRELATION_LAGS + 1)
        autocorrelation = sum(dot(x, x, lag) * dot(y, y, lag) for lag in lags) / (sum_xx * sum_yy)
        x_kurtosis = dot(x_squared, x_squared) * row_counts / sum_xx**2 - NORMAL_KURTOSIS
        y_kurtosis = dot(y_squared, y_squared) * row_counts / sum_yy**2 - NORMAL_KURTOSIS
        return cls(
            sum_xy=np.add.reduceat(xy, segment_starts),
            sum_xx=np.add.reduceat(x_squared, segment_starts),
            sum_yy=panel.sum_by_participant(y_squared),
            block_scores=block_scores,
            cell_score_squares=np.add.reduceat(
                cell_scores**2, cell_starts.searchsorted(panel.first_rows)
            ),
            cross_spectrum=cross_spectrum,
            spectral_power=spectral_power,
            day_counts=np.array([len(np.unique(panel.days))]),
            segment_counts=segment_counts,
            degrees_of_freedom=residuals.degrees_of_freedom[:, None],
            autocorrelation_inflation=np.maximum(1 + 2 * autocorrelation, 1),
            heteroscedasticity_inflation=dot(x_squared, y_squared) * row_counts / (sum_xx * sum_yy),
            excess_kurtosis=np.maximum(x_kurtosis * y_kurtosis / row_counts, 0),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Combine the moments of disjoint batches of participants."""
        block_count = max(len(batch.block_scores) for batch in batches)
        block_scores = np.zeros((block_count, batches[0].sum_xy.shape[1]))
        for batch in batches:
            block_scores[: len(batch.block_scores)] += batch.block_scores
        arrays = {
            field.name: np.concatenate([getattr(batch, field.name) for batch in batches])
            for field in fields(cls)
        }
        cross_spectrum = np.sum([batch.cross_spectrum for batch in batches], axis=0)
        return replace(cls(**arrays), block_scores=block_scores, cross_spectrum=cross_spectrum)

    def select_terms(self, terms: np.ndarray | slice) -> Self:
        """Select the moments of some terms."""
        names = vars(self).keys() - _FIELDS_WITHOUT_TERM_AXIS
        return replace(self, **{name: getattr(self, name)[:, terms] for name in names})

    def sum_by_participant(self, values: np.ndarray) -> np.ndarray:
        """Reduce `values` from shape (n_segments, ...) to (n_participants, ...)."""
        return np.add.reduceat(values, self.segment_counts.cumsum() - self.segment_counts)

    def expand_to_segments(self, values: np.ndarray) -> np.ndarray:
        """Repeat `values` from shape (n_participants, ...) to (n_segments, ...)."""
        return values.repeat(self.segment_counts, axis=0)

    @property
    def is_usable(self) -> np.ndarray:
        """Whether both the answer and the term vary within the participant."""
        return self.sum_yy > 0

    @property
    def usable_fraction(self) -> np.ndarray:
        """For each term, the fraction of the degrees of freedom from usable participants."""
        usable_degrees_of_freedom = (self.degrees_of_freedom * self.is_usable).sum(axis=0)
        return usable_degrees_of_freedom / self.degrees_of_freedom.sum()

    @property
    def day_weights(self) -> np.ndarray:
        """The weight of one day of each participant, of shape (n_participants, 1)."""
        return _compute_day_weights(self.degrees_of_freedom)

    @property
    def slope_scales(self) -> np.ndarray:
        """The slope that corresponds to a correlation of 1; NaN for unusable participants."""
        return np.sqrt(divide_or_nan(self.sum_yy, self.sum_by_participant(self.sum_xx)))

    @property
    def segment_correlations(self) -> np.ndarray:
        """Each segment's additive part of its participant's correlation: (n_segments, n_terms)."""
        norms = np.sqrt(self.sum_yy * self.sum_by_participant(self.sum_xx))
        return np.nan_to_num(divide_or_nan(self.sum_xy, self.expand_to_segments(norms)))

    @property
    def participant_correlations(self) -> np.ndarray:
        """Each participant's partial correlation of the answer with the term."""
        return self.sum_by_participant(self.segment_correlations)

    @property
    def correlation_variances(self) -> np.ndarray:
        """The sampling variance of each participant's correlation."""
        weights = self.degrees_of_freedom * self.is_usable
        weighted_sum = (self.heteroscedasticity_inflation * weights).sum(axis=0)
        pooled_inflation = np.maximum(weighted_sum / (weights.sum(axis=0) + EPSILON), 1)
        return self.autocorrelation_inflation * pooled_inflation / self.degrees_of_freedom

    @property
    def design_effects(self) -> np.ndarray:
        """For each term, the factor by which dependence between participants inflates variance.

        Adjusting for the cohort's mean removes what all participants share, but not what a site
        or a team shares. That remainder appears when all answers are shifted against all readings
        by the same lag. By Parseval's identity, the sum over lags equals a sum over the spectrum,
        and pairing neighboring frequencies stabilizes it. The excess is estimated from a few low
        frequencies, so it is doubled.
        """
        joint_power = (np.abs(self.cross_spectrum) ** 2).sum(axis=0)
        power_ratio = divide_or_nan(joint_power, self.spectral_power.sum(axis=0))
        null_excess = NULL_EXCESS_SCALE / min(self.day_counts.max(), NULL_EXCESS_MAX_DAYS)
        return 1 + 2 * np.fmax(power_ratio - 1 - null_excess, 0)


def _find_run_starts(labels: np.ndarray, row_positions: np.ndarray) -> np.ndarray:
    """Find the rows at which a participant starts or `labels` changes."""
    return np.flatnonzero((row_positions == 0) | (np.diff(labels, prepend=0) != 0))


def _compute_cross_spectrum(
    panel: PanelData, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the `cross_spectrum` and `spectral_power` fields of `ResidualMoments`."""
    distinct_days, day_indices = np.unique(panel.days, return_inverse=True)
    # The product with a real view of the complex basis is four times as fast.
    fourier_basis = np.exp(1j * distinct_days[:, None] * ANGULAR_FREQUENCIES).view(float)

    def compute_transform(values: np.ndarray) -> np.ndarray:
        """Return shape (n_terms, n_bands, n_frequencies_per_band, n_participants)."""
        transforms = [
            (values[rows].T @ fourier_basis[day_indices[rows]]).view(complex)
            for rows in panel.row_slices
        ]
        shape = values.shape[1], FREQUENCY_BAND_COUNT, -1, len(transforms)
        return np.stack(transforms, axis=-1).reshape(shape)

    x_transform = compute_transform(x)
    y_transform = compute_transform(y)
    band_power = (np.abs(x_transform) ** 2).sum(axis=2) * (np.abs(y_transform) ** 2).sum(axis=2)
    cross_spectrum = x_transform.conj() @ y_transform.swapaxes(2, 3)
    return cross_spectrum.reshape(len(x_transform), -1).T, band_power.sum(axis=1).T


def _compute_day_weights(degrees_of_freedom: np.ndarray) -> np.ndarray:
    """Compute random-effects weights, so that one very long record does not dominate."""
    return 1 / (1 + degrees_of_freedom * ASSUMED_CORRELATION_SD**2)
