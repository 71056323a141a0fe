"""The protocol of Wang et al.: the whole summary table, and one JSON reply for all concepts."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import jinja2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, create_model

from mindcast.concepts.consensus import MAX_EVIDENCE_KEYS, ConceptRating
from mindcast.concepts.llm.query import (
    ConceptQuery,
    ConceptQueryRows,
    collapse_whitespace,
    read_prompt_file,
)
from mindcast.concepts.teacher import format_evidence_key
from mindcast.llm import Structured, chat
from mindcast.samples import SUMMARY_STATISTICS, SensorWindows

MIN_EVIDENCE_KEYS = 2
MAX_SCORE = 100
TEMPERATURE = 1.0  # The paper gives none. This is the default of the API that it used.
MAX_ENUM_VALUES = 1000  # OpenAI's limit for one JSON schema.
FORBID_EXTRA_FIELDS = ConfigDict(extra="forbid")

# Pairs of a concept and its evidence keys. Tuples keep it hashable.
type ConceptKeys = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class SummaryTableQuery:
    """One window's summary statistics for all concepts."""

    system_prompt: str
    concept_keys: ConceptKeys
    values: tuple[tuple[str, str], ...]  # Pairs of an evidence key and its formatted value.

    def build_question(self, run_index: int) -> Structured[BaseModel]:
        table = "\n".join(f"{collapse_whitespace(key)}: {value}" for key, value in self.values)
        return Structured(
            chat(self.system_prompt, table),
            _build_reply_model(self.concept_keys),
            _compute_max_reply_tokens(self.concept_keys),
            TEMPERATURE,
            seed=run_index,
        )

    def parse_rating(self, answer: BaseModel, concept: str) -> ConceptRating:
        reply = answer.model_dump(by_alias=True)[concept]
        cited_keys = tuple(dict.fromkeys(reply["evidence"]))
        has_valid_count = MIN_EVIDENCE_KEYS <= len(cited_keys) <= MAX_EVIDENCE_KEYS
        is_grounded = set(cited_keys) <= dict(self.values).keys()
        if reply["score"] is None or not (has_valid_count and is_grounded):
            return ConceptRating()
        return ConceptRating(reply["score"] / MAX_SCORE, cited_keys)


def build_queries(windows: SensorWindows) -> ConceptQueryRows:
    """Build one query per window, which all of its concepts share."""
    system_prompt = _render_system_prompt(windows)
    summary = windows.summary
    keys = np.array(  # (n_sensors, n_statistics)
        [
            [format_evidence_key(name, sensor) for name in SUMMARY_STATISTICS]
            for sensor in windows.sensors
        ]
    )
    concept_keys = tuple(
        (concept, tuple(keys[columns].ravel().tolist()))
        for concept, columns in windows.concepts.items()
    )
    statistics = np.stack([summary[name] for name in SUMMARY_STATISTICS], axis=2)
    for values, missing_fractions in zip(statistics, summary["missing"], strict=True):
        is_defined = np.isfinite(values)
        entries = zip(
            keys[is_defined].tolist(), map(_format_number, values[is_defined]), strict=True
        )
        query = SummaryTableQuery(system_prompt, concept_keys, tuple(entries))
        # The reply for a concept that has no data is ignored.
        yield [
            ConceptQuery(query if (missing_fractions[columns] < 1).any() else None)
            for columns in windows.concepts.values()
        ]


def _format_number(value: float) -> str:
    """Format to three significant digits, without an exponent."""
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _render_system_prompt(windows: SensorWindows) -> str:
    def format_sensor(sensor: str) -> str:
        column = windows.describe_sensor(sensor)
        repeats_name = column.description == sensor.replace("_", " ")
        notes = ", ".join(filter(None, [None if repeats_name else column.description, column.unit]))
        return collapse_whitespace(f"{sensor} ({notes})" if notes else sensor)

    concepts = {
        collapse_whitespace(concept): [format_sensor(sensor) for sensor in windows.sensors[columns]]
        for concept, columns in windows.concepts.items()
    }
    template = jinja2.Template(
        read_prompt_file("paper.jinja"), trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        concepts=concepts, window=windows.length, baseline=windows.baseline_length
    )


@cache
def _build_reply_model(concept_keys: ConceptKeys) -> type[BaseModel]:
    """Build the reply's pydantic model. Its class and field names are part of the cache key.

    The JSON schema steers the LLM to existing evidence keys. Validation accepts any key, so that
    an invented one invalidates only its own concept's score.
    """
    can_enumerate_keys = sum(len(keys) for _, keys in concept_keys) <= MAX_ENUM_VALUES
    fields: dict[str, Any] = {}
    for index, (concept, keys) in enumerate(concept_keys):
        key_schema = {"type": "string"} | ({"enum": list(keys)} if can_enumerate_keys else {})
        evidence_schema = {
            "type": "array",
            "items": key_schema,
            "minItems": MIN_EVIDENCE_KEYS,
            "maxItems": MAX_EVIDENCE_KEYS,
        }
        rating_model = create_model(
            f"Concept{index}",
            __config__=FORBID_EXTRA_FIELDS,
            evidence=Annotated[list[str], WithJsonSchema(evidence_schema)],
            score=Annotated[int, Field(ge=0, le=MAX_SCORE)] | None,
        )
        fields[f"concept{index}"] = (rating_model, Field(alias=concept))
    return create_model("Judgements", __config__=FORBID_EXTRA_FIELDS, **fields)


@cache
def _compute_max_reply_tokens(concept_keys: ConceptKeys) -> int:
    """Return the characters of the longest valid reply, which is an upper bound on its tokens."""
    longest_reply = {
        concept: {"evidence": [max(keys, key=len)] * MAX_EVIDENCE_KEYS, "score": None}
        for concept, keys in concept_keys
    }
    return len(json.dumps(longest_reply))
