from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from mindcast.sensing.rhythms import compute_rhythm_features

START = datetime(2024, 3, 4)
OFFICE_DAY_STEPS = [0] * 8 + [600] * 10 + [60] * 6  # steps in each hour of a day


def make_readings(values, minutes=60):
    times = [START + timedelta(minutes=minutes * n) for n in range(len(values))]
    values = pl.Series(np.asarray(values, float)).fill_nan(None)
    return pl.DataFrame({"participant": "a", "time": times, "x": values})


def compute_features(rows, kind="count", window=7, day_starts=time(0)):
    return compute_rhythm_features(rows, "x", kind, window, day_starts)


def test_repeating_day_gives_hand_worked_features():
    # Its hours have a mean of 265 and a mean square of 150,900; its steps are 600, 540 and 60.
    mean_squared_difference = (7 * (600**2 + 540**2) + 6 * 60**2) / 167
    assert compute_features(make_readings(OFFICE_DAY_STEPS * 7)).drop("participant", "date").row(
        -1
    ) == pytest.approx(
        (0, 2400, 3600, 360, 1440, 600, 0, 1, 1, mean_squared_difference / (150_900 - 265**2))
    )


@pytest.mark.parametrize("minutes", [1, 5, 15])
def test_finer_readings_give_the_same_features(minutes):
    finer = make_readings(np.repeat(OFFICE_DAY_STEPS * 7, 60 // minutes) * minutes / 60, minutes)
    assert_frame_equal(
        compute_features(finer.sample(fraction=1, shuffle=True, seed=0)),
        compute_features(make_readings(OFFICE_DAY_STEPS * 7)),
    )


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_window_features_match_the_published_formulas(seed):
    hours = np.random.default_rng(seed).gamma(2, 100, 9 * 24)
    x = hours[-168:]
    n = len(x)
    mean = x.mean()
    profile = [x[hour::24].mean() for hour in range(24)]
    sum_of_squares = sum((value - mean) ** 2 for value in x)
    m10 = max(np.mean((profile * 2)[hour : hour + 10]) for hour in range(24))
    l5 = min(np.mean((profile * 2)[hour : hour + 5]) for hour in range(24))
    assert compute_features(make_readings(hours)).select("x_ra", "x_is", "x_iv").row(
        -1
    ) == pytest.approx(
        (
            (m10 - l5) / (m10 + l5),
            n * sum((value - mean) ** 2 for value in profile) / (24 * sum_of_squares),
            n * sum((x[i] - x[i - 1]) ** 2 for i in range(1, n)) / ((n - 1) * sum_of_squares),
        )
    )


@pytest.mark.parametrize(("shift", "index"), [(0, 100), (2, 100 - 200 * 4 / 24), (12, -100 / 3)])
def test_sleep_regularity_falls_as_alternate_nights_shift(shift, index):
    night = np.arange(24) < 8
    rows = make_readings(np.concatenate([np.roll(night, shift * (day % 2)) for day in range(7)]))
    assert compute_features(rows, "asleep").row(-1)[2:] == pytest.approx((480, index))


def test_hours_without_readings_are_missing_not_zero():
    day = compute_features(make_readings([np.nan] * 8 + [70] * 16), "level").row(0, named=True)
    assert (day["x_wear_minutes"], day["x_morning"], day["x_evening"]) == (960, 70, 70)
    assert [day[f"x_{name}"] for name in ("night", "m10", "l5", "ra", "is", "iv")] == [None] * 6


def test_window_counts_calendar_days():
    rows = make_readings(OFFICE_DAY_STEPS * 7 + [np.nan] * 24 * 6 + OFFICE_DAY_STEPS)
    assert compute_features(rows)["x_is"].is_null().to_list() == [True] * 3 + [False] * 4 + [True]


def test_day_segments_keep_their_clock_hours_with_a_later_day_start():
    day = compute_features(make_readings(OFFICE_DAY_STEPS * 3), day_starts=time(4)).filter(
        date=date(2024, 3, 4)
    )
    assert day.select("x_night", "x_morning", "x_afternoon", "x_evening").row(0) == (
        0,
        2400,
        3600,
        360,
    )


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from(["count", "level", "asleep"]))
def test_no_feature_uses_a_later_day(seed, known_day_count, kind):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(960) < 0.1, np.nan, rng.poisson(1, 960))
    all_features = compute_features(make_readings(values, 15), kind)
    early_features = compute_features(make_readings(values[: 96 * known_day_count], 15), kind)
    assert_frame_equal(all_features[:known_day_count], early_features)
