"""Small studies for the tests of weekly use."""

from datetime import date, timedelta
from functools import cache

import polars as pl

import mindcast

START = date(2025, 1, 6)  # a Monday
ENDED = date(2025, 12, 31)  # so that the old answers do not count as a stopped export
SELF_HARM = {"name": "Self-harm", "column": "harm", "above": 0, "instructions": "Phone today."}


def get_study_date(day_offset):
    return START + timedelta(day_offset)


def make_stress_answers(**values):
    """Rows for each person's `stress` on consecutive days; None is a day without an answer."""
    rows = [
        {"id": participant, "date": get_study_date(day_offset), "stress": value}
        for participant, participant_values in values.items()
        for day_offset, value in enumerate(participant_values)
        if value is not None
    ]
    return pl.DataFrame(rows)


def make_study_config(rows, worse="high", **keys):
    return {
        "tables": [{"data": rows, "participant": "id", "time": "date"}],
        "targets": {"stress": {"levels": [0, 1, 2, 3], "worse": worse}},
        "ended": ENDED,
    } | keys


def make_stress_study(rows, worse="high", **keys):
    return mindcast.load_study(make_study_config(rows, worse, **keys))


@cache
def simulate_cohort():
    return mindcast.simulate(people=12, days=70, features=5)


@cache
def fit_cohort_model(model="personal"):
    return mindcast.fit(simulate_cohort().study, model=model, as_of=get_study_date(55))


def make_edited_config(sensors=lambda rows: rows, answers=lambda rows: rows, **keys):
    """The cohort's study, with its two tables passed through these functions."""
    study = simulate_cohort().study
    tables = [
        table | {"data": transform(table["data"])}
        for table, transform in zip(study["tables"], (sensors, answers), strict=True)
    ]
    return study | {"tables": tables, "ended": ENDED} | keys
