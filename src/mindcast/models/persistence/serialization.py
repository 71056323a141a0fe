"""Write and read a model directory: a JSON manifest and safetensors weights, with no pickle."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import JsonValue, ValidationError

from mindcast.models import MODELS, Model, TrainedModel, Weights, validate_model_dependencies
from mindcast.models.persistence.manifest import FORMAT_VERSION, ModelManifest
from mindcast.models.persistence.migrations import migrate_to_current_format
from mindcast.utils.errors import InputError
from mindcast.utils.output import FileContent, write_files

logger = logging.getLogger(__name__)

MANIFEST_FILE_NAME = "manifest.json"


@dataclass(frozen=True, eq=False)
class ModelArtifact:
    """The contents of a model directory."""

    manifest: ModelManifest
    # Keyed by (target, horizon), in the order of `manifest.parts`.
    fits: dict[tuple[str, int], TrainedModel[Weights]]

    @property
    def model(self) -> Model[Weights]:
        """The model and settings that all fits share."""
        return next(iter(self.fits.values())).model


def get_model_settings(model: Any) -> dict[str, JsonValue]:
    """Return the dataclass fields of `model` that prediction needs.

    The teacher is omitted, because only training uses it and it may hold a server's address.
    """
    names = [field.name for field in fields(model) if field.name != "teacher"]
    return {name: getattr(model, name) for name in names}


def write_model_artifact(
    artifact: ModelArtifact, model_directory: Path, extra_files: Mapping[str, str]
) -> Path:
    """Write `artifact` and `extra_files` (text by file name), and return the directory.

    The weights file is named by its checksum and written first. Replacing the manifest therefore
    switches atomically from an earlier model in the directory to this one.
    """
    weights_bytes = safetensors.numpy.save(
        {
            f"{fit_index}/{name}": np.asarray(array, order="C")
            for fit_index, trained in enumerate(artifact.fits.values())
            for name, array in trained.weights.items()
        }
    )
    manifest_json = artifact.manifest.model_dump(mode="json")
    checksum = _compute_checksum(manifest_json, weights_bytes)
    files: dict[str, FileContent] = {
        _format_weights_file_name(checksum): weights_bytes,
        MANIFEST_FILE_NAME: json.dumps(manifest_json | {"checksum": checksum}, indent=1),
        **extra_files,
    }
    logger.info("Saving the model %r to %s", artifact.manifest.model, model_directory)
    return write_files(model_directory, files, stale_pattern="weights-*.safetensors")


def read_model_artifact(model_directory: Path) -> ModelArtifact:
    """Read and verify a model directory, and migrate it in memory to the current format.

    Raises `InputError` if the directory is not a model, is damaged, comes from a newer release, or
    holds a model whose extra is not installed.
    """
    if not (model_directory / MANIFEST_FILE_NAME).is_file():
        raise InputError(
            f"{model_directory} is not a saved model: it has no {MANIFEST_FILE_NAME}. Create one "
            "with `mindcast fit`, or omit the model: alerts and the check-on list need none."
        )
    try:
        manifest, arrays = _read_verified_files(model_directory)
        artifact = _build_artifact(manifest, arrays, model_directory)
    except InputError:  # It is a subclass of ValueError.
        raise
    except OSError as error:
        cause = f"cannot read {error.filename}: {error.strerror}"
        raise _build_damaged_error(model_directory, cause) from None
    except ValueError, KeyError, TypeError, RecursionError, ValidationError:
        cause = f"{MANIFEST_FILE_NAME} is incomplete or invalid"
        raise _build_damaged_error(model_directory, cause) from None
    validate_model_dependencies({manifest.model: artifact.model})
    logger.info("Loaded the model %r from %s", manifest.model, model_directory)
    return artifact


def _read_verified_files(model_directory: Path) -> tuple[ModelManifest, dict[str, np.ndarray]]:
    manifest_json = json.loads((model_directory / MANIFEST_FILE_NAME).read_bytes())
    if manifest_json["format"] > FORMAT_VERSION:
        raise InputError(
            f"The model in {model_directory} has format {manifest_json['format']}, and this "
            f"mindcast reads formats up to {FORMAT_VERSION}. Upgrade mindcast, or fit the model "
            "again."
        )
    checksum = manifest_json.pop("checksum")
    weights_bytes = (model_directory / _format_weights_file_name(checksum)).read_bytes()
    if _compute_checksum(manifest_json, weights_bytes) != checksum:
        raise _build_damaged_error(model_directory, "its files have changed since they were saved")
    return ModelManifest.model_validate(manifest_json), safetensors.numpy.load(weights_bytes)


def _build_artifact(
    manifest: ModelManifest, arrays: dict[str, np.ndarray], model_directory: Path
) -> ModelArtifact:
    model = _restore_model(manifest, model_directory)
    weights_by_fit = [_select_fit_weights(arrays, index) for index in range(len(manifest.parts))]
    manifest, weights_by_fit = migrate_to_current_format(manifest, weights_by_fit)
    fits = {
        (fit.target, fit.horizon): TrainedModel(
            model, weights, np.array(fit.frequencies), conformal_quantile=fit.reach
        )
        for fit, weights in zip(manifest.parts, weights_by_fit, strict=True)
    }
    return ModelArtifact(manifest, fits)


def _restore_model(manifest: ModelManifest, model_directory: Path) -> Model[Weights]:
    """Apply the saved settings to the registered model of the same name."""
    registered: Any = MODELS.get(manifest.model)
    if registered is None or manifest.settings.keys() - get_model_settings(registered).keys():
        raise InputError(
            f"The model in {model_directory} is a variant of {manifest.model!r} that this mindcast "
            "does not have. Upgrade mindcast, or fit the model again."
        )
    settings = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in manifest.settings.items()
    }
    return replace(registered, **settings)


def _select_fit_weights(arrays: dict[str, np.ndarray], fit_index: int) -> Weights:
    prefix = f"{fit_index}/"
    return {
        key.removeprefix(prefix): values for key, values in arrays.items() if key.startswith(prefix)
    }


def _compute_checksum(manifest_json: dict[str, JsonValue], weights_bytes: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest_json).encode() + weights_bytes).hexdigest()


def _format_weights_file_name(checksum: str) -> str:
    # Parsing the checksum as an integer keeps a manifest from naming a path outside its directory.
    return f"weights-{int(checksum[:12], 16):012x}.safetensors"


def _build_damaged_error(model_directory: Path, cause: str) -> InputError:
    return InputError(
        f"The model in {model_directory} is damaged: {cause}. Restore the whole directory from a "
        "backup, or run `mindcast fit` again."
    )
