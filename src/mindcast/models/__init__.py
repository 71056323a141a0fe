"""The model interface and the registry of built-in models.

Importing this package does not import PyTorch, XGBoost or scikit-learn.
"""

from mindcast.models.base import MAX_TRAINING_CELLS, Forecast, Model, Weights
from mindcast.models.baselines import (
    CohortFrequencyBaseline,
    LastAnswerBaseline,
    ParticipantFrequencyBaseline,
)
from mindcast.models.boosted_trees import BoostedTreesModel
from mindcast.models.comparison import (
    describe_model_inputs,
    get_baseline_names,
    get_comparison_names,
    select_featured_model,
)
from mindcast.models.dependencies import validate_model_dependencies
from mindcast.models.description import (
    ANSWERS_ONLY_MODEL,
    DEFAULT_MODEL,
    JEAN_CITATION,
    NO_INPUT_MODEL,
    PRETRAINED_MODEL,
    REFERENCE_MODELS,
    SKILL_BASELINE_MODEL,
    About,
)
from mindcast.models.neural.cit import ConceptTransformerModel
from mindcast.models.neural.lstm import LSTMModel
from mindcast.models.neural.paper_cit import PaperTransformerModel
from mindcast.models.ordinal_ridge import OrdinalRidgeModel
from mindcast.models.pretrained import PretrainedModel, build_pretrained_model
from mindcast.models.sensor_model import build_ablations, set_answer_inputs, set_teacher
from mindcast.models.training import TrainedModel, train_and_validate_model, train_model

MODELS: dict[str, Model] = {
    "cohort": CohortFrequencyBaseline(),
    "last": LastAnswerBaseline(),
    "person": ParticipantFrequencyBaseline(),
    "pretrained": PretrainedModel(),
    "history": OrdinalRidgeModel(sensors=False),
    "sensors": OrdinalRidgeModel(answers=False),
    "personal": OrdinalRidgeModel(),
    "xgboost": BoostedTreesModel(),
    "lstm": LSTMModel(),
    "lstm-joint": LSTMModel(joint=True),
    **build_ablations("cit", ConceptTransformerModel()),
    **build_ablations("cit-paper", PaperTransformerModel()),
}
DEFAULT_MODELS = ("cohort", "last", "person", "history", "sensors", "personal")

__all__ = [
    "ANSWERS_ONLY_MODEL",
    "DEFAULT_MODEL",
    "DEFAULT_MODELS",
    "JEAN_CITATION",
    "MAX_TRAINING_CELLS",
    "MODELS",
    "NO_INPUT_MODEL",
    "PRETRAINED_MODEL",
    "REFERENCE_MODELS",
    "SKILL_BASELINE_MODEL",
    "About",
    "Forecast",
    "Model",
    "TrainedModel",
    "Weights",
    "build_ablations",
    "build_pretrained_model",
    "describe_model_inputs",
    "get_baseline_names",
    "get_comparison_names",
    "select_featured_model",
    "set_answer_inputs",
    "set_teacher",
    "train_and_validate_model",
    "train_model",
    "validate_model_dependencies",
]
