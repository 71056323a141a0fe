from datetime import date, datetime

import pytest

from mindcast.utils.errors import InputError

OSLO = 'timezone = "Europe/Oslo"'


@pytest.fixture
def parse_timestamps(load_csv_study):
    def parse(*stamps, **lines):
        text = "id,date,mood\n" + "".join(f'a,"{stamp}",1\n' for stamp in stamps)
        return load_csv_study(text, **lines).answers.select("date", "time").rows()

    return parse


@pytest.mark.parametrize(
    "stamp",
    [
        *("2024-03-13", "2024/3/13", "20240313", "13.03.2024", "3/13/24", "13-Mar-24", "45364"),
        *("March 13th, 2024", "13MAR2024", "3/13/2024 12:00:00 AM", "2024-03-13T00:00:00Z"),
    ],
)
def test_date_without_a_clock_ignores_timezone_and_day_starts(parse_timestamps, stamp):
    study_keys = 'timezone = "America/Los_Angeles"\nday_starts = "04:00"'
    assert parse_timestamps(stamp, study_keys=study_keys) == [(date(2024, 3, 13), None)]


def test_date_order_is_inferred_from_the_column_or_required(parse_timestamps):
    assert parse_timestamps("01/02/2024", "13/02/2024")[0][0] == date(2024, 2, 1)
    assert parse_timestamps("01/02/2024", "01/13/2024")[0][0] == date(2024, 1, 2)
    assert parse_timestamps("01/02/2024", table_keys='date_order = "month-first"')[0][0] == date(
        2024, 1, 2
    )
    with pytest.raises(InputError, match=r"line 2.*'01/02/2024' is ambiguous.*date_order"):
        parse_timestamps("01/02/2024", "01/03/2024")
    with pytest.raises(InputError, match=r"line 3.*month first, but '13/02/2024' its day"):
        parse_timestamps("13/02/2024", "02/14/2024")


def test_two_digit_year_that_may_lead_requires_date_order(parse_timestamps):
    with pytest.raises(InputError, match="year-first"):
        parse_timestamps("24-03-13", "24-03-14")
    assert parse_timestamps("24-03-13", table_keys='date_order = "year-first"')[0][0] == date(
        2024, 3, 13
    )


@pytest.mark.parametrize("stamp", ["2024-03-13T23:30:00Z", "1710372600"])
def test_utc_timestamp_requires_a_timezone(parse_timestamps, stamp):
    with pytest.raises(InputError, match="timezone"):
        parse_timestamps(stamp)
    assert parse_timestamps(stamp, study_keys=OSLO) == [
        (date(2024, 3, 14), datetime(2024, 3, 14, 0, 30))
    ]
    assert parse_timestamps(stamp, table_keys='clock = "local"')[0][1] == datetime(
        2024, 3, 13, 23, 30
    )


def test_table_clock_is_converted_across_the_start_of_summer_time(parse_timestamps):
    parsed = parse_timestamps(
        "2024-03-09 18:30",
        "2024-03-10 02:30",
        "2024-03-10 18:30",
        study_keys=OSLO,
        table_keys='clock = "America/New_York"',
    )
    assert [f"{time:%d %H:%M}" for _, time in parsed] == ["10 00:30", "10 08:30", "10 23:30"]


def test_one_timed_value_does_not_shift_the_midnight_dates(parse_timestamps):
    stamps = [f"2024-03-{day}T00:00:00Z" for day in (11, 12, 13)] + ["2024-03-14T20:00:00Z"]
    parsed = parse_timestamps(
        *stamps, study_keys='timezone = "America/Los_Angeles"\nday_starts = "04:00"'
    )
    assert [day.day for day, _ in parsed] == [11, 12, 13, 14]


def test_day_starts_moves_earlier_times_to_the_previous_day(parse_timestamps):
    parsed = parse_timestamps(
        "2024-03-13 03:59", "2024-03-13 04:00", study_keys='day_starts = "04:00"'
    )
    assert [day.day for day, _ in parsed] == [12, 13]


@pytest.mark.parametrize("stamp", ["3", "2024-13-01", "2024-03-13 25:00", "soon", "2024-03"])
def test_invalid_date_is_rejected(parse_timestamps, stamp):
    with pytest.raises(InputError, match="is not a date"):
        parse_timestamps(stamp)
