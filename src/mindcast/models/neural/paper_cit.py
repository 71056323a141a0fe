"""The model `cit-paper`: the Transformer of Wang et al., sections 2.2 and 3.4."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from mindcast.model_selection import make_forward_validation_masks
from mindcast.models.base import Forecast, Weights, add_weight_prefix, get_weights_by_prefix
from mindcast.models.description import WANG_CITATION, About
from mindcast.models.metrics import compute_classification_metrics
from mindcast.models.neural.schedule import TrainingSchedule
from mindcast.models.ordinal import convert_exceedance_to_probabilities
from mindcast.models.scaling import compute_mean_and_std, standardize_with_missing_indicators
from mindcast.models.sensor_model import (
    NETWORK_PREFIX,
    ConceptSupervisedModel,
    NamedArrays,
    build_corn_forecast,
    select_rows,
)
from mindcast.samples import Samples
lazy from mindcast.models.neural.training import NetworkTrainingResult, run_network, train_network
lazy from mindcast.models.neural.transformers import PaperTransformer

LEARNING_RATE = 1e-4
BATCH_SIZE = 32
WEIGHT_DECAY = 1e-5


@dataclass(frozen=True)
class PaperTransformerModel(ConceptSupervisedModel):
    """An encoder-only Transformer on the standardized days of the window."""

    epochs: int = 300
    # "checkpoint" keeps the epoch with the best validation F1. "forward" selects the number of
    # epochs by forward validation, and then retrains on all training samples.
    selection: Literal["checkpoint", "forward"] = "checkpoint"

    @property
    def about(self) -> About:
        criterion = "validation" if self.selection == "checkpoint" else "forward validation"
        description = (
            f"an encoder-only Transformer over the window{self.describe_answer_inputs()}, with "
            f"{self.describe_concept_head()}, at the best of {self.epochs} epochs by {criterion} F1"
        )
        return replace(self.build_about(description, "nothing"), source=WANG_CITATION)

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[Weights, np.ndarray]:
        weights, context = self.fit_context(training, validation)
        weights["scaling"] = compute_mean_and_std(training.windows.days())
        data = _build_network_inputs(weights, training, context)
        data |= self.build_concept_targets(training)
        data["level"] = training.level
        factory = self._make_network_factory(training, data)
        schedule = TrainingSchedule(self.epochs, LEARNING_RATE, BATCH_SIZE, WEIGHT_DECAY)

        def train_with_validation(
            training_mask: np.ndarray, validation_mask: np.ndarray
        ) -> NetworkTrainingResult:
            return train_network(
                factory,
                select_rows(data, training_mask),
                schedule,
                seed,
                validation_data=select_rows(data, validation_mask),
                validation_metric=partial(_compute_f1_error, training[validation_mask]),
            )

        if self.selection == "checkpoint":
            result = train_with_validation(~validation, validation)
            parameters = result.weights
            validation_outputs = result.validation_outputs
        else:
            mask_pairs = make_forward_validation_masks(training) or [(~validation, validation)]
            errors = [train_with_validation(*masks).validation_errors for masks in mask_pairs]
            best_schedule = replace(schedule, epochs=int(np.mean(errors, axis=0).argmin()) + 1)
            tuning = train_network(factory, select_rows(data, ~validation), best_schedule, seed)
            validation_outputs = run_network(factory, tuning.weights, select_rows(data, validation))
            parameters = train_network(factory, data, best_schedule, seed).weights
        weights |= add_weight_prefix(NETWORK_PREFIX, parameters)
        return weights, convert_exceedance_to_probabilities(validation_outputs["exceedance"])

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        data = _build_network_inputs(weights, samples, self.compute_context(weights, samples))
        factory = self._make_network_factory(samples, data)
        outputs = run_network(factory, get_weights_by_prefix(NETWORK_PREFIX, weights), data)
        return build_corn_forecast(outputs, samples.level_count)

    def _make_network_factory(
        self, samples: Samples, data: NamedArrays
    ) -> Callable[[], PaperTransformer]:
        _, day_count, input_size = data["inputs"].shape
        return partial(
            PaperTransformer,
            day_count=day_count,
            input_size=input_size,
            context_size=data["context"].shape[1],
            level_count=samples.level_count,
            concept_count=len(samples.windows.concepts),
            concept_head=self.concept_head,
            concept_weight=self.concept_weight,
        )


def _build_network_inputs(weights: Weights, samples: Samples, context: np.ndarray) -> NamedArrays:
    inputs = standardize_with_missing_indicators(samples.windows.days(), weights["scaling"])
    return {"inputs": inputs, "context": context}


def _compute_f1_error(samples: Samples, outputs: NamedArrays) -> float:
    """Compute 1 − F1, where an undefined F1 counts as 0."""
    predicted = (outputs["exceedance"] > 0.5).sum(axis=1)
    return 1 - np.nan_to_num(compute_classification_metrics(samples, predicted)["f1"])
