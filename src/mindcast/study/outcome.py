"""Which values of a target are adverse.

The check-on list, the metrics, the assessments and the training pairs all use this definition.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mindcast.study.target import Target

# The worst levels are adverse as long as they hold no more than this fraction of all answers.
MAX_RARE_FRACTION = 0.25


@dataclass(frozen=True)
class AdverseOutcome:
    """A value of `cutoff` or more or, for a target where low is worse, a value under `cutoff`.

    >>> from mindcast.study import AnswerTarget
    >>> mood = AnswerTarget("mood", "mood", (1, 2, 3, 4), tuple("1234"), (1.5, 2.5, 3.5), "low")
    >>> outcome = AdverseOutcome.from_target(mood)
    >>> outcome.adverse_labels
    ['1', '2']
    >>> outcome.compute_adverse_probability(np.array([0.125, 0.25, 0.5, 0.125])).item()
    0.375
    """

    target: Target
    cutoff: float  # on the target's own scale

    @classmethod
    def from_target(cls, target: Target, frequencies: np.ndarray | None = None) -> Self:
        """Define the worse half of the levels as adverse.

        With the cohort's level `frequencies`, shape (n_levels,), further levels are included while
        all adverse levels together hold at most `MAX_RARE_FRACTION` of the answers.
        """
        adverse_count = len(target.levels) // 2
        if frequencies is not None:
            worst_first = frequencies[:: -target.adverse_sign]
            rare_count = int((worst_first.cumsum()[:-1] <= MAX_RARE_FRACTION).sum())
            adverse_count = max(adverse_count, rare_count)
        edge_index = -adverse_count if target.worse == "high" else adverse_count - 1
        return cls(target, target.edges[edge_index])

    def is_adverse(self, values: np.ndarray | float) -> np.ndarray:
        """Return which raw values, or means of them, are adverse. NaN is not."""
        if self.target.worse == "high":
            return np.asarray(values >= self.cutoff)
        return np.asarray(values < self.cutoff)

    @property
    def threshold_index(self) -> int:
        """The index of the highest level under the cutoff, leaving a level on each side."""
        count_below = np.searchsorted(self.target.level_lower_bounds, self.cutoff, side="left")
        return int(np.clip(count_below, 1, len(self.target.levels) - 1)) - 1

    @property
    def adverse_level_mask(self) -> np.ndarray:
        """Whether each level is adverse, shape (n_levels,)."""
        is_above = np.arange(len(self.target.levels)) > self.threshold_index
        return is_above if self.target.worse == "high" else ~is_above

    @property
    def adverse_labels(self) -> list[str]:
        """The labels of the adverse levels, lowest first."""
        return [self.target.labels[index] for index in np.flatnonzero(self.adverse_level_mask)]

    def compute_adverse_probability(self, probabilities: np.ndarray) -> np.ndarray:
        """Sum `probabilities`, shape (..., n_levels), over the adverse levels."""
        return probabilities @ self.adverse_level_mask

    def __str__(self) -> str:
        if self.target.worse == "high":
            return f"{self.cutoff:g} or more"
        return f"under {self.cutoff:g}"
