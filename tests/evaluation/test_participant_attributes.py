"""Covariates, one undated outcome a person, and leaving out sites."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from mindcast import InputError, evaluate, fit, load_study
from mindcast.evaluation.plan_builder import build_plan
from tests.factories import START_DATE, START_DAY_NUMBER, build_answered_samples, run_evaluation

UNDATED_TARGET = {"column": "final", "cutoff": 0, "worse": "high", "first_days": 10}
MOOD_TARGET = {"range": [-20, 20], "edges": [-0.5, 0.5], "worse": "high"}
LIGHT_MODELS = ["cohort", "last", "history", "sensors", "personal"]


def make_study(participant_count=60, day_count=20, targets=None, final_predictor="age", **keys):
    """Mood follows age, and so do steps. The final score follows a person's `final` trait."""
    rng = np.random.default_rng(0)
    age, sleep = rng.normal(size=(2, participant_count))
    ids = [f"p{n:03}" for n in range(participant_count)]

    def simulate_daily_values(level):
        return np.repeat(level, day_count) + rng.normal(0, 0.7, participant_count * day_count)

    rows = {
        "id": np.repeat(ids, day_count),
        "date": [
            START_DATE + timedelta(day + n % 3)
            for n in range(participant_count)
            for day in range(day_count)
        ],
        "mood": simulate_daily_values(age),
        "steps": simulate_daily_values(age),
        "sleep": simulate_daily_values(sleep),
    }
    attributes = {
        "id": ids,
        "age": age * 10 + 40,
        "site": [None, *("ABC"[n % 3] for n in range(1, participant_count))],
        "final": {"age": age, "sleep": sleep}[final_predictor]
        + rng.normal(0, 0.4, participant_count),
        "before": age,
    }
    return load_study(
        {
            "tables": [{"data": pl.DataFrame(rows), "participant": "id", "time": "date"}],
            "participants": {"data": pl.DataFrame(attributes), "participant": "id", **keys},
            "targets": targets or {"mood": MOOD_TARGET},
            "concepts": {"activity": ["steps"], "sleep": ["sleep"]},
        }
    )


def compute_model_errors(study, **options):
    scores = run_evaluation(study, models=LIGHT_MODELS, **options).scores.filter(metric="rps")
    return dict(scores.select("model", "value").rows())


@pytest.mark.slow
def test_covariates_remove_the_apparent_gain_of_confounded_sensors():
    errors_without, errors_with = (
        compute_model_errors(make_study(covariates=covariates), split="new-people")
        for covariates in ([], ["age", "site"])
    )
    assert errors_without["sensors"] < 0.7 * errors_without["cohort"]
    assert errors_with["cohort"] < errors_without["sensors"]
    assert errors_with["sensors"] > 0.97 * errors_with["cohort"]
    assert all(
        errors_with[name] < errors_without[name]
        for name in ("last", "person", "history", "personal")
    )


@pytest.mark.slow
def test_saved_model_requires_its_covariates_but_accepts_new_categories(tmp_path):
    fit(make_study(20, covariates=["age", "site"])).save(tmp_path)
    other = make_study(21, covariates=["age", "site"])
    other = replace(
        other,
        participant_attributes=other.participant_attributes.with_columns(
            pl.col("site").replace("A", "D")
        ),
    )
    result = evaluate(other, saved=tmp_path)
    assert not result.failures
    assert "The references were given age and site" in result.html
    with pytest.raises(InputError, match="covariate 'site'"):
        evaluate(make_study(21, covariates=["age"]), saved=tmp_path)


def test_undated_outcome_is_scored_once_against_the_baseline_score():
    targets = {"end": UNDATED_TARGET | {"baseline": "before"}, "mood": MOOD_TARGET}
    results = run_evaluation(
        make_study(targets=targets), models=LIGHT_MODELS, targets=["end"], horizons=[0, 7]
    )
    (result,) = results.task_results
    assert result.task.test_samples.person.tolist() == list(range(60))
    assert result.task.test_samples.day[:4].tolist() == [
        START_DAY_NUMBER + day for day in (10, 11, 12, 10)
    ]
    errors = dict(results.scores.filter(metric="rps").select("model", "value").rows())
    assert errors["person"] < 0.15  # where guessing gives 0.25
    assert errors["personal"] > 0.9 * errors["history"]
    assert errors["sensors"] > 0.9 * errors["cohort"]


@pytest.mark.slow
def test_sensors_forecast_an_undated_outcome_that_the_baseline_does_not():
    errors = compute_model_errors(
        make_study(
            100, targets={"end": UNDATED_TARGET | {"baseline": "before"}}, final_predictor="sleep"
        )
    )
    assert errors["personal"] < 0.7 * min(errors["person"], errors["history"])


def test_undated_forecast_uses_neither_later_days_nor_its_own_outcome():
    before = make_study(targets={"end": UNDATED_TARGET, "mood": MOOD_TARGET})
    is_later = pl.col("date") >= pl.col("date").min().over("participant") + timedelta(10)
    after = replace(
        before,
        days=before.days.with_columns(
            pl.when(is_later).then(-pl.col(column)).otherwise(column).alias(column)
            for column in before.sensors
        ),
        answers=before.answers.with_columns(value=pl.when(is_later).then(9).otherwise("value")),
        participant_attributes=before.participant_attributes.with_columns(
            final=pl.when(participant="p000").then(-pl.col("final")).otherwise("final")
        ),
    )
    first, second = (
        run_evaluation(variant, models=LIGHT_MODELS, targets=["end"]).predictions.filter(
            participant="p000"
        )
        for variant in (before, after)
    )
    assert first["observed"][0] != second["observed"][0]
    assert_allclose(first["p1"], second["p1"], rtol=0, atol=1e-12)


def test_undated_change_is_measured_from_the_baseline_score():
    target = {"column": "final", "worse": "low", "worsens_by": 0.2, "baseline": "before"}
    loaded = make_study(targets={"end": target | {"first_days": 5}})
    expected = (
        loaded.participant_attributes["before"] - loaded.participant_attributes["final"] >= 0.2
    ).to_list()
    assert build_answered_samples(loaded).level.tolist() == expected


def test_each_site_is_left_out_in_turn():
    loaded = make_study(13, groups=["site"])
    (task,) = build_plan(loaded, split="site").build_tasks(loaded)
    participants = task.samples.person
    assert [sorted(set(participants[fold.test])) for fold in task.folds] == [
        [3, 6, 9, 12],
        [1, 4, 7, 10],
        [2, 5, 8, 11],
    ]
    for fold in task.folds:
        assert (fold.training == ~fold.test).all()
        assert not set(participants[fold.validation]) & set(participants[~fold.validation])


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"groups": ["site"]}, {"split": "sit"}, "Did you mean 'site'"),
        ({"covariates": ["age"]}, {"split": "age"}, "from 2 to 50 different values"),
        (
            {"targets": {"end": UNDATED_TARGET}, "covariates": ["final"]},
            {},
            "is the outcome of target",
        ),
        ({"targets": {"end": UNDATED_TARGET}, "participant_count": 8}, {}, "too few outcomes"),
        ({"targets": {"end": UNDATED_TARGET}}, {"to_save": True}, "no week to forecast"),
    ],
)
def test_invalid_input_raises_an_error_with_its_cause(keys, options, message):
    with pytest.raises(InputError, match=message):
        run_evaluation(make_study(**keys), models=["cohort"], **options)
