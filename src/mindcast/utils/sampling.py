"""Deterministic subsampling and batching, which bound the time and memory of large studies."""

import math

import numpy as np

MAX_CELLS_PER_BATCH = 1 << 20
MIN_SAMPLED_PARTICIPANTS = 300
# The fractional parts of its multiples are a low-discrepancy sequence in [0, 1) with no period.
GOLDEN_RATIO = (1 + 5**0.5) / 2


def make_systematic_sample_mask(row_count: int, max_count: int) -> np.ndarray:
    """Return a mask of shape (row_count,) that selects at most `max_count` evenly spread rows.

    One row is selected from each block of consecutive rows. Its offset in the block varies,
    because a fixed stride of 7 over a daily series would select a single weekday.
    """
    block_size = max(math.ceil(row_count / max_count), 1)
    block_starts = np.arange(0, row_count, block_size)
    offsets = (np.arange(len(block_starts)) * GOLDEN_RATIO % 1 * block_size).astype(int)
    selected_rows = block_starts + offsets
    mask = np.zeros(row_count, bool)
    mask[selected_rows[selected_rows < row_count]] = True
    return mask


def make_participant_sample_mask(participants: np.ndarray, max_count: int) -> np.ndarray:
    """Return a mask that selects all the rows of a sample of participants.

    `participants` has each row's participant. The sample has about `max_count` rows, or about
    `MIN_SAMPLED_PARTICIPANTS` participants if that is more. The sample for a smaller `max_count`
    is a subset of the sample for a larger one.
    """
    unique_participants, participant_index = np.unique(participants, return_inverse=True)
    fraction = max(
        max_count / max(len(participants), 1),
        MIN_SAMPLED_PARTICIPANTS / max(len(unique_participants), 1),
    )
    return participant_index * GOLDEN_RATIO % 1 < fraction


def generate_batch_slices(row_count: int, column_count: int) -> list[slice]:
    """Split the rows into batches of at most `MAX_CELLS_PER_BATCH` cells.

    A batch has at least one row, and there is one batch even if `row_count` is 0.
    """
    batch_size = max(MAX_CELLS_PER_BATCH // max(column_count, 1), 1)
    return [slice(start, start + batch_size) for start in range(0, max(row_count, 1), batch_size)]
