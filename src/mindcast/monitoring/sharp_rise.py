"""Detect a recent shift in a participant's answers, by a two-sample t statistic.

Periods are counted in answered days and sizes in fractions of the scale, so that the same
thresholds serve any cadence and any number of levels.
"""

import numpy as np

from mindcast.monitoring.data_sufficiency import MIN_ANSWERS
from mindcast.utils.arrays import TOLERANCE

MAX_RISE_DAYS = 7  # the latest 1 to 7 answered days are each tested against their baseline
BASELINE_DAYS = 28  # the answered days before those
# Both margins were chosen on the simulation in `benchmarks.stable_participants`.
MIN_RISE_FRACTION = 0.35  # of the scale
MIN_RISE_T_STATISTIC = 3.0
# The baseline's variance is shrunk towards this SD, because a few equal answers have an SD of 0.
PRIOR_SD_FRACTION = 0.2  # of the scale
PRIOR_DEGREES_OF_FREEDOM = 3


def detect_sharp_rise(severities: np.ndarray) -> np.ndarray:
    """Check whether the latest answered days are far worse than the days before them.

    `severities` has shape (n_origins, `MAX_RISE_DAYS` + `BASELINE_DAYS`): each answered day's mean
    from 0 (best) to 1, latest first, padded with NaN.

    >>> detect_sharp_rise(np.array([[2, 3, 1, 1] + [0] * 31, [0, 3, 1, 1] + [0] * 31]) / 3)
    array([ True, False])
    """
    has_risen = np.zeros(len(severities), bool)
    for day_count in range(1, MAX_RISE_DAYS + 1):
        recent = severities[:, :day_count]
        baseline = severities[:, day_count : day_count + BASELINE_DAYS]
        baseline_count = np.isfinite(baseline).sum(axis=1)
        divisor = np.maximum(baseline_count, 1)
        baseline_mean = np.nansum(baseline, axis=1) / divisor
        squared_error = np.nansum((baseline - baseline_mean[:, None]) ** 2, axis=1)
        variance = (squared_error + PRIOR_DEGREES_OF_FREEDOM * PRIOR_SD_FRACTION**2) / (
            divisor - 1 + PRIOR_DEGREES_OF_FREEDOM
        )
        rise = recent.mean(axis=1) - baseline_mean
        standard_error = np.sqrt(variance * (1 / day_count + 1 / divisor))
        has_risen |= (
            (baseline_count >= MIN_ANSWERS)
            & (rise >= MIN_RISE_FRACTION - TOLERANCE)
            & (rise >= MIN_RISE_T_STATISTIC * standard_error)
            & (recent[:, 0] > baseline_mean + TOLERANCE)  # otherwise the rise is over
        )
    return has_risen
