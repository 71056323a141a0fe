"""Changing anything after a forecast's origin must leave the forecast unchanged."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from mindcast import fit
from mindcast.evaluation.burden import mask_unscheduled_answers
from mindcast.evaluation.export import generate_sample_batches
from mindcast.evaluation.external_validation import FrozenModel, RecalibratedModel, TrainingOverlap
from mindcast.evaluation.predictions import predict_folds
from mindcast.evaluation.tasks import ForecastTask
from mindcast.model_selection.splits import ExpandingWindowSplit, PerParticipantTimeSplit
from mindcast.models import MODELS
from mindcast.models.estimator import Estimator
from mindcast.samples import SampleBuilder, Samples
from mindcast.study import ChangeTarget, TargetSpan
from tests.factories import make_cohort_study, shorten_training

STUDY = make_cohort_study(people=6, days=60, features=4, effect=2)
MODEL_VARIANTS = MODELS | {
    f"{name} with answers": replace(MODELS[name], answers=True) for name in ("xgboost", "lstm")
}
BASE_TARGET = next(iter(STUDY.targets.values()))
TARGETS = {
    "answer": BASE_TARGET,
    "mean": BASE_TARGET.with_span(TargetSpan(7)),
    "worst": BASE_TARGET.with_span(TargetSpan(7, "worst")),
    "worsening": ChangeTarget(
        **vars(BASE_TARGET) | {"levels": (0, 1), "labels": ("no", "yes"), "edges": (1,)},
        direction="rise",
    ),
}
parametrize_splits = pytest.mark.parametrize(
    "split", [PerParticipantTimeSplit(), ExpandingWindowSplit()], ids=["future", "calendar"]
)


def randomize_future_values(study, rng, horizon, day, participant):
    """Replace every value that is not yet known at the origin by a random one."""
    is_participant = pl.lit(True) if participant is None else pl.col("participant") == participant
    answer_day = date(1970, 1, 1) + timedelta(int(day))
    is_after_origin = is_participant & (pl.col("date") > answer_day - timedelta(max(horizon, 1)))
    is_after_waking = is_participant & (pl.col("date") > answer_day)

    def draw_noise():
        row_count = len(study.days)
        return pl.Series(
            np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(0, 1e4, row_count))
        )

    days = study.days.with_columns(
        pl.when(is_after_waking if horizon == 0 and sensor in study.overnight else is_after_origin)
        .then(draw_noise().fill_nan(None))
        .otherwise(sensor)
        .alias(sensor)
        for sensor in study.sensors
    )
    shuffled_values = pl.col("value").shuffle(int(rng.integers(1 << 30))).over("item")
    answers = study.answers.with_columns(
        value=pl.when(is_after_origin).then(shuffled_values).otherwise("value")
    )
    return replace(study, days=days, answers=answers)


def make_forecast_pipeline(model, answer_interval=1):
    """Return a function from a study and a task to named arrays for the test samples."""

    def pipeline(study, task):
        if answer_interval > 1:
            task = mask_unscheduled_answers(
                task, SampleBuilder(study).with_answer_interval(answer_interval)
            )
        return predict_folds(task, model, 0, model.about.teacher)

    return pipeline


def export_test_features(study, task):
    (table,) = generate_sample_batches(study, [task], use_answers=True)
    return {column.name: column.to_numpy() for column in table.filter(part="test")[:, 6:]}


def make_leakage_check(pipeline, split, horizon, outcome="answer"):
    """Return a function that asserts no leakage for the test sample that its `seed` selects."""

    def build_samples(study):
        return SampleBuilder(study).build_labeled_samples(TARGETS[outcome], horizon)

    samples = build_samples(STUDY)
    fold = split.make_folds(samples)[-1]
    test_indices = np.flatnonzero(fold.test)
    first_test_indices = test_indices[np.diff(samples.person[test_indices], prepend=-1) != 0]
    before = pipeline(STUDY, ForecastTask(samples, [fold]))

    def check_sample(seed):
        rng = np.random.default_rng(seed)
        # A participant's first test sample is closest to training, so half of the seeds choose one.
        sample_index = rng.choice(first_test_indices if seed % 2 else test_indices)
        participant = (
            STUDY.participants[samples.person[sample_index]]
            if isinstance(split, PerParticipantTimeSplit)
            else None
        )
        changed_study = randomize_future_values(
            STUDY, rng, horizon, samples.day[sample_index], participant
        )
        after = pipeline(changed_study, ForecastTask(build_samples(changed_study), [fold]))
        row = np.searchsorted(test_indices, sample_index)
        for name in before:
            assert_allclose(after[name][row], before[name][row], rtol=0, atol=1e-12, err_msg=name)

    return check_sample


def assert_no_leakage(pipeline, split, example_count, outcome="answer", horizons=(0, 1, 7)):
    checks = {
        horizon: make_leakage_check(pipeline, split, horizon, outcome) for horizon in horizons
    }

    @settings(max_examples=example_count)
    @given(st.integers(0, 10_000))
    def check_seed(seed):
        for horizon, check_sample in checks.items():
            check_sample(seed + horizon)

    check_seed()


@parametrize_splits
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if model.about.cost == "heavy" else name
        for name, model in MODEL_VARIANTS.items()
    ],
)
def test_model_ignores_data_after_origin(name, split):
    model = shorten_training(MODEL_VARIANTS[name])
    assert_no_leakage(make_forecast_pipeline(model), split, 2 if model.about.cost == "heavy" else 8)


PIPELINES = {
    "personal": make_forecast_pipeline(MODELS["personal"]),
    "estimator": make_forecast_pipeline(Estimator(Ridge())),
    "asking less often": make_forecast_pipeline(MODELS["personal"], answer_interval=3),
    "export": export_test_features,
}


@pytest.mark.slow
@parametrize_splits
@pytest.mark.parametrize("outcome", TARGETS)
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_pipeline_ignores_data_after_origin_for_every_target_type(pipeline, outcome, split):
    assert_no_leakage(PIPELINES[pipeline], split, 2, outcome, horizons=(0, 3))


@pytest.mark.parametrize("model_class", [FrozenModel, RecalibratedModel])
def test_saved_and_recalibrated_models_ignore_data_after_origin(model_class):
    artifact = fit(
        make_cohort_study(people=6, days=60, features=4, effect=2, seed=1), horizons=[1]
    )._artifact
    no_overlap = TrainingOverlap(
        np.zeros(len(STUDY.participants), bool), date(2000, 1, 1), is_certain=True
    )
    assert_no_leakage(
        make_forecast_pipeline(model_class(artifact, no_overlap)),
        ExpandingWindowSplit(),
        4,
        horizons=[1],
    )


def test_leakage_check_detects_training_on_unfinished_span(monkeypatch):
    monkeypatch.setattr(Samples, "last_day", property(lambda samples: samples.day))
    check_sample = make_leakage_check(PIPELINES["personal"], PerParticipantTimeSplit(), 1, "mean")
    with pytest.raises(AssertionError, match="probabilities"):
        for seed in (1, 3, 5):
            check_sample(seed)


@parametrize_splits
def test_leakage_check_detects_model_that_reads_next_day(split):
    class LeakingModel(type(MODELS["cohort"])):
        def predict(self, weights, samples):
            windows = replace(samples.windows, rows=samples.windows.rows + 1)
            forecast = super().predict(weights, samples)
            return replace(forecast, abnormality=np.nan_to_num(windows.days(1)[:, 0]))

    check_sample = make_leakage_check(make_forecast_pipeline(LeakingModel()), split, 1)
    with pytest.raises(AssertionError, match="abnormality"):
        for seed in range(5):
            check_sample(seed)
