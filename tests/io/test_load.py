from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from mindcast import load_study
from mindcast.io.formats import read_file
from mindcast.utils.errors import InputError

DAYS_CSV = "id,date,steps,mood\n007,2024-03-01,100,1\n007,2024-03-02,,2\n7,2024-03-01,300,\n"
STEPS_CONCEPT = '[concepts]\nactivity = ["steps"]'
MOOD_TARGETS = {"mood": {"levels": [1, 2, 3], "worse": "low"}}


def test_table_is_split_into_days_and_answers(load_csv_study):
    study = load_csv_study(DAYS_CSV, sections=STEPS_CONCEPT)
    assert study.days.rows() == [
        ("007", date(2024, 3, 1), 100.0),
        ("7", date(2024, 3, 1), 300.0),
    ]
    assert study.answers.rows() == [
        ("mood", "007", date(2024, 3, 1), None, 1.0),
        ("mood", "007", date(2024, 3, 2), None, 2.0),
    ]
    assert study.cleaning_log == ()


def test_study_may_have_no_sensors(load_csv_study):
    study = load_csv_study(DAYS_CSV)
    assert (study.sensors, study.days.height, study.participants) == ((), 0, ("007",))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ({"study_keys": 'timzone = "UTC"'}, "unknown key 'timzone'. Did you mean 'timezone'"),
        ({"study_keys": 'timezone = "Europe/Olso"'}, "Did you mean 'Europe/Oslo'"),
        ({"study_keys": "window = 0"}, "`window`, should be greater than or equal to 1, not 0"),
        ({"study_keys": "name = Spring"}, "not valid TOML.*line 1"),
        ({"study_keys": 'history = ["sad*"]'}, "`history`: no column matches 'sad\\*'"),
        ({"table_keys": 'overnite = ["steps"]'}, r"tables \(number 1\).*Did you mean 'overnight'"),
        (
            {"table_keys": 'overnight = ["sleep_*"]'},
            "days.csv, under `overnight`: no column matches",
        ),
        ({"targets": "mood = { levels = [1, 2] }"}, "`targets.mood.worse` is missing. Say which"),
        ({"targets": 'mod = { cutoff = 2, worse = "low" }'}, "'mod'. Did you mean 'mood'"),
        (
            {"targets": 'mood = { levels = [2, 3], worse = "low" }'},
            "days.csv, line 2, column 'mood': 1 is off the scale, 2, 3",
        ),
        (
            {"targets": 'mood = { range = [0, 1], bins = 2, worse = "low" }'},
            "line 3, column 'mood': 2 is off the scale, 0 to 1",
        ),
        (
            {"targets": 'mood = { cutoff = 2, worse = "low", per_day = "each" }'},
            "needs clock times",
        ),
        (
            {
                "table_keys": 'answered = "end-of-day"',
                "targets": 'mood = { cutoff = 2, worse = "low", per_day = "each" }',
            },
            "Remove one of the two",
        ),
        ({"sections": '[concepts]\na = ["step_*"]'}, "concept 'a': no column matches 'step_\\*'"),
        ({"sections": '[concepts]\na = ["*"]'}, "'mood' is a self-report"),
        (
            {"study_keys": 'history = ["st*"]', "sections": STEPS_CONCEPT},
            "'steps' is a self-report",
        ),
        ({"sections": '[concepts]\na = ["steps"]\nb = ["s*"]'}, "'steps' is in two concepts"),
        ({"sections": '[review]\ntarget = "mod"'}, "Did you mean 'mood'"),
    ],
)
def test_invalid_study_file_error_gives_key_and_cause(load_csv_study, lines, message):
    with pytest.raises(InputError, match=message):
        load_csv_study(DAYS_CSV, **lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "pid,date,mood\na,2024-03-01,1\n",
            "days.csv: there is no column 'id'. Did you mean 'pid'",
        ),
        ("id,date,mood\na,2024-03-01,1\na,2024-02-30,1\n", "line 3, column 'date'.*not a date"),
        ("Title\n\nid,date,mood\n\na,2024-03-01,fine\n", "line 5, column 'mood': 'fine' is not"),
        ("id,date,mood\n,2024-03-01,1\n", "line 2, column 'id'.*without a participant"),
        ("id,date,mood,mood\na,2024-03-01,1,2\n", "two columns named 'mood'"),
        ("id,date,mood\na,2024-03-01,1,5\n", "line 2: 4 cells under a header of 3"),
        (
            'id,date,mood\na,2024-03-01,"1\nb,2024-03-01,1\n',
            'line 2, column .mood.: ."1. is not a number',
        ),
        ("id,date,mood\na,1994-03-01,1\na,2034-03-01,1\n", "limit is 30 years"),
        ("id,date,mood,x\na,2024-03-01,1,5\na,2024-03-02,1", "ends in the middle of a row"),
        (
            "id,date,mood,x\na,2024-03-01,1,\na,2024-03-02,2\na,2024-03-03,1,5\n",
            "line 3: 3 cells under a header of 4",
        ),
        (
            'id,date,mood,note\r\n"a\r\n,b",2024-03-01,1,\r\n\r\n"a,",1,\r\na,2024-03-03,1,x\r\n',
            "line 5: 3 cells under a header of 4",
        ),
        ("", "days.csv is empty"),
        (None, "No file matches .*days.csv"),
    ],
)
def test_invalid_table_error_gives_location_and_cause(load_csv_study, text, message):
    with pytest.raises(InputError, match=message):
        load_csv_study(text)


def test_sensor_that_is_a_rescaled_answer_is_rejected():
    mood = np.random.default_rng(0).integers(1, 4, 60)
    frame = pl.DataFrame(
        {
            "id": "a",
            "day": pl.date_range(date(2024, 1, 1), date(2024, 2, 29), eager=True),
            "mood": mood,
        }
    )
    keys = {
        "participant": "id",
        "time": "day",
        "targets": MOOD_TARGETS,
        "concepts": {"a": ["calm"]},
    }
    with pytest.raises(InputError, match="'calm' is a copy of the self-report 'mood'"):
        load_study(frame.with_columns(calm=100 - 25 * pl.col("mood")), **keys)
    assert load_study(frame.with_columns(calm=pl.col("mood").shift()), **keys).sensors == ("calm",)


def test_tables_are_joined_on_the_local_day(tmp_path, get_cleaning_count):
    for participant, steps in (("p1", 10), ("p2", 20)):
        (tmp_path / participant).mkdir()
        (tmp_path / participant / "steps.csv").write_text(f"day,steps\n2024-03-02,{steps}\n")
    more_steps = pl.DataFrame({"id": "p1", "day": ["2024-03-02", "2024-03-03"], "steps": [11, 12]})
    diary = pd.DataFrame({"id": ["p1"], "at": ["2024-03-01T23:30:00Z"], "mood": [2], "sad": [0]})
    study = load_study(
        {
            "timezone": "Europe/Oslo",
            "history": ["s?d", "mood"],
            "tables": [
                {"path": tmp_path / "{participant}/steps.csv", "time": "day"},
                {"data": more_steps, "participant": "id", "time": "day"},
                {"data": diary.set_index("id"), "participant": "id", "time": "at"},
            ],
            "targets": MOOD_TARGETS,
            "concepts": {"activity": ["steps"]},
        }
    )
    assert study.days.select("participant", "steps").rows() == [("p1", 10), ("p1", 12), ("p2", 20)]
    assert get_cleaning_count(study, "overruled") == 1
    assert study.answers.row(0) == ("mood", "p1", date(2024, 3, 2), datetime(2024, 3, 2, 0, 30), 2)
    assert study.history == ("sad",)
    assert len(study.hashes) == 4


def test_pandas_frame_may_have_any_dtypes():
    frame = pd.DataFrame({"id": pd.Categorical([7]), "mood": pd.Categorical([2]), "other": [[1j]]})
    frame["at"] = pd.to_datetime(["2024-03-01T10:00+05:30"])
    study = load_study(frame, participant="id", time="at", timezone="UTC", targets=MOOD_TARGETS)
    assert study.answers.rows() == [("mood", "7", date(2024, 3, 1), datetime(2024, 3, 1, 4, 30), 2)]


def test_frame_hash_depends_on_values_but_not_row_order():
    frame = pl.DataFrame({"id": "a", "day": ["2024-03-01", "2024-03-02"], "mood": [1, 2]})

    def get_hashes(data):
        return load_study(data, participant="id", time="day", targets=MOOD_TARGETS).hashes

    assert (
        get_hashes(frame) == get_hashes(frame.reverse()) != get_hashes(frame.with_columns(mood=2))
    )


def test_worst_of_simultaneous_answers_is_sorted_last(load_csv_study, get_cleaning_count):
    study = load_csv_study("id,date,mood\na,2024-03-01,1\na,2024-03-01,3\na,2024-03-01,3\n")
    assert study.answers["value"].to_list() == [3, 1]
    assert (get_cleaning_count(study, "exact duplicate"), get_cleaning_count(study, "differ")) == (
        1,
        1,
    )


def test_dropped_rows_and_values_are_counted(load_csv_study, get_cleaning_count):
    study = load_csv_study(
        "id,date,steps,mood\na,2024-03-01,inf,1\na,19691231,0,1\na,2099-01-01,5,1\na,0001-01-01,5,1\na,,1,1\n"
        "id,date,steps,mood\n,,,\nExported by,someone,,\n",
        sections=STEPS_CONCEPT,
    )
    assert (study.days.height, study.answers.height) == (0, 1)
    phrases = ("infinite", "placeholder", "without a date", "header", "without a value")
    assert [get_cleaning_count(study, phrase) for phrase in phrases] == [1, 3, 1, 1, 2]


def test_short_row_is_detected_beyond_the_dialect_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("mindcast.io.formats.delimited.SAMPLE_BYTES", 1000)
    (tmp_path / "a.csv").write_text("id,date,mood,note\n" + "a,2024-03-01,1,\n" * 500 + "a,1,\n")
    with pytest.raises(InputError, match="line 502: 3 cells"):
        read_file(tmp_path / "a.csv")
