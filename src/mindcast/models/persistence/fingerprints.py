"""Short hashes by which a saved model recognizes the answers that it was trained on.

Each hash covers consecutive dated answers of one participant to one item, and not the participant
id. The answers are therefore recognized in a renamed study, under new ids, or among later data.
"""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from mindcast.samples.answers import AnswerSeries
from mindcast.study import Study, Target

# Saved models store the hashes, so the sequence length and the hash function must not change.
SEQUENCE_LENGTH = 20  # In answers. A participant with fewer has one shorter sequence.
FINGERPRINTS_PER_PARTICIPANT = 8
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
VALUE_SCALE = 1000  # Values are hashed to three decimal places.


def compute_fingerprints(study: Study, targets: Iterable[Target]) -> tuple[int, ...]:
    """Compute the sorted hashes of a few evenly spaced sequences per participant and item."""
    fingerprints: set[int] = set()
    for _, hashes in _generate_sequence_hashes(study, targets):
        indices = np.linspace(0, len(hashes) - 1, FINGERPRINTS_PER_PARTICIPANT, dtype=int)
        fingerprints.update(hashes[indices].tolist())
    return tuple(sorted(fingerprints))


def match_fingerprints(
    study: Study, targets: Iterable[Target], fingerprints: Collection[int]
) -> np.ndarray:
    """Return whether each participant has a sequence in `fingerprints`, shape (n_participants,)."""
    fingerprint_set = set(fingerprints)
    is_matched = np.zeros(len(study.participants), bool)
    for participant_index, hashes in _generate_sequence_hashes(study, targets):
        is_matched[participant_index] |= not fingerprint_set.isdisjoint(hashes.tolist())
    return is_matched


def _generate_sequence_hashes(
    study: Study, targets: Iterable[Target]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield, per item and participant, the participant index and 48-bit polynomial hashes."""
    powers = HASH_MULTIPLIER ** np.arange(1, SEQUENCE_LENGTH + 1, dtype=np.uint64)
    for column in dict.fromkeys(target.column for target in targets):
        answers = AnswerSeries.from_study(study, column, "each")
        participant_indices, first_rows = np.unique(answers.person, return_index=True)
        hashes_by_participant = np.split(_hash_answers(answers), first_rows)[1:]
        for index, answer_hashes in zip(participant_indices, hashes_by_participant, strict=True):
            length = min(SEQUENCE_LENGTH, len(answer_hashes))
            sequences = np.lib.stride_tricks.sliding_window_view(answer_hashes, length)
            yield int(index), (sequences @ powers[:length]) >> np.uint64(16)


def _hash_answers(answers: AnswerSeries) -> np.ndarray:
    """Pack each answer's day and value into 64 bits, and mix them by multiply and xorshift."""
    packed = (answers.day << 32) + (answers.value * VALUE_SCALE).round().astype(np.int64)
    hashes = packed.view(np.uint64) * HASH_MULTIPLIER
    return hashes ^ (hashes >> np.uint64(29))
