"""Compute an expensive teacher's annotations once, and look them up afterwards."""

import hashlib
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mindcast.concepts.llm import LLMTeacher
from mindcast.concepts.teacher import ConceptAnnotation, ConceptTeacher
from mindcast.samples import SensorWindows


@dataclass(frozen=True, eq=False)
class PrecomputedTeacher:
    """Replaces a teacher that does not use its training windows, such as an LLM.

    It holds only data, so it can be sent to other processes and machines.
    """

    name: str
    digest: str  # A hash of the annotation. It is in the repr, from which cache keys are made.
    keys: np.ndarray = field(repr=False)  # The sorted keys of the annotated windows.
    annotation: ConceptAnnotation = field(repr=False)

    @classmethod
    def from_teacher(cls, teacher: ConceptTeacher, window_sets: list[SensorWindows]) -> Self:
        """Annotate all of `window_sets` with `teacher`."""
        keys = np.concatenate([windows.keys for windows in window_sets])
        order = keys.argsort()
        annotations = [teacher.annotate(windows, windows[:0]) for windows in window_sets]
        annotation = ConceptAnnotation.concatenate(annotations)[order]
        digest = hashlib.sha256(annotation.score.tobytes() + annotation.confidence.tobytes())
        return cls(teacher.name, digest.hexdigest(), keys[order], annotation)

    def annotate(self, windows: SensorWindows, training: SensorWindows) -> ConceptAnnotation:
        rows = np.searchsorted(self.keys, windows.keys)
        assert np.array_equal(self.keys[rows], windows.keys), "these windows were not precomputed"
        return self.annotation[rows]


def precompute_if_llm(teacher: ConceptTeacher, window_sets: list[SensorWindows]) -> ConceptTeacher:
    """Query an LLM teacher now, once per window.

    Any other teacher is returned unchanged, because it is fitted on each fold's training windows.
    """
    if isinstance(teacher, LLMTeacher):
        return PrecomputedTeacher.from_teacher(teacher, window_sets)
    return teacher
