from datetime import date, datetime

import polars as pl

from mindcast.sensing.wear import count_recorded_hours, find_days_outside_wear_limits


def test_recorded_hours_count_each_hour_with_a_value_once():
    clock_times = [(8, 0), (8, 30), (9, 0), (10, 0), (8, 45)]
    rows = pl.DataFrame(
        {
            "participant": "a",
            "date": date(2024, 3, 1),
            "time": [datetime(2024, 3, 1, *clock_time) for clock_time in clock_times],
            "steps": [5, 5, None, 0, 5],
        }
    )
    assert count_recorded_hours(rows, ["steps"])["hours"].to_list() == [2]


def test_wear_limits_are_inclusive_and_ignore_unknown_days():
    totals = pl.DataFrame(
        {"participant": list("abcd"), "date": date(2024, 3, 1), "worn": [599, 600, 601, None]}
    )
    too_low = find_days_outside_wear_limits(totals, "worn", minimum=600, maximum=None)
    too_high = find_days_outside_wear_limits(totals, "worn", minimum=None, maximum=600)
    assert too_low["participant"].to_list() == ["a"]
    assert too_high["participant"].to_list() == ["c"]
