import tomllib
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindcast.api.check import check
from mindcast.api.init import init
from mindcast.utils.errors import InputError
from tests.config_inference.factories import ROW_COUNT, make_cohort_frame, make_random_integers


def test_columns_get_concepts_by_name_and_possible_leaks_are_left_out(load_inferred_study):
    calm = make_random_integers(1, 5, 0)
    sad = make_random_integers(1, 5, 1)
    study = load_inferred_study(
        {
            "all.csv": make_cohort_frame(
                **{
                    "calm": calm,
                    "sad": sad,
                    "coffee": make_random_integers(0, 3, 2),
                    "activity_index": calm + sad,
                },
                **{"movement": (calm - sad) / 2, "latitude": make_random_integers(0, 90, 3) / 7},
                **{
                    "device_id": make_random_integers(0, 9999, 4),
                    "age": np.repeat([30, 41], ROW_COUNT // 2),
                },
                **{
                    "TotalSteps": make_random_integers(500, 9999, 5),
                    "minutesAsleep": make_random_integers(300, 500, 6),
                },
                **{
                    "resting_hr": make_random_integers(50, 70, 7),
                    "bedtime": ["23:30", "00:30"] * (ROW_COUNT // 2),
                },
                **{"mystery": make_random_integers(0, 999, 8) / 9},
            )
        }
    )
    assert {name: target.worse for name, target in study.targets.items()} == {
        "calm": "low",
        "sad": "high",
    }
    assert all(
        target.worse_guessed and target.levels == (1, 2, 3, 4, 5)
        for target in study.targets.values()
    )
    assert study.history == ("coffee",)
    assert study.concepts == {
        "activity": ("TotalSteps",),
        "sleep": ("minutesAsleep",),
        "cardiac": ("resting_hr",),
        "regularity": ("bedtime",),
    }
    assert study.overnight == {"minutesAsleep", "bedtime"}
    assert set(study.days["bedtime"]) == {-0.5, 0.5}


def test_item_with_an_unrecognised_name_is_never_a_sensor(load_inferred_study):
    study = load_inferred_study(
        {
            "a.csv": make_cohort_frame(
                Q1=make_random_integers(1, 7, 0), steps=make_random_integers(99, 999, 1)
            )
        }
    )
    assert (list(study.targets), study.sensors) == (["Q1"], ("steps",))


@pytest.mark.parametrize(
    "path",
    ["{participant}/{sensor}.csv", "{sensor}/{participant}.csv", "{sensor}_{participant}_2024.csv"],
)
def test_participant_id_is_found_in_the_path(load_inferred_study, path):
    files = {"diary.csv": make_cohort_frame(mood=make_random_integers(1, 5, 0))}
    for participant, value in (("P_01", 100), ("P_02", 200)):
        hours = f"time,value\n2024-03-01 08:00,{value}\n2024-03-01 09:00,{value + 2}\n"
        files |= {
            path.format(participant=participant, sensor=sensor): hours
            for sensor in ("steps", "heart_rate")
        }
    days = load_inferred_study(files).days.drop("date")
    assert days.select("participant", "steps_value", "heart_rate_value").rows() == [
        ("P_01", 202, 101),
        ("P_02", 402, 201),
    ]


def test_long_form_with_words_and_missing_codes_is_inferred(load_inferred_study):
    words = np.array(["Never", "Rarely", "Sometimes", "Often", "Always", "Prefer not to say"])
    wide = make_cohort_frame(
        lonely=words[make_random_integers(0, 5, 0)],
        steps=np.r_[-99, make_random_integers(99, 999, 1)[1:]].astype(str),
    )
    study = load_inferred_study({"a.csv": wide.unpivot(index=["Subject", "Day"])})
    assert study.answers["value"].to_list() == [n for n in make_random_integers(0, 5, 0) if n < 5]
    assert study.days["steps"].to_list() == make_random_integers(99, 999, 1)[1:].tolist()


def test_questionnaire_is_scored_and_its_total_left_out(load_inferred_study):
    items = {f"PHQ9_{number}": make_random_integers(1, 4, number) for number in range(1, 10)}
    study = load_inferred_study({"a.csv": make_cohort_frame(**items, phq9=sum(items.values()))})
    assert (list(study.targets), study.history) == (["phq9_scored"], ())
    assert study.answers.filter(item="phq9_scored")["value"].to_list() == list(
        sum(items.values()) - 9
    )
    assert [(alert.column, alert.above) for alert in study.alerts] == [("PHQ9_9", 1)]


def test_single_file_gets_the_participant_in_its_path(load_inferred_study):
    files = {
        "diary.csv": make_cohort_frame(mood=make_random_integers(1, 5, 0)),
        "P_02/ring.csv": "date,steps\n2024-03-01,900",
    }
    assert load_inferred_study(files).days["participant"].to_list() == ["P_02"]


def test_item_in_two_tables_gets_the_levels_of_both(load_inferred_study):
    second = make_cohort_frame(mood=make_random_integers(2, 5, 1), note="x").with_columns(
        pl.col("Day") + timedelta(90)
    )
    study = load_inferred_study(
        {"spring.csv": make_cohort_frame(mood=make_random_integers(1, 3, 0)), "summer.csv": second}
    )
    assert (study.targets["mood"].levels, study.answers.height) == ((1, 2, 3, 4, 5), 2 * ROW_COUNT)


def test_same_name_as_answer_and_sensor_is_renamed(load_inferred_study):
    study = load_inferred_study(
        {
            "diary.csv": make_cohort_frame(
                mood=make_random_integers(1, 5, 0), sleep=make_random_integers(1, 5, 1)
            ),
            "ring.csv": make_cohort_frame(sleep=make_random_integers(300, 500, 2)),
        }
    )
    assert (study.history, study.sensors) == (("sleep",), ("ring_sleep",))


def test_sleep_log_is_dated_by_waking(load_inferred_study):
    log = "user,start,end,minutes_asleep\nu1,2024-03-01 23:00,2024-03-02 07:00,450\n"
    (day,) = load_inferred_study({"sleep.csv": log}).days.to_dicts()
    assert (day["date"], day["minutes_asleep"], day["sleep_start_hour"]) == (
        date(2024, 3, 2),
        450,
        -1,
    )


@pytest.mark.parametrize(
    ("rows", "asked_key"),
    [
        ("a;01/02/2024;1;5\na;02/02/2024;2;6\n", "date_order"),
        ("a;2024-03-01T23:30Z;1;5\na;2024-03-02T23:30Z;2;6\n", "timezone"),
        ("a;2024-03-01;1;1,234\na;2024-03-02;2;950\n", "decimal"),
    ],
)
def test_ambiguous_key_becomes_a_commented_question(load_inferred_study, tmp_path, rows, asked_key):
    with pytest.raises(InputError, match=asked_key):
        load_inferred_study({"a.csv": "id;date;mood;steps\n" + rows})
    assert f"\n# {asked_key} = " in (tmp_path / "new/study.toml").read_text()


def test_special_characters_in_column_names_give_valid_toml(load_inferred_study):
    names = {
        'mood "now"\n[x]': make_random_integers(1, 5, 0),
        "steps [n]": make_random_integers(9, 999, 1),
        "a\nb = 1": "x",
    }
    study = load_inferred_study({"a.csv": make_cohort_frame(**names)})
    assert (list(study.targets), study.sensors) == (['mood "now"\n[x]'], ("steps [n]",))


NAMES = [
    "id",
    "date",
    "time",
    "mood",
    "steps",
    "bedtime",
    "value",
    "variable",
    "phq_1",
    "sleep_start",
    "sleep_end",
    "Q1",
    "note",
]
CELLS = [
    *("", "a", "0", "1", "3", "-99", "1,5", "1.234", "inf", "Never", "yes", "23:30", "steps"),
    *("2024-03-01", "2024-03-02 07:00", "01/02/2024", "1710372600", "2024-03-01T23:00+01:00"),
]


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=6))
    kinds = [draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3)) for _ in names]
    rows = draw(st.lists(st.tuples(*map(st.sampled_from, kinds)), max_size=6))
    dated = [["date", *names], *([f"2024-03-1{n % 3}", *row] for n, row in enumerate(rows))]
    return "\n".join(map(";".join, draw(st.sampled_from([dated, [names, *rows]]))))


@given(texts=st.lists(tables(), min_size=1, max_size=2))
@settings(max_examples=30)
def test_any_table_is_drafted_and_read_or_raises_input_error(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("any")
    for name, text in zip(("diary.csv", "ring.csv"), texts, strict=False):
        (directory / name).write_text(text)
    with suppress(InputError):
        draft = init(directory, directory)
        assert tomllib.loads(draft.text).keys() <= draft.keys.keys() | {"targets"}
        assert "Read" in str(check(draft.path))
