"""Fit one model on the folds of one task, and hold its test predictions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from mindcast.concepts import ConceptTeacher
from mindcast.evaluation.tasks import ForecastTask
from mindcast.evaluation.weekly_list import WeeklyListPredictions
from mindcast.model_selection import Fold
from mindcast.models import Forecast, Model, TrainedModel, train_model
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.models.sensor_model import disable_concept_head
from mindcast.samples import Samples
from mindcast.utils.sampling import make_participant_sample_mask

MAX_VALIDATION_COUNT = 30_000  # more answers would select the same settings
MAX_CONCEPT_SCORE_COUNT = 50_000  # more answers would draw the same charts

# The serialized form of `ModelPredictions`, which workers return and the cache stores. It has the
# fields of `Forecast`, "ranges", and the fields of the optional parts under these prefixes.
type PredictionArrays = dict[str, np.ndarray]
TEACHER_PREFIX = "teacher."
WEEKLY_LIST_PREFIX = "weekly_list."


class PrefittedModel(Model, ABC):
    """A model that was fitted elsewhere, and has no settings left to select."""

    @abstractmethod
    def get_trained_model(self, samples: Samples) -> TrainedModel:
        """Get the model to use for a fold whose training set is `samples`."""

    def fit(self, training: Samples, validation: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        held_out = self.get_trained_model(training[~validation]).forecast(training[validation])
        return self.get_trained_model(training).weights, held_out.probabilities

    def validate_tasks(self, tasks: list[ForecastTask]) -> None:
        """Raise `InputError` if a task cannot be forecast. It is called before any model's fit."""


@dataclass(frozen=True, eq=False)
class TeacherScores:
    """A teacher's annotation of the test windows. It is NaN outside `sample_mask`."""

    scores: np.ndarray  # (n_test, n_concepts)
    confidence: np.ndarray  # (n_test, n_concepts)
    sample_mask: np.ndarray  # (n_test,): the answers with concept scores, the model's included


@dataclass(frozen=True, eq=False)
class ModelPredictions:
    """One model's predictions for one task, in the order of the task's test answers."""

    task: ForecastTask
    model_name: str
    model: Model
    forecast: Forecast
    ranges: np.ndarray  # (n_test, 2): the lowest and highest level of the calibrated range
    teacher_scores: TeacherScores | None = None  # if the fit was given a teacher
    weekly_list: WeeklyListPredictions | None = None  # if the task backtests the weekly list

    @classmethod
    def from_arrays(
        cls, task: ForecastTask, model_name: str, model: Model, arrays: PredictionArrays
    ) -> Self:
        """Deserialize the result of `predict_folds`."""
        forecast_names = [field.name for field in fields(Forecast) if field.name in arrays]
        teacher_arrays = _select_by_prefix(arrays, TEACHER_PREFIX)
        list_arrays = _select_by_prefix(arrays, WEEKLY_LIST_PREFIX)
        return cls(
            task=task,
            model_name=model_name,
            model=model,
            forecast=Forecast(**{name: arrays[name] for name in forecast_names}),
            ranges=arrays["ranges"],
            teacher_scores=TeacherScores(**teacher_arrays) if teacher_arrays else None,
            weekly_list=WeeklyListPredictions(**list_arrays) if list_arrays else None,
        )

    @property
    def key(self) -> dict[str, str | int]:
        """The columns that identify these predictions in the result tables."""
        return self.task.key | {"model": self.model_name}

    @property
    def predicted(self) -> np.ndarray:
        """The predicted level indices."""
        assert self.forecast.predicted is not None
        return self.forecast.predicted

    @property
    def risk(self) -> np.ndarray:
        """The probabilities of the task's adverse outcome."""
        return self.task.outcome.compute_adverse_probability(self.forecast.probabilities)

    @property
    def concept_scores(self) -> np.ndarray:
        """The model's abnormality scores or, without a concept head, the teacher's."""
        if self.forecast.abnormality is not None:
            return self.forecast.abnormality
        assert self.teacher_scores is not None
        return self.teacher_scores.scores

    @property
    def has_sensor_contributions(self) -> bool:
        """Whether some concept has a nonzero contribution to some forecast."""
        contributions = self.forecast.contributions
        return contributions is not None and bool(contributions.any())

    def compute_errors(self) -> np.ndarray:
        """Compute the ranked probability score of each test answer."""
        levels = self.task.test_samples.level
        return compute_ranked_probability_score(self.forecast.probabilities, levels)


def predict_folds(
    task: ForecastTask, model: Model, seed: int, teacher: ConceptTeacher | None
) -> PredictionArrays:
    """Fit `model` on each fold of `task`, and forecast that fold's test answers.

    With a `teacher`, the result also has its scores and the components of each forecast.
    """
    fold_arrays = []
    list_arrays = []
    for fold_index, fold in enumerate(task.folds):
        training = task.samples[fold.training]
        trained_model = _train_on_fold(model, training, fold, seed)
        test = task.samples[fold.test]
        fold_arrays.append(_predict_fold(trained_model, teacher, test, training))
        if task.weekly_list_probes:
            weekly_list = task.weekly_list_probes[fold_index].predict(trained_model)
            if weekly_list is not None:
                list_arrays.append(_add_prefix(vars(weekly_list), WEEKLY_LIST_PREFIX))
    _fill_missing_interactions(fold_arrays)
    sample_order = np.concatenate([np.flatnonzero(fold.test) for fold in task.folds]).argsort()
    arrays = {name: values[sample_order] for name, values in _concatenate(fold_arrays).items()}
    return arrays | _concatenate(list_arrays)


def _train_on_fold(model: Model, training: Samples, fold: Fold, seed: int) -> TrainedModel:
    if isinstance(model, PrefittedModel):
        return model.get_trained_model(training)
    validation_mask = fold.validation[fold.training]
    return train_model(model, training, validation_mask, seed, MAX_VALIDATION_COUNT)[0]


def _predict_fold(
    trained_model: TrainedModel, teacher: ConceptTeacher | None, test: Samples, training: Samples
) -> PredictionArrays:
    teacher_arrays = {}
    if teacher:
        forecast, teacher_scores = _forecast_with_concepts(trained_model, teacher, test, training)
        teacher_arrays = _add_prefix(vars(teacher_scores), TEACHER_PREFIX)
    else:  # the report decomposes only the forecasts that have concept scores
        forecast = replace(trained_model.forecast(test), usual=None, recent=None, drivers=None)
    ranges = trained_model.predict_range(forecast.probabilities)
    arrays = vars(forecast) | teacher_arrays | {"ranges": ranges}
    return {name: _downcast(name, values) for name, values in arrays.items() if values is not None}


def _forecast_with_concepts(
    trained_model: TrainedModel, teacher: ConceptTeacher, test: Samples, training: Samples
) -> tuple[Forecast, TeacherScores]:
    """Forecast all of `test`, with concept scores for a sample of its participants."""
    sample_mask = make_participant_sample_mask(test.person, MAX_CONCEPT_SCORE_COUNT)

    def expand_to_test(values: np.ndarray | None) -> np.ndarray:
        expanded = np.full((len(test), len(test.windows.concepts)), np.nan, np.float32)
        expanded[sample_mask] = values
        return expanded

    annotation = teacher.annotate(test.windows[sample_mask], training.windows)
    teacher_scores = TeacherScores(
        expand_to_test(annotation.score), expand_to_test(annotation.confidence), sample_mask
    )
    if not trained_model.model.about.teacher:  # it has no concept head
        return trained_model.forecast(test), teacher_scores

    forecast = trained_model.forecast(test[sample_mask])
    abnormality = expand_to_test(forecast.abnormality)
    if not sample_mask.all():
        faster_model = disable_concept_head(trained_model.model)
        forecast = replace(trained_model, model=faster_model).forecast(test)
    return replace(forecast, abnormality=abnormality), teacher_scores


def _fill_missing_interactions(fold_arrays: list[PredictionArrays]) -> None:
    """Add zeros to each fold that selected no cross-concept term, if another fold selected one."""
    name = "interaction_contributions"
    if any(name in arrays for arrays in fold_arrays):
        for arrays in fold_arrays:
            arrays.setdefault(name, np.zeros_like(arrays["contributions"]))


def _downcast(name: str, values: np.ndarray) -> np.ndarray:
    """Save memory: all predictions are held at once, and only probabilities need 64 bits."""
    if values.dtype.kind == "i":
        return values.astype(np.int16)
    if name == "probabilities" or values.dtype.kind == "b":
        return values
    return values.astype(np.float32)


def _concatenate(batches: list[PredictionArrays]) -> PredictionArrays:
    names = dict.fromkeys(name for batch in batches for name in batch)
    return {
        name: np.concatenate([batch[name] for batch in batches if name in batch]) for name in names
    }


def _add_prefix(arrays: PredictionArrays, prefix: str) -> PredictionArrays:
    return {prefix + name: values for name, values in arrays.items()}


def _select_by_prefix(arrays: PredictionArrays, prefix: str) -> PredictionArrays:
    return {
        name.removeprefix(prefix): values
        for name, values in arrays.items()
        if name.startswith(prefix)
    }
