"""A model's gain in skill over a reference, on the test and the earlier answers together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_banded
from scipy.sparse import csc_array

from mindcast.evaluation.predictions import ModelPredictions
from mindcast.evaluation.scoring import TaskResult, create_bootstrap
from mindcast.models import (
    ANSWERS_ONLY_MODEL,
    NO_INPUT_MODEL,
    SKILL_BASELINE_MODEL,
    select_featured_model,
)
from mindcast.models.logistic import compute_logistic_residuals
from mindcast.models.ordinal import (
    compute_exceedance_probabilities,
    compute_ranked_probability_score,
    convert_logits_to_probabilities,
    convert_probabilities_to_logits,
    encode_threshold_exceedance,
)
from mindcast.samples import Samples
from mindcast.utils.arrays import divide_or_nan

# The calendar correction's features and penalty.
COHORT_HALF_LIVES_DAYS = (0.5, 4)
COHORT_PRIOR_ANSWER_COUNT = 5  # shrinks the cohort's recent mean residual towards 0
COHORT_FEATURE_SCALE = 3  # weakens the ridge penalty on those means
STUDY_TIME_SCALE_DAYS = 28
CALENDAR_RIDGE_PENALTY = 30
# The 5% critical value of χ²(1). Divided by the answer count, it is the smallest detectable R².
CHI_SQUARED_CRITICAL_VALUE = 3.84
GAIN_DECIMALS = 9  # equivalent models differ by rounding error


@dataclass(frozen=True)
class SkillGain:
    """A reduction in ranked probability score, as a fraction of a reference's score."""

    model: str
    estimate: float
    low: float
    high: float
    answer_count: int
    participant_count: int


def get_all_predictions(result: TaskResult, model_name: str) -> list[ModelPredictions]:
    """Get a model's predictions of the earlier answers, if it made any, and of the test answers."""
    sources = result.earlier_predictions, result.predictions
    return [predictions[model_name] for predictions in sources if model_name in predictions]


def estimate_gain_over_references(result: TaskResult) -> SkillGain | None:
    """Estimate the best model's skill over the stronger of `cohort` and `person`."""

    def estimate_model_gain(model_name: str, test_count: int) -> SkillGain:
        indices, (probabilities, *references) = _align_probabilities(
            result, model_name, SKILL_BASELINE_MODEL, NO_INPUT_MODEL
        )
        gains = [
            _estimate_gain(
                result, indices, model_name, (probabilities, reference, reference), test_count
            )
            for reference in references
        ]
        return replace(
            gains[0],
            estimate=min(gain.estimate for gain in gains),
            low=min(gain.low for gain in gains),
            high=min(gain.high for gain in gains),
        )

    names = [name for name, model in result.models.items() if model.about.role != "reference"]
    return _select_best_gain(result, names, estimate_model_gain)


def estimate_gain_from_sensors(result: TaskResult) -> SkillGain | None:
    """Estimate the best model's gain over `history`, with both corrected for the calendar."""
    if ANSWERS_ONLY_MODEL not in result.predictions:
        return None

    def estimate_model_gain(model_name: str, test_count: int) -> SkillGain:
        indices, (with_sensors, answers_only, baseline) = _align_probabilities(
            result, model_name, ANSWERS_ONLY_MODEL, SKILL_BASELINE_MODEL
        )
        if result.task.target.is_dated:
            samples = result.task.samples[indices]
            with_sensors = apply_calendar_correction(samples, with_sensors, baseline)
            answers_only = apply_calendar_correction(samples, answers_only, baseline)
        return _estimate_gain(
            result, indices, model_name, (with_sensors, answers_only, baseline), test_count
        )

    names = [name for name, model in result.models.items() if model.sensors and model.answers]
    return _select_best_gain(result, names, estimate_model_gain)


def apply_calendar_correction(
    samples: Samples, probabilities: np.ndarray, baseline_probabilities: np.ndarray
) -> np.ndarray:
    """Correct `probabilities` for the time in study and for the cohort's recent residuals.

    Each correction is one Newton step of a ridge logistic regression on the answers that were
    known at the forecast's origin.
    """
    first_origin = samples.origin_day.min()
    known_days = samples.last_day - first_origin  # when each answer became known
    origin_days = samples.origin_day - first_origin
    sample_count = len(samples)
    sum_by_day = csc_array((np.ones(sample_count), known_days, np.arange(sample_count + 1))).dot

    exceeds_threshold = encode_threshold_exceedance(samples.level, samples.level_count)
    residuals, variances = compute_logistic_residuals(
        compute_exceedance_probabilities(probabilities), exceeds_threshold
    )
    baseline_residuals, _ = compute_logistic_residuals(
        compute_exceedance_probabilities(baseline_probabilities), exceeds_threshold
    )
    daily_sums = sum_by_day(np.c_[np.ones(sample_count), residuals, baseline_residuals])

    days_in_study = samples.day - samples.day[samples.person.searchsorted(samples.person)]
    features = [np.ones(sample_count), np.log1p(days_in_study / STUDY_TIME_SCALE_DAYS)]
    for half_life_days in COHORT_HALF_LIVES_DAYS:
        counts, *residual_sums = _compute_decayed_sums(daily_sums, half_life_days)[origin_days].T
        features += [
            COHORT_FEATURE_SCALE * residual_sum / (counts + COHORT_PRIOR_ANSWER_COUNT)
            for residual_sum in residual_sums
        ]
    design = np.column_stack(features)

    # Cumulative sums over days give the gradient and the Hessian as of every origin.
    gradients = sum_by_day(design * residuals[:, None]).cumsum(axis=0)
    hessian_rows = [sum_by_day(design * (variances * feature)[:, None]) for feature in features]
    penalty = CALENDAR_RIDGE_PENALTY * np.eye(len(features))
    hessians = np.stack(hessian_rows, axis=1).cumsum(axis=0) + penalty
    coefficients = np.linalg.solve(hessians, gradients[..., None])[origin_days, :, 0]
    logit_shifts = (design * coefficients).sum(axis=1, keepdims=True)
    logits = convert_probabilities_to_logits(probabilities) + logit_shifts
    return convert_logits_to_probabilities(logits)


def _compute_decayed_sums(daily_sums: np.ndarray, half_life_days: float) -> np.ndarray:
    """Solve ``total[t] = daily_sums[t] + decay * total[t - 1]`` as a bidiagonal system."""
    decay = 0.5 ** (1 / half_life_days)
    diagonals = np.tile([[1], [-decay]], len(daily_sums))
    return solve_banded((1, 0), diagonals, daily_sums)


def _select_best_gain(
    result: TaskResult,
    model_names: Sequence[str],
    estimate_model_gain: Callable[[str, int], SkillGain],
) -> SkillGain | None:
    """Select the featured model, unless another is significant where it is not, or clearly better.

    Half of the 5% error rate goes to the featured model, and the others share the rest.
    """
    if not model_names:
        return None
    featured_name = select_featured_model({name: result.models[name] for name in model_names})
    featured_gain = estimate_model_gain(featured_name, 1)
    other_names = [name for name in model_names if name != featured_name]
    other_gains = [estimate_model_gain(name, len(other_names)) for name in other_names]
    threshold = featured_gain.estimate if featured_gain.low > 0 else 0
    better_gains = [gain for gain in other_gains if gain.low > threshold]
    return max(better_gains, key=lambda gain: gain.low, default=featured_gain)


def _align_probabilities(
    result: TaskResult, *model_names: str
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Find the samples that all these models forecast, and each model's probabilities for them."""
    sample_indices = []
    probabilities = []
    for name in model_names:
        fits = get_all_predictions(result, name)
        sample_indices.append(np.concatenate([np.flatnonzero(fit.task.test_mask) for fit in fits]))
        probabilities.append(np.concatenate([fit.forecast.probabilities for fit in fits]))
    forecast_counts = np.bincount(np.concatenate(sample_indices))
    common_indices = np.flatnonzero(forecast_counts == len(model_names))
    aligned = []
    for indices, model_probabilities in zip(sample_indices, probabilities, strict=True):
        order = indices.argsort()
        aligned.append(model_probabilities[order[indices[order].searchsorted(common_indices)]])
    return common_indices, aligned


def _estimate_gain(
    result: TaskResult,
    sample_indices: np.ndarray,
    model_name: str,
    probabilities: tuple[np.ndarray, np.ndarray, np.ndarray],
    test_count: int,
) -> SkillGain:
    """Estimate ``(reference error - model error) / baseline error`` with its interval.

    `probabilities` are those of the model, the reference and the baseline, in that order.
    """
    task = result.task
    samples = task.samples[sample_indices]
    errors = np.array(
        [compute_ranked_probability_score(forecast, samples.level) for forecast in probabilities]
    )
    bootstrap = create_bootstrap(samples, result.seed)
    gain_draws = _compute_relative_gain(*map(bootstrap.compute_mean, errors))
    estimate, low, high = bootstrap.compute_interval(gain_draws, test_count)

    # Early fits had little training data, so the upper bound must cover the test set's own gain.
    test_gain = _compute_relative_gain(*errors[:, task.test_mask[sample_indices]].sum(axis=1))
    # A model that was shrunk to its reference is no evidence against a gain too small to learn.
    independent_count = task.samples.non_overlapping_mask[sample_indices].sum()
    detection_limit = CHI_SQUARED_CRITICAL_VALUE / max(
        independent_count, CHI_SQUARED_CRITICAL_VALUE
    )
    bounds = estimate, low, np.max([high, test_gain, detection_limit])
    # Adding 0.0 turns -0.0 into 0.0.
    estimate, low, high = (np.round(bounds, GAIN_DECIMALS) + 0.0).tolist()
    return SkillGain(
        model_name, estimate, low, high, len(sample_indices), bootstrap.participant_count
    )


def _compute_relative_gain(
    model_error: np.ndarray, reference_error: np.ndarray, baseline_error: np.ndarray
) -> np.ndarray:
    """Compute the difference of two skill scores, without the cancellation of subtracting them."""
    return divide_or_nan(reference_error - model_error, baseline_error)
