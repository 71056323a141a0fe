"""Regress calendar effects, and optionally earlier answers, out of answers and sensor terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from mindcast.samples.time_keys import compute_weekday
from mindcast.statistics.panel import PanelData
from mindcast.study.cadence import DAYS_PER_WEEK

SATURDAY = 5
ANSWERS_PER_SLOPE = 5  # a participant gets one slope of their own per this many answers
MIN_ANSWERS_FOR_OWN_COHORT_SLOPE = 3 * ANSWERS_PER_SLOPE
MIN_ANSWERS_FOR_OWN_WEEKDAYS = 100
# With fewer participants, the others' mean tracks a season poorly, so trends get more cosines.
MIN_PARTICIPANTS_FOR_SMOOTH_TREND = 12
SMOOTH_DAYS_PER_COSINE = 30
FLEXIBLE_DAYS_PER_COSINE = 10
MIN_OBSERVED_DAYS_PER_COSINE = 5
MAX_COSINES = 40
# A study with few distinct days and many answers on each gets a fixed effect for every day.
MAX_DAYS_FOR_DAY_EFFECTS = 40
MIN_DAILY_ANSWERS_FOR_DAY_EFFECTS = 8
COHORT_SMOOTHING_DAYS = 2  # SD of the Gaussian kernel of the smoothed cohort mean
KERNEL_WIDTH_SDS = 8  # scipy truncates the kernel at 4 SDs on each side
ONBOARDING_DECAY_DAYS = np.array([2, 7])
# A term that keeps less of its variance than this after adjustment is collinear with the calendar.
MIN_RESIDUAL_VARIANCE_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class PanelResiduals:
    """Adjusted answers and terms. Both are 0 for a participant in whom either has no variance."""

    answers: np.ndarray  # (n_rows, n_terms)
    terms: np.ndarray  # (n_rows, n_terms)
    degrees_of_freedom: np.ndarray  # (n_participants,)


@dataclass(frozen=True, eq=False)
class ParticipantRegressions:
    """A separate least-squares regression for each participant, as orthonormal bases."""

    row_slices: list[slice]
    bases: list[np.ndarray]  # each of shape (n_participant_rows, rank)

    @classmethod
    def from_panel(cls, panel: PanelData, covariates: np.ndarray, weekdays: np.ndarray) -> Self:
        """Give each participant a trend, `covariates` and cosines, as far as their rows allow."""
        is_large_cohort = len(panel.first_rows) >= MIN_PARTICIPANTS_FOR_SMOOTH_TREND
        days_per_cosine = SMOOTH_DAYS_PER_COSINE if is_large_cohort else FLEXIBLE_DAYS_PER_COSINE
        bases = []
        for rows, row_count in zip(panel.row_slices, panel.row_counts, strict=True):
            days = panel.days[rows]
            time = (days - days[0]) / max(np.ptp(days), 1)
            # The quadratic trend takes the place of the first two cosines.
            cosine_count = min(2 + np.ptp(days) // days_per_cosine, MAX_COSINES)
            cosines = _build_cosine_basis(days, cosine_count)[:, 2:]
            design = np.column_stack([time**0, time, time**2, covariates[rows], cosines])
            design = design[:, : 2 + row_count // ANSWERS_PER_SLOPE]
            if row_count >= MIN_ANSWERS_FOR_OWN_WEEKDAYS:
                design = np.c_[design, weekdays[rows]]
            bases.append(_orthonormalize(design))
        return cls(panel.row_slices, bases)

    @property
    def ranks(self) -> np.ndarray:
        """The number of parameters fitted for each participant."""
        return np.array([basis.shape[1] for basis in self.bases])

    def compute_residuals(self, values: np.ndarray) -> np.ndarray:
        """Compute the residuals of each column of `values`, of shape (n_rows, n_columns)."""
        residuals = np.empty(values.shape)
        for rows, basis in zip(self.row_slices, self.bases, strict=True):
            np.subtract(values[rows], basis @ (basis.T @ values[rows]), out=residuals[rows])
        return residuals


def residualize_panel(panel: PanelData, terms: np.ndarray, include_history: bool) -> PanelResiduals:
    """Adjust the answers and `terms` by least squares.

    The adjustment removes each participant's mean, trend and weekend effect, and their slope on
    the *other* participants' daily mean of both the answer and the term. Slopes are individual as
    far as a participant's row count allows, and pooled otherwise.

    Parameters
    ----------
    panel : PanelData
        The rows to adjust.
    terms : ndarray of shape (n_rows, n_terms)
        Centered sensor terms.
    include_history : bool
        Whether to adjust for earlier answers as well.
    """
    answers = panel.center_within_participant(panel.answers[:, None])
    weekdays = compute_weekday(panel.days)[:, None] == np.arange(DAYS_PER_WEEK)
    history = panel.center_within_participant(
        panel.history_features[:, : None if include_history else 0]
    )
    # In order of priority: participants with few rows get only the first columns.
    covariates = np.column_stack(
        [
            weekdays[:, SATURDAY:].any(axis=1),
            _compute_cohort_mean(panel, answers),
            history[:, :1],
            _compute_cohort_mean(panel, answers, COHORT_SMOOTHING_DAYS),
        ]
    )
    regressions = ParticipantRegressions.from_panel(panel, covariates, weekdays)
    degrees_of_freedom = panel.row_counts - regressions.ranks

    pooled_design = np.column_stack([covariates, history, *_build_calendar_design(panel, weekdays)])
    pooled_basis = _orthonormalize(regressions.compute_residuals(pooled_design))
    if pooled_basis.shape[1] > degrees_of_freedom.sum() / 2:
        pooled_basis = pooled_basis[:, :0]

    answer_residuals = regressions.compute_residuals(answers)
    term_residuals = regressions.compute_residuals(terms)
    cohort_terms = regressions.compute_residuals(_compute_cohort_mean(panel, terms))
    is_usable = _retains_variance(panel, term_residuals, terms)
    is_usable &= _retains_variance(panel, answer_residuals, answers)

    answer_residuals = _project_out(pooled_basis, answer_residuals)
    term_residuals = _project_out(pooled_basis, term_residuals)
    cohort_terms = _project_out(pooled_basis, cohort_terms)

    has_own_slope = panel.row_counts >= MIN_ANSWERS_FOR_OWN_COHORT_SLOPE
    answer_residuals = _regress_out_cohort_mean(
        panel, answer_residuals, cohort_terms, has_own_slope
    )
    term_residuals = _regress_out_cohort_mean(panel, term_residuals, cohort_terms, has_own_slope)
    pooled_leverage = panel.sum_by_participant((pooled_basis**2).sum(axis=1))
    degrees_of_freedom = degrees_of_freedom - has_own_slope - pooled_leverage

    is_usable &= _retains_variance(panel, term_residuals, terms)
    is_usable &= _retains_variance(panel, answer_residuals, answers)
    is_usable &= (degrees_of_freedom >= 1)[:, None]
    row_mask = panel.expand_to_rows(is_usable)
    return PanelResiduals(
        answer_residuals * row_mask, term_residuals * row_mask, np.maximum(degrees_of_freedom, 1)
    )


def _uses_day_effects(panel: PanelData) -> bool:
    """Check whether the panel has few distinct days, with many answers on each.

    A day's fixed effect minus the other participants' mean recovers a participant's own answer,
    and with few days a regression can fit that. Such a panel uses the mean of all participants
    instead, which one participant barely moves.
    """
    day_count = len(np.unique(panel.days))
    return (
        day_count <= MAX_DAYS_FOR_DAY_EFFECTS
        and len(panel.days) >= MIN_DAILY_ANSWERS_FOR_DAY_EFFECTS * day_count
    )


def _build_calendar_design(panel: PanelData, weekdays: np.ndarray) -> list[np.ndarray]:
    """Build pooled regressors: weekdays, onboarding decay, and cosines in date and study time."""
    days_in_study = panel.days_in_study
    distinct_days = np.unique(panel.days)
    onboarding = np.exp(-days_in_study[:, None] / ONBOARDING_DECAY_DAYS)
    max_cosines = min(len(distinct_days) // MIN_OBSERVED_DAYS_PER_COSINE, MAX_COSINES)
    cosines = [
        _build_cosine_basis(days, min(np.ptp(days) // FLEXIBLE_DAYS_PER_COSINE, max_cosines))
        for days in (panel.days, days_in_study)
    ]
    if _uses_day_effects(panel):
        return [panel.days[:, None] == distinct_days, onboarding, *cosines]
    if len(distinct_days) > MAX_DAYS_FOR_DAY_EFFECTS:
        return [weekdays, onboarding, *cosines]
    return cosines


def _compute_cohort_mean(
    panel: PanelData, values: np.ndarray, smoothing_days: float = 0
) -> np.ndarray:
    """Average the other participants' `values` on each row's day, optionally smoothed in time."""
    counted_values = np.c_[np.ones(len(values)), values]
    sums = _sum_by_day(panel.days - panel.days.min(), counted_values, smoothing_days)
    if not _uses_day_effects(panel):
        sums -= _sum_own_values(panel, counted_values, smoothing_days)
    return sums[:, 1:] / (sums[:, :1] + 1)


def _sum_own_values(panel: PanelData, values: np.ndarray, smoothing_days: float) -> np.ndarray:
    """Compute each participant's own contribution to the cohort's smoothed daily sums."""
    if not smoothing_days:
        return values
    # Concatenating the participants' timelines, a kernel width apart, smooths them all in one call.
    days_in_study = panel.days_in_study
    last_days = days_in_study[panel.first_rows + panel.row_counts - 1]
    lengths = last_days + int(KERNEL_WIDTH_SDS * smoothing_days) + 1
    offsets = panel.expand_to_rows(lengths.cumsum() - lengths)
    return _sum_by_day(days_in_study + offsets, values, smoothing_days)


def _sum_by_day(days: np.ndarray, values: np.ndarray, smoothing_days: float) -> np.ndarray:
    """Sum `values` over each row's day, with Gaussian smoothing if `smoothing_days` is not 0."""
    daily_sums = csr_array((np.ones(len(days)), (days, np.arange(len(days))))) @ values
    if smoothing_days:
        daily_sums = gaussian_filter1d(daily_sums, smoothing_days, axis=0, mode="constant")
    return daily_sums[days]


def _build_cosine_basis(days: np.ndarray, cosine_count: int) -> np.ndarray:
    """Build the lowest-frequency cosines over the range of `days`: (n_rows, cosine_count)."""
    position = (days - days.min() + 0.5) / (np.ptp(days) + 1)
    return np.cos(np.pi * position[:, None] * np.arange(1, cosine_count + 1))


def _orthonormalize(design: np.ndarray) -> np.ndarray:
    """Compute an orthonormal basis of the column space of `design`, which may be singular."""
    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
    is_nonzero = eigenvalues > max(1e-11 * eigenvalues[-1], 1e-10)
    return design @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))


def _project_out(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def _regress_out_cohort_mean(
    panel: PanelData, values: np.ndarray, cohort_mean: np.ndarray, has_own_slope: np.ndarray
) -> np.ndarray:
    """Remove the slope on `cohort_mean`: individual where `has_own_slope`, otherwise pooled."""
    products = panel.dot_by_participant(values, cohort_mean)
    squares = panel.dot_by_participant(cohort_mean, cohort_mean) + 1e-9
    pooled_slopes = products.sum(axis=0) / squares.sum(axis=0)
    slopes = np.where(has_own_slope[:, None], products / squares, pooled_slopes)
    return values - panel.expand_to_rows(slopes) * cohort_mean


def _retains_variance(panel: PanelData, residuals: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Check, by participant and column, whether `residuals` keep enough of the variance."""
    total_squares = panel.dot_by_participant(original, original)
    residual_squares = panel.dot_by_participant(residuals, residuals)
    return (total_squares > 1e-12) & (
        residual_squares > MIN_RESIDUAL_VARIANCE_FRACTION * total_squares
    )
