"""The skill score: the fraction of a reference forecast's error that a model removes."""

import numpy as np

from mindcast.utils.arrays import divide_or_nan


def compute_skill_score(error: np.ndarray, reference_error: np.ndarray) -> np.ndarray:
    """Compute ``1 - error / reference_error`` elementwise, with NaN where `reference_error` is 0.

    >>> compute_skill_score(np.array([0.15, 0.3, 0.1]), np.array([0.2, 0.2, 0.0])).round(2).tolist()
    [0.25, -0.5, nan]
    """
    return 1 - divide_or_nan(error, reference_error)
