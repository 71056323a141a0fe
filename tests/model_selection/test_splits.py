from datetime import datetime, timedelta

import numpy as np
import pytest

from mindcast.model_selection import (
    ExpandingWindowSplit,
    ParticipantKFold,
    PerParticipantTimeSplit,
    make_forward_validation_masks,
)
from tests.factories import build_answered_samples, make_cohort_study, make_single_participant_study


def list_indices(mask):
    return np.flatnonzero(mask).tolist()


def make_study(count, gap_days=1):
    return make_single_participant_study(
        {"mood": [n % 3 for n in range(count)]}, range(0, count * gap_days, gap_days)
    )


def test_time_split_cuts_at_three_and_four_fifths():
    (fold,) = PerParticipantTimeSplit().make_folds(build_answered_samples(make_study(23)))
    assert list_indices(fold.training) == list(range(18))
    assert list_indices(fold.validation) == list(range(13, 18))
    assert list_indices(fold.test) == list(range(18, 23))


def test_time_split_excludes_training_answers_after_first_test_origin():
    (fold,) = PerParticipantTimeSplit().make_folds(
        build_answered_samples(make_study(30), horizon=7)
    )
    assert (list_indices(fold.training)[-1], list_indices(fold.test)[0]) == (17, 24)


def test_test_answer_count_sets_test_and_validation_sizes():
    (fold,) = PerParticipantTimeSplit(21, test_answer_count=7).make_folds(
        build_answered_samples(make_study(25))
    )
    assert (list_indices(fold.validation), list_indices(fold.test)) == (
        list(range(11, 18)),
        list(range(18, 25)),
    )


@pytest.mark.parametrize(("gap_days", "scored"), [(1, False), (7, True)])
def test_weekly_cadence_lowers_default_min_answers(gap_days, scored):
    assert (
        bool(PerParticipantTimeSplit().make_folds(build_answered_samples(make_study(14, gap_days))))
        == scored
    )


def test_participants_with_few_answers_are_only_in_training():
    samples = build_answered_samples(make_cohort_study(people=12, days=20))
    is_unscored = np.bincount(samples.person)[samples.person] < 15
    (fold,) = PerParticipantTimeSplit().make_folds(samples)
    assert is_unscored.any()
    assert fold.training[is_unscored].all()
    assert not fold.test[is_unscored].any()
    assert (
        not PerParticipantTimeSplit(train_on_unscored=False)
        .make_folds(samples)[0]
        .training[is_unscored]
        .any()
    )


def test_time_split_never_divides_a_day():
    prompts = [datetime(2025, 1, 6, 8 + 4 * (n % 3)) + timedelta(n // 3) for n in range(21)]
    target = {"levels": [0, 1, 2], "per_day": "each"}
    samples = build_answered_samples(
        make_single_participant_study({"when": prompts, "mood": [0, 1, 2] * 7}, target=target), 0
    )
    (fold,) = PerParticipantTimeSplit().make_folds(samples)
    assert (list_indices(fold.training), list_indices(fold.test)) == (
        list(range(15)),
        list(range(15, 21)),
    )


@pytest.mark.parametrize("horizon", [0, 1, 7])
def test_expanding_window_trains_on_exactly_the_known_answers(horizon):
    samples = build_answered_samples(make_cohort_study(people=6, days=100), horizon)
    folds = ExpandingWindowSplit().make_folds(samples)
    for fold_number, fold in enumerate(folds, 1):
        refit_day = samples.day.min() + 28 * fold_number - 1
        origins = samples.day[fold.test] - max(horizon, 1)
        assert (fold.training == (samples.day <= refit_day)).all()
        assert refit_day <= origins.min() <= origins.max() < refit_day + 28
    assert len(folds) >= 3
    assert sum(fold.test for fold in folds).max() == 1


def test_participant_folds_test_each_sample_once_with_disjoint_participants():
    samples = build_answered_samples(make_cohort_study(people=11, days=20))
    folds = ParticipantKFold().make_folds(samples)
    assert (sum(fold.test for fold in folds) == 1).all()
    for fold in folds:
        assert not set(samples.person[fold.test]) & set(samples.person[fold.training])


def test_forward_validation_always_uses_later_answers():
    blocks = [
        tuple(map(list_indices, block))
        for block in make_forward_validation_masks(build_answered_samples(make_study(10)))
    ]
    assert blocks == [(list(range(n)), [n, n + 1]) for n in (4, 6, 8)]
