"""Training hyperparameters. This module imports no training library, so the CLI can import it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from mindcast.utils.errors import InputError

type TrainingStage = Literal["pretrain", "finetune"]

DEFAULT_HELD_OUT_FRACTION = 0.25  # Of the participants or records, excluded from fine-tuning.


@dataclass(frozen=True)
class FinetuningSchedule:
    """The settings of one stage. Field names are user options and keys of `training.json`."""

    lora: bool
    learning_rate: float
    batch: int  # Sequences per optimizer step, over all devices.
    epochs: float
    steps: int | None = None  # Overrides `epochs`.
    micro_batch: int = 1  # Sequences per forward pass on one device.
    length: int = 2048  # The maximum number of tokens in a sequence.
    seed: int = 0


# Keyed by (stage, lora). Full training follows appendix B of the paper. LoRA needs a much higher
# learning rate, and with the data that fits a small machine, batches of 96 would make few steps.
DEFAULT_SCHEDULES = {
    ("pretrain", False): FinetuningSchedule(lora=False, learning_rate=5e-5, batch=96, epochs=1),
    ("finetune", False): FinetuningSchedule(lora=False, learning_rate=5e-6, batch=96, epochs=2),
    ("pretrain", True): FinetuningSchedule(
        lora=True, learning_rate=3e-4, batch=4, epochs=1, length=512
    ),
    ("finetune", True): FinetuningSchedule(lora=True, learning_rate=5e-4, batch=4, epochs=2),
}


def build_schedule(
    stage: TrainingStage, lora: bool, seed: int, **overrides: Any
) -> FinetuningSchedule:
    """Return the default schedule of `stage`, with each override that is not None applied."""
    overrides = {name: value for name, value in overrides.items() if value is not None}
    for name, value in overrides.items():
        if not 0 < value < math.inf:
            raise InputError(f"The option `{name}` must be above 0 and finite, got {value}.")
    return replace(DEFAULT_SCHEDULES[stage, lora], seed=seed, **overrides)
