"""The schema of a saved model's `manifest.json`.

Field names are stored keys. A change to them, or to the meaning of a model's weights, needs a new
`FORMAT_VERSION` and a function in `migrations`.
"""

from datetime import date

from pydantic import BaseModel, JsonValue

from mindcast.models.persistence.sensor_bounds import SensorBounds
from mindcast.study import Target

# Format 2 added the pretrained prior, sensor terms, and targets that are spans or changes.
FORMAT_VERSION = 2
# Below either count, neither a fit nor its validation scores are reliable.
MIN_RELIABLE_PARTICIPANTS = 10
MIN_RELIABLE_ANSWERS = 300


class ValidationScore(BaseModel, frozen=True):
    """One model's scores on the validation answers."""

    model: str
    rps: float  # The mean ranked probability score.
    skill: float | None  # Relative to the model `person`.
    low: float | None  # The bounds of the 95% interval of `skill`.
    high: float | None


class FitSummary(BaseModel, frozen=True):
    """The fit for one target and horizon."""

    target: str
    horizon: int
    frequencies: tuple[float, ...]  # `TrainedModel.level_frequencies`
    reach: float  # `TrainedModel.conformal_quantile`
    answers: int  # The number of training samples, including the validation samples.
    people: int  # The number of participants with a training sample.
    validation_answers: int
    validation_from: date
    scores: tuple[ValidationScore, ...]  # The baselines, and last the saved model.

    @property
    def has_little_data(self) -> bool:
        """Whether the fit had too few participants or answers to be reliable."""
        return self.people < MIN_RELIABLE_PARTICIPANTS or self.answers < MIN_RELIABLE_ANSWERS


class ModelManifest(BaseModel, frozen=True):
    """Settings and aggregate statistics. It holds no participant id, data row or file name."""

    format: int = FORMAT_VERSION
    versions: dict[str, str]
    study: str
    simulated: bool
    first_day: date
    last_day: date
    postdated: int  # The number of values that were excluded for having a future date.
    model: str  # A key of `MODELS`.
    settings: dict[str, JsonValue]
    teacher: str | None
    seed: int
    window: int
    baseline: int
    targets: dict[str, Target]  # All of the study's targets: those not forecast are still inputs.
    history: tuple[str, ...]
    concepts: dict[str, tuple[str, ...]]
    overnight: tuple[str, ...]
    bounds: dict[str, SensorBounds]
    parts: tuple[FitSummary, ...]
    marks: tuple[int, ...] | None = None  # Fingerprints of the training answers, if recorded.
