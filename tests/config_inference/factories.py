"""Small tables and accessors for the tests of `mindcast.config_inference`."""

from datetime import date, timedelta

import numpy as np
import polars as pl

ROW_COUNT = 60


def make_random_integers(low, high, seed):
    return np.random.default_rng(seed).integers(low, high + 1, ROW_COUNT)


def make_cohort_frame(**columns):
    days = [date(2024, 3, 1) + timedelta(n) for n in range(ROW_COUNT // 2)]
    return pl.DataFrame(
        {"Subject": np.repeat(["P_01", "P_02"], ROW_COUNT // 2), "Day": days * 2} | columns
    )


def get_sensor_values(study, column):
    """Return a sensor's values, by participant and day of the month."""
    rows = study.days.select("participant", pl.col("date").dt.day(), column).drop_nulls().rows()
    return {(participant, day): value for participant, day, value in rows}


def get_answers(study, item):
    rows = study.answers.filter(item=item).select("participant", "date", "time", "value").rows()
    return [
        (participant, f"{time:%d %H:%M}" if time else f"{day:%d}", value)
        for participant, day, time, value in rows
    ]
