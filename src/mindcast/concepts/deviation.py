"""The teacher `deviation`: the distance of a concept's sensors from the participant's baseline."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mindcast.concepts.teacher import ConceptAnnotation, format_evidence_key
from mindcast.samples import SensorWindows

# A single day varies more than a window's mean does, so it has a lower weight.
STATISTIC_WEIGHTS = {"z_mean": 1.0, "z_last": 0.5}
MAX_DEVIATION = 4.0  # In baseline SDs. Keeps one faulty sensor from outweighing all others.
HALF_SCORE_DEVIATION = 1.0  # The root-mean-square deviation that gives a score of 0.5.
EVIDENCE_KEY_COUNT = 3


@dataclass(frozen=True)
class DeviationTeacher:
    """Scores a concept as d² / (d² + 1), where d is the root mean square of weighted z-scores.

    The confidence is the fraction of the concept's sensor-days in the window that were recorded
    and have a baseline. The evidence is the largest deviations.
    """

    name: ClassVar[str] = "deviation"

    def annotate(self, windows: SensorWindows, training: SensorWindows) -> ConceptAnnotation:
        annotations = [_annotate_batch(batch) for batch in windows.iterate_batches()]
        return ConceptAnnotation.concatenate(annotations)


def compute_deviation_scores(windows: SensorWindows) -> np.ndarray:
    """Compute the teacher's scores alone, shape (n_windows, n_concepts)."""
    scores = np.empty((len(windows), len(windows.concepts)))
    for concept_index, columns in enumerate(windows.concepts.values()):
        squares = np.minimum(_stack_deviations(windows, columns) ** 2, MAX_DEVIATION**2)
        counts = np.count_nonzero(~np.isnan(squares), axis=1)
        mean_squares = np.nansum(squares, axis=1) / np.where(counts, counts, np.nan)
        scores[:, concept_index] = mean_squares / (mean_squares + HALF_SCORE_DEVIATION**2)
    return scores


def _annotate_batch(windows: SensorWindows) -> ConceptAnnotation:
    summary = windows.summary
    scores = compute_deviation_scores(windows)
    confidence = np.empty(scores.shape)
    evidence = np.empty(scores.shape, object)
    usable_fractions = (1 - summary["missing"]) * ~np.isnan(summary["z_mean"])
    for concept_index, columns in enumerate(windows.concepts.values()):
        keys = [
            format_evidence_key(name, sensor)
            for name in STATISTIC_WEIGHTS
            for sensor in windows.sensors[columns]
        ]
        magnitudes = np.abs(_stack_deviations(windows, columns))
        confidence[:, concept_index] = usable_fractions[:, columns].mean(axis=1)
        evidence[:, concept_index] = _select_top_keys(magnitudes, keys)
    return ConceptAnnotation(scores, confidence, evidence)


def _stack_deviations(windows: SensorWindows, columns: slice) -> np.ndarray:
    """Stack the weighted z-scores of the sensors in `columns`, one statistic after another."""
    summary = windows.summary
    return np.hstack(
        [weight * summary[name][:, columns] for name, weight in STATISTIC_WEIGHTS.items()]
    )


def _select_top_keys(magnitudes: np.ndarray, keys: list[str]) -> np.ndarray:
    """Return, per row of `magnitudes`, a tuple of the keys of its largest values that are not NaN.

    Rows with the same keys share one tuple, which saves time and memory.
    """
    excluded = -1  # Smaller than any magnitude.
    no_key = len(keys)
    magnitudes = np.nan_to_num(magnitudes, nan=excluded)
    rows = np.arange(len(magnitudes))
    top_count = min(EVIDENCE_KEY_COUNT, len(keys))
    top_indices = np.empty((len(magnitudes), top_count), int)
    for rank in range(top_count):  # Repeated argmax is several times faster than sorting.
        largest = magnitudes.argmax(axis=1)
        top_indices[:, rank] = np.where(magnitudes[rows, largest] == excluded, no_key, largest)
        magnitudes[rows, largest] = excluded

    row_codes = top_indices @ (len(keys) + 1) ** np.arange(top_count)
    _, unique_rows, inverse = np.unique(row_codes, return_index=True, return_inverse=True)
    unique_tuples = (
        tuple(keys[index] for index in indices if index != no_key)
        for indices in top_indices[unique_rows].tolist()
    )
    return np.fromiter(unique_tuples, object)[inverse]
