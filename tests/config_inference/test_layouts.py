"""Known studies and exports. Expected values are worked out from the files, by plain Python."""

import csv
import json
import re
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import mindcast
from mindcast import load_study
from mindcast.api.init import init
from mindcast.api.load import read_study
from mindcast.config_inference.recognition import read_layouts
from mindcast.io.checks.quality import run_quality_checks
from mindcast.utils.errors import InputError


@pytest.fixture
def load_real_study(real_data, tmp_path):
    def load(name, **options):
        return read_study(init(real_data / name, tmp_path, **options).path), real_data / name

    return load


def read_csv_rows(path, skip=0, **dialect):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()[skip:], **dialect))


def get_values_by_day(study, column):
    rows = study.days.select("participant", "date", column).drop_nulls().rows()
    return {(participant, day): value for participant, day, value in rows}


def parse_iso_date(text):
    return date.fromisoformat(text[:10])


@pytest.mark.slow
def test_pmdata_matches_its_benchmark_table(load_real_study, real_data):
    study, _ = load_real_study("studies/pmdata")
    benchmark = load_study(real_data / "benchmark/pmdata.toml")
    assert get_values_by_day(study, "heart_resting") == pytest.approx(
        get_values_by_day(benchmark, "heart_resting"), 1e-5
    )
    actual_sleep = get_values_by_day(study, "sleep_minutes")
    expected_sleep = get_values_by_day(benchmark, "sleep_minutes")
    differing = [
        day
        for day in actual_sleep | expected_sleep
        if actual_sleep.get(day) != expected_sleep.get(day)
    ]
    naps = get_values_by_day(study, "nap_minutes")
    assert len(differing) < len(expected_sleep) / 50
    assert all(naps[day] > 0 for day in differing)
    for name, target in study.targets.items():
        last = study.answers.filter(item=target.column).unique(["participant", "date"], keep="last")
        expected = benchmark.answers.filter(item=name).select("participant", "date", "value")
        # Where a day's last answer is the 0 that stands for none, an earlier one now counts.
        assert len(expected) <= len(last) <= len(expected) + 2
        assert set(last.select(expected.columns).rows()) >= set(expected.rows())


@pytest.mark.parametrize("name", ["pmdata", "lifesnaps", "jang"])
@pytest.mark.slow
def test_init_then_evaluate_needs_no_edit(load_real_study, name):
    study, _ = load_real_study(f"studies/{name}")
    result = mindcast.evaluate(study, models=["person"])
    assert set(result.predictions["target"]) == set(study.targets)


def test_zero_filling_is_reported_in_jang_and_lifesnaps(
    load_real_study, real_data, tmp_path, get_cleaning_count
):
    study, _ = load_real_study("studies/jang")
    warnings = " ".join(
        warning.message for warning in run_quality_checks(study) if warning.kind == "Zero-filling"
    )
    assert "On 826 of" in warnings
    assert "depression_phq" in warnings
    assert (
        get_cleaning_count(study, "sleep_duration is 0") == 249
    )  # and 18 more with no steps either
    assert (
        get_cleaning_count(load_study(real_data / "studies/lifesnaps"), "minutes is 1440") == 2329
    )


def test_globem_uses_nothing_from_later_days(load_real_study):
    study, directory = load_real_study("studies/globem")
    asleep = "f_slp:fitbit_sleep_summary_rapids_sumdurationasleepmain:allday"
    rows = [
        row for file in directory.glob("*/FeatureData/sleep.csv") for row in read_csv_rows(file)
    ]
    nights = {
        (row["pid"], parse_iso_date(row["date"]) + timedelta(1)): float(row[asleep])
        for row in rows
        if row[asleep]
    }
    assert get_values_by_day(study, "sleep_minutes") == nights
    sources = [source for table in study.spec.tables for source in table.columns.values()]
    assert not [source for source in sources if re.search("_norm|_dis:|home", source)]
    labels = Counter(
        row["dep"] for file in directory.glob("*/*/dep_weekly.csv") for row in read_csv_rows(file)
    )
    assert study.answers.filter(item="dep")["value"].sum() == labels["True"]


def test_crosscheck_has_every_sensor_of_its_dictionary(real_data, tmp_path):
    names = [
        row["Variable"]
        for row in read_csv_rows(real_data / "studies/crosscheck/daily_dictionary.csv")
    ]
    (tmp_path / "daily.csv").write_text(
        f"{','.join(names)}\n-1,u1,20150301{',1' * (len(names) - 3)}"
    )
    study = load_study(tmp_path / "daily.csv")
    assert set(study.sensors) == {name for name in names if re.search("_ep_|^sleep_", name)}
    assert set(study.targets) == {name[4:] for name in names if re.fullmatch("ema_[A-Z_]+", name)}


def test_affect_night_is_dated_by_its_end(load_real_study):
    study, directory = load_real_study("studies/affect-sample")
    nights = {
        (
            "par_1",
            datetime.fromtimestamp(
                int(row["bedtime_end_timestamp"]) / 1000, ZoneInfo("America/Los_Angeles")
            ).date(),
        ): float(row["total"])
        for row in read_csv_rows(directory / "par_1/oura/oura_sleep_short.csv")
    }
    steps = read_csv_rows(directory / "par_1/oura/oura_activity_short.csv")
    assert get_values_by_day(study, "sleep_seconds") == nights
    assert get_values_by_day(study, "steps") == {
        ("par_1", parse_iso_date(row["date"])): float(row["steps"]) for row in steps
    }


def test_fitabase_drops_unworn_days_and_repeated_nights(load_real_study):
    study, directory = load_real_study("exports/fitabase")

    def day(row, column):
        return row["Id"], datetime.strptime(row[column].split()[0], "%m/%d/%Y").date()

    worn = {
        day(row, "ActivityDate"): float(row["TotalSteps"])
        for row in read_csv_rows(directory / "dailyActivity_merged.csv")
        if row["TotalSteps"] != "0"
    }
    nights = read_csv_rows(directory / "sleepDay_merged.csv")
    assert get_values_by_day(study, "steps") == worn
    assert get_values_by_day(study, "sleep_day_minutes") == {
        day(row, "SleepDay"): float(row["TotalMinutesAsleep"]) for row in nights
    }


def test_fitbit_takeout_files_are_concatenated(load_real_study):
    study, directory = load_real_study("exports/fitbit-takeout")
    records = [row["value"] for file in directory.iterdir() for row in json.loads(file.read_text())]
    assert get_values_by_day(study, "heart_resting") == {
        (directory.name, datetime.strptime(row["date"], "%m/%d/%y").date()): row["value"]
        for row in records
    }


def test_labfront_is_read_below_its_preamble(load_real_study):
    study, directory = load_real_study("exports/garmin-labfront")
    worn = [row for row in read_csv_rows(next(directory.iterdir()), skip=6) if row["steps"] != "0"]
    for study_column, file_column in (
        ("steps", "steps"),
        ("heart_stress_level", "averageStressInStressLevel"),
    ):
        assert get_values_by_day(study, study_column) == {
            ("user-01", parse_iso_date(row["calendarDate"])): float(row[file_column])
            for row in worn
        }


def test_apple_health_records_are_summed(load_real_study):
    study, directory = load_real_study("exports/apple-health", timezone="Europe/London")
    pattern = r'StepCount".*endDate="([^"]+)" value="(\d+)"'
    steps = Counter()
    for end, value in re.findall(pattern, (directory / "export.xml").read_text()):
        steps[directory.name, parse_iso_date(end)] += int(value)
    assert get_values_by_day(study, "steps") == steps


def test_m_path_timestamps_are_local(load_real_study):
    study, directory = load_real_study("exports/m-path")
    item = "slider_sad_sliderNegPos"
    expected = [
        (
            row["connectionId"],
            datetime.fromtimestamp(int(row["timeStampStop"]), UTC).replace(tzinfo=None),
            float(row[item]),
        )
        for row in read_csv_rows(directory / "example_basic.csv", delimiter=";")
        if row[item]
    ]
    assert study.answers.filter(item=item).select("participant", "time", "value").rows() == sorted(
        expected
    )


def test_qualtrics_gives_answers_and_no_identifiers(load_real_study):
    study, directory = load_real_study("exports/qualtrics")
    row = read_csv_rows(directory / "sample.csv")[-1]
    expected = ("Q1", datetime.fromisoformat(row["EndDate"]), float(row["Q1"]))
    assert (study.answers.select("item", "time", "value").rows(), study.sensors) == ([expected], ())


def test_redcap_instrument_is_dated_by_its_own_field(load_real_study):
    study, directory = load_real_study("exports/redcap")
    readings = defaultdict(list)
    for row in read_csv_rows(directory / "data.csv"):
        if row["date_bp"]:
            readings[row["record_id"], parse_iso_date(row["date_bp"])].append(
                float(row["bp_systolic"])
            )
    assert get_values_by_day(study, "bp_systolic") == {
        day: sum(v) / len(v) for day, v in readings.items()
    }


def test_crosscheck_drops_placeholders_and_totals(tmp_path, get_cleaning_count):
    path = tmp_path / "CrossCheck_Daily_Data.csv"
    path.write_text(
        "study_id,eureka_id,day,act_still_ep_0,act_still_ep_1,sleep_duration,ema_VOICES,ema_score\n"
        "-1,u1,19691231,5,5,7,,\n-1,u1,20150301,0,0,0,2,-2\n-1,u1,20150302,9,0,8,,\n"
    )
    study = load_study(path)
    assert study.days.drop("participant", "date").rows() == [(None, None, None), (8, 9, 0)]
    assert (list(study.targets), get_cleaning_count(study, "placeholder")) == (["VOICES"], 1)


def test_load_study_rejects_a_table_that_needs_guesses(tmp_path):
    (tmp_path / "a.csv").write_text("id,date,mood\na,2024-03-01,1\na,2024-03-02,2\n")
    with pytest.raises(InputError, match="mindcast init"):
        load_study(tmp_path / "a.csv")


def test_each_takeout_directory_is_one_participant(load_inferred_study):
    minutes = [{"dateTime": f"03/01/24 {hour}:30:00", "value": "10"} for hour in (21, 22, 23)]
    files = {
        f"{participant}/Takeout/Fitbit/Global Export Data/{name}-2024-03-01.json": json.dumps(
            minutes
        )
        for participant in ("ann", "bo")
        for name in ("steps", "altitude")
    }
    study = load_inferred_study(files, timezone="Europe/Oslo")
    assert study.days.select("participant", "steps").rows() == [
        ("ann", 20),
        ("ann", 10),
        ("bo", 20),
        ("bo", 10),
    ]


def test_oura_trends_and_api_sleeps_are_combined(load_inferred_study):
    start = "2024-03-01T23:30:00.000+02:00"
    end = "2024-03-02T07:00:00.000+02:00"
    sleep = {
        "type": "long_sleep",
        "bedtime_start": start,
        "bedtime_end": end,
        "total_sleep_duration": 100,
    }
    header = "date,Total Sleep Duration,Bedtime Start,Steps"
    study = load_inferred_study(
        {
            "ann/trends.csv": f"{header}\n2024-03-02,200,{start},9\n",
            "cy/trends.csv": f"{header}\n2024-03-02,300,{start},9\n",
            "bo/sleep.json": json.dumps(
                {"data": [sleep, sleep | {"type": "deleted", "total_sleep_duration": 999}]}
            ),
        }
    )
    assert study.days.select("participant", "sleep_seconds", "sleep_start_hour").rows() == [
        ("ann", 200, -0.5),
        ("bo", 100, -0.5),
        ("cy", 300, -0.5),
    ]


def test_affect_items_become_two_means(load_inferred_study):
    (layout,) = (candidate for candidate in read_layouts() if candidate["name"] == "AFFECT")
    positive, negative = (target["mean_of"] for target in layout["targets"].values())
    daily = pl.DataFrame(
        {"submission_timestamp": [1584257400000]}
        | dict.fromkeys(positive, 70)
        | dict.fromkeys(negative, 5)
    )
    night = "bedtime_start_timestamp,bedtime_end_timestamp,total\n1584180000000,1584210000000,9\n"
    study = load_inferred_study({"par_3/ema/daily.csv": daily, "par_3/oura/sleep.csv": night})
    assert study.answers.select("item", "participant", "date", "value").rows() == [
        ("negative_affect", "par_3", date(2020, 3, 14), 5),
        ("positive_affect", "par_3", date(2020, 3, 14), 70),
    ]


def test_rapids_keeps_daily_segments_and_moves_the_night(load_inferred_study):
    study = load_inferred_study(
        {
            "all.csv": "pid,local_segment_label,local_segment_end_datetime,phone_screen_rapids_"
            "countepisodeunlock,phone_screen_rapids_countepisodeunlock_norm,fitbit_sleep_summary_rapids_sumdurationasleepmain\n"
            "p1,daily,2024-03-01 23:59:59,40,0.5,420\np1,morning,2024-03-01 11:59:59,10,0.1,\n"
        }
    )
    assert study.days.drop("participant").rows() == [
        (date(2024, 3, 1), None, 40),
        (date(2024, 3, 2), 420, None),
    ]


def test_survey_without_ids_requires_a_participant_column(load_inferred_study):
    rows = "".join(f"2024-03-01 09:0{n},2024-03-01 09:0{n},R_{n},{n}\n" for n in range(5))
    with pytest.raises(InputError, match="whose rows these are"):
        load_inferred_study({"survey.csv": "EndDate,RecordedDate,ResponseId,Q1\n" + rows})
