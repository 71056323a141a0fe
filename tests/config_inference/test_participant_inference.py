"""Inference of the participant of each file, and of how ids are joined between tables."""

import json

import pytest

from tests.config_inference.factories import (
    get_sensor_values,
    make_cohort_frame,
    make_random_integers,
)

MOOD = make_cohort_frame(mood=make_random_integers(1, 5, 0))


def make_steps_csv(count, day=1):
    return f"date,steps\n2024-03-0{day},{count}\n"


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        (["control/a1.csv", "control/a2.csv", "drug/a3.csv"], ["a1", "a2", "a3"]),
        (["site_1/ann/day.csv", "site_1/bo/day.csv", "site_2/cy/day.csv"], ["ann", "bo", "cy"]),
        (
            ["condition/condition_1.csv", "control/control_1.csv", "control/control_2.csv"],
            ["condition_1", "control_1", "control_2"],
        ),
        (["p1/week1.csv", "p2/week2.csv", "p3/week3.csv"], ["p1", "p2", "p3"]),
        (["ann/2024-03-01.csv", "bo/2024-03-02.csv", "cy/2024-03-03.csv"], ["ann", "bo", "cy"]),
    ],
)
def test_arm_and_site_directories_are_not_participants(load_inferred_study, paths, ids):
    study = load_inferred_study({path: make_steps_csv(100 * n) for n, path in enumerate(paths, 1)})
    assert get_sensor_values(study, "steps") == {
        (participant, 1): 100 * n for n, participant in enumerate(ids, 1)
    }
    assert len(study.spec.tables) == 1


def test_arms_that_reuse_ids_get_distinct_participants(load_inferred_study):
    study = load_inferred_study(
        {f"{arm}/{n}.csv": make_steps_csv(100 * n) for arm in ("control", "case") for n in (1, 2)}
    )
    assert study.participants == ("case_1", "case_2", "control_1", "control_2")


def test_wave_directories_share_participant_ids(load_inferred_study):
    waves = {
        f"wave{day}/{n}.csv": make_steps_csv(100 * n + day, day) for day in (1, 2) for n in (1, 2)
    }
    assert load_inferred_study(waves).participants == ("1", "2")


def test_ids_of_another_table_locate_the_id_in_a_path(load_inferred_study):
    files = {
        "x7/run4_P_01.csv": make_steps_csv(100),
        "x8/run5_P_02.csv": make_steps_csv(200),
        "mood.csv": MOOD,
    }
    assert get_sensor_values(load_inferred_study(files), "steps") == {
        ("P_01", 1): 100,
        ("P_02", 1): 200,
    }


def test_unrelated_directory_does_not_split_a_table_into_single_files(load_inferred_study):
    files = {
        f"{arm}/{arm[0]}{n}.csv": make_steps_csv(n)
        for arm in ("control", "drug")
        for n in (1, 2, 3)
    }
    study = load_inferred_study(files | {"surveys/mood.csv": MOOD})
    assert (len(study.spec.tables), len(get_sensor_values(study, "steps"))) == (3, 6)


@pytest.mark.parametrize("dated", [True, False])
def test_files_per_participant_and_day_form_one_table(load_inferred_study, dated):
    files = {
        f"{participant}/2024-03-0{day}.json": json.dumps(
            ({"date": f"2024-03-0{day}"} if dated else {})
            | {"steps": 100 * day, "apps": {f"{participant}{day}{n}": 50 + n for n in range(4)}}
        )
        for participant in ("ann", "bo")
        for day in (1, 2, 3)
    }
    study = load_inferred_study(files)
    assert len(study.spec.tables) == 1
    assert get_sensor_values(study, "steps") == {
        (participant, day): 100 * day for participant in ("ann", "bo") for day in (1, 2, 3)
    }


def test_ids_that_differ_in_case_or_zeros_are_joined(load_inferred_study):
    study = load_inferred_study(
        {"mood.csv": MOOD, "ring.csv": "id,date,steps\np_1,2024-03-01,900\n"}
    )
    assert len(study.participants) == 2
    assert study.days["participant"][0] in study.answers["participant"]


def test_id_variants_within_one_table_stay_distinct(load_inferred_study):
    study = load_inferred_study(
        {"ring.csv": "pid,date,steps\n01,2024-03-01,900\n1,2024-03-01,800\n"}
    )
    assert study.participants == ("01", "1")


def test_id_mapping_table_is_detected(load_inferred_study):
    files = {
        "mood.csv": MOOD,
        "ring.csv": "user_id,date,steps\nF9,2024-03-01,900\nF3,2024-03-01,300\n",
        "link.csv": "participant,ring_id\nP_01,F9\nP_02,F3\n",
    }
    assert get_sensor_values(load_inferred_study(files), "steps") == {
        ("P_01", 1): 900,
        ("P_02", 1): 300,
    }


def test_summary_counts_what_was_read_and_names_what_was_not(run_init):
    ring = "pid,date,steps,stress\nP_01,2024-02-28,900,41\nP_01,2024-03-01,950,27\n"
    assert run_init({"mood.csv": MOOD, "ring2.csv": "a,b\n1,2\n", "x.csv": ring}).summary.split(
        "\n"
    ) == [
        "People: 2 (P_01, P_02), 1 with both answers and sensors",
        "Days: 60 with answers, 2 with sensors, from 2024-02-28 to 2024-03-30",
        "Targets: mood",
        "Sensors: activity (steps)",
        "Column left out: stress. It could be a self-report or a sensor. Add it to `history`, "
        "[targets] or [concepts].",
        "Left out ring2.csv. It has no dates, or no sensor or self-report column.",
    ]
