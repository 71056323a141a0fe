"""The model `cit`: an ordinal ridge model plus one gated Transformer effect per concept.

The stored weights are those of the base model and the network, and two arrays of shape
(n_concepts,): `centre`, the mean effects in training, and `gates`, their multipliers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from mindcast.models.attribution import FeatureAttributions
from mindcast.models.base import (
    Forecast,
    Weights,
    add_weight_prefix,
    get_weights_by_prefix,
    make_training_sample_mask,
)
from mindcast.models.description import About
from mindcast.models.logistic import compute_logistic_residuals, compute_score_statistic
from mindcast.models.neural.schedule import TrainingSchedule
from mindcast.models.ordinal import convert_logits_to_probabilities, encode_threshold_exceedance
from mindcast.models.ordinal_ridge import OrdinalRidgeModel
from mindcast.models.sensor_model import (
    BASE_PREFIX,
    NETWORK_PREFIX,
    ConceptSupervisedModel,
    NamedArrays,
    select_rows,
)
from mindcast.samples import Samples, SensorWindows
from mindcast.utils.sampling import generate_batch_slices
lazy from mindcast.models.neural.training import run_network, train_network
lazy from mindcast.models.neural.transformers import ConceptTransformer

MAX_TRAINING_SAMPLES = 30_000
MIN_EPOCHS = 3
BATCH_SIZE = 128
LEARNING_RATE = 0.01
FINAL_LEARNING_RATE_FRACTION = 0.2
WEIGHT_DECAY = 0.003
MAX_ABS_Z_SCORE = 4
MIN_GATE_Z_SCORE = 2.75  # A concept's effect needs this score statistic on validation samples.
GATE_RIDGE_PENALTY = 1

type NetworkFactory = Callable[[], ConceptTransformer]


@dataclass(frozen=True)
class ConceptTransformerModel(ConceptSupervisedModel):
    """A Transformer that is trained on the residuals of its base model."""

    answers: bool = True
    concept_weight: float = 10
    steps: int = 240  # The number of optimizer steps, unless MIN_EPOCHS requires more.

    @property
    def about(self) -> About:
        base = "personal" if self.answers else "sensors"
        description = (
            "a Transformer over each concept's baseline-relative days, which adds one term per "
            f"concept to the log-odds of {base}, and has {self.describe_concept_head()}"
        )
        return self.build_about(description, "parts")

    @property
    def base_model(self) -> OrdinalRidgeModel:
        return OrdinalRidgeModel(answers=self.answers)

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[Weights, np.ndarray]:
        sample_mask = make_training_sample_mask(self, training, MAX_TRAINING_SAMPLES)
        base_weights, base_logits = self.fit_base_model(training, validation, sample_mask)
        exceeds_threshold = encode_threshold_exceedance(training.level, training.level_count)
        data = _build_network_inputs(training.windows[sample_mask])
        data |= self.build_concept_targets(training[sample_mask])
        data["base_logits"] = base_logits[sample_mask]
        data["exceeds_threshold"] = exceeds_threshold[sample_mask].astype(float)
        factory = self._make_network_factory(training.windows)
        schedule = self._build_schedule(sample_mask.sum())

        tuning_data = select_rows(data, ~validation[sample_mask])
        tuning_weights = _fit_network(factory, tuning_data, schedule, seed)
        gating_data = select_rows(data, (validation & training.non_overlapping_mask)[sample_mask])
        gates = _estimate_concept_gates(
            _compute_centered_effects(factory, tuning_weights, gating_data),
            gating_data["base_logits"],
            gating_data["exceeds_threshold"],
        )

        validation_logits = base_logits[validation]
        # With all gates at 0 the network only gives concept scores, which need no refit.
        network_weights = tuning_weights
        if gates.any():
            effects = [
                _compute_centered_effects(factory, tuning_weights, _build_network_inputs(batch))
                @ gates
                for batch in training.windows[validation].iterate_batches()
            ]
            validation_logits = validation_logits + np.concatenate(effects)[:, None]
            network_weights = _fit_network(factory, data, schedule, seed)
        weights = base_weights | network_weights | {"gates": gates}
        return weights, convert_logits_to_probabilities(validation_logits)

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        windows = samples.windows
        forecast, attributions = self.base_model.predict_with_attributions(
            get_weights_by_prefix(BASE_PREFIX, weights), samples
        )
        if not (weights["gates"].any() or self.concept_head):
            return forecast

        factory = self._make_network_factory(windows)
        network_weights = get_weights_by_prefix(NETWORK_PREFIX, weights)
        data = _build_network_inputs(windows)
        gates = weights["gates"] * data["is_observed"]  # (n_samples, n_concepts)
        if gates.any():
            data["gates"] = gates
        outputs = run_network(factory, network_weights, data)

        if gates.any():
            assert forecast.usual is not None and forecast.recent is not None
            # All-zero inputs are a window at the participant's baseline, which must contribute 0.
            # The network's effect for such a window is moved to `usual`.
            baseline_data = {"inputs": np.zeros((1, *data["inputs"].shape[1:]))}
            baseline_effects = run_network(factory, network_weights, baseline_data)["effect"]
            offset = (gates * (baseline_effects - weights["centre"])).sum(axis=1, keepdims=True)
            contributions = forecast.contributions + gates * (outputs["effect"] - baseline_effects)
            attributions += _convert_token_attributions(outputs["attributions"], windows.length)
            forecast = replace(
                Forecast.from_components(forecast.usual + offset, forecast.recent, contributions),
                drivers=attributions.find_drivers(windows, contributions),
                interaction_contributions=forecast.interaction_contributions,
            )
        if not self.concept_head:
            return forecast
        abnormality = np.where(data["is_observed"], outputs["abnormality"], np.nan)
        return replace(forecast, abnormality=abnormality)

    def _build_schedule(self, sample_count: int) -> TrainingSchedule:
        steps_per_epoch = math.ceil(sample_count / BATCH_SIZE)
        epochs = max(MIN_EPOCHS, round(self.steps / steps_per_epoch))
        return TrainingSchedule(
            epochs,
            LEARNING_RATE,
            BATCH_SIZE,
            weight_decay=WEIGHT_DECAY,
            learning_rate_decay=FINAL_LEARNING_RATE_FRACTION ** (1 / epochs),
        )

    def _make_network_factory(self, windows: SensorWindows) -> NetworkFactory:
        return partial(
            ConceptTransformer,
            day_count=windows.length,
            sensor_counts=[len(windows.sensors[columns]) for columns in windows.concepts.values()],
            concept_head=self.concept_head,
            concept_weight=self.concept_weight,
        )


def _fit_network(
    factory: NetworkFactory, data: NamedArrays, schedule: TrainingSchedule, seed: int
) -> Weights:
    """Train a network. Returns its prefixed parameters and its mean effect per concept."""
    parameters = train_network(factory, data, schedule, seed).weights
    is_observed = data["is_observed"]
    total_effects = (run_network(factory, parameters, data)["effect"] * is_observed).sum(axis=0)
    mean_effects = total_effects / is_observed.sum(axis=0).clip(1)
    return add_weight_prefix(NETWORK_PREFIX, parameters) | {"centre": mean_effects}


def _compute_centered_effects(
    factory: NetworkFactory, weights: Weights, data: NamedArrays
) -> np.ndarray:
    """Compute ungated effects, shape (n_samples, n_concepts), with 0 for an unobserved concept."""
    outputs = run_network(factory, get_weights_by_prefix(NETWORK_PREFIX, weights), data)
    return (outputs["effect"] - weights["centre"]) * data["is_observed"]


def _build_network_inputs(windows: SensorWindows) -> NamedArrays:
    """Build the `inputs` of `ConceptTransformer`, and a mask of the concepts that have data."""
    sensor_count = len(windows.sensors)
    z_scores = np.empty((len(windows), 2 + windows.length, sensor_count), np.float32)
    for rows in generate_batch_slices(len(windows), sensor_count):
        batch = windows[rows]
        daily_z_scores = batch.z(batch.days())
        last_observed = daily_z_scores[:, 0]
        for day_values in daily_z_scores.transpose(1, 0, 2)[1:]:
            last_observed = np.where(np.isnan(day_values), last_observed, day_values)
        z_scores[rows, 0] = batch.z(batch.compute_mean())
        z_scores[rows, 1] = last_observed
        z_scores[rows, 2:] = daily_z_scores
    z_scores.clip(-MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE, out=z_scores)
    is_observed = [
        ~np.isnan(z_scores[:, 0, columns]).all(axis=1) for columns in windows.concepts.values()
    ]
    return {"inputs": z_scores, "is_observed": np.stack(is_observed, axis=1)}


def _convert_token_attributions(attributions: np.ndarray, day_count: int) -> FeatureAttributions:
    """Label attributions that have the layout of the network's inputs.

    The last observed values nearly always equal the last day, so they are merged into it.
    """
    merged = np.delete(attributions, 1, axis=1)
    merged[:, -1] += attributions[:, 1]
    return FeatureAttributions.from_summaries(
        merged,
        day_counts=np.r_[day_count, np.ones(day_count, int)],
        lags=np.r_[0, np.arange(day_count)[::-1]],
    )


def _estimate_concept_gates(
    concept_effects: np.ndarray, base_logits: np.ndarray, exceeds_threshold: np.ndarray
) -> np.ndarray:
    """Estimate a shrinkage factor in [0, 1] for each column of `concept_effects`.

    The factor is one Newton step of a ridge logistic regression with `base_logits` as offset.
    It is 0 where the score statistic is at most `MIN_GATE_Z_SCORE`.
    """
    residuals, variances = compute_logistic_residuals(expit(base_logits), exceeds_threshold)
    gradient = residuals @ concept_effects  # (n_concepts,)
    hessian = variances @ concept_effects**2 + GATE_RIDGE_PENALTY
    z_scores = compute_score_statistic(concept_effects, residuals)
    return np.where(z_scores > MIN_GATE_Z_SCORE, (gradient / hessian).clip(0, 1), 0)
