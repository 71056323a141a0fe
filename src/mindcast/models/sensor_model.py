"""Base classes of the tree and neural models, and functions that change their settings."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from mindcast.concepts import ConceptTeacher, DeviationTeacher, OneClassSVMTeacher
from mindcast.models.base import (
    Forecast,
    Model,
    Weights,
    add_weight_prefix,
    get_weights_by_prefix,
    predict_in_batches,
)
from mindcast.models.description import About, ExplanationType
from mindcast.models.ordinal import (
    convert_exceedance_to_probabilities,
    convert_probabilities_to_logits,
)
from mindcast.models.ordinal_ridge import OrdinalRidgeModel
from mindcast.samples import Samples
from mindcast.utils.errors import InputError

# Prefixes of stored weight keys.
BASE_PREFIX = "base"
NETWORK_PREFIX = "network"

type NamedArrays = dict[str, np.ndarray]  # A network's inputs or outputs, one row per sample.


@dataclass(frozen=True)
class SensorModel:
    """A model of sensor windows that receives earlier answers only as a base model's logits."""

    answers: bool = False
    sensors: ClassVar[bool] = True

    @property
    def base_model(self) -> OrdinalRidgeModel:
        """The model whose logits summarize the earlier answers."""
        return OrdinalRidgeModel(answers=self.answers, sensors=False)

    def describe_answer_inputs(self) -> str:
        """Return the phrase that a description appends to its list of inputs."""
        return " and the log-odds of history" if self.answers else ""

    def fit_base_model(
        self, training: Samples, validation: np.ndarray, mask: np.ndarray | bool = True
    ) -> tuple[Weights, np.ndarray]:
        """Fit the base model. Returns its prefixed weights and its logits for `training`.

        The logits of validation samples are held-out predictions. Those of other samples are
        computed only within `mask`, and are 0 outside it.
        """
        if not training.windows.sensors:
            raise InputError("This model needs sensor columns. List some under [concepts].")
        weights, validation_probabilities = self.base_model.fit(training, validation, seed=0)
        tuning_mask = mask & ~validation
        tuning_forecast = predict_in_batches(self.base_model, weights, training[tuning_mask])
        logits = np.zeros((len(training), training.level_count - 1))
        logits[tuning_mask] = convert_probabilities_to_logits(tuning_forecast.probabilities)
        logits[validation] = convert_probabilities_to_logits(validation_probabilities)
        return add_weight_prefix(BASE_PREFIX, weights), logits

    def fit_context(self, training: Samples, validation: np.ndarray) -> tuple[Weights, np.ndarray]:
        """Fit the context features: the base model's logits, or no columns without answers."""
        weights, logits = self.fit_base_model(training, validation)
        return (weights, logits) if self.answers else ({}, logits[:, :0])

    def compute_context(self, weights: Weights, samples: Samples) -> np.ndarray:
        """Compute the context features from the weights that `fit_context` returned."""
        if not self.answers:
            return np.empty((len(samples), 0))
        forecast = self.base_model.predict(get_weights_by_prefix(BASE_PREFIX, weights), samples)
        return convert_probabilities_to_logits(forecast.probabilities)


@dataclass(frozen=True)
class ConceptSupervisedModel(SensorModel):
    """A Transformer with a concept head. Its settings give the ablations of Wang et al."""

    concept_head: bool = True
    concept_weight: float = 1  # The weight λ of the concept loss.
    teacher: ConceptTeacher = DeviationTeacher()  # noqa: RUF009 (the teacher is immutable)

    @property
    def is_supervised(self) -> bool:
        """Whether the teacher's scores enter the loss."""
        return self.concept_head and self.concept_weight > 0

    def build_concept_targets(self, training: Samples) -> NamedArrays:
        """Return the teacher's scores and confidences, or nothing if they are not used."""
        if not self.is_supervised:
            return {}
        annotation = self.teacher.annotate(training.windows, training.windows)
        return {"score": annotation.score, "confidence": annotation.confidence}

    def build_about(self, description: str, explains: ExplanationType) -> About:
        """Build the metadata that all Transformer variants share."""
        return About(
            label=f"Transformer, {self.describe_concept_head()}",
            description=description,
            cost="heavy",
            explains=explains,
            teacher=self.teacher if self.concept_head else None,
            taught=self.is_supervised,
            required_extra="torch",
        )

    def describe_concept_head(self) -> str:
        """Return a phrase that says how the concept head is trained."""
        if self.is_supervised:
            return (
                f"concept targets from the {self.teacher.name} teacher, λ = {self.concept_weight:g}"
            )
        return "an unsupervised concept head" if self.concept_head else "no concept head"


def build_ablations(name: str, model: ConceptSupervisedModel) -> dict[str, Model]:
    """Return `model` and the three ablations of Wang et al., keyed by registry name."""
    variants = {
        name: model,
        f"{name}-no-concepts": replace(model, concept_head=False),
        f"{name}-unsupervised": replace(model, concept_weight=0),
        f"{name}-ocsvm": replace(model, teacher=OneClassSVMTeacher()),
    }
    return cast("dict[str, Model]", variants)


def set_answer_inputs(models: dict[str, Model], answers: bool) -> dict[str, Model]:
    """Return `models` with the setting `answers` replaced in every `SensorModel`."""
    return {
        name: replace(model, answers=answers) if isinstance(model, SensorModel) else model
        for name, model in models.items()
    }


def set_teacher(models: dict[str, Model], teacher: ConceptTeacher) -> dict[str, Model]:
    """Return `models` with `teacher` in every model that is trained on the default teacher."""
    updated: dict[str, Model] = {
        name: replace(model, teacher=teacher)
        for name, model in models.items()
        if isinstance(model, ConceptSupervisedModel)
        and model.is_supervised
        and model.teacher == DeviationTeacher()
    }
    if not updated:
        raise InputError(
            f"None of these models has a use for a teacher or an LLM: {', '.join(models)}. "
            "It trains cit, and in an evaluation without a recipe it explains personal. "
            "Add such a model, or omit the option."
        )
    return models | updated


def disable_concept_head(model: Model) -> Model:
    """Return a model that skips concept scores and gives the same probabilities."""
    if isinstance(model, ConceptSupervisedModel):
        return replace(model, concept_head=False)
    return model


def build_corn_forecast(outputs: NamedArrays, level_count: int) -> Forecast:
    """Build a forecast from the outputs of a CORN head.

    CORN predicts the highest level that is reached with a probability above one half.
    """
    exceedance = outputs["exceedance"][:, : level_count - 1].astype(float)
    return Forecast(
        convert_exceedance_to_probabilities(exceedance),
        predicted=(exceedance > 0.5).sum(axis=1),
        abnormality=outputs.get("abnormality"),
    )


def select_rows(arrays: NamedArrays, rows: np.ndarray) -> NamedArrays:
    """Index every array with the same mask or row indices."""
    return {name: values[rows] for name, values in arrays.items()}
