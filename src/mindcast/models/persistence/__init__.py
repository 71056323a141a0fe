"""Save and load fitted models, including those that earlier releases wrote."""

from mindcast.models.persistence.fingerprints import compute_fingerprints, match_fingerprints
from mindcast.models.persistence.manifest import (
    FORMAT_VERSION,
    FitSummary,
    ModelManifest,
    ValidationScore,
)
from mindcast.models.persistence.sensor_bounds import SensorBounds
from mindcast.models.persistence.serialization import (
    MANIFEST_FILE_NAME,
    ModelArtifact,
    get_model_settings,
    read_model_artifact,
    write_model_artifact,
)

__all__ = [
    "FORMAT_VERSION",
    "MANIFEST_FILE_NAME",
    "FitSummary",
    "ModelArtifact",
    "ModelManifest",
    "SensorBounds",
    "ValidationScore",
    "compute_fingerprints",
    "get_model_settings",
    "match_fingerprints",
    "read_model_artifact",
    "write_model_artifact",
]
