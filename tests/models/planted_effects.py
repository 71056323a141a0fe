"""Simulated studies in which sensors affect the next day's answer with a known functional form."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

from mindcast import load_study

CONCEPTS = {"sleep": ["hours", "depth"], "activity": ["steps", "active"], "heart": ["pulse", "hrv"]}
SENSORS = [sensor for columns in CONCEPTS.values() for sensor in columns]


def _shift_days(values, days=1):
    return np.pad(values, ((0, 0), (days, 0)))[:, :-days]


# Each maps the sensors' z-scores (n_participants, n_days), a mask of the days without wear and
# each participant's sign to the effect on the latent state.
EFFECTS = {
    "none": lambda z_scores, is_unworn, sign: 0,
    "linear": lambda z_scores, is_unworn, sign: -0.3 * _shift_days(z_scores["hours"]),
    "opposite": lambda z_scores, is_unworn, sign: 0.3 * sign * _shift_days(z_scores["hours"]),
    "either extreme": lambda z_scores, is_unworn, sign: (
        0.4 * _shift_days(np.abs(z_scores["hours"]) - 0.8)
    ),
    "not worn": lambda z_scores, is_unworn, sign: 0.8 * _shift_days(is_unworn),
    "lagged": lambda z_scores, is_unworn, sign: -0.3 * _shift_days(z_scores["hours"], 5),
    "lagged extreme": lambda z_scores, is_unworn, sign: (
        0.5 * _shift_days(np.abs(z_scores["hours"]) - 0.8, 3)
    ),
    "pair in a concept": lambda z_scores, is_unworn, sign: (
        0.3 * _shift_days(z_scores["hours"] * z_scores["depth"])
    ),
    "pair of concepts": lambda z_scores, is_unworn, sign: (
        0.3 * _shift_days(z_scores["hours"] * z_scores["steps"])
    ),
}
AFFECTED_CONCEPTS = dict.fromkeys(EFFECTS, ("sleep",)) | {
    "none": (),
    "pair of concepts": ("sleep", "activity"),
}


def make_planted_study(shape, seed=0, people=30, days=60, align_signs=False):
    """With `align_signs`, the sensor is negated for participants on whom its effect is reversed."""
    rng = np.random.default_rng(seed)
    array_shape = (people, days)

    def draw_autoregression(coefficient):
        noise = np.sqrt(1 - coefficient**2) * rng.standard_normal((people, days + 20))
        return lfilter([1], [1, -coefficient], noise)[:, 20:]

    z_scores = {sensor: draw_autoregression(0.3) for sensor in SENSORS}
    sign = np.resize([1, -1], (people, 1))
    is_unworn = {concept: rng.random(array_shape) < 0.1 for concept in CONCEPTS}
    state = (
        rng.standard_normal((people, 1))
        + 0.6 * draw_autoregression(0.6)
        + 0.6 * rng.standard_normal(array_shape)
    )
    level = np.digitize(
        state + EFFECTS[shape](z_scores, is_unworn["sleep"], sign), [-1.2, -0.4, 0.4, 1.2]
    )
    if align_signs:
        z_scores["hours"] = z_scores["hours"] * sign
    columns = {
        sensor: np.where(
            is_unworn[concept], np.nan, rng.normal(20, 2, (people, 1)) + z_scores[sensor]
        )
        for concept, sensors in CONCEPTS.items()
        for sensor in sensors
    }
    columns["distress"] = np.where(rng.random(array_shape) < 0.2, np.nan, level)
    frame = pl.DataFrame({name: values.ravel() for name, values in columns.items()}).with_columns(
        id=np.repeat([f"p{index:03}" for index in range(people)], days),
        date=np.tile(
            np.datetime64("2025-01-06") + np.arange(days).astype("timedelta64[D]"), people
        ),
    )
    return load_study(
        {
            "simulated": True,
            "tables": [{"data": frame.fill_nan(None), "participant": "id", "time": "date"}],
            "targets": {"distress": {"levels": [0, 1, 2, 3, 4], "worse": "high"}},
            "concepts": CONCEPTS,
        }
    )
