"""Sensor windows with known z-scores against their baseline."""

import numpy as np
import polars as pl

from mindcast import load_study
from mindcast.samples import SampleBuilder

DAYS = np.datetime64("2031-03-01") + np.arange(35).astype("timedelta64[D]")
BASELINE = np.tile([-1.0, 1.0], 14)  # mean 0, SD about 1
CONCEPTS = {"sleep": ["sleep_length", "sleep_quality"], "activity": ["steps"]}


def make_week_values(mean=0, last=0):
    """Return seven daily values with the given mean and last value."""
    return [(7 * mean - last) / 6] * 6 + [last]


def make_shifted_windows(*participants, **keys):
    """Build one window per dictionary of weekly values by sensor. Other sensors do not change."""
    frames = [
        pl.DataFrame(
            {
                "id": f"person-{number:03}",
                "date": DAYS,
                "mood": np.arange(35) // 2 % 2,
            }
            | {
                sensor: 50 + np.append(BASELINE, weeks.get(sensor, make_week_values()))
                for sensors in CONCEPTS.values()
                for sensor in sensors
            },
            nan_to_null=True,
        )
        for number, weeks in enumerate(participants)
    ]
    targets = {"mood": {"levels": [0, 1], "worse": "low"}}
    study = load_study(
        pl.concat(frames), participant="id", time="date", targets=targets, concepts=CONCEPTS, **keys
    )
    last_day = np.full(len(participants), DAYS[-1].astype(int))
    return SampleBuilder(study).build_windows(np.arange(len(participants)), last_day)
