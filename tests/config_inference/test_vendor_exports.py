"""Vendors' exports, as small synthetic files with hand-worked values."""

import json

import pytest

from mindcast.utils.errors import InputError
from tests.config_inference.factories import get_answers, get_sensor_values


def make_beiwe_csv(kind, options, answer):
    return (
        "question id,question type,question text,question answer options,answer\n"
        f"1,info_text_box,Hello,,\n2,{kind},How sad?,{options},{answer}\n"
    )


def test_beiwe_gives_the_same_scale_on_iphone_and_android(load_inferred_study):
    options = "[Nope;A bit;Lots;Prefer not to say]"
    iphone = ("radio_button", options)
    android = ("Radio Button Question", options.replace(";", "; "))
    surveys = {
        ("ann", "02 01_30_00+00_00"): make_beiwe_csv(*iphone, "Lots"),
        ("ann", "03 01_30_00+00_00"): make_beiwe_csv(*iphone, "Prefer not to say"),
        ("bo", "02 15_00_00"): make_beiwe_csv(*android, 0),
        ("bo", "03 15_00_00"): make_beiwe_csv(*android, "NO_ANSWER_SELECTED"),
        ("bo", "04 15_00_00"): make_beiwe_csv(*android, 1),
    }
    files = {
        f"{participant}/survey_answers/s1/2024-03-{t}.csv": text
        for (participant, t), text in surveys.items()
    }
    files["ann/gps/2024-03-02 01_00_00+00_00.csv"] = "timestamp,accuracy\n1709341200000,500\n"
    study = load_inferred_study(files, timezone="America/New_York")
    expected = [("ann", "01 20:30", 2), ("bo", "02 10:00", 0), ("bo", "04 10:00", 1)]
    assert (get_answers(study, "How sad?"), study.sensors) == (expected, ())


def test_forest_is_read_without_home_or_its_hourly_copy(load_inferred_study):
    columns = "obs_duration,home_time,dist_traveled"
    files = {}
    for participant, km in (("ann", 3.5), ("bo", 9)):
        files[f"gps/daily/{participant}.csv"] = f"year,month,day,{columns}\n2024,3,4,2,15,{km}\n"
        files[f"gps/hourly/{participant}.csv"] = (
            f"year,month,day,hour,{columns}\n2024,3,4,9,1,1,{km}\n"
        )
        files[f"gait/{participant}_gait_daily.csv"] = (
            "date,walking_time,steps,cadence\n2024-03-04,50,90,1.8"
        )
    study = load_inferred_study(files)
    assert get_sensor_values(study, "travel_km") == {("ann", 4): 3.5, ("bo", 4): 9}
    assert get_sensor_values(study, "steps") == {("ann", 4): 90, ("bo", 4): 90}
    assert study.concepts["context"] == ("travel_km",)


def test_ggir_moves_its_nights_and_drops_imputed_days(load_inferred_study):
    study = load_inferred_study(
        {
            "results/part2_daysummary.csv": "ID,calendar_date,N valid hours,mean_ENMO_mg_0-24h\n"
            "7,2024-04-01T00:00:00+0100,24,25.5\n7,2024-04-02T00:00:00+0100,15,30\n",
            "results/part4_nightsummary_sleep_cleaned.csv": "ID,night,calendar_date,"
            "SleepDurationInSpt,sleeponset_ts,daysleeper\n"
            "7,1,1/4/2024,6.5,23:30:00,0\n7,2,2/4/2024,8,05:00:00,1\n",
        }
    )
    assert get_sensor_values(study, "activity_mean_enmo") == {("7", 1): 25.5}
    assert get_sensor_values(study, "sleep_hours") == {("7", 2): 6.5}
    assert get_sensor_values(study, "sleep_start_hour") == {("7", 2): -0.5}
    assert study.overnight == {"sleep_hours", "sleep_start_hour"}


def test_whoop_cycle_is_dated_by_waking(load_inferred_study):
    study = load_inferred_study(
        {
            "physiological_cycles.csv": "Cycle start time,Recovery score %,Energy burned (cal),"
            "Sleep onset,Wake onset,Asleep duration (min)\n"
            "2024-03-03 00:20:00,60,,2024-03-03 00:20:00,2024-03-03 07:00:00,380\n"
            "2024-03-01 23:00:00,70,2100,2024-03-01 23:00:00,2024-03-02 07:00:00,450\n"
        }
    )
    assert study.days.select("sleep_minutes", "activity_calories").rows() == [
        (450, 2100),
        (380, None),
    ]
    assert [day.day for day in study.days["date"]] == [2, 3]
    assert "heart_recovery_score" in study.overnight
    assert "activity_calories" not in study.overnight


def test_oura_unworn_days_are_missing_and_its_stress_is_a_sensor(load_inferred_study):
    study = load_inferred_study(
        {
            "a.csv": "day,non_wear_time,steps\n2024-03-01,3600,8000\n2024-03-02,84000,30\n",
            "b.csv": "day,stress_high,recovery_high\n2024-03-01,900,1800\n",
        }
    )
    assert study.days.select("steps", "heart_stress_seconds").rows()[0] == (8000, 900)
    assert (study.days["steps"].count(), study.answers.height) == (1, 0)


def test_takeout_is_recognised_under_either_root(load_inferred_study):
    files = {}
    for participant, root in (("ann", "Fitbit"), ("bo", "Google Health")):
        files |= {
            f"{participant}/Takeout/{root}/{path}": text
            for path, text in {
                "HRV/Daily Heart Rate Variability Summary - 2024-03-01.csv": "timestamp,rmssd\n"
                f"2024-03-01T00:00:00,{len(participant)}0\n",
                "Data/steps-2024-03-01.json": json.dumps(
                    [{"dateTime": "03/01/24 12:00:00", "value": 7}]
                ),
                "GoogleData/steps_2024-03-01.csv": "timestamp,steps\n2024-03-01T12:00:00Z,7\n",
            }.items()
        }
    days = load_inferred_study(files, timezone="UTC").days
    assert days.drop("date").rows() == [("ann", 7, 30), ("bo", 7, 20)]


def test_fitabase_files_of_one_participant_may_overlap(load_inferred_study):
    header = "ActivityDate,TotalSteps\n"
    study = load_inferred_study(
        {
            "Site A 01_dailyActivity_20240301_20240302.csv": header + "3/1/2024,500\n3/2/2024,40\n",
            "Site A 01_dailyActivity_20240302_20240303.csv": header + "3/2/2024,700\n3/3/2024,0\n",
        }
    )
    assert get_sensor_values(study, "steps") == {("Site A 01", 1): 500, ("Site A 01", 2): 700}


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_rapids_values_are_read_once(load_inferred_study, levels):
    header = "local_segment_label,local_segment_end_datetime,phone_screen_rapids_countepisodeunlock"
    rows = {"p1": "daily,2024-03-01 23:59:59,40", "p2": "daily,2024-03-01 23:59:59,60"}
    files = {
        f"features/{participant}/{name}.csv": f"{header}\n{row}\n"
        for participant, row in rows.items()
        for name in ("phone_screen", "all_sensor_features")[:levels]
    }
    if levels == 3:
        lines = [f"pid,{header}", *(f"{participant},{row}" for participant, row in rows.items())]
        files["features/all_participants/all_sensor_features.csv"] = "\n".join(lines)
    study = load_inferred_study(files)
    assert study.days.drop("date").rows() == [("p1", 40), ("p2", 60)]
    assert len(study.spec.tables) == 1


@pytest.mark.parametrize(
    "text",
    [
        "no,redcap_event_name,am_timestamp,sad,am_complete,pm_timestamp,calm,pm_complete\n"
        "7,d1_arm_1,2024-03-01 08:00,0,2,2024-03-01 21:00,4,2\n"
        "7,d2_arm_1,[not completed],,0,2024-03-02 22:00,1,2\n"
        "8,d1_arm_2,2024-03-01 09:00,3,2,,,0\n",
        "Number,Event Name,Survey Timestamp,sad,Complete?,Survey Timestamp,calm,Complete?\n"
        "7,Day 1,2024-03-01 08:00,Never,Complete,2024-03-01 21:00,Always,Complete\n"
        "7,Day 2,[not completed],,Incomplete,2024-03-02 22:00,Rarely,Complete\n"
        "8,Day 1,2024-03-01 09:00,Often,Complete,,,Incomplete\n",
    ],
)
def test_each_redcap_form_has_its_own_timestamp(load_inferred_study, text):
    study = load_inferred_study({"export.csv": text})
    assert get_answers(study, "sad") == [("7", "01 08:00", 0), ("8", "01 09:00", 3)]
    assert get_answers(study, "calm") == [("7", "01 21:00", 4), ("7", "02 22:00", 1)]


def test_redcap_unticked_boxes_count_only_on_opened_forms(load_inferred_study, get_cleaning_count):
    study = load_inferred_study(
        {
            "Clinic_DATA_2024.csv": "no,visit_date,visit_complete,mood,ache___1,checkin_complete\n"
            "7,2024-03-01,2,3,1,2\n7,2024-03-02,2,,0,0\n7,2024-03-03,2,4,0,0\n7,2024-03-04,2,,0,2\n"
        }
    )
    assert get_answers(study, "ache___1") == [("7", "01", 1), ("7", "03", 0), ("7", "04", 0)]
    assert get_cleaning_count(study, "nobody opened") == 1


@pytest.mark.parametrize(
    "text",
    [
        "NO,REDCAP_EVENT_NAME,AM_TIMESTAMP,sad,AM_COMPLETE,PM_TIMESTAMP,calm,PM_COMPLETE\n"
        "7,a,2024-03-01 08:00,1,2,2024-03-01 21:00,4,2",
        "no,redcap_event_name,am_timestamp,sad,pm_timestamp,calm\n"
        "7,a,2024-03-01 08:00,1,2024-03-01 21:00,4",
        "no,redcap_repeat_instrument,am_date,sad,pm_date,calm\n"
        "7,am,2024-03-01 08:00,1,,\n7,pm,,,2024-03-01 21:00,4",
    ],
)
def test_redcap_forms_are_separated_in_reports(load_inferred_study, text):
    study = load_inferred_study({"export.csv": text})
    assert get_answers(study, "sad") + get_answers(study, "calm") == [
        ("7", "01 08:00", 1),
        ("7", "01 21:00", 4),
    ]


def test_redcap_export_with_sorted_columns_is_rejected(run_init):
    header = "a_no,am_complete,am_timestamp,pm_complete,pm_timestamp,redcap_event_name,sad"
    with pytest.raises(InputError, match="not in REDCap's order"):
        run_init({"export.csv": f"{header}\n7,2,2024-03-01 08:00,2,2024-03-01 21:00,a,1"})


def test_redcap_form_name_identifies_phq9_and_undated_alert_is_an_error(load_inferred_study):
    items = ",".join(f"q{number}" for number in range(1, 10))
    text = (
        f"no,redcap_event_name,phq9_timestamp,{items},phq9_complete\n"
        f"7,a,2024-03-01 08:00,{'0,' * 9}2\n7,b,2024-03-08 08:00,{'1,' * 9}2\n"
        f"7,c,[not completed],{'2,' * 9}0\n"
    )
    with pytest.raises(InputError, match="raises an alert"):
        load_inferred_study({"export.csv": text})


def test_two_qualtrics_surveys_keep_separate_q1_columns(load_inferred_study):
    header = "EndDate,RecordedDate,ResponseId,ExternalReference,Q1"
    row = "2024-03-0{0} 09:00,2024-03-0{0} 09:00,R_{0},a,{1}"
    study = load_inferred_study(
        {
            "evening.csv": "\n".join([f"{header},Q2", row.format(1, "1,1"), row.format(2, "2,2")]),
            "morning.csv": "\n".join([header, row.format(1, 5), row.format(2, 4)]),
        }
    )
    assert [value for *_, value in get_answers(study, "Q1")] == [1, 2]
    assert [value for *_, value in get_answers(study, "morning_Q1")] == [5, 4]
