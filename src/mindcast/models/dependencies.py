"""Check optional dependencies before any model is fitted or run."""

from collections.abc import Mapping

from mindcast.models.base import Model
from mindcast.utils.extras import require_extra


def validate_model_dependencies(models: Mapping[str, Model]) -> None:
    """Raise `InputError` with the install command if a model's extra is not installed."""
    for name, model in models.items():
        if extra := model.about.required_extra:
            require_extra(extra, feature=f"The model {name!r}")
