from datetime import date, datetime

import pytest

CONCEPT_WITH_X = '[concepts]\na = ["x"]'
HOURLY_CSV = (
    "id,date,mood,x\na,2024-03-01 10:00,1,1\na,2024-03-01 08:00,,2\na,2024-03-01 12:00,,9\n"
)


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        ("mean", 4),
        ("sum", 12),
        ("min", 1),
        ("max", 9),
        ("median", 2),
        ("first", 2),
        ("last", 9),
        ("increase", 8),
    ],
)
def test_subdaily_rows_are_aggregated_by_the_daily_rule(
    load_csv_study, get_cleaning_count, rule, value
):
    study = load_csv_study(
        HOURLY_CSV, table_keys=f'daily = {{ x = "{rule}" }}', sections=CONCEPT_WITH_X
    )
    assert study.days["x"].to_list() == [value]
    assert get_cleaning_count(study, f"by {rule}") == 2


def test_duplicate_row_is_dropped_and_conflicting_rows_are_averaged(
    load_csv_study, get_cleaning_count
):
    rows = HOURLY_CSV + "a,2024-03-01 08:00,,2\na,2024-03-01 12:00,,11\na,2024-03-02 12:00,1,\n"
    study = load_csv_study(rows, table_keys='daily = { x = "sum" }', sections=CONCEPT_WITH_X)
    assert study.days["x"].to_list() == [13]
    assert (
        get_cleaning_count(study, "exact duplicate"),
        get_cleaning_count(study, "same time"),
    ) == (1, 1)


def test_repeated_hour_at_the_end_of_summer_time_counts_twice(load_csv_study):
    rows = "id,date,mood,x\na,2024-10-27T00:30Z,1,5\na,2024-10-27T01:30Z,,7\n"
    study = load_csv_study(
        rows,
        study_keys='timezone = "Europe/Oslo"',
        table_keys='daily = { x = "sum" }',
        sections=CONCEPT_WITH_X,
    )
    assert study.days["x"].to_list() == [12]


def test_naps_are_separated_from_the_night(load_csv_study, get_cleaning_count):
    study = load_csv_study(
        "id,start,date,mood,x\n"
        "a,2024-03-01 23:30,2024-03-02 07:00,1,400\n"
        "a,2024-03-01 23:45,2024-03-02 07:00,,390\n"
        "a,2024-03-02 14:00,2024-03-02 15:00,,55\n"
        "a,2024-03-03 13:00,2024-03-03 13:30,,25\n",
        table_keys='sleep_start = "start"\novernight = ["*"]',
        sections='[concepts]\na = ["x", "sleep_*", "nap_minutes"]',
    )
    assert study.days.drop("participant", "date").rows() == [
        (400, 7, -0.5, 60),
        (None, None, None, 30),
    ]
    assert study.overnight == {"x", "sleep_start_hour", "sleep_end_hour"}
    assert study.wake_times["time"].to_list() == [datetime(2024, 3, 2, 7)]
    assert (get_cleaning_count(study, "overlap"), get_cleaning_count(study, "naps")) == (1, 2)


def test_overnight_value_ignores_day_starts(load_csv_study):
    study = load_csv_study(
        "id,date,mood,x,y\na,2024-03-02 03:30,1,400,20\n",
        study_keys='day_starts = "04:00"',
        table_keys='overnight = ["x"]',
        sections='[concepts]\na = ["x", "y"]',
    )
    assert study.days.drop("participant").rows() == [
        (date(2024, 3, 1), None, 20),
        (date(2024, 3, 2), 400, None),
    ]


@pytest.mark.parametrize(
    ("stamps", "mornings"),
    [(("01 23:10", "03 00:40", "03 22:50"), [2, 3, 4]), (("01 04:00", "02 04:00"), [2, 3])],
)
def test_bedtime_after_midnight_keeps_its_date_but_an_early_day_label_moves(
    load_csv_study, stamps, mornings
):
    rows = "".join(f"a,2024-03-{stamp},1,400\n" for stamp in stamps)
    study = load_csv_study(
        f"id,date,mood,x\n{rows}", table_keys='next_morning = ["x"]', sections=CONCEPT_WITH_X
    )
    assert study.days["date"].dt.day().to_list() == mornings


def test_next_morning_column_moves_to_the_next_day(load_csv_study):
    study = load_csv_study(
        "id,date,mood,x\na,2024-03-01,1,400\n",
        table_keys='next_morning = ["x"]',
        sections=CONCEPT_WITH_X,
    )
    assert (study.days["date"][0], study.answers["date"][0]) == (date(2024, 3, 2), date(2024, 3, 1))
