from datetime import timedelta

import polars as pl
import pytest

from mindcast import InputError, load_study
from mindcast.assessment.risk import (
    build_labeled_weeks,
    build_risk_outcome,
    get_risk_labels,
    split_labeled_weeks,
)
from tests.assessment.factories import START_DATE, make_daily_table, make_study_config


def make_labeled_weeks(answers, worse, cutoff):
    table = make_daily_table(1, len(answers)).with_columns(tension=pl.Series(answers))
    targets = {"tension": {"levels": [0, 1, 2, 3], "worse": worse}}
    keys = make_study_config(
        table, targets=targets, assessment={"target": "tension", "cutoff": cutoff}
    )
    return build_labeled_weeks(load_study(keys))


@pytest.mark.parametrize(("worse", "risk"), [("high", [True, False]), ("low", [False, True])])
def test_risk_is_next_week_mean_on_adverse_side_of_cutoff(worse, risk):
    gap = [None] * 4
    answers = [0] * 7 + [1, 2, 3, *gap] + [1, 2, 2, *gap] + [3, 3, None, *gap]
    weeks = make_labeled_weeks(answers, worse, cutoff=2)
    assert get_risk_labels(weeks).tolist() == risk  # the third week's next has only two answers


@pytest.mark.parametrize("gap", [7, 14])
def test_weekly_questionnaire_uses_next_answer_as_outcome(gap):
    answers = [x for answer in (0, 0, 3, 1, 2) for x in (answer, *[None] * (gap - 1))] + [0]
    # In the first week, nothing yet shows that one answer is all that was asked for.
    assert get_risk_labels(make_labeled_weeks(answers, "high", cutoff=2)).tolist() == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("cutoff", [1.2, 1.5, 1.8])
@pytest.mark.parametrize("worse", ["high", "low"])
def test_cutoff_between_levels_is_not_rounded(cutoff, worse):
    answers = [0] * 7 + [1] * 7 + [1] * 4 + [2] * 3 + [1] * 2 + [2] * 5 + [2] * 7
    weeks = make_labeled_weeks(answers, worse, cutoff)
    above = [mean >= cutoff for mean in (1, 10 / 7, 12 / 7, 2)]
    assert weeks.level.tolist() == above  # what the forecast learns
    assert get_risk_labels(weeks).tolist() == [side == (worse == "high") for side in above]


def test_default_cutoff_is_scale_midpoint():
    assert str(build_risk_outcome(load_study(make_study_config(assessment=None)))) == "1.5 or more"


def test_rating_labels_its_own_week():
    table = make_daily_table(2, 21).with_columns(
        rated=pl.when(date=START_DATE + timedelta(6))
        .then(2)
        .when(date=START_DATE + timedelta(7))
        .then(1)
    )
    keys = make_study_config(table, assessment={"rating": "rated", "cutoff": 2})
    assert get_risk_labels(build_labeled_weeks(load_study(keys))).tolist() == [True, False] * 2


def test_training_outcomes_precede_participants_test_weeks():
    task = split_labeled_weeks(load_study(make_study_config()))
    weeks, training, test = task.samples, task.folds[0].training, task.test_mask
    for person in range(6):
        is_participant = weeks.person == person
        assert (
            weeks.day[is_participant & training].max() + 7 <= weeks.day[is_participant & test].min()
        )


def test_study_without_assessment_table_cannot_be_split():
    with pytest.raises(InputError, match=r"Add an \[assessment\]"):
        split_labeled_weeks(load_study(make_study_config(assessment=None)))
