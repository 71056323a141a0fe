"""Decide which models are compared with which, from their inputs and roles."""

from collections.abc import Mapping

from mindcast.models.base import Model
from mindcast.models.description import (
    ANSWERS_ONLY_MODEL,
    DEFAULT_MODEL,
    NO_INPUT_MODEL,
    SKILL_BASELINE_MODEL,
    ModelRole,
)

ROLES_BY_PRIORITY: tuple[ModelRole, ...] = ("default", "challenger", "part", "reference")


def describe_model_inputs(model: Model) -> str:
    """Return "answers", "sensors", "answers and sensors" or "nothing"."""
    inputs = {"answers": model.answers, "sensors": model.sensors}
    return " and ".join(name for name, is_used in inputs.items() if is_used) or "nothing"


def get_baseline_names(name: str, model: Model) -> list[str]:
    """List the models that must run with `model`: the skill baseline, and its sensorless match."""
    baseline_names = [SKILL_BASELINE_MODEL]
    if model.sensors:
        baseline_names.append(ANSWERS_ONLY_MODEL if model.answers else NO_INPUT_MODEL)
    return [baseline_name for baseline_name in baseline_names if baseline_name != name]


def get_comparison_names(name: str, models: Mapping[str, Model]) -> list[str]:
    """List the keys of `models` that the model `name` is tested against.

    These are its baselines and, for a challenger, the default model.
    """
    other_names = get_baseline_names(name, models[name])
    if models[name].about.role == "challenger":
        other_names.append(DEFAULT_MODEL)
    return [other_name for other_name in other_names if other_name in models]


def select_featured_model(models: Mapping[str, Model]) -> str:
    """Select the model that a report leads with, by role and never by test results."""

    def get_sort_key(name: str) -> tuple[int, bool]:
        role_rank = ROLES_BY_PRIORITY.index(models[name].about.role)
        return role_rank, name not in (ANSWERS_ONLY_MODEL, SKILL_BASELINE_MODEL)

    return min(models, key=get_sort_key)
