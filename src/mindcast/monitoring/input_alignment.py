"""Arrange a study's columns and settings as those of the study that a model was fitted on."""

from collections.abc import Collection
from dataclasses import replace

from mindcast.models.persistence import ModelArtifact
from mindcast.study import ChangeTarget, SpanTarget, Study, Target, UndatedTarget
from mindcast.utils.errors import InputError


def align_study_with_model(study: Study, artifact: ModelArtifact) -> tuple[Study, list[str]]:
    """Give `study` the model's inputs in the model's order, and list the columns that it ignores.

    Raises
    ------
    InputError
        If an input of the model is missing, or a target's scale has changed.
    """
    manifest = artifact.manifest
    model = artifact.model
    if model.answers:  # all targets are inputs, whether or not they are forecast
        target_names = list(manifest.targets)
        history_columns = manifest.history
    else:
        target_names = list(dict.fromkeys(name for name, _ in artifact.fits))
        history_columns = ()
    extra_columns = _validate_columns("targets", target_names, study.targets)
    extra_columns += _validate_columns("`history` columns", history_columns, study.history)
    for name in target_names:
        _validate_scale(study.targets[name], manifest.targets[name])

    window_settings = {"window": manifest.window, "baseline": manifest.baseline}
    study = replace(
        study,
        spec=study.spec.model_copy(update=window_settings),
        targets={name: study.targets[name] for name in target_names},
        history=history_columns,
    )
    if model.sensors:
        sensors = [sensor for columns in manifest.concepts.values() for sensor in columns]
        extra_columns += _validate_columns("sensor columns", sensors, study.sensors)
        study = replace(study, concepts=manifest.concepts, overnight=frozenset(manifest.overnight))
    training_columns = {*manifest.targets, *manifest.history}
    return study, [name for name in extra_columns if name not in training_columns]


def _validate_columns(kind: str, required: Collection[str], actual: Collection[str]) -> list[str]:
    """Raise `InputError` if a `required` name is missing. Return the extra names in `actual`."""
    missing = [name for name in required if name not in actual]
    extra = [name for name in actual if name not in required]
    if missing:
        lines = [
            f"The study's {kind} differ from those the model was fitted on:",
            *(f"  - {name} (missing)" for name in missing),
            *(f"  + {name} (new)" for name in extra),
            "Restore the missing ones (a table's `columns` key renames), or fit again.",
        ]
        raise InputError("\n".join(lines))
    return extra


def _validate_scale(current: Target, fitted: Target) -> None:
    fitted_settings = _get_scale_settings(fitted)
    for key, value in _get_scale_settings(current).items():
        if value != fitted_settings[key]:
            raise InputError(
                f"Target {current.name!r} has {key} {value} in the study, but the model was fitted "
                f"with {fitted_settings[key]}. Restore the study file, or fit again."
            )


def _get_scale_settings(target: Target) -> dict[str, object]:
    """Get the settings that determine what a target's levels mean."""
    return {
        "levels": target.levels,
        "edges": target.edges,
        "per_day": target.per_day,
        "end_of_day": target.end_of_day,
        "over": target.span if isinstance(target, SpanTarget) else None,
        "change": target.direction if isinstance(target, ChangeTarget | UndatedTarget) else None,
    }
