from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mindcast
from mindcast.evaluation.backtest import (
    RISK_THRESHOLDS,
    compute_net_benefit,
    compute_random_contact_probability,
)
from tests.factories import run_evaluation
from tests.monitoring.studies import (
    get_study_date,
    make_edited_config,
    make_stress_answers,
    make_study_config,
)


def test_random_list_shares_each_days_capacity_among_its_candidates():
    days = np.array([0, 0, 0, 0, 0, 7, 14])
    is_candidate = np.array([1, 1, 1, 1, 0, 1, 0], bool)
    probabilities = compute_random_contact_probability(days, is_candidate, 2)
    assert probabilities.tolist() == [0.5, 0.5, 0.5, 0.5, 0, 1, 0]


def test_net_benefit_matches_hand_worked_values():
    curve = compute_net_benefit(
        np.array([0.9, 0.6, 0.3, 0.1]), np.array([True, False, True, False])
    )
    benefit = dict(zip(RISK_THRESHOLDS, curve, strict=True))
    assert (benefit[0.2], benefit[0.5], benefit[0.8]) == pytest.approx(((2 - 0.25) / 4, 0, 0.25))


def test_listed_dropout_lowers_precision_and_unlisted_high_answer_lowers_recall():
    # The Sundays are days 27 and 34. `quits` tops the first list and never answers again.
    rows = make_stress_answers(
        quits=[3] * 28, calm=[0] * 36, low=[2] * 36, back=[0] * 5 + [None] * 30 + [3]
    )
    result = mindcast.evaluate(
        make_study_config(rows, review={"capacity": 2}), models=["person"], split="calendar"
    )
    scores = result.backtest.filter(model="person")
    assert scores.select("weeks", "person_weeks", "high_answers").row(0) == (2, 8, 3)
    assert scores["value"].to_list() == pytest.approx([2 / 4, 2 / 3, 1 / 4])
    assert "decision-curve" in result.html


def test_one_list_is_scored_against_every_target():
    # Both are elevated, on different targets. The capacity admits only `stressed`.
    rows = make_stress_answers(stressed=[3] * 36, tired=[0] * 36)
    targets = {name: {"levels": [0, 1, 2, 3], "worse": "high"} for name in ("fatigue", "stress")}
    study = make_study_config(
        rows.with_columns(fatigue=3 - pl.col("stress")),
        targets=targets,
        review={"capacity": 1, "target": "stress"},
    )
    results = run_evaluation(mindcast.load_study(study), models=["person"], split="calendar")
    recall = results.backtest.filter(model="person", metric="recall")
    assert recall.select("target", "value").rows() == [("stress", 1), ("fatigue", 0)]


@pytest.mark.parametrize(
    ("model_name", "targets", "horizons"),
    [("personal", None, [1]), ("last", ["overwhelmed"], [1, 3])],
    ids=["all-targets", "unfitted-targets-and-tied-risks"],
)
def test_backtest_makes_the_same_list_as_a_replayed_forecast(model_name, targets, horizons):
    def truncate(rows):
        return rows.filter(pl.col("date") <= get_study_date(50))

    study = make_edited_config(truncate, truncate, review={"capacity": 3, "target": "overwhelmed"})
    options = {"targets": targets, "horizons": horizons}
    refit_date = study["tables"][1]["data"]["date"].min() + timedelta(27)
    model = mindcast.fit(study, model=model_name, as_of=refit_date, **options)
    results = run_evaluation(
        mindcast.load_study(study), models=[model_name], split="calendar", **options
    )
    columns = "participant", "status", "reason", "risk", "rank", "is_listed"
    for sunday in (get_study_date(34), get_study_date(41)):
        checklist = mindcast.forecast(model, study, as_of=sunday, replay=True).checklist
        expected = checklist.with_columns(is_listed=pl.col("section") == "check on")
        assert set(expected["status"]) >= {"elevated", "usual"}
        assert_frame_equal(
            results.list_replay.lists[model_name].filter(date=sunday).select(columns),
            expected.select(columns).sort("participant"),
        )


def test_change_target_can_rank_the_replayed_list():
    rows = make_stress_answers(rises=[0, 3] * 18, calm=[0] * 36)
    targets = {"stress": {"range": [0, 3], "worse": "high", "worsens_by": 2}}
    study = mindcast.load_study(make_study_config(rows, targets=targets, review={"capacity": 1}))
    backtest = run_evaluation(study, models=["person"], split="calendar").backtest
    assert backtest.filter(metric="recall", model="person")["value"].to_list() == [1]


def test_no_list_is_replayed_without_the_review_target():
    study = make_edited_config(review={"target": "anxiety"})
    result = mindcast.evaluate(study, models=["person"], targets=["mood"], split="calendar")
    assert result.backtest.is_empty()
    assert "The list was not replayed" in result.html


def test_only_the_calendar_split_has_a_backtest():
    result = mindcast.evaluate(make_edited_config(), models=["person"], targets=["mood"])
    assert result.backtest.is_empty()
    assert "The weekly list" not in result.html
