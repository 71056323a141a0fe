from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mindcast import load_study
from mindcast.samples import SampleBuilder, running_sums
from tests.factories import build_answered_samples, make_cohort_study, make_single_participant_study

nan = np.nan
COLUMNS = {"steps": [10, 11, 12, 13], "sleep": [20, 21, 22, 23], "mood": [0, 1, 2, 1]}
PROMPT_TIMES = [datetime(2025, 1, day, hour) for day, hour in [(6, 9), (6, 20), (7, 9), (7, 20)]]


@pytest.mark.parametrize(
    ("horizon", "table", "sensors", "answer"),
    [
        (2, {}, [11, 21], 1),
        (1, {"overnight": ["sleep"]}, [12, 22], 2),
        (0, {}, [12, 22], 2),
        (0, {"overnight": ["sleep"]}, [12, 23], 2),
        (0, {"answered": "end-of-day"}, [13, 23], 2),
    ],
)
def test_origin_determines_latest_known_sensors_and_answer(horizon, table, sensors, answer):
    samples = build_answered_samples(make_single_participant_study(COLUMNS, table=table), horizon)
    assert samples.windows.days()[-1, -1].tolist() == sensors
    assert samples.past.last[-1] == answer


@pytest.mark.parametrize(
    ("per_day", "horizon", "values", "known"),
    [
        ("last", 0, [40, 90], [nan, 40]),
        ("mean", 0, [25, 80], [nan, 25]),
        ("each", 0, [10, 40, 70, 90], [nan, 10, 40, 70]),
        ("each", 1, [10, 40, 70, 90], [nan, nan, 40, 40]),
    ],
)
def test_per_day_rule_determines_labels_and_history(per_day, horizon, values, known):
    slider = {"range": [0, 100], "bins": 4, "per_day": per_day}
    samples = build_answered_samples(
        make_single_participant_study(
            {"when": PROMPT_TIMES, "mood": [10, 40, 70, 90]}, target=slider
        ),
        horizon,
    )
    assert samples.value.tolist() == values
    assert samples.level.tolist() == [value // 25 for value in values]
    assert_array_equal(samples.past.last, known)


def test_item_from_same_prompt_is_not_in_history():
    columns = {"when": PROMPT_TIMES, "mood": [0, 1, 2, 1], "worry": [5, 6, 7, 8]}
    study = make_single_participant_study(
        columns, target={"levels": [0, 1, 2], "per_day": "each"}, history=["worry"]
    )
    assert_array_equal(build_answered_samples(study, 0).others["worry"].last, [nan, 5, 6, 7])


@pytest.mark.parametrize(("hour", "night"), [(1, 20), (8, 21)])
def test_answer_before_waking_excludes_that_night(hour, night):
    nights = pl.DataFrame({"id": "a", "when": ["2025-01-06", "2025-01-07"], "sleep": [20, 21]})
    answers = pl.DataFrame({"id": "a", "when": [datetime(2025, 1, 7, hour)], "mood": [1]})
    key_columns = {"participant": "id", "time": "when"}
    study = load_study(
        {
            "tables": [
                {"data": nights, "overnight": ["sleep"], **key_columns},
                {"data": answers, **key_columns},
            ],
            "targets": {"mood": {"levels": [0, 1], "worse": "high"}},
            "concepts": {"sleep": ["sleep"]},
        }
    )
    assert build_answered_samples(study, 0).windows.summary["last"][0, 0] == night


@settings(max_examples=15)
@given(st.integers(0, 99), st.sampled_from([0, 1, 7]), st.sampled_from([0.5, 3, np.inf]))
def test_decayed_sums_match_direct_computation(seed, horizon, half_life):
    samples = build_answered_samples(
        make_cohort_study(people=3, days=25, features=1, seed=seed), horizon
    )
    age = samples.day[:, None] - max(horizon, 1) - samples.day
    known = (age >= 0) & (samples.person[:, None] == samples.person)
    expected = (known * 0.5 ** (np.abs(age) / half_life)) @ samples.value
    assert_allclose(
        samples.past.sum_terms(lambda answers: answers.value[:, None], half_life)[:, 0], expected
    )


def test_drop_labels_removes_all_labels():
    study = make_cohort_study(people=2, days=10)
    samples = build_answered_samples(study)
    assert (
        samples.other_target_levels[:, 0].tolist()
        == build_answered_samples(study, target="mood").level.tolist()
    )
    unlabeled = samples.drop_labels()
    assert np.isnan(unlabeled.value).all()
    assert unlabeled.other_target_levels.size == 0


@pytest.mark.parametrize("batch_size", [8, running_sums.ANSWER_BATCH_SIZE])
@pytest.mark.parametrize("decay_to_origin", [True, False])
def test_sums_at_sparse_origins_match_direct_computation(monkeypatch, batch_size, decay_to_origin):
    monkeypatch.setattr(running_sums, "ANSWER_BATCH_SIZE", batch_size)
    study = make_cohort_study(people=4, days=30, features=1)
    builder = SampleBuilder(study)
    target = study.targets["anxiety"]
    answers = builder.get_answers(target)
    # The origins are unsorted, omit participant 1, repeat, and include one before any answer.
    person = np.array([3, 0, 2, 0, 3, 0, 2])
    day = answers.day.min() + np.array([28, 25, -5, 18, 28, 60, 22])
    history = builder.build_samples(target, 1, person, day + 1).past
    half_lives = [0.2, 2, np.inf]

    sums = history.sum_terms_by_half_life(
        lambda rows: np.c_[rows.value, rows.change], half_lives, decay_to_origin
    )

    is_known = (person[:, None] == answers.person) & (answers.day <= day[:, None])
    end_day = day if decay_to_origin else (is_known * answers.day).max(axis=1)
    age = is_known * (end_day[:, None] - answers.day)
    for actual, half_life in zip(sums, half_lives, strict=True):
        expected = (is_known * 0.5 ** (age / half_life)) @ np.c_[answers.value, answers.change]
        assert_allclose(actual, expected, atol=1e-12)
