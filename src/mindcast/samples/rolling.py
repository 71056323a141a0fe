"""Rolling statistics of a float32 matrix (n_rows, n_columns), in which NaN is missing.

Each function evaluates the windows of `length` rows that end at `end_rows`. A result is computed
from its own window's rows only, and never as a difference of cumulative sums, so that not even
rounding errors carry information from another day or participant.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_CELLS_PER_BLOCK = 1 << 16  # Small enough for the temporary arrays to fit in the CPU cache.
_MIN_WINDOWS_PER_BLOCK = 4  # Limits the fraction of rows that adjacent blocks both read.
_THREAD_COUNT = 2  # More threads only wait for the global interpreter lock.
_RELATIVE_ROUNDING_ERROR = 1e-14

# Maps a block of rows, and the start of each window in it, to one array per statistic.
type BlockFunction = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


def compute_mean(matrix: np.ndarray, end_rows: np.ndarray, length: int) -> np.ndarray:
    """Compute the mean, shape (n_windows, n_columns)."""

    def compute_block(block: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
        is_observed, values = _split_missing(block)
        counts = _compute_window_sums(is_observed, length)[starts]
        return [_compute_window_sums(values, length)[starts] / counts]

    return _apply_by_block(matrix, end_rows, length, compute_block, statistic_count=1)[0]


def compute_mean_and_std(
    matrix: np.ndarray, end_rows: np.ndarray, length: int, min_count: int = 1
) -> np.ndarray:
    """Compute the mean and the sample SD, shape (2, n_windows, n_columns).

    Both are NaN with fewer than `min_count` values, and the SD is NaN with fewer than two.
    """

    def compute_block(block: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
        is_observed, values = _split_missing(block)
        counts = _compute_window_sums(is_observed, length)[starts]
        totals = _compute_window_sums(values, length)[starts]
        squares = _compute_window_sums(values**2, length)[starts]
        counts = (counts * (counts >= min_count)).astype(np.float32)
        counts *= counts / counts  # Replaces 0 with NaN, without a branch.
        means = totals / counts
        squared_deviations = squares - totals * means
        # A constant window must have an SD of exactly 0.
        squared_deviations *= squared_deviations > _RELATIVE_ROUNDING_ERROR * squares
        return [means, np.sqrt(np.abs(squared_deviations) / (counts - 1))]

    return _apply_by_block(matrix, end_rows, length, compute_block, statistic_count=2)


def compute_slope_last_and_missing(
    matrix: np.ndarray, end_rows: np.ndarray, length: int
) -> np.ndarray:
    """Compute the least-squares slope per row, the last observed value and the missing fraction.

    The result has shape (3, n_windows, n_columns).
    """

    def compute_block(block: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
        is_observed, values = _split_missing(block)
        window_count = len(block) - length + 1
        # Sums over the observed rows, where t is a row's offset in the window and y its value.
        sum_t, sum_tt, last_offsets = np.zeros((3, window_count, block.shape[1]), np.int32)
        sum_ty = np.zeros(sum_t.shape)
        for offset in range(1, length):
            observed_offsets = offset * is_observed[offset : offset + window_count]
            sum_t += observed_offsets
            sum_tt += offset * observed_offsets
            sum_ty += offset * values[offset : offset + window_count]
            np.maximum(last_offsets, observed_offsets, out=last_offsets)
        counts = _compute_window_sums(is_observed, length)
        sum_y = _compute_window_sums(values, length)

        denominators = counts * sum_tt - sum_t**2
        # With fewer than two values this is 0 / 0, which is NaN.
        slopes = (counts * sum_ty - sum_t * sum_y) * (denominators > 0) / denominators
        last_values = np.take_along_axis(block, starts[:, None] + last_offsets[starts], axis=0)
        return [slopes[starts], last_values, 1 - counts[starts] / length]

    return _apply_by_block(matrix, end_rows, length, compute_block, statistic_count=3)


def _split_missing(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an int16 indicator of the observed values, and float64 values with 0 for NaN."""
    is_observed = block == block  # False only for NaN.
    # Zeroing the bit pattern is several times faster than np.where.
    values = (block.view(np.int32) * is_observed).view(np.float32)
    return is_observed.astype(np.int16), values.astype(np.float64)


def _compute_window_sums(values: np.ndarray, length: int) -> np.ndarray:
    """Sum every `length` consecutive rows, in O(log length) passes by repeated doubling."""
    if length == 1:
        return values
    half_length = length // 2
    half_sums = _compute_window_sums(values, half_length)
    sums = half_sums[:-half_length] + half_sums[half_length:]
    return sums[:-1] + values[length - 1 :] if length % 2 else sums


def _apply_by_block(
    matrix: np.ndarray,
    end_rows: np.ndarray,
    length: int,
    compute_block: BlockFunction,
    statistic_count: int,
) -> np.ndarray:
    """Apply `compute_block` to only those rows that lie in some window, a block at a time."""
    order = end_rows.argsort(kind="stable")
    end_rows = end_rows[order]
    # `needed_rows` is the union of the windows. `starts` holds their first indices in it.
    new_row_counts = np.minimum(np.diff(end_rows, prepend=end_rows[:1] - length), length)
    starts = new_row_counts.cumsum() - length
    row_shifts = np.repeat(end_rows - length + 1 - starts, new_row_counts)
    needed_rows = row_shifts + np.arange(new_row_counts.sum())

    column_count = matrix.shape[1]
    result = np.empty((statistic_count, len(end_rows), column_count), np.float32)
    block_size = max(_CELLS_PER_BLOCK // max(column_count, 1), _MIN_WINDOWS_PER_BLOCK * length)

    @np.errstate(invalid="ignore", divide="ignore")
    def fill_block(block_start: int) -> None:
        windows = slice(*starts.searchsorted([block_start, block_start + block_size]))
        if windows.start < windows.stop:
            block = matrix[needed_rows[block_start : block_start + block_size + length - 1]]
            statistics = compute_block(block, starts[windows] - block_start)
            for output, values in zip(result, statistics, strict=True):
                output[order[windows]] = values

    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        list(pool.map(fill_block, range(0, len(needed_rows), block_size)))
    return result
