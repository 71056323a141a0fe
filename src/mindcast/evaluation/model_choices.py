"""Resolve the option `models`: built-in names, scikit-learn estimators and import paths."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mindcast.models import Model
from mindcast.models.estimator import Estimator
from mindcast.utils.errors import InputError, format_error_cause, validate_choices

# Names, "package.module:object" paths, estimators, or mappings that give any of these a name.
type ModelChoices = Iterable[Any] | Mapping[str, Any]


def resolve_models(
    choices: ModelChoices,
    built_in_models: Mapping[str, Model],
    use_answers: bool | None,
    use_sensors: bool,
) -> dict[str, Model]:
    """Turn `choices` into models by name.

    `use_answers` and `use_sensors` select the inputs of a user's estimator. It sees earlier
    answers unless `use_answers` is False.
    """
    models: dict[str, Model] = {}
    choice_by_name: dict[str, object] = {}
    for name, choice in _generate_named_choices(choices):
        first_choice = choice_by_name.setdefault(name, choice)
        if first_choice is not choice and first_choice != choice:
            raise InputError(f"Two models are named {name!r}. Give each a name of its own.")
        if isinstance(choice, str) and ":" not in choice:
            validate_choices("model", [choice], built_in_models)
            models[name] = built_in_models[choice]
        else:
            models[name] = _build_user_model(name, choice, use_answers is not False, use_sensors)
        if name in built_in_models and models[name] != built_in_models[name]:
            raise InputError(
                f"{name!r} is the name of a built-in model. Give yours another name, as in "
                '{"mine": model} or mine=package.module:object.'
            )
    return models


def is_built_in(choice: object) -> bool:
    """Check whether `choice` is a plain name, as opposed to an object or an import path."""
    return isinstance(choice, str) and not set(choice) & set(":=")


def _generate_named_choices(choices: object) -> Iterator[tuple[str, object]]:
    """Flatten `choices` into (name, choice) pairs. An unnamed object takes its class's name."""
    if isinstance(choices, Mapping):
        for name, choice in choices.items():
            yield str(name), choice
    elif isinstance(choices, str):
        name, _, import_path = choices.rpartition("=")
        yield name or import_path.rpartition(":")[2], import_path
    elif hasattr(choices, "fit") or not isinstance(choices, Iterable):
        yield getattr(choices, "__name__", type(choices).__name__), choices
    else:
        for choice in choices:
            yield from _generate_named_choices(choice)


def _build_user_model(name: str, choice: object, use_answers: bool, use_sensors: bool) -> Model:
    estimator: Any = _import_object(choice) if isinstance(choice, str) else choice
    is_factory = callable(estimator) and not hasattr(estimator, "fit")
    if isinstance(estimator, type) or is_factory:
        try:
            estimator = estimator()
        except TypeError as error:
            raise InputError(
                f"Model {name!r} cannot be made without arguments: {format_error_cause(error)}. "
                "Name a configured estimator, or a function that returns one."
            ) from error
    if not (hasattr(estimator, "fit") and {"predict", "predict_proba"} & set(dir(estimator))):
        raise InputError(
            f"Model {name!r} is a {type(estimator).__name__}, which lacks `fit` or `predict`. Give "
            "a scikit-learn classifier or regressor, or a pipeline that ends in one."
        )
    if hasattr(estimator, "about"):  # it already implements the `Model` protocol
        return estimator
    return Estimator(estimator, use_answers, use_sensors)


def _import_object(import_path: str) -> object:
    """Import "module:object". The working directory is searched last, so it shadows nothing."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return resolve_name(import_path)
    except Exception as error:  # the user's module may raise anything
        raise InputError(
            f"Cannot import the model {import_path!r}: {type(error).__name__}: "
            f"{format_error_cause(error)}. Write it as package.module:object, with the module "
            "installed or in the working directory, as in mymodels:forest for `forest` in "
            "mymodels.py."
        ) from error
