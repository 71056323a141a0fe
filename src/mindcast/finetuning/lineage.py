"""Read `training.json`, which records how the model in a directory was trained."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

from mindcast.finetuning.schedule import TrainingStage

LINEAGE_FILE_NAME = "training.json"
STAGE_DESCRIPTIONS = {"pretrain": "pretrained", "finetune": "fine-tuned"}


class StageDataRecord(TypedDict):
    """The keys of `training.json` that describe a stage's data."""

    stage: TrainingStage
    too_long: NotRequired[int]  # The number of pairs that were dropped for their length.
    variants: NotRequired[int]  # The number of counterfactual pairs.
    owners: NotRequired[list[str]]  # The group keys of all training pairs.


class TrainingStageRecord(StageDataRecord):
    """One entry of `training.json`."""

    base: str  # The model that the stage started from.
    run: str  # A hash of the base model, the schedule and the examples.
    schedule: dict[str, float | None]
    examples: int
    processes: int
    steps: int
    resumed_from: int  # The step of the checkpoint, or 0.
    losses: list[float]


def read_training_stages(model: str | Path) -> list[TrainingStageRecord]:
    """Read the stages, oldest first. A model that mindcast did not train has none."""
    path = Path(model).expanduser() / LINEAGE_FILE_NAME
    return json.loads(path.read_text()) if path.is_file() else []


def read_training_group_keys(model: str | Path) -> set[str]:
    """Read the digests of the participants and records that `model` was fine-tuned on."""
    return {key for stage in read_training_stages(model) for key in stage.get("owners", ())}


def describe_training(model: str | Path) -> str:
    """Summarize the stages, such as "pretrained + fine-tuned", or "base" if there are none."""
    descriptions = [
        STAGE_DESCRIPTIONS[stage["stage"]] + (" with augmentation" if stage.get("variants") else "")
        for stage in read_training_stages(model)
    ]
    return " + ".join(descriptions) or "base"
