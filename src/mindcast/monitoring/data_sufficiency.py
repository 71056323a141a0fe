"""Check whether a participant has enough recent data. Without it, their status is `no-data`."""

import numpy as np
import polars as pl

from mindcast.samples import AnswerHistory, SensorWindows
from mindcast.samples.time_keys import encode_participants_and_days
from mindcast.study import AnswerCadence, Study, Target

MIN_ANSWERS = 3  # with fewer, a participant has no usual answer to compare against


def compute_staleness_threshold(study: Study, target: Target) -> int:
    """Compute the age in days at which an answer to `target` is no longer recent."""
    answers = study.answers.filter(item=target.column)
    participants, days = encode_participants_and_days(answers, study.participants)
    return AnswerCadence.from_answers(participants, days).staleness_threshold_days


def has_recent_answer(history: AnswerHistory, max_age_days: int) -> np.ndarray:
    """Check whether the latest answer at each origin is less than `max_age_days` old."""
    return history.age < max_age_days


def get_min_sensed_days(window_days: int) -> int:
    """Get the number of a window's days that must have a reading: 3 of 7."""
    return max(window_days // 2, 1)


def has_recent_sensing(windows: SensorWindows) -> np.ndarray:
    """Check whether each window has enough days with a reading of any sensor."""
    sensed_day_counts = (~np.isnan(windows.days())).any(axis=2).sum(axis=1)
    return sensed_day_counts >= get_min_sensed_days(windows.length)


def has_baseline(windows: SensorWindows) -> np.ndarray:
    """Check whether some sensor has both readings in the window and a baseline before it."""
    return ~np.isnan(windows.z(windows.compute_mean())).all(axis=1)


def find_last_data_dates(study: Study, target: Target) -> pl.DataFrame:
    """Find each `participant`'s `last_answer` and `last_reading` dates; null if there is none."""
    has_reading = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in study.sensors))
    sensed_days = study.days.select("participant", "date", has_reading=has_reading)
    sources = {
        "last_answer": study.answers.filter(item=target.column),
        "last_reading": sensed_days.filter("has_reading"),
    }
    last_dates = pl.DataFrame({"participant": study.participants}, {"participant": pl.String})
    for column, rows in sources.items():
        latest = rows.group_by("participant").agg(pl.col("date").max().alias(column))
        last_dates = last_dates.join(latest, on="participant", how="left", maintain_order="left")
    return last_dates
