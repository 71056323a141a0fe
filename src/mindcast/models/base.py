"""The interface that every model implements, and the forecast that it returns."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from mindcast.models.description import About
from mindcast.models.ordinal import (
    convert_logits_to_probabilities,
    convert_probabilities_to_logits,
    sort_descending,
)
from mindcast.samples import Samples
from mindcast.utils.sampling import (
    generate_batch_slices,
    make_participant_sample_mask,
    make_systematic_sample_mask,
)

MAX_TRAINING_CELLS = 20_000_000  # Upper bound on samples × sensors in one fit.
# The features derived from answers take about as much memory as four sensors per level.
SENSOR_EQUIVALENTS_PER_LEVEL = 4
MIN_INPUT_WIDTH = 16

# The learned state of a portable model: numeric arrays under keys that are a stored format.
# It is saved as safetensors, so loading it runs no code.
type Weights = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Forecast:
    """A model's output for a set of samples. Only ``probabilities`` is required.

    If ``usual`` and ``recent`` are set, the logit of exceeding threshold k is exactly
    ``usual[:, k] + recent[:, k] + contributions.sum(axis=1)``.

    Parameters
    ----------
    probabilities : ndarray of shape (n_samples, n_levels)
        Probability of each level.
    predicted : ndarray of shape (n_samples,), optional
        Predicted level index, from a model that has its own decision rule.
    usual : ndarray of shape (n_samples, n_thresholds), optional
        Logits from the participant's long-run level.
    recent : ndarray of shape (n_samples, n_thresholds), optional
        Change in the logits due to recent answers.
    contributions : ndarray of shape (n_samples, n_concepts), optional
        Change in the logits due to each concept. Positive values favor higher levels.
    abnormality : ndarray of shape (n_samples, n_concepts), optional
        Concept scores in [0, 1].
    drivers : ndarray of shape (n_samples, n_concepts, 4), optional
        The sensor feature with the largest attribution in the direction of each contribution,
        as its sensor index (-1 if there is none), the number of days that it averages (0 for
        all days so far), its lag in days from the window's last day, and the index of the sensor
        that it is multiplied by (-1 unless it is a pair).
    interaction_contributions : ndarray of shape (n_samples, n_concepts), optional
        The halves of cross-concept interactions that are attributed to other concepts but also
        vanish when this concept is at its baseline.
    """

    probabilities: np.ndarray
    predicted: np.ndarray | None = None
    usual: np.ndarray | None = None
    recent: np.ndarray | None = None
    contributions: np.ndarray | None = None
    abnormality: np.ndarray | None = None
    drivers: np.ndarray | None = None
    interaction_contributions: np.ndarray | None = None

    @classmethod
    def from_components(
        cls, usual: np.ndarray, recent: np.ndarray, contributions: np.ndarray
    ) -> Self:
        """Build a forecast from the additive components of its logits."""
        # Contributions are equal at every threshold, so adding them keeps the sorted order.
        usual_logits = sort_descending(usual)
        answer_logits = sort_descending(usual + recent)
        logits = answer_logits + contributions.sum(axis=1, keepdims=True)
        return cls(
            convert_logits_to_probabilities(logits),
            usual=usual_logits,
            recent=answer_logits - usual_logits,
            contributions=contributions,
        )

    def predict_without_concept(self, concept_index: int) -> np.ndarray:
        """Return the level probabilities with one concept reset to the participant's baseline.

        This describes the model, and is not the causal effect of changing the behavior. A model
        without ``usual`` has no participant baseline, so the concept is reset to the cohort
        average.
        """
        assert self.contributions is not None
        removed = self.contributions
        if self.interaction_contributions is not None:
            removed = removed + self.interaction_contributions
        logits = convert_probabilities_to_logits(self.probabilities)
        return convert_logits_to_probabilities(logits - removed[:, [concept_index]])


class Model[State = Any](Protocol):
    """An immutable set of hyperparameters, with methods to fit and to predict.

    `State` is the type of what `fit` learns and `predict` receives. It is `Weights` for a model
    whose `about.portable` is true, and can be any type otherwise.
    """

    @property
    def answers(self) -> bool:
        """Whether the participant's earlier answers are inputs."""

    @property
    def sensors(self) -> bool:
        """Whether sensor values are inputs."""

    @property
    def about(self) -> About:
        """The model's metadata."""

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[State, np.ndarray | None]:
        """Select hyperparameters on the `validation` mask, then refit on all of `training`.

        Returns the learned state, and the level probabilities of the validation samples from
        before the refit. The probabilities calibrate the predicted range of levels. A model that
        has no held-out predictions returns None in their place.
        """

    def predict(self, weights: State, samples: Samples) -> Forecast:
        """Forecast `samples` from the state that `fit` returned."""


def make_training_sample_mask(model: Model, training: Samples, max_count: int) -> np.ndarray:
    """Select at most `max_count` samples, or fewer if `MAX_TRAINING_CELLS` requires it.

    Large cohorts are subsampled by whole participants, because a participant's history has to be
    summed once however few of their samples are used.
    """
    max_count = min(max_count, MAX_TRAINING_CELLS // _estimate_input_width(model, training))
    mask = make_participant_sample_mask(training.person, max_count)
    mask[mask] = make_systematic_sample_mask(int(mask.sum()), max_count)
    return mask


def predict_in_batches[State](model: Model[State], weights: State, samples: Samples) -> Forecast:
    """Call `model.predict` on batches of samples, to bound the memory of its features."""
    batches = generate_batch_slices(len(samples), _estimate_input_width(model, samples))
    outputs = [vars(model.predict(weights, samples[batch])) for batch in batches]
    field_names = [name for name, values in outputs[0].items() if values is not None]
    return Forecast(
        **{name: np.concatenate([output[name] for output in outputs]) for name in field_names}
    )


def _estimate_input_width(model: Model, samples: Samples) -> int:
    """Estimate the memory of one sample's features, in units of one sensor."""
    sensor_count = len(samples.windows.sensors) if model.sensors else 0
    return max(sensor_count, SENSOR_EQUIVALENTS_PER_LEVEL * samples.level_count, MIN_INPUT_WIDTH)


def add_weight_prefix(prefix: str, weights: Weights) -> Weights:
    """Rename each key to `prefix.key`, to nest one component's weights in another's."""
    return {f"{prefix}.{name}": values for name, values in weights.items()}


def get_weights_by_prefix(prefix: str, weights: Weights) -> Weights:
    """Return the weights that `add_weight_prefix` nested under `prefix`."""
    key_prefix = f"{prefix}."
    return {
        name.removeprefix(key_prefix): values
        for name, values in weights.items()
        if name.startswith(key_prefix)
    }
