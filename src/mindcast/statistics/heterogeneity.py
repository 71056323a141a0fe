"""Test whether effects differ between participants, and estimate each participant's effect."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri, softmax

from mindcast.statistics.bootstrap import ALPHA
from mindcast.statistics.moments import EPSILON, ResidualMoments
from mindcast.utils.arrays import divide_or_nan

HETEROGENEITY_ALPHA = 0.02
MAX_EXCESS_KURTOSIS = 2  # beyond it, a participant's correlation depends on one or two days
MIN_PARTICIPANTS_FOR_META_REGRESSION = 6
CORRELATION_SD_GRID = np.linspace(0.005, 0.6, 30)  # between-participant SDs to integrate over
CORRELATION_SD_PRIOR_SCALE = 0.2  # of the half-normal prior on that SD


class CommonEffectFit(NamedTuple):
    """The meta-regression under the hypothesis that participants do not differ."""

    correlations: np.ndarray  # (n_participants, n_terms)
    leverages: np.ndarray  # (n_participants, n_terms)
    log_information: np.ndarray  # (n_terms,): log-determinant of the information matrix


class ConditionalPosterior(NamedTuple):
    """The posterior of the participants' correlations, given the between-participant SD."""

    log_weight: np.ndarray  # (n_terms,): unnormalized log posterior of that SD
    mean: np.ndarray  # (n_participants, n_terms)
    second_moment: np.ndarray  # (n_participants, n_terms)


@dataclass(frozen=True, eq=False)
class HeterogeneityTestResult:
    """Cochran's Q test on the participants' correlations.

    Arrays have shape (n_terms,), with NaN for a term that under two participants have.
    """

    # Of the true correlations, times the fraction of answers from compared participants. It is
    # negative where participants differ less than chance predicts.
    variances: np.ndarray
    unclipped_p_values: np.ndarray  # the raw p value times the number of tests
    lower_bounds: np.ndarray  # they hold jointly, and are positive where p <= HETEROGENEITY_ALPHA
    upper_bounds: np.ndarray  # one-sided at 97.5%

    @classmethod
    def from_moments(cls, moments: ResidualMoments) -> Self:
        """Run the test for every term."""
        is_usable = moments.is_usable & (moments.excess_kurtosis < MAX_EXCESS_KURTOSIS)
        weights = is_usable / moments.correlation_variances
        correlations = moments.participant_correlations
        fit = _fit_common_effect(correlations, weights, moments.slope_scales)
        q_statistics = (weights * (correlations - fit.correlations) ** 2).sum(axis=0)
        degrees_of_freedom = (is_usable - fit.leverages).sum(axis=0).round()
        degrees_of_freedom[degrees_of_freedom < 1] = np.nan

        # Heavy tails widen Q. A scaled χ² with fewer degrees of freedom matches both moments.
        total_kurtosis = (moments.excess_kurtosis * is_usable).sum(axis=0)
        scale = 1 + total_kurtosis / (2 * degrees_of_freedom)
        # Sensors of one device have identical missingness terms, which count as one test.
        distinct_statistics = np.unique(q_statistics[~np.isnan(degrees_of_freedom)].round(9))
        test_count = max(len(distinct_statistics), 1)
        raw_p_values = chdtrc(degrees_of_freedom / scale, q_statistics / scale)

        residual_weights = (weights * (1 - fit.leverages)).sum(axis=0)
        sampling_variances = divide_or_nan(degrees_of_freedom, residual_weights)
        compared_degrees_of_freedom = (moments.degrees_of_freedom * is_usable).sum(axis=0)
        compared_fractions = compared_degrees_of_freedom / moments.degrees_of_freedom.sum()

        def estimate_variance(null_q: np.ndarray) -> np.ndarray:
            """Estimate the variance, given that Q would equal `null_q` without heterogeneity."""
            variances = (q_statistics / null_q - 1) * sampling_variances
            return np.minimum(variances, 1) * compared_fractions

        def compute_null_quantile(tail_probability: float) -> np.ndarray:
            return scale * chdtri(degrees_of_freedom / scale, tail_probability)

        return cls(
            variances=estimate_variance(degrees_of_freedom),
            unclipped_p_values=raw_p_values * test_count,
            lower_bounds=estimate_variance(compute_null_quantile(HETEROGENEITY_ALPHA / test_count)),
            upper_bounds=estimate_variance(compute_null_quantile(1 - ALPHA / 2)),
        )

    @property
    def p_values(self) -> np.ndarray:
        """The Bonferroni-corrected p values."""
        return np.minimum(self.unclipped_p_values, 1)


def estimate_participant_effects(moments: ResidualMoments) -> np.ndarray:
    """Estimate each participant's slope, shrunk towards the cohort's by a random-effects model.

    The posterior is averaged over the between-participant SD, so that an SD estimated at zero does
    not give every participant the same narrow interval.

    Returns
    -------
    ndarray of shape (3, n_participants, n_terms)
        The estimates, the lower bounds and the upper bounds.
    """
    correlations = moments.participant_correlations
    sampling_variances = moments.correlation_variances
    posteriors = [
        _compute_conditional_posterior(correlations, sampling_variances, moments, correlation_sd)
        for correlation_sd in CORRELATION_SD_GRID
    ]
    grid_weights = softmax([posterior.log_weight for posterior in posteriors], axis=0)
    weighted = list(zip(grid_weights, posteriors, strict=True))
    mean = sum(weight * posterior.mean for weight, posterior in weighted)
    second_moment = sum(weight * posterior.second_moment for weight, posterior in weighted)
    # The second term accounts for the slope scale being an estimate too.
    variance = np.maximum(second_moment - mean**2, 0) + mean**2 * sampling_variances
    margin = ndtri(1 - ALPHA / 2) * np.sqrt(variance)
    return np.array([mean, mean - margin, mean + margin]) * moments.slope_scales


def _compute_conditional_posterior(
    correlations: np.ndarray,
    sampling_variances: np.ndarray,
    moments: ResidualMoments,
    correlation_sd: float,
) -> ConditionalPosterior:
    total_variances = sampling_variances + correlation_sd**2
    weights = moments.is_usable / total_variances
    fit = _fit_common_effect(correlations, weights, moments.slope_scales)
    squared_errors = (correlations - fit.correlations) ** 2 / total_variances
    deviance = (moments.is_usable * (np.log(total_variances) + squared_errors)).sum(axis=0)
    prior_penalty = (correlation_sd / CORRELATION_SD_PRIOR_SCALE) ** 2

    shrinkage = sampling_variances / total_variances
    mean = correlations + shrinkage * (fit.correlations - correlations)
    variance = sampling_variances * (1 - shrinkage + shrinkage * fit.leverages)
    log_weight = -(deviance + fit.log_information + prior_penalty) / 2
    return ConditionalPosterior(log_weight, mean, mean**2 + variance)


def _fit_common_effect(
    correlations: np.ndarray, weights: np.ndarray, slope_scales: np.ndarray
) -> CommonEffectFit:
    """Fit a weighted regression of the correlations on ``1 / slope_scales``.

    A common slope gives a weaker correlation in a participant with noisy answers, and a common
    correlation gives a flatter slope in one at the end of the scale. The line covers both cases.
    """
    total_weights = weights.sum(axis=0) + EPSILON
    regressor = np.nan_to_num(1 / slope_scales)
    regressor -= (weights * regressor).sum(axis=0) / total_weights
    regressor *= (weights > 0).sum(axis=0) >= MIN_PARTICIPANTS_FOR_META_REGRESSION
    regressor_squares = (weights * regressor**2).sum(axis=0) + EPSILON
    intercepts = (weights * correlations).sum(axis=0) / total_weights
    slopes = (weights * correlations * regressor).sum(axis=0) / regressor_squares
    return CommonEffectFit(
        correlations=intercepts + slopes * regressor,
        leverages=weights * (1 / total_weights + regressor**2 / regressor_squares),
        log_information=np.log(total_weights * regressor_squares),
    )
