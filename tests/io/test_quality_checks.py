from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from mindcast import load_study
from mindcast.io.checks.quality import run_quality_checks

DAY_INDEX = pl.int_range(pl.len()).over("id")
PARTICIPANT_ID = pl.col("id")


@pytest.fixture(scope="module")
def clean_frame():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": np.repeat(["a", "b", "c"], 90),
            "day": [date(2024, 1, 1) + timedelta(n) for n in range(90)] * 3,
            "sleep": rng.normal(7, 1, 270),
            "calls": rng.poisson(1.5, 270),
            "sum": rng.integers(0, 28, 270),
        }
        | {item: rng.integers(0, 4, 270) for item in ("sad", "tense", "calm")}
    )


def get_warnings(*frames, **keys):
    scale = {"levels": [0, 1, 2, 3], "worse": "high"}
    study = {
        "tables": [{"data": frame, "participant": "id", "time": "day"} for frame in frames],
        "targets": {"sad": scale, "tense": scale, "calm": scale | {"worse": "low"}},
        "history": ["sum"],
        "concepts": {"all": ["sleep", "calls"]},
    }
    return [
        f"{warning.kind}: {warning.message}"
        for warning in run_quality_checks(load_study(study | keys))
    ]


def replace_where(condition, **columns):
    return [
        pl.when(condition).then(value).otherwise(name).alias(name)
        for name, value in columns.items()
    ]


def test_clean_data_gives_no_warning(clean_frame):
    assert get_warnings(clean_frame) == []


@pytest.mark.parametrize(
    ("change", "expected_phrases"),
    [
        (
            replace_where(DAY_INDEX < 5, sleep=0),
            ["Zero-filling", "sleep on 15 days", "may be real", "missing"],
        ),
        (
            replace_where(DAY_INDEX < 9, sleep=0, calls=0),
            ["sleep on 27 days", "a on 2024-01-01", 'columns = ["calls"]'],
        ),
        (replace_where(DAY_INDEX % 14 > 0, sum=0), ["Zero-filling", "sum (93%)"]),
        (
            replace_where(DAY_INDEX < 20, sad=0, tense=0, calm=0),
            ["Zero-filling", "3 items are all 0"],
        ),
        (
            replace_where((DAY_INDEX == 0) & (PARTICIPANT_ID == "b"), day=date(2000, 1, 1)),
            ["Placeholder", "b on 2000-01-01"],
        ),
        (
            replace_where(DAY_INDEX == 0, day=date(1970, 1, 1)),
            ["Placeholder", "table 1, row 1", "1970-01-01", "2 more rows"],
        ),
        (
            replace_where((DAY_INDEX > 59) & (PARTICIPANT_ID == "c"), sleep=pl.col("sleep") * 60),
            ["unit", "table 1", "larger for c in March", "hours and minutes", "multiply"],
        ),
        (
            replace_where(DAY_INDEX > 1, calls=pl.col("sad")),
            ["calls all but equals the self-report sad"],
        ),
        (replace_where(DAY_INDEX >= 0, calls=None), ["Empty or constant: calls"]),
    ],
)
def test_each_data_problem_gives_exactly_one_warning(clean_frame, change, expected_phrases):
    (warning,) = get_warnings(clean_frame.with_columns(change))
    assert all(phrase in warning for phrase in expected_phrases), warning


@pytest.mark.parametrize(
    ("ids", "expected_phrases"),
    [
        (PARTICIPANT_ID.replace("p2", "P02"), ["p2 in table 1 and P02 in table 2", "loose_ids"]),
        (
            PARTICIPANT_ID.replace("p2", "sub-2"),
            ["p2 in table 1 and sub-2 in table 2", "same number"],
        ),
        (
            PARTICIPANT_ID.replace({"p1": "X", "p2": "Y", "p3": "Z"}),
            ["No id in table 2 (X, Y, Z)", "[ids]"],
        ),
        (PARTICIPANT_ID.replace("p2", "p1"), ["answers but no sensing: p2"]),
    ],
)
def test_unmatched_ids_warning_names_the_cause(clean_frame, ids, expected_phrases):
    clean_frame = clean_frame.with_columns(
        PARTICIPANT_ID.replace({"a": "p1", "b": "p2", "c": "p3"})
    )
    sensors = clean_frame.select(ids, "day", "sleep", "calls").unique(["id", "day"], keep="first")
    (warning,) = get_warnings(clean_frame.drop("sleep", "calls"), sensors)
    assert all(phrase in warning for phrase in expected_phrases), warning


def test_follow_up_wave_is_not_an_outlying_date(clean_frame):
    assert (
        get_warnings(clean_frame.with_columns(replace_where(DAY_INDEX == 89, day=date(2025, 1, 2))))
        == []
    )


def test_participant_with_unusual_values_is_not_a_unit_change(clean_frame):
    assert (
        get_warnings(
            clean_frame.with_columns(
                replace_where(PARTICIPANT_ID == "c", sleep=pl.col("sleep") * 300)
            )
        )
        == []
    )


@pytest.mark.parametrize(("lag", "expects_warning"), [(0, False), (-1, True)])
def test_night_that_correlates_with_the_next_day_is_reported(clean_frame, lag, expects_warning):
    nights = clean_frame.with_columns(pl.col("sleep") - 0.6 * pl.col("sad").shift(lag).over("id"))
    warnings = get_warnings(nights, concepts={"sleep": ["sleep"]})
    assert ["next_morning" in warning for warning in warnings] == (
        [True] if expects_warning else []
    )
