"""The table keys for durations, time zones, counters, wear and ids, against hand-worked values."""

from datetime import date, datetime

import polars as pl
import pytest

from mindcast import load_study
from mindcast.io.checks.quality import run_quality_checks
from mindcast.utils.errors import InputError

CONCEPT_WITH_X = '[concepts]\na = ["x"]'
DAILY_SUM_KEY = 'daily = { x = "sum" }\n'


def get_values_by_day(study, column="x"):
    return {day.day: value for day, value in study.days["date", column].drop_nulls().rows()}


def make_csv(*rows, header="id,date,x"):
    return "\n".join([f"{header},mood", *(f"{row}," for row in rows)]) + "\n"


@pytest.mark.parametrize(
    ("start", "end", "day"),
    [
        ("2024-03-03T23:00Z", "2024-03-04T23:00Z", 4),  # from one local midnight to the next
        ("2024-03-04 00:00", "2024-03-05 00:00", 4),
        ("2024-03-04 23:00", "2024-03-05 00:00", 4),
        ("2024-03-04 23:30", "2024-03-05 00:30", 5),
        ("2024-03-03 22:54", "2024-03-05 00:22", 4),  # a device's cycle, from sleep to sleep
        ("2024-03-04 12:00", "2024-03-05 12:00", 5),
        ("2024-03-01", "2024-03-07", 7),
        ("2024-03-04 10:00", "", 4),
        ("2024-03-04 10:00", "2024-03-02 10:00", 4),
    ],
)
def test_row_with_a_duration_is_dated_by_its_end(load_csv_study, start, end, day):
    rows = make_csv(f"a,{start},{end},7", header="id,date,end,x")
    assert get_values_by_day(
        load_csv_study(rows, 'timezone = "Europe/Madrid"', 'end = "end"', sections=CONCEPT_WITH_X)
    ) == {day: 7}


def test_interval_that_ends_at_midnight_belongs_to_the_previous_day(load_csv_study):
    rows = make_csv("a,2024-03-04 23:00,1", "a,2024-03-05 00:00,2", "a,2024-03-05 01:00,4")
    assert get_values_by_day(
        load_csv_study(rows, table_keys=DAILY_SUM_KEY + 'end = "date"', sections=CONCEPT_WITH_X)
    ) == {4: 3, 5: 4}


def test_answer_is_dated_by_its_submission(load_csv_study):
    rows = "id,date,end,mood\na,2024-03-04 20:00,2024-03-05 07:10,2\na,2024-03-05 20:00,,\n"
    answers = load_csv_study(rows, table_keys='end = "end"').answers
    assert answers["date", "time"].rows() == [(date(2024, 3, 5), datetime(2024, 3, 5, 7, 10))]


def test_sleep_episodes_with_a_short_gap_are_merged(load_csv_study):
    rows = make_csv(
        "a,2024-03-01 22:00,2024-03-01 23:40,90,60",
        "a,2024-03-02 00:10,2024-03-02 06:50,380,90",
        "a,2024-03-02 09:30,2024-03-02 10:00,25,50",
        header="id,start,date,minutes,efficiency",
    )
    concepts = '[concepts]\na = ["minutes", "efficiency", "sleep_start_hour", "nap_minutes"]'
    study = load_csv_study(rows, table_keys='sleep_start = "start"', sections=concepts)
    assert study.days.rows() == [("a", date(2024, 3, 2), 470, 84, -2, 30)]


@pytest.mark.parametrize(
    ("zone", "clock"),
    [
        *((zone, (15, 20, 30)) for zone in ("America/Los_Angeles", "-08:00", "UTC-08:00", "-0800")),
        *((zone, (15, 20, 30)) for zone in ("-8", "-480", "-28800", "-28800000", "-800")),
        *((zone, (16, 10, 0)) for zone in ("+0530", "5.5", "330", "GMT+5:30")),
        ("-1000", (15, 18, 30)),
        ("600", (16, 14, 30)),
        ("UTCZ", (16, 4, 30)),
        ("", (16, 5, 30)),
    ],
)
def test_row_timezone_determines_the_local_time(load_csv_study, zone, clock):
    rows = f"id,date,tz,mood\na,2024-01-16T04:30Z,{zone},1\nb,2024-01-16T04:30Z,Asia/Tokyo,1\n"
    study = load_csv_study(rows, 'timezone = "Europe/Oslo"', 'zone = "tz"')
    assert study.answers["time"].to_list() == [
        datetime(2024, 1, *clock),
        datetime(2024, 1, 16, 13, 30),
    ]


def test_participant_timezone_determines_the_local_time(load_csv_study, tmp_path):
    (tmp_path / "people.csv").write_text("id,tz\na,America/New_York\nb,Australia/Sydney\n")
    participants_section = '[participants]\npath = "people.csv"\nparticipant = "id"\nzone = "tz"'
    rows = "id,date,mood\na,2024-07-01 02:00,1\nb,2024-07-01 02:00,1\n"
    study = load_csv_study(rows, table_keys='clock = "UTC"', sections=participants_section)
    assert study.answers["time"].to_list() == [datetime(2024, 6, 30, 22), datetime(2024, 7, 1, 12)]
    (tmp_path / "people.csv").write_text("id,tz\na,Eastern\n")
    with pytest.raises(InputError, match="line 2, column 'tz': 'Eastern' is no time zone"):
        load_csv_study(rows, sections=participants_section)


@pytest.mark.parametrize(
    ("study_keys", "clock"), [("", (12, 16)), ('timezone = "Australia/Sydney"', (13, 8))]
)
def test_qualtrics_header_timezone_is_applied(load_csv_study, study_keys, clock):
    ids = '"{""ImportId"":""endDate"",""timeZone"":""America/Denver""}","{}","{}"'
    rows = f"date,id,mood\nEnd,Who,Mood\n{ids}\n2024-05-12 16:00:00,a,2\n"
    assert load_csv_study(rows, study_keys).answers["time"][0] == datetime(2024, 5, *clock)


def test_repeated_hour_counts_twice_despite_overlapping_files(load_csv_study, tmp_path):
    rows = make_csv(*(f"a,2023-11-05 0{hour}:00,10" for hour in (0, 1, 1, 2, 2)))
    for name in ("a1.csv", "a2.csv"):  # as two exports that overlap
        (tmp_path / name).write_text(rows)
    study = load_csv_study(
        None,
        'timezone = "America/Chicago"',
        DAILY_SUM_KEY,
        sections=CONCEPT_WITH_X,
        file_name="a?.csv",
    )
    assert get_values_by_day(study) == {5: 40}


def test_timestamp_may_come_from_several_columns_or_the_path(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/2024-02-10 02_40_48+00_00.csv").write_text("question,answer\nmood,2\n")
    (tmp_path / "gps.csv").write_text("year,month,day,x\n2024,2,9,5\n")
    study = load_study(
        {
            "timezone": "America/New_York",
            "tables": [
                {
                    "path": tmp_path / "{participant}/{time}.csv",
                    "variable": "question",
                    "value": "answer",
                },
                {
                    "path": tmp_path / "gps.csv",
                    "participant_id": "a",
                    "time": "{year}-{month}-{day}",
                },
            ],
            "targets": {"mood": {"levels": [1, 2], "worse": "low"}},
            "concepts": {"a": ["x"]},
        }
    )
    assert (study.answers["time"][0], get_values_by_day(study)) == (
        datetime(2024, 2, 9, 21, 40, 48),
        {9: 5},
    )


@pytest.mark.parametrize(
    ("readings", "days"),
    [
        (
            [[100, 900], [200, 1000, 50, 300], [400, 500], [70]],
            {1: 900, 2: 1300, 3: 500, 4: 70},
        ),  # so far today
        (
            [[5000, 5400], [5500, 0, 6000, 30], [100]],
            {1: 400, 2: 630, 3: 70},
        ),  # since it was started
    ],
)
def test_cumulative_counter_may_restart(load_csv_study, readings, days):
    rows = (
        f"a,2024-03-0{day} 1{hour}:00,{value}"
        for day, values in enumerate(readings, 1)
        for hour, value in enumerate(values)
    )
    assert (
        get_values_by_day(
            load_csv_study(
                make_csv(*rows), table_keys='daily = { x = "increase" }', sections=CONCEPT_WITH_X
            )
        )
        == days
    )


def test_latest_sync_is_kept_and_unworn_day_is_blanked(load_csv_study, get_cleaning_count):
    rows = make_csv(
        "a,2024-03-01,9000,900,2024-03-02 08:00",
        "a,2024-03-01,3000,300,2024-03-01 14:00",
        "a,2024-03-02,0,12,2024-03-03 08:00",
        "a,2024-03-03,0,600,2024-03-04 08:00",
        "a,2024-03-04,50,,",
        header="id,date,x,worn,at",
    )
    study = load_csv_study(
        rows,
        table_keys='synced = "at"\nwear = { column = "worn", least = 600 }',
        sections=CONCEPT_WITH_X,
    )
    assert get_values_by_day(study) == {1: 9000, 3: 0, 4: 50}
    assert (
        get_cleaning_count(study, "later sync"),
        get_cleaning_count(study, "too little wear"),
    ) == (1, 1)
    (warning,) = run_quality_checks(load_csv_study(rows, sections=CONCEPT_WITH_X))
    assert ("a on 2024-03-01" in warning.message, "`synced`" in warning.message) == (True, True)


def test_overnight_value_is_kept_on_an_unworn_day(load_csv_study):
    rows = make_csv("a,2024-03-01,10,400,80000", header="id,date,x,sleep,off")
    keys = 'overnight = ["sleep"]\nwear = { column = "off", most = 50400 }'
    study = load_csv_study(rows, table_keys=keys, sections='[concepts]\na = ["x", "sleep"]')
    assert study.days["x", "sleep"].rows() == [(None, 400)]


def test_day_with_few_hours_is_reported_or_blanked(load_csv_study):
    hours = [(1, 24), (2, 2), (3, 24)]
    rows = make_csv(
        *(f"a,2024-03-0{day} {hour:02}:00,{day}" for day, n in hours for hour in range(n))
    )
    (warning,) = run_quality_checks(
        load_csv_study(rows, table_keys=DAILY_SUM_KEY, sections=CONCEPT_WITH_X)
    )
    assert (warning.kind, "a on 2024-03-02" in warning.message) == ("Partial days", True)
    study = load_csv_study(
        rows, table_keys=DAILY_SUM_KEY + "wear = { hours = 10 }", sections=CONCEPT_WITH_X
    )
    assert (get_values_by_day(study), run_quality_checks(study)) == ({1: 24, 3: 72}, ())


def test_ids_are_resolved_by_the_id_table_and_loose_matching(load_csv_study, tmp_path):
    (tmp_path / "ids.csv").write_text("id,watch\nP07,A1\nP07,A2\nP08,B1\n")
    (tmp_path / "watch.csv").write_text("id,date,x\na1,2024-03-01,5\nA2,2024-03-02,6\n")
    sections = (
        f'{CONCEPT_WITH_X}\n[ids]\npath = "ids.csv"\nparticipant = "id"\n'
        '[[tables]]\npath = "watch.csv"\nparticipant = "id"\ntime = "date"\nids = "watch"'
    )
    study = load_csv_study("id,date,mood\np7,2024-03-01,1\n", "loose_ids = true", sections=sections)
    assert (study.participants, get_values_by_day(study)) == (("P07",), {1: 5, 2: 6})
    assert study.resolve_participant_ids(pl.Series(["p007", "q", None])).to_list() == [
        "P07",
        "q",
        None,
    ]
    (tmp_path / "watch.csv").write_text("id,date,x\nP08,2024-03-01,5\n")
    with pytest.raises(InputError, match=r"'P08' is not under 'watch' in \[ids\]"):
        load_csv_study(None, sections=sections)
    (tmp_path / "ids.csv").write_text("id,watch\nP07,A1\nP08,A1\n")
    with pytest.raises(InputError, match="'A1' is given to two participants"):
        load_csv_study(None, sections=sections)


@pytest.mark.parametrize(
    ("key", "values"),
    [("reverse = { mood = [1, 3] }", [3, 2]), ("recode = { mood = { 1 = 2, 2 = 3 } }", [2, 3])],
)
def test_recoding_is_applied_after_missing_codes(load_csv_study, key, values):
    rows = "id,date,mood\na,2024-03-01,1\na,2024-03-02,2\na,2024-03-03,9\n"
    assert (
        load_csv_study(rows, table_keys=f"missing = [9]\n{key}").answers["value"].to_list()
        == values
    )


def test_multiply_converts_the_unit(load_csv_study):
    assert get_values_by_day(
        load_csv_study(
            make_csv("a,2024-03-01,7.5"),
            table_keys="multiply = { x = 60 }",
            sections=CONCEPT_WITH_X,
        )
    ) == {1: 450}


def test_ambiguous_item_coding_requires_coded_from(load_csv_study):
    target = 'sum = {{ questionnaire = "PHQ-4", items = ["a", "b", "c", "d"]{} }}'
    rows = "id,date,a,b,c,d\np,2024-03-01,1,2,3,1\n"
    with pytest.raises(InputError, match="coded 0 to 3 or 1 to 4"):
        load_csv_study(rows, targets=target.format(""))
    for lowest, total in ((0, 7), (1, 3)):
        study = load_csv_study(rows, targets=target.format(f", coded_from = {lowest}"))
        assert study.answers["value"].to_list() == [total]


def test_participants_table_gives_covariates_and_undated_outcomes(load_csv_study, tmp_path):
    (tmp_path / "people.csv").write_text("id;age;sex;site;ill\na;21,5;f;01;yes\nb;NA;m;02;no\n")
    study = load_csv_study(
        "id,date,mood\na,2024-03-01,1\n",
        targets='ill = { levels = [0, 1], worse = "high", first_days = 14 }',
        sections='[participants]\npath = "people.csv"\nparticipant = "id"\n'
        'covariates = ["age", "sex"]',
    )
    assert study.participant_attributes.rows() == [
        ("a", 21.5, "f", 1, "01"),
        ("b", None, "m", 0, "02"),
    ]


@pytest.mark.parametrize("name", ["minutes.csv", "minutes.parquet"])
def test_chunked_reading_gives_the_same_rhythms(tmp_path, monkeypatch, name):
    hours = pl.datetime_range(datetime(2024, 3, 1), datetime(2024, 3, 3, 23), "1h", eager=True)
    rows = hours.to_frame("at").join(pl.DataFrame({"id": ["a", " b", "c"]}), how="cross")
    rows = rows.with_columns(
        pl.col("at").dt.to_string("%FT%R"), steps=pl.col("at").dt.hour(), mood=1
    )
    (rows.write_csv if name.endswith("csv") else rows.write_parquet)(tmp_path / name)

    def days(**source):
        keys = {"participant": "id", "time": "at", "rhythms": {"steps": "count"}}
        targets = {"mood": {"levels": [1, 2], "worse": "low"}}
        study = {"tables": [keys | source], "targets": targets, "concepts": {"a": ["steps*"]}}
        return load_study(study).days

    unchunked_days = days(data=rows)
    assert unchunked_days["steps", "steps_night", "steps_l5"].select(
        pl.all().round(6)
    ).unique().rows() == [(276, 15, 2)]
    monkeypatch.setattr("mindcast.io.chunked.MAX_UNBATCHED_BYTES", 2000)
    monkeypatch.setattr("mindcast.io.chunked.ROWS_PER_CHUNK", 100)
    assert days(path=tmp_path / name).equals(unchunked_days)


def test_error_in_a_later_chunk_has_the_right_line_number(tmp_path, monkeypatch):
    rows = [
        f"a,2024-03-01 {n // 60:02}:{n % 60:02},{'lots' if n == 250 else 5},1" for n in range(300)
    ]
    (tmp_path / "minutes.csv").write_text("\n".join(["Title", "id,at,steps,mood", *rows, ""]))
    keys = {"participant": "id", "time": "at", "rhythms": {"steps": "count"}}
    targets = {"mood": {"levels": [1, 2], "worse": "low"}}
    study = {"tables": [keys | {"path": tmp_path / "minutes.csv"}], "targets": targets}
    monkeypatch.setattr("mindcast.io.chunked.MAX_UNBATCHED_BYTES", 2000)
    monkeypatch.setattr("mindcast.io.formats.delimited._find_numeric_columns", lambda *_: set())
    with pytest.raises(InputError, match="line 253, column 'steps'"):
        load_study(study | {"concepts": {"a": ["steps*"]}})
