"""The interface of a teacher, and the annotation that it returns."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from mindcast.samples import SUMMARY_STATISTICS, SensorWindows


@dataclass(frozen=True, eq=False)
class ConceptAnnotation:
    """A teacher's output. Arrays have shape (n_windows, n_concepts)."""

    score: np.ndarray  # From 0 (as usual) to 1 (extreme), or NaN if the teacher gives no score.
    confidence: np.ndarray  # From 0 to 1.
    evidence: np.ndarray  # An object array of tuples of evidence keys.
    cost: dict[str, float] = field(default_factory=dict)  # LLM usage, such as requests and tokens.

    @classmethod
    def concatenate(cls, annotations: list[Self]) -> Self:
        """Concatenate annotations along the window axis, and sum their costs."""
        total_cost = Counter[str]()
        for annotation in annotations:
            total_cost.update(annotation.cost)
        return cls(
            score=np.concatenate([annotation.score for annotation in annotations]),
            confidence=np.concatenate([annotation.confidence for annotation in annotations]),
            evidence=np.concatenate([annotation.evidence for annotation in annotations]),
            cost=dict(total_cost),
        )

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.score[rows], self.confidence[rows], self.evidence[rows], self.cost)


class ConceptTeacher(Protocol):
    """Scores how unusual each concept is in a window."""

    @property
    def name(self) -> str:
        """The name that reports show."""

    def annotate(self, windows: SensorWindows, training: SensorWindows) -> ConceptAnnotation:
        """Score each of `windows` independently. Any parameters are fitted only on `training`."""


def format_evidence_key(statistic: str, sensor: str) -> str:
    """Name one value of a window's summary, such as `zBaseMean7_steps`."""
    return f"{SUMMARY_STATISTICS[statistic]}_{sensor}"
