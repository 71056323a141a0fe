"""The default protocol: a concept's two largest changes in words, and a one-word reply.

Describing changes in words leaves few distinct prompts, so a large study costs little more than a
small one. The score is the expected size under the probabilities of the reply's first token.
"""

import tomllib
from dataclasses import dataclass

import numpy as np

from mindcast.concepts.consensus import ConceptRating
from mindcast.concepts.deviation import STATISTIC_WEIGHTS
from mindcast.concepts.llm.query import (
    ConceptQuery,
    ConceptQueryRows,
    collapse_whitespace,
    read_prompt_file,
)
from mindcast.concepts.teacher import format_evidence_key
from mindcast.llm import Choice, chat
from mindcast.samples import SensorWindows

PROMPT_TEXTS = tomllib.loads(read_prompt_file("brief.toml"))
SIZE_LABELS = tuple(PROMPT_TEXTS["sizes"])
SIZE_BIN_EDGES = (0.5, 1.0, 1.5, 2.5)  # In baseline SDs, between consecutive size labels.
CHANGES_PER_PROMPT = 2
# A sensor that is missing more often is not evidence, in particular not that nothing changed.
MAX_MISSING_FRACTION = 0.5
MAX_RUNS = 2 * len(PROMPT_TEXTS["runs"])  # Each set of examples, with the evidence in each order.


@dataclass(frozen=True)
class LargestChangesQuery:
    """One concept's largest changes."""

    concept: str
    lines: tuple[str, ...]  # The largest change first.

    def build_question(self, run_index: int) -> Choice:
        def format_evidence(concept: str, lines: tuple[str, ...]) -> str:
            return "\n".join([concept, *(reversed(lines) if run_index % 2 else lines)])

        example_sets = PROMPT_TEXTS["runs"]
        examples = [
            (format_evidence(example["concept"], example["evidence"]), example["reply"])
            for example in example_sets[run_index % len(example_sets)]["examples"]
        ]
        prompt = chat(PROMPT_TEXTS["system"], format_evidence(self.concept, self.lines), examples)
        return Choice(prompt, SIZE_LABELS)

    def parse_rating(self, answer: tuple[float, ...], concept: str) -> ConceptRating:
        expected_size = float(np.linspace(0, 1, len(SIZE_LABELS)) @ answer)
        return ConceptRating(min(expected_size, 1), self.lines)


def build_queries(windows: SensorWindows) -> ConceptQueryRows:
    """Build one query per window and concept."""
    columns = [_build_concept_queries(windows, concept) for concept in windows.concepts]
    return zip(*columns, strict=True)


def _build_concept_queries(windows: SensorWindows, concept: str) -> list[ConceptQuery]:
    columns = windows.concepts[concept]
    summary = windows.summary
    one_or_nan = np.where(summary["missing"][:, columns] <= MAX_MISSING_FRACTION, 1, np.nan)
    deviations = np.hstack(
        [
            weight * one_or_nan * summary[name][:, columns]
            for name, weight in STATISTIC_WEIGHTS.items()
        ]
    )
    features = [(name, sensor) for name in STATISTIC_WEIGHTS for sensor in windows.sensors[columns]]
    keys = [format_evidence_key(name, sensor) for name, sensor in features]
    labels = [_format_feature_label(windows, name, sensor) for name, sensor in features]

    top_indices = np.argsort(-np.abs(deviations), axis=1, kind="stable")[:, :CHANGES_PER_PROMPT]
    top_deviations = np.take_along_axis(deviations, top_indices, axis=1)
    top_sizes = np.digitize(np.abs(top_deviations), SIZE_BIN_EDGES)
    queries = []
    for indices, changes, sizes in zip(top_indices, top_deviations, top_sizes, strict=True):
        if np.isnan(changes).any():
            queries.append(ConceptQuery(None))
            continue
        lines = [
            _format_change(labels[index], change, size)
            for index, change, size in zip(indices, changes, sizes, strict=True)
            if size > 0
        ]
        if len(lines) < CHANGES_PER_PROMPT:
            lines.append(PROMPT_TEXTS["rest_steady" if lines else "all_steady"])
        query = LargestChangesQuery(collapse_whitespace(concept), tuple(lines))
        queries.append(ConceptQuery(query, tuple(keys[index] for index in indices)))
    return queries


def _format_change(label: str, change: float, size_index: int) -> str:
    template = PROMPT_TEXTS["rise" if change > 0 else "drop"]
    return template.format(sensor=label, size=SIZE_LABELS[size_index])


def _format_feature_label(windows: SensorWindows, statistic: str, sensor: str) -> str:
    label = collapse_whitespace(windows.describe_sensor(sensor).description)
    return PROMPT_TEXTS["last_day"].format(sensor=label) if statistic == "z_last" else label
