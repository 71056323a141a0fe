"""The models `lstm` and `lstm-joint`: the LSTM of Jean et al., for one target or for all."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mindcast.models.base import (
    Forecast,
    Weights,
    add_weight_prefix,
    get_weights_by_prefix,
    make_training_sample_mask,
)
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.calibration import OrdinalCalibration
from mindcast.models.description import JEAN_CITATION, About
from mindcast.models.metrics import compute_classification_metrics
from mindcast.models.neural.schedule import TrainingSchedule
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.models.scaling import (
    apply_yeo_johnson,
    compute_mean_and_std,
    fit_yeo_johnson_powers,
    standardize_with_missing_indicators,
)
from mindcast.models.sensor_model import (
    NETWORK_PREFIX,
    NamedArrays,
    SensorModel,
    build_corn_forecast,
    select_rows,
)
from mindcast.samples import Samples
lazy from mindcast.models.neural.recurrent import LSTMNetwork
lazy from mindcast.models.neural.training import NetworkTrainingResult, run_network, train_network

MAX_TRAINING_SAMPLES = 60_000
LEARNING_RATES_AND_BATCH_SIZES = ((1e-3, 64), (3e-3, 64), (3e-3, 256), (1e-2, 256))
# Each candidate setting is trained on about this many samples, over all its epochs.
TRIAL_SAMPLE_COUNT = 3000
MAX_TRIAL_EPOCHS = 10
# Training stops after about this many samples without improvement, within the limits in epochs.
PATIENCE_SAMPLE_COUNT = 20_000
MIN_PATIENCE_EPOCHS = 3
MAX_PATIENCE_EPOCHS = 20
TIE_BREAK_WEIGHT = 1e-4


@dataclass(frozen=True)
class LSTMModel(SensorModel):
    """An LSTM on the power-transformed last days of the window."""

    days: int = 3  # The number of days of sensing in a sequence.
    epochs: int = 150  # The maximum; early stopping usually ends training sooner.
    joint: bool = False  # Whether the other targets are auxiliary training tasks.

    @property
    def about(self) -> About:
        joint_note = ", trained on all items at once" if self.joint else ""
        description = (
            f"a 128-unit LSTM with a CORN head on the last {self.days} days of Yeo-Johnson-scaled "
            f"sensing{self.describe_answer_inputs()}{joint_note}, with its learning rate, batch "
            "size and epochs chosen on validation MAMAE"
        )
        return About(
            "Joint LSTM" if self.joint else "LSTM",
            description,
            cost="heavy",
            source=None if self.joint else JEAN_CITATION,
            required_extra="torch",
        )

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[Weights, np.ndarray]:
        weights, context = self.fit_context(training, validation)
        sample_mask = validation | make_training_sample_mask(self, training, MAX_TRAINING_SAMPLES)
        training = training[sample_mask]
        validation = validation[sample_mask]

        sequences = training.windows.get_period_values(self.days)
        weights["powers"] = fit_yeo_johnson_powers(sequences)
        weights["scaling"] = compute_mean_and_std(apply_yeo_johnson(sequences, weights["powers"]))
        levels = training.level[:, None]  # (n_samples, n_targets)
        if self.joint:
            levels = np.c_[levels, training.other_target_levels]
        weights["heads"] = np.array([levels.shape[1], max(training.level_count, levels.max() + 1)])
        data = self._build_network_inputs(weights, training, context[sample_mask])
        data["levels"] = levels
        factory = _make_network_factory(weights, data)

        schedule, tuning = self._tune_schedule(factory, data, training, validation, seed)
        parameters = train_network(factory, data, schedule, seed).weights
        # The epoch with the best MAMAE is often overconfident, so only its expected level is used.
        scores = tuning.validation_outputs["exceedance"].sum(axis=1, dtype=float)
        calibration = OrdinalCalibration.from_scores(
            scores, training.level[validation], compute_cohort_frequencies(training)
        )
        weights |= calibration.to_weights() | add_weight_prefix(NETWORK_PREFIX, parameters)
        return weights, calibration.predict_probabilities(scores)

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        data = self._build_network_inputs(weights, samples, self.compute_context(weights, samples))
        factory = _make_network_factory(weights, data)
        outputs = run_network(factory, get_weights_by_prefix(NETWORK_PREFIX, weights), data)
        scores = outputs["exceedance"].sum(axis=1)
        return replace(
            build_corn_forecast(outputs, samples.level_count),
            probabilities=OrdinalCalibration.from_weights(weights).predict_probabilities(scores),
        )

    def _tune_schedule(
        self,
        factory: Callable[[], LSTMNetwork],
        data: NamedArrays,
        training: Samples,
        validation: np.ndarray,
        seed: int,
    ) -> tuple[TrainingSchedule, NetworkTrainingResult]:
        """Select the learning rate and batch size in short trials, then the number of epochs.

        Returns the schedule, and the early-stopped run that determined its epochs.
        """
        train_with_validation = partial(
            train_network,
            factory,
            seed=seed,
            validation_data=select_rows(data, validation),
            validation_metric=partial(_compute_validation_error, training[validation]),
        )
        tuning_data = select_rows(data, ~validation)
        tuning_count = int((~validation).sum())

        trial_rows = np.linspace(
            0, tuning_count - 1, min(tuning_count, TRIAL_SAMPLE_COUNT), dtype=int
        )
        trial_data = select_rows(tuning_data, trial_rows)
        trial_epochs = min(
            math.ceil(TRIAL_SAMPLE_COUNT / tuning_count), MAX_TRIAL_EPOCHS, self.epochs
        )
        candidates = [
            TrainingSchedule(trial_epochs, learning_rate, batch_size)
            for learning_rate, batch_size in LEARNING_RATES_AND_BATCH_SIZES
        ]

        def compute_trial_error(schedule: TrainingSchedule) -> float:
            return min(train_with_validation(trial_data, schedule).validation_errors)

        best = min(candidates, key=compute_trial_error)
        patience = np.clip(
            PATIENCE_SAMPLE_COUNT // tuning_count, MIN_PATIENCE_EPOCHS, MAX_PATIENCE_EPOCHS
        )
        result = train_with_validation(
            tuning_data, replace(best, epochs=self.epochs, patience=patience)
        )
        return replace(best, epochs=result.best_epoch_count), result

    def _build_network_inputs(
        self, weights: Weights, samples: Samples, context: np.ndarray
    ) -> NamedArrays:
        sequences = samples.windows.get_period_values(self.days)
        transformed = apply_yeo_johnson(sequences, weights["powers"])
        inputs = standardize_with_missing_indicators(transformed, weights["scaling"])
        return {"inputs": inputs, "context": context}


def _make_network_factory(weights: Weights, data: NamedArrays) -> Callable[[], LSTMNetwork]:
    target_count, level_count = weights["heads"].tolist()
    return partial(
        LSTMNetwork,
        input_size=data["inputs"].shape[2],
        context_size=data["context"].shape[1],
        target_count=target_count,
        level_count=level_count,
    )


def _compute_validation_error(samples: Samples, outputs: NamedArrays) -> float:
    """Compute MAMAE, with the ranked probability score to break its frequent ties.

    With two levels, MAMAE is 1 − balanced accuracy.
    """
    forecast = build_corn_forecast(outputs, samples.level_count)
    assert forecast.predicted is not None
    mamae = compute_classification_metrics(samples, forecast.predicted)["mamae"]
    scores = compute_ranked_probability_score(forecast.probabilities, samples.level)
    return mamae + TIE_BREAK_WEIGHT * scores.mean()
