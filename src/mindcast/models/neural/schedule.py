"""The optimization settings of a network."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSchedule:
    """Settings for Adam with an exponentially decaying learning rate and early stopping."""

    epochs: int
    learning_rate: float
    batch_size: int
    weight_decay: float = 0
    patience: float = math.inf  # Epochs without a lower validation error before training stops.
    learning_rate_decay: float = 1  # Multiplies the learning rate after each epoch.

    def compute_learning_rate(self, epoch: int) -> float:
        """Return the learning rate of an epoch, counted from 0."""
        return self.learning_rate * self.learning_rate_decay**epoch
