from datetime import timedelta

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from mindcast import load_study
from mindcast.samples.weeks import DiaryEntry, WeeklySamples
from tests.assessment.factories import START_DATE, make_daily_table, make_study_config, set_values

START_DAY_NUMBER = 19723  # START_DATE, as a day number


def build_week(table, day, person=0, **keys):
    loaded = load_study(make_study_config(table, **keys))
    return WeeklySamples.from_end_days(
        loaded, np.array([person]), np.array([START_DAY_NUMBER + day])
    )


@settings(max_examples=15)
@given(st.sets(st.integers(0, 49), max_size=25), st.integers(0, 55))
def test_week_and_baseline_count_calendar_days(skipped, end):
    day = (pl.col("date") - START_DATE).dt.total_days()
    table = set_values(make_daily_table(2, 50), "px1", day.is_in(list(skipped)), tension=None)
    values = table.filter(who="px1")["tension"].to_list()
    answers = {day_index: value for day_index, value in enumerate(values) if value is not None}
    baseline_values = [
        value for day_index, value in answers.items() if end - 35 < day_index <= end - 7
    ]
    days = [answers.get(day_index, np.nan) for day_index in range(end - 6, end + 1)]

    item = build_week(table, end, person=1).items["tension"]
    np.testing.assert_array_equal(item.daily_means[0], days)
    np.testing.assert_allclose(
        item.baseline_mean[0], np.mean(baseline_values) if len(baseline_values) >= 3 else np.nan
    )
    assert item.baseline_day_count[0] == len(baseline_values)
    assert item.has_enough_answers[0] == (np.isfinite(days).sum() >= 3)


def test_one_answer_is_enough_at_weekly_cadence():
    table = make_daily_table(2).with_columns(
        tension=pl.when(pl.col("date").dt.weekday() == 2).then("tension")
    )
    assert build_week(table, 20).items["tension"].has_enough_answers[0]


def test_week_has_seven_days_regardless_of_window_setting():
    assert build_week(make_daily_table(2), 20, window=14).windows.days().shape[1] == 7


def test_diary_entries_are_limited_to_participant_and_week():
    table = make_daily_table(2)
    for who, day in (("px0", 13), ("px0", 14), ("px0", 20), ("px0", 21), ("px1", 20)):
        table = set_values(table, who, START_DATE + timedelta(day), note=f"{who} {day}")
    entries = build_week(table, 20, diaries={"note": {}}).diaries
    assert entries == [(DiaryEntry("note", 1, "px0 14"), DiaryEntry("note", 7, "px0 20"))]
