"""The models `personal`, `history` and `sensors`: one ordinal ridge regression.

The regression has three groups of features, which are added in turn:

1. Base features: the calendar, earlier answers, the pretrained prior and covariates.
2. Sensor summaries: linear effects of each sensor, with a cross-validated penalty per concept.
3. Terms: other functional forms that pass a score test (see `models.terms`).

The stored weights, besides those of the prior, the answer features and the covariates, are:

============  ================================================================================
Key           Content
============  ================================================================================
scale         (n_base_features,) divisors of the base features
inputs        (n_base_features,) coefficients of the scaled base features
level         (2, n_sensors) mean and SD of the running means, if the model uses them
slopes        (4, n_sensors) coefficients of the sensor summaries, 0 where excluded
terms         (n_terms, 3) selected terms
term_centres  (n_terms,) training means of the terms
term_slopes   (n_terms,) coefficients of the centered terms
============  ================================================================================
"""

from dataclasses import dataclass, replace

import numpy as np

from mindcast.models.attribution import FeatureAttributions
from mindcast.models.base import (
    Forecast,
    Weights,
    get_weights_by_prefix,
    make_training_sample_mask,
    predict_in_batches,
)
from mindcast.models.covariates import compute_covariate_logits, fit_covariate_model
from mindcast.models.description import About
from mindcast.models.logistic import (
    ThresholdDesignMatrix,
    fit_ridge_logistic,
    select_ridge_penalty,
)
from mindcast.models.ordinal import encode_threshold_exceedance
from mindcast.models.pretrained import PRIOR_PREFIX, PretrainedModel
from mindcast.models.prior import CohortStatistics
from mindcast.models.ridge_features import (
    AnswerFeatureParameters,
    RidgeFeature,
    build_answer_features,
    build_calendar_features,
    build_prior_correction_features,
)
from mindcast.models.scaling import compute_mean_and_std, standardize_values
from mindcast.models.terms import (
    MAX_ABS_Z_SCORE,
    TermBuilder,
    TermType,
    attribute_term_effects,
    center_columns,
    compute_column_means,
)
from mindcast.samples import Samples, SensorWindows
from mindcast.samples.sensor_matrix import RECENT_DAYS
from mindcast.utils.sampling import generate_batch_slices

MAX_TRAINING_SAMPLES = 80_000  # More samples would hardly change so few coefficients.
MAX_SCREENING_CELLS = 2_000_000  # Upper bound on samples × sensors in term selection.
MIN_SCREENING_SAMPLES = 2000
CROSS_VALIDATION_FOLDS = 5
# In a model that uses answers, concepts with a smaller gain in log likelihood were mostly noise.
MIN_CONCEPT_GAIN = 6
# The last day, the recent mean and the window mean, each relative to the participant's baseline.
# One further, optional summary is the running mean relative to the cohort.
DEVIATION_SUMMARY_COUNT = 3
TERM_PENALTY = 30  # Offsets the selection bias of a term that was chosen for its large effect.
COVARIATE_PENALTY = 30
MIN_FEATURE_SCALE = 1e-9


@dataclass(frozen=True)
class OrdinalRidgeModel:
    """A ridge logistic regression on the stacked thresholds, with an additive explanation."""

    answers: bool = True
    sensors: bool = True

    @property
    def about(self) -> About:
        method = "a ridge logistic regression over the stacked level thresholds"
        if not self.sensors:
            description = (
                f"a network pretrained on public diary studies, corrected by {method} on earlier "
                "answers and the day of the week"
            )
            return About("Earlier answers", description, "part", explains="parts")
        if not self.answers:
            description = (
                f"{method} on each sensor's deviation from baseline and running mean, without any "
                "answers"
            )
            return About("Sensors alone", description, "part", explains="parts")
        description = (
            "the same as history, with each sensor's deviation from baseline added under a penalty "
            "for each concept chosen by cross-validation within the training answers, and with "
            "terms for either extreme, non-wear, each participant's own slope, earlier days and "
            "pairs of sensors where a score test on those answers supported them"
        )
        return About("Answers and sensors", description, "default", explains="parts")

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[Weights, np.ndarray]:
        validation_samples = training[validation]
        sample_mask = make_training_sample_mask(self, training, MAX_TRAINING_SAMPLES)
        training = training[sample_mask]
        validation = validation[sample_mask]

        weights = self._fit_feature_parameters(training)
        weights["scale"], regression = self._fit_base_regression(training, weights)
        sensor_count = len(training.windows.sensors)
        summary_mask = np.zeros((DEVIATION_SUMMARY_COUNT + 1, sensor_count), bool)
        if self.sensors and sensor_count:
            if not self.answers or not training.target.is_dated:
                weights["level"] = compute_mean_and_std(training.windows.compute_running_mean())
            summaries = _build_sensor_summaries(training.windows, weights.get("level"))
            penalties = self._select_summary_penalties(training, summaries, regression, validation)
            is_included = np.isfinite(penalties)
            summary_mask[: len(penalties)] = is_included
            regression.add_features(summaries[:, is_included], penalties[is_included])
            weights |= self._add_terms(training, regression)

        def build_weights(coefficients: np.ndarray) -> Weights:
            base_count = len(weights["scale"])
            base_slopes, summary_slopes, term_slopes = np.split(
                coefficients, [base_count, base_count + summary_mask.sum()]
            )
            slopes = np.zeros(summary_mask.shape)
            slopes[summary_mask] = summary_slopes
            return weights | {"inputs": base_slopes, "slopes": slopes, "term_slopes": term_slopes}

        # Neither the coefficients nor the cohort statistics may depend on the validation labels.
        tuning_weights = build_weights(regression.fit_subset(~validation))
        tuning_weights |= self._fit_feature_parameters(training[~validation])
        validation_forecast = predict_in_batches(self, tuning_weights, validation_samples)
        return build_weights(regression.coefficients), validation_forecast.probabilities

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        forecast, _ = self.predict_with_attributions(weights, samples)
        return forecast

    def predict_with_attributions(
        self, weights: Weights, samples: Samples
    ) -> tuple[Forecast, FeatureAttributions]:
        """Forecast `samples`, and return the effect of each sensor feature on the logits."""
        windows = samples.windows
        usual, recent = self._compute_base_logits(weights, samples)
        attributions = FeatureAttributions.create_empty(len(samples))
        if not (self.sensors and windows.sensors):
            return Forecast.from_components(usual, recent, attributions.values), attributions

        if weights["slopes"].any():
            attributions += _attribute_summary_effects(weights, windows)
        interactions = None
        if len(terms := weights["terms"]):
            term_values = TermBuilder(samples).compute_values(terms)
            term_slopes = weights["term_slopes"]
            # The centering offset goes to `usual`, so a window at baseline contributes exactly 0.
            usual -= (~np.isnan(term_values) @ (term_slopes * weights["term_centres"]))[:, None]
            term_attributions, interactions = attribute_term_effects(
                terms, np.nan_to_num(term_values) * term_slopes, windows
            )
            attributions += term_attributions

        contributions = attributions.sum_by_concept(windows)
        forecast = replace(
            Forecast.from_components(usual, recent, contributions),
            drivers=attributions.find_drivers(windows, contributions),
            interaction_contributions=interactions,
        )
        return forecast, attributions

    def _fit_feature_parameters(self, training: Samples) -> Weights:
        """Estimate the cohort statistics and covariate effects that the base features need."""
        if not self.answers:
            return fit_covariate_model(training)
        weights = PretrainedModel().fit_weights(training)
        cohort = CohortStatistics.from_weights(get_weights_by_prefix(PRIOR_PREFIX, weights))
        return weights | AnswerFeatureParameters.from_cohort_statistics(cohort).to_weights()

    def _build_base_features(self, samples: Samples, weights: Weights) -> list[RidgeFeature]:
        """Build the base features in coefficient order: those that vary by threshold first."""
        features = build_calendar_features(samples, corrects_prior=self.answers)
        if self.answers:
            cohort = CohortStatistics.from_weights(get_weights_by_prefix(PRIOR_PREFIX, weights))
            prior_logits = PretrainedModel().compute_logits(weights, samples)
            features += build_answer_features(
                samples, AnswerFeatureParameters.from_weights(weights)
            )
            features += build_prior_correction_features(samples, prior_logits, cohort)
        covariate_logits = compute_covariate_logits(weights, samples)
        if covariate_logits is not None:
            # With answers, the prior's logits already include the covariates.
            prior_mean = 0 if self.answers else 1
            features.append(RidgeFeature(covariate_logits, COVARIATE_PENALTY, prior_mean))
        return sorted(features, key=lambda feature: -feature.values.ndim)

    def _fit_base_regression(
        self, training: Samples, weights: Weights
    ) -> tuple[np.ndarray, _IncrementalRegression]:
        """Fit the base features. Returns their scales and the regression."""
        features = self._build_base_features(training, weights)
        scales = np.array([_compute_feature_scale(feature) for feature in features])
        design = _build_design_matrix(features, scales)
        penalty = np.array([feature.penalty for feature in features], float)
        prior_mean = np.array([feature.prior_mean for feature in features], float)
        del features  # Frees the unscaled values before the fit.
        exceeds_threshold = encode_threshold_exceedance(training.level, training.level_count)
        return scales, _IncrementalRegression(design, exceeds_threshold, penalty, prior_mean)

    def _compute_base_logits(
        self, weights: Weights, samples: Samples
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sum the base features' effects into the components `usual` and `recent`."""
        usual, recent = np.zeros((2, len(samples), samples.level_count - 1))
        features = self._build_base_features(samples, weights)
        for feature, slope in zip(features, weights["inputs"] / weights["scale"], strict=True):
            values = feature.values if feature.values.ndim == 2 else feature.values[:, None]
            component = recent if feature.is_recent else usual
            component += slope * values
        return usual, recent

    def _select_summary_penalties(
        self,
        training: Samples,
        summaries: np.ndarray,
        regression: _IncrementalRegression,
        validation: np.ndarray,
    ) -> np.ndarray:
        """Select a penalty per summary and sensor, which is infinite for an excluded concept."""
        base_logits = regression.compute_logits()
        exceeds_threshold = regression.exceeds_threshold
        sample_count = len(summaries)
        fold_indices = np.arange(sample_count) * CROSS_VALIDATION_FOLDS // sample_count
        fold_masks = [fold_indices == index for index in range(CROSS_VALIDATION_FOLDS)]
        # Overlapping spans repeat each other's evidence, so the required gain grows with the span.
        min_gain = MIN_CONCEPT_GAIN * training.target.span_days if self.answers else 0

        penalties = np.full(summaries.shape[1:], np.inf)
        for columns in training.windows.concepts.values():
            deviations = summaries[:, :DEVIATION_SUMMARY_COUNT, columns].reshape(sample_count, -1)
            penalties[:DEVIATION_SUMMARY_COUNT, columns] = select_ridge_penalty(
                deviations, base_logits, exceeds_threshold, fold_masks, min_gain
            )
        if len(penalties) > DEVIATION_SUMMARY_COUNT:
            # Running means mostly identify participants. Whether that helps on the test samples
            # depends on the split, so they are validated on the split's own validation samples,
            # unless each participant has only one sample.
            masks = [validation] if training.target.is_dated else fold_masks
            penalties[-1] = select_ridge_penalty(
                summaries[:, -1], base_logits, exceeds_threshold, masks
            )
        return penalties

    def _add_terms(self, training: Samples, regression: _IncrementalRegression) -> Weights:
        """Select terms and add them to `regression`. Returns the terms and their means."""
        sensor_count = len(training.windows.sensors)
        max_count = max(MAX_SCREENING_CELLS // sensor_count, MIN_SCREENING_SAMPLES)
        mask = training.non_overlapping_mask & make_training_sample_mask(self, training, max_count)
        # Without answers the errors are autocorrelated, and the tests would give false positives.
        term_types = tuple(TermType) if self.answers else ()
        terms = TermBuilder(training[mask]).select_terms(
            term_types, regression.compute_logits()[mask], regression.exceeds_threshold[mask]
        )

        batches = generate_batch_slices(len(training), sensor_count)
        values = np.concatenate(
            [TermBuilder(training[batch]).compute_values(terms) for batch in batches]
        )
        centered_values = center_columns(values)
        regression.add_features(centered_values, TERM_PENALTY * (centered_values**2).mean(axis=0))
        return {"terms": terms, "term_centres": compute_column_means(values)}


class _IncrementalRegression:
    """A fitted ridge logistic regression that is refitted, warm-started, as features are added."""

    def __init__(
        self,
        design: ThresholdDesignMatrix,
        exceeds_threshold: np.ndarray,
        penalty: np.ndarray,
        prior_mean: np.ndarray,
    ) -> None:
        self.design = design
        self.exceeds_threshold = exceeds_threshold
        self.penalty = penalty
        self.prior_mean = prior_mean
        self.coefficients = fit_ridge_logistic(design, exceeds_threshold, penalty, prior_mean)

    def add_features(self, features: np.ndarray, penalties: np.ndarray) -> None:
        """Append columns of shape (n_samples, n_features), with prior mean 0, and refit."""
        if not len(penalties):
            return
        padding = (0, len(penalties))
        self.design = replace(self.design, shared=np.c_[self.design.shared, features])
        self.penalty = np.r_[self.penalty, penalties]
        self.prior_mean = np.pad(self.prior_mean, padding)
        self.coefficients = fit_ridge_logistic(
            self.design,
            self.exceeds_threshold,
            self.penalty,
            self.prior_mean,
            np.pad(self.coefficients, padding),
        )

    def compute_logits(self) -> np.ndarray:
        """Compute the fitted logits of the training samples."""
        return self.design.compute_logits(self.coefficients)

    def fit_subset(self, mask: np.ndarray) -> np.ndarray:
        """Return the coefficients of a fit on the masked samples, leaving this fit unchanged."""
        return fit_ridge_logistic(
            self.design[mask],
            self.exceeds_threshold[mask],
            self.penalty,
            self.prior_mean,
            self.coefficients,
        )


def _build_sensor_summaries(
    windows: SensorWindows, running_mean_scaling: np.ndarray | None
) -> np.ndarray:
    """Build clipped z-scores, shape (n_samples, n_summaries, n_sensors), with 0 for missing.

    The running mean is included only if its mean and SD are given as `running_mean_scaling`.
    """
    sensor_count = len(windows.sensors)
    summary_count = DEVIATION_SUMMARY_COUNT + (running_mean_scaling is not None)
    summaries = np.empty((len(windows), summary_count, sensor_count), np.float32)
    for rows in generate_batch_slices(len(windows), sensor_count):
        batch = windows[rows]
        z_scores = [
            batch.z(batch.days(1)[:, 0]),
            batch.z(batch.compute_recent_mean()),
            batch.z(batch.compute_mean()),
        ]
        if running_mean_scaling is not None:
            z_scores.append(standardize_values(batch.compute_running_mean(), running_mean_scaling))
        imputed = np.nan_to_num(np.stack(z_scores, axis=1), copy=False)
        summaries[rows] = imputed.clip(-MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE)
    return summaries


def _attribute_summary_effects(weights: Weights, windows: SensorWindows) -> FeatureAttributions:
    summaries = _build_sensor_summaries(windows, weights.get("level"))
    summary_count = summaries.shape[1]
    day_counts = np.array([1, RECENT_DAYS, windows.length, 0])[:summary_count]
    effects = summaries * weights["slopes"][:summary_count]
    return FeatureAttributions.from_summaries(effects, day_counts, np.zeros_like(day_counts))


def _build_design_matrix(features: list[RidgeFeature], scales: np.ndarray) -> ThresholdDesignMatrix:
    columns = [feature.values / scale for feature, scale in zip(features, scales, strict=True)]
    return ThresholdDesignMatrix(
        stacked=np.stack([column for column in columns if column.ndim == 2], axis=-1),
        shared=np.stack([column for column in columns if column.ndim == 1], axis=-1),
    )


def _compute_feature_scale(feature: RidgeFeature) -> float:
    """Return the root mean square of a normalized feature, and 1 for any other."""
    if not feature.is_normalized:
        return 1
    root_mean_square = np.sqrt(np.mean(feature.values**2))
    return root_mean_square if root_mean_square > MIN_FEATURE_SCALE else 1.0
