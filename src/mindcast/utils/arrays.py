"""Array arithmetic that gives NaN, without a warning, where a result is undefined."""

import numpy as np

TOLERANCE = 1e-6  # for comparing quantities that differ only by rounding error


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, giving NaN without a warning where `denominator` is 0."""
    return numerator / np.where(denominator != 0, denominator, np.nan)


def compute_nan_mean(
    values: np.ndarray | list[np.ndarray], axis: int, min_count: float = 1
) -> np.ndarray:
    """Average the values that are not NaN, giving NaN where there are fewer than `min_count`."""
    counts = np.isfinite(np.asarray(values)).sum(axis)
    return np.nansum(values, axis) / np.where(counts >= min_count, counts, np.nan)
