"""Inference of whether a column is a self-report or a sensor, and of standard questionnaires."""

import numpy as np
import pytest

from mindcast.api.load import read_study
from mindcast.utils.errors import InputError
from tests.config_inference.factories import make_cohort_frame, make_random_integers

STEPS = {"steps": make_random_integers(500, 9999, 1)}
MOOD = {"mood": make_random_integers(1, 5, 2)}
SLIDER = make_random_integers(0, 100, 3)
MINUTES = make_random_integers(300, 500, 4)


@pytest.mark.parametrize(
    ("file", "column", "values", "other_columns", "role"),
    [
        ("daily", "ema_exercise_minutes", MINUTES, STEPS, "self-report"),
        ("daily", "ema_sleep_quality", SLIDER / 1.1, STEPS, "self-report"),
        ("sleep_diary", "sleep_minutes", MINUTES, {}, "self-report"),
        ("sleep", "sleep_minutes", MINUTES, {}, "sensor"),
        ("sleep", "sleep_minutes", MINUTES // 15 * 15, {}, "left out"),
        ("sleep", "hours", make_random_integers(10, 18, 5) / 2, {}, "left out"),
        ("all", "sleep_hours", make_random_integers(10, 18, 5) / 2, MOOD, "self-report"),
        ("all", "sleep_hours", make_random_integers(10, 18, 5) / 2, MOOD | STEPS, "left out"),
        ("all", "sleep_hours", MINUTES / 60, MOOD | STEPS, "sensor"),
        ("a", "skin_temp", make_random_integers(31, 34, 6), {}, "sensor"),
        ("a", "xq", make_random_integers(31, 34, 6), {}, "left out"),
        ("a", "Stimmung", SLIDER, {}, "self-report"),
        ("garmin", "stress", SLIDER, STEPS, "sensor"),
        ("a", "stress_high", MINUTES * 30, {}, "sensor"),
        ("a", "stress", SLIDER, STEPS, "left out"),
        ("a", "stress_score", SLIDER, {}, "left out"),
        ("a", "stress", SLIDER, STEPS | {"happy": make_random_integers(0, 100, 7)}, "self-report"),
        ("a", "stress", make_random_integers(1, 5, 8), STEPS, "self-report"),
    ],
)
def test_role_is_inferred_from_name_values_and_other_columns(
    run_init, file, column, values, other_columns, role
):
    other_table = make_cohort_frame(resting_hr=make_random_integers(50, 70, 9))
    draft = run_init(
        {
            f"{file}.csv": make_cohort_frame(**{column: values}, **other_columns),
            "z.csv": other_table,
        }
    )
    study = read_study(draft.path)
    columns_by_role = {
        "sensor": study.sensors,
        "self-report": set(study.answers["item"]),
        "left out": draft.doubtful,
    }
    assert [kind for kind, names in columns_by_role.items() if column in names] == [role]


def make_item_columns(names, low=0, high=3):
    return {name: make_random_integers(low, high, seed) for seed, name in enumerate(names)}


QUESTIONS = [
    *("Little interest or pleasure", "Feeling down, depressed", "Falling or staying asleep"),
    *("Having little energy", "Poor appetite", "Feeling bad about yourself"),
    *("Trouble concentrating", "Moving or speaking so slowly", "You would be better off dead"),
]


@pytest.mark.parametrize(
    ("file", "names", "target", "item_count"),
    [
        ("a", [f"phq8_{n}" for n in range(1, 10)], "phq8", 8),
        ("PHQ-8", [f"q{n}" for n in range(1, 10)], "phq8", 8),
        ("phq9_weekly", [f"q{n}" for n in range(1, 11)], "phq9", 9),
        ("phq9", [f"Q4_{n}" for n in range(1, 10)], "phq9", 9),
        ("a", [f"phq{n}" for n in range(1, 10)], "phq9_scored", 9),
        ("a", [f"PHQ9_Q{n}" for n in range(9)], "phq9", 9),
        ("a", [f"phq9_{letter}" for letter in "abcdefghi"], "phq9", 9),
        ("a", [f"phq_{n}_{'x' * n}" for n in range(1, 10)], "phq9", 9),
        ("a", QUESTIONS, "phq9", 9),
        ("a", [f"gad7_{n}" for n in range(1, 9)], "gad7", 7),
    ],
)
def test_only_phq9_gets_an_alert_on_its_ninth_item(
    load_inferred_study, file, names, target, item_count
):
    items = make_item_columns(names)
    study = load_inferred_study({f"{file}.csv": make_cohort_frame(**items)})
    assert list(study.targets) == [target]
    assert list(study.answers.filter(item=target)["value"]) == list(
        sum([*items.values()][:item_count])
    )
    monitored_values = [
        list(study.answers.filter(item=alert.column)["value"]) for alert in study.alerts
    ]
    assert monitored_values == ([list(items[names[8]])] if item_count == 9 else [])


def test_unanswered_ninth_item_still_gets_an_alert(load_inferred_study):
    study = load_inferred_study(
        {
            "a.csv": make_cohort_frame(
                **make_item_columns([f"phq9_{n}" for n in range(1, 9)]), phq9_9=None
            )
        }
    )
    assert [alert.column for alert in study.alerts] == ["phq9_9"]


def test_numbered_items_of_two_questionnaires_stay_separate(load_inferred_study):
    phq9_items = make_item_columns([f"q{n}" for n in range(1, 10)])
    gad7_items = make_item_columns([f"q{n}" for n in range(1, 8)], 1, 4)
    study = load_inferred_study(
        {"phq9.csv": make_cohort_frame(**phq9_items), "gad7.csv": make_cohort_frame(**gad7_items)}
    )
    assert list(study.answers.filter(item="gad7")["value"]) == list(sum(gad7_items.values()) - 7)
    assert list(study.answers.filter(item="phq9")["value"]) == list(sum(phq9_items.values()))


@pytest.mark.parametrize(("low", "high", "error"), [(1, 3, "coded_from"), (0, 4, "off the scale")])
def test_ambiguous_item_coding_becomes_a_question(run_init, low, high, error):
    draft = run_init(
        {
            "a.csv": make_cohort_frame(
                **make_item_columns([f"phq9_{n}" for n in range(1, 10)], low, high)
            )
        }
    )
    assert "coded_from" not in draft.keys["targets"]["phq9"]
    assert f"from {low} to {high}" in draft.questions[0]
    with pytest.raises(InputError, match=error):
        read_study(draft.path)


def test_self_harm_item_without_an_alert_is_in_the_summary(run_init):
    draft = run_init(
        {"a.csv": make_cohort_frame(**MOOD, suicidal_thoughts=make_random_integers(0, 3, 0))}
    )
    assert "No alert is set on suicidal_thoughts" in draft.summary


def test_answers_in_unknown_words_are_left_out_as_doubtful(run_init):
    words = np.array(["meh", "grim", "great"])[make_random_integers(0, 2, 0)]
    assert list(run_init({"a.csv": make_cohort_frame(mood=words, **STEPS)}).doubtful) == ["mood"]
