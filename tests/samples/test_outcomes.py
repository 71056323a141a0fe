from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mindcast import InputError
from mindcast.model_selection import (
    ExpandingWindowSplit,
    PerParticipantTimeSplit,
    make_earlier_folds,
)
from mindcast.samples import SampleBuilder
from tests.factories import START_DAY_NUMBER, build_answered_samples, make_single_participant_study

SCALE = {"range": [0, 30], "bins": 3}


@settings(max_examples=15)
@given(
    st.dictionaries(st.integers(0, 30), st.integers(0, 30), min_size=2),
    st.sampled_from([("mean", "high"), ("worst", "high"), ("worst", "low")]),
    st.integers(0, 3),
)
def test_span_outcomes_match_direct_computation(answers, aggregation, horizon):
    (how, worse) = aggregation
    days = sorted(answers)
    aggregate = np.mean if how == "mean" else max if worse == "high" else min
    over = {"days": 5, "as": how, "min_answers": 2}
    study = make_single_participant_study(
        {"mood": [answers[d] for d in days]}, days, SCALE | {"over": over, "worse": worse}
    )

    def get_span_values(first_day):
        return [answers[day] for day in days if first_day <= day < first_day + 5]

    starts = [day for day in days if len(get_span_values(day)) >= 2 and day + 4 <= days[-1]]
    latest_known_days = [
        max((d for d in days if d <= s - max(horizon, 1)), default=None) for s in starts
    ]
    samples = build_answered_samples(study, horizon)
    assert (samples.day - START_DAY_NUMBER).tolist() == starts
    assert_allclose(samples.value, [aggregate(get_span_values(day)) for day in starts])
    assert_allclose(
        samples.past.last,
        [
            np.nan if day is None else aggregate(get_span_values(day - 4))
            for day in latest_known_days
        ],
    )
    assert_allclose(
        samples.raw_history.last, [answers.get(day, np.nan) for day in latest_known_days]
    )


@pytest.mark.parametrize(
    ("days", "starts"),
    [([0, 1, 2, 3, 4, 20], [0, 1, 2]), ([0, 7, 14, 21], [0, 7, 14])],
    ids=["daily", "weekly"],
)
def test_weekly_span_needs_three_answers_unless_cadence_is_weekly(days, starts):
    study = make_single_participant_study(
        {"mood": [1] * len(days)}, days, SCALE | {"over": {"days": 7}}
    )
    assert (build_answered_samples(study).day - START_DAY_NUMBER).tolist() == starts


def test_span_includes_every_prompt_and_history_excludes_its_first_day():
    prompts = [datetime(2025, 1, 6, 9 + 8 * (n % 2)) + timedelta(n // 2) for n in range(6)]
    target = SCALE | {"per_day": "each", "over": {"days": 2}}
    samples = build_answered_samples(
        make_single_participant_study(
            {"when": prompts, "mood": [0, 2, 4, 6, 8, 10]}, target=target
        ),
        0,
    )
    assert samples.value.tolist() == [3, 7]
    assert_allclose(samples.raw_history.last, [np.nan, 2])


def test_training_spans_end_by_first_test_origin():
    samples = build_answered_samples(
        make_single_participant_study(
            {"mood": list(range(30)) * 5}, target=SCALE | {"over": {"days": 7}}
        )
    )
    (time_fold,) = PerParticipantTimeSplit().make_folds(samples)
    folds = [
        time_fold,
        *ExpandingWindowSplit().make_folds(samples),
        *make_earlier_folds(samples, time_fold.test),
    ]
    assert len(folds) == 9
    for fold in folds:
        assert samples.day[fold.training].max() + 7 == samples.day[fold.test].min()
    assert set(np.diff(samples.day[samples.non_overlapping_mask])) == {7}


def test_earlier_folds_test_middle_fifths_once_and_exclude_test_set():
    samples = build_answered_samples(make_single_participant_study({"mood": [0, 1] * 50}))
    folds = make_earlier_folds(samples, PerParticipantTimeSplit().make_folds(samples)[0].test)
    assert np.sum([fold.test for fold in folds], axis=0).tolist() == [0] * 20 + [1] * 60 + [0] * 20
    assert [np.flatnonzero(f.validation)[[0, -1]].tolist() for f in folds] == [
        [15, 19],
        [30, 39],
        [45, 59],
    ]


@pytest.mark.parametrize(
    ("worse", "horizon", "levels"),
    [("high", 1, [1, 0, 0, 0]), ("low", 1, [0, 0, 1, 0]), ("high", 8, [1, 0, 0])],
)
def test_worsening_is_relative_to_latest_score_at_origin(worse, horizon, levels):
    scores = [3.2, 8.2, 12, 7, 9]
    target = {"worsens_by": 5, "worse": worse}
    samples = build_answered_samples(
        make_single_participant_study({"mood": scores}, [0, 7, 14, 21, 28], target), horizon
    )
    assert samples.level.tolist() == levels
    assert samples.raw_history.last.tolist() == scores[: len(levels)]
    assert samples.target.labels[1] == "worse by 5 or more"


def test_second_target_on_same_column_adds_no_input():
    answer_target = {"levels": [0, 1, 2], "worse": "high"}
    span_target = answer_target | {"column": "mood", "over": {"days": 7}}
    study = make_single_participant_study(
        {"mood": [0, 1, 2] * 5}, targets={"week": span_target, "mood": answer_target}
    )
    assert not build_answered_samples(study, target="mood").others


def test_answer_interval_keeps_first_answer_after_each_gap():
    study = make_single_participant_study({"mood": [0] * 7}, [0, 1, 2, 3, 8, 9, 11])
    answers_kept = SampleBuilder(study).with_answer_interval(3).get_answers(study.targets["mood"])
    assert (answers_kept.day - START_DAY_NUMBER).tolist() == [0, 3, 8, 11]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"over": {"days": 7, "as": "max"}}, "'mean' or 'worst'"),
        ({"over": {"day": 7}}, "Did you mean 'days'"),
        ({"over": {"days": 3, "min_answers": 4}}, "cannot exceed `days`"),
        ({"over": {"days": 7}, "worsens_by": 5}, "cannot go with"),
        ({"worsens_by": 0}, "greater than 0"),
        ({"baseline": "before"}, "add `first_days`"),
        ({"first_days": 7, "worsens_by": 5}, "name the `baseline`"),
    ],
)
def test_invalid_target_error_states_cause(keys, message):
    with pytest.raises(InputError, match=message):
        make_single_participant_study({"mood": [1]}, target=SCALE | keys)
