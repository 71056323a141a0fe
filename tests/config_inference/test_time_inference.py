"""Inference of durations, nights, time zones, counters and wear, in tables of no known layout."""

import pytest

from tests.config_inference.factories import get_answers, get_sensor_values


def make_csv(header, *rows):
    return "\n".join([f"pid,{header}", *(f"a,{row}" for row in rows)]) + "\n"


def test_answer_is_dated_by_its_submission(load_inferred_study):
    rows = [f"2024-03-0{day} 20:00,," for day in range(2, 8)]
    rows += ["2024-03-01 20:00,2024-03-02 07:38,5", "2024-03-08 20:00,2024-03-08 20:10,2"]
    study = load_inferred_study({"a.csv": make_csv("sent_at,submitted_at,mood", *rows)})
    assert get_answers(study, "mood") == [("a", "02 07:38", 5), ("a", "08 20:10", 2)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("startDate,endDate", "2024-03-0{0}T23:00Z,2024-03-0{1}T23:00Z"),
        ("start_date,end_date", "2024-03-0{1},2024-03-0{1}"),
        ("period_end", "2024-03-0{1}T23:00Z"),
    ],
)
def test_daily_total_belongs_to_the_day_that_it_covers(load_inferred_study, header, row):
    rows = (f"{row.format(day - 1, day)},{day}00" for day in (2, 3))
    study = load_inferred_study(
        {"a.csv": make_csv(f"{header},steps", *rows)}, timezone="Europe/Madrid"
    )
    assert get_sensor_values(study, "steps") == {("a", 2): 200, ("a", 3): 300}


@pytest.mark.parametrize(
    ("header", "row", "morning"),
    [
        ("date,wake_time", "2024-03-0{0},2024-03-0{1} 07:00", 1),
        ("date,wake_time", "2024-03-0{1},2024-03-0{1} 07:00", 1),
        ("date,wakeup", "2024-03-0{0},31.{0}", 1),
        ("night_of", "2024-03-0{0}", 1),
        ("date", "2024-03-0{0}", 0),
        ("lights_off,out_of_bed", "2024-03-0{0} 23:00,2024-03-0{1} 07:00", 1),
    ],
)
def test_night_is_dated_by_its_morning(load_inferred_study, header, row, morning):
    rows = (f"{row.format(day, day + 1)},40{day}" for day in (1, 2))
    study = load_inferred_study({"a.csv": make_csv(f"{header},sleep_minutes", *rows)})
    assert get_sensor_values(study, "sleep_minutes") == {
        ("a", 1 + morning): 401,
        ("a", 2 + morning): 402,
    }
    assert "sleep_minutes" in study.overnight


def test_night_in_two_records_is_merged(load_inferred_study):
    rows = ["2024-03-01 23:00,2024-03-02 03:00,230", "2024-03-02 03:20,2024-03-02 07:00,211"]
    study = load_inferred_study({"sleep.csv": make_csv("start,end,minutes_asleep", *rows)})
    assert get_sensor_values(study, "minutes_asleep") == {("a", 2): 441}


@pytest.mark.parametrize(
    ("column", "west", "east"),
    [("timezone", "America/Denver", "Asia/Tokyo"), ("utc_offset_min", -420, 540)],
)
def test_timezone_column_gives_each_rows_local_time(load_inferred_study, column, west, east):
    rows = [f"2024-03-02T02:00Z,{west},1", f"2024-03-04T22:00Z,{east},4"]
    study = load_inferred_study({"a.csv": make_csv(f"time,{column},mood", *rows)})
    assert get_answers(study, "mood") == [("a", "01 19:00", 1), ("a", "05 07:00", 4)]
    assert (study.sensors, study.history) == ((), ())


def test_participant_timezone_column_is_detected(load_inferred_study):
    files = {
        "a.csv": make_csv("time_utc,mood", "2024-03-02 02:00,1", "2024-03-03 02:00,2"),
        "people.csv": make_csv("time_zone", "America/Denver"),
    }
    assert get_answers(load_inferred_study(files), "mood") == [
        ("a", "01 19:00", 1),
        ("a", "02 19:00", 2),
    ]


def test_daily_cumulative_counter_is_not_summed(load_inferred_study):
    rows = (
        f"2024-03-0{day} {hour:02}:00,{50 * day * (hour - 8)}"
        for day in (1, 2)
        for hour in range(8, 19)
    )
    study = load_inferred_study({"a.csv": make_csv("time,steps", *rows)})
    assert get_sensor_values(study, "steps") == {("a", 1): 500, ("a", 2): 1000}


def test_counter_across_days_gives_daily_increments(load_inferred_study):
    rows = (f"2024-03-{day:02},{day * day * 100}" for day in range(1, 13))
    steps = get_sensor_values(
        load_inferred_study({"a.csv": make_csv("date,steps", *rows)}), "steps"
    )
    assert (steps.get(("a", 1)), steps["a", 2], steps["a", 12]) == (None, 300, 2300)


def test_day_with_few_hours_is_blanked(load_inferred_study):
    hours = {1: range(24), 2: range(9, 11), 3: range(24)}
    rows = (
        f"2024-03-0{day} {hour:02}:00,{10 + hour % 2 * 20}" for day in hours for hour in hours[day]
    )
    assert get_sensor_values(
        load_inferred_study({"a.csv": make_csv("time,steps", *rows)}), "steps"
    ) == {
        ("a", 1): 480,
        ("a", 3): 480,
    }


@pytest.mark.parametrize(
    ("column", "worn", "not_worn"),
    [("wear_minutes", 700, 12), ("wear_time", 14.5, 9), ("nonwear_seconds", 600, 80_000)],
)
def test_day_needs_ten_hours_of_wear(load_inferred_study, column, worn, not_worn):
    rows = [f"2024-03-01,{worn},5000", f"2024-03-02,{not_worn},46"]
    study = load_inferred_study({"a.csv": make_csv(f"date,{column},steps", *rows)})
    assert (get_sensor_values(study, "steps"), study.sensors) == ({("a", 1): 5000}, ("steps",))


@pytest.mark.parametrize(("extra_column", "expected_steps"), [("synced_at", 5900), ("note", 6000)])
def test_resynced_day_counts_once(load_inferred_study, extra_column, expected_steps):
    synced = ["2024-03-01 16:00", "2024-03-02 08:00", "2024-03-03 08:00", "2024-03-04 08:00"]
    days = ["2024-03-01,6000", "2024-03-01,5900", "2024-03-02,100", "2024-03-03,200"]
    rows = (
        f"{day},{when if extra_column != 'note' else 'x'}"
        for day, when in zip(days, synced, strict=True)
    )
    assert (
        get_sensor_values(
            load_inferred_study({"a.csv": make_csv(f"date,steps,{extra_column}", *rows)}), "steps"
        )["a", 1]
        == expected_steps
    )
