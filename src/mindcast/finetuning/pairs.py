"""Prompt-reply pairs for fine-tuning, and their split into training and held-out sets."""

import hashlib
import json
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from scipy.cluster.hierarchy import DisjointSet

from mindcast.llm import ChatMessage, Prompt
from mindcast.llm.prompt import convert_prompt_to_dicts
from mindcast.utils.errors import InputError

# The paper's three reasons why a writer may hide or distort their state.
UNDERSTATEMENT_REASONS = ("personality", "stigma", "lack of awareness")
VARIANTS_PER_PAIR = 2
PAIRS_FILE_NAME = "pairs.jsonl"
# The keys of `pairs.jsonl` that only mindcast writes.
METADATA_FIELDS = ("record", "text", "variant", "clues", "generated", "reference", "held_out")
LABEL_PATTERN = re.compile(r"\W*(yes|no)\s*([.,:;!\n]|$)", re.IGNORECASE)


@dataclass(frozen=True)
class TrainingPair:
    """A prompt and the reply to learn. The other field names are keys of `pairs.jsonl`."""

    prompt: Prompt
    reply: str
    record: str  # A digest of the original record, which its counterfactual variants share.
    person: str | None = None
    text: str = ""  # The part of the last message that the participant wrote.
    variant: str | None = None  # For a counterfactual, one of `UNDERSTATEMENT_REASONS`.
    clues: str | None = None  # For a counterfactual, the signs that it is understated.
    generated: str | None = None  # The model or program that wrote any part that no human did.
    reference: float | None = None  # The week's mean answer, signed so that higher is worse.
    held_out: bool | None = None  # None until the pairs are split.

    @property
    def label(self) -> bool | None:
        """Whether the reply starts with "Yes" or with "No", or None if it starts with neither."""
        match = LABEL_PATTERN.match(self.reply)
        return match[1].lower() == "yes" if match else None

    @property
    def group_keys(self) -> list[str]:
        """The digests of the record and any participant, which a split must not divide."""
        if self.person:
            return [self.record, compute_text_digest(f"person {self.person}")]
        return [self.record]

    def to_json(self) -> str:
        """Serialize as one line of `pairs.jsonl`, with the prompt and reply as chat messages."""
        fields = dict(vars(self))
        messages = (*fields.pop("prompt"), ChatMessage("assistant", fields.pop("reply")))
        return json.dumps({"messages": convert_prompt_to_dicts(messages)} | fields)

    def with_metadata(self, row: Mapping[str, Any]) -> Self:
        """Return a copy with the `METADATA_FIELDS` of a row that `to_json` wrote."""
        return replace(self, **{name: row[name] for name in METADATA_FIELDS})


def compute_text_digest(text: str) -> str:
    """Hash `text`, ignoring differences in case and whitespace."""
    return hashlib.sha256(" ".join(text.casefold().split()).encode()).hexdigest()[:16]


def sample_understatement_reasons(pair: TrainingPair, seed: int) -> list[str]:
    """Sample the reasons for a pair's variants, which depend only on `seed` and its record."""
    return random.Random(f"{seed} {pair.record}").sample(UNDERSTATEMENT_REASONS, VARIANTS_PER_PAIR)


def assign_held_out(
    pairs: Sequence[TrainingPair], fraction: float, seed: int
) -> list[TrainingPair]:
    """Set `held_out` so that the two sets share no participant and no record.

    If every pair already has a value, the existing split is validated and kept.
    """
    if pairs and all(pair.held_out is not None for pair in pairs):
        held_out_keys = collect_group_keys(pair for pair in pairs if pair.held_out)
        training_keys = collect_group_keys(pair for pair in pairs if not pair.held_out)
        if held_out_keys & training_keys:
            raise InputError(
                "A participant or a record is in both the training and the held-out pairs. Create "
                "the pairs in one run of `mindcast adapt augment`, and do not merge its files."
            )
        return list(pairs)

    components = DisjointSet(key for pair in pairs for key in pair.group_keys)
    for pair in pairs:
        components.merge(pair.group_keys[0], pair.group_keys[-1])
    groups = sorted(components.subsets(), key=min)
    held_out_keys = set().union(*sample_held_out_groups(groups, fraction, seed))
    return [replace(pair, held_out=pair.record in held_out_keys) for pair in pairs]


def sample_held_out_groups[Group](groups: list[Group], fraction: float, seed: int) -> list[Group]:
    """Sample about `fraction` of `groups`."""
    if len(groups) < 2:
        raise InputError(
            "The pairs come from fewer than two participants or records, so none can be held out. "
            "Add more."
        )
    return random.Random(seed).sample(groups, compute_held_out_count(len(groups), fraction))


def compute_held_out_count(total_count: int, fraction: float) -> int:
    """Round `fraction` of `total_count` to a number from 1 to `total_count` − 1."""
    if not 0 < fraction < 1:
        raise InputError(f"The option `held_out` must be between 0 and 1, got {fraction}.")
    return min(max(round(fraction * total_count), 1), total_count - 1)


def collect_group_keys(pairs: Iterable[TrainingPair]) -> set[str]:
    """Return the union of the pairs' group keys."""
    return {key for pair in pairs for key in pair.group_keys}
