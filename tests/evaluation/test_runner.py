import os
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_equal
from polars.testing import assert_frame_equal

from mindcast import InputError
from mindcast.concepts import DeviationTeacher
from mindcast.evaluation import runner
from mindcast.evaluation.plan_builder import build_plan
from mindcast.evaluation.results import run_evaluation
from mindcast.model_selection.splits import ParticipantKFold
from mindcast.models import MODELS, About
from mindcast.models.baselines import ParticipantFrequencyBaseline
from mindcast.report.evaluation import render_evaluation_page
from tests.factories import make_cohort_study, shorten_training
from tests.models.planted_effects import make_planted_study

STUDY = make_cohort_study(people=6, days=40, features=3)
FITTED_TARGETS = []
HEAVY_DESCRIPTION = About("Test", "a model for tests", cost="heavy")


@dataclass(frozen=True)
class RecordingModel(ParticipantFrequencyBaseline):
    about: ClassVar[About] = HEAVY_DESCRIPTION
    fails_on: str = ""
    setting: int = 0

    def fit(self, training, validation, seed):
        if training.target.name == self.fails_on:
            raise (KeyboardInterrupt if self.setting else RuntimeError)("out of luck")
        FITTED_TARGETS.append(training.target.name)
        return super().fit(training, validation, seed)


@pytest.fixture
def fitted_targets(monkeypatch):
    """The targets fitted so far, with heavy fits run in this process so that they are recorded."""
    monkeypatch.setattr(
        runner,
        "map_in_processes",
        lambda function, argument_tuples, _: (
            function(*arguments) for arguments in argument_tuples
        ),
    )
    FITTED_TARGETS.clear()
    return FITTED_TARGETS


def make_plan(model, **changes):
    return replace(build_plan(STUDY, horizons=[1]), models={"slow": model}, **changes)


def test_interrupted_run_resumes_from_the_cache(fitted_targets, tmp_path, monkeypatch):
    model = RecordingModel("overwhelmed", 1)
    with pytest.raises(KeyboardInterrupt):
        run_evaluation(STUDY, make_plan(model), tmp_path)
    assert fitted_targets == ["anxiety", "mood"]
    monkeypatch.setattr(
        RecordingModel,
        "fit",
        lambda model, training, *arguments: (
            fitted_targets.append(training.target.name)
            or ParticipantFrequencyBaseline.fit(model, training, *arguments)
        ),
    )
    resumed = run_evaluation(STUDY, make_plan(model), tmp_path)
    assert fitted_targets == ["anxiety", "mood", "overwhelmed"]
    assert_frame_equal(resumed.predictions, run_evaluation(STUDY, make_plan(model)).predictions)


@pytest.mark.parametrize(
    ("study", "changed_plan"),
    [
        (STUDY, make_plan(RecordingModel(setting=2))),
        (STUDY, make_plan(RecordingModel(), seed=1)),
        (STUDY, make_plan(RecordingModel(), split=ParticipantKFold())),
        (STUDY, make_plan(RecordingModel(), horizons=(2,))),
        (STUDY, make_plan(RecordingModel(), whole_day=True)),
        (
            replace(STUDY, days=STUDY.days.with_columns(pl.col("steps") + 1)),
            make_plan(RecordingModel()),
        ),
        (replace(STUDY, answers=STUDY.answers[1:]), make_plan(RecordingModel())),
        (
            replace(STUDY, spec=STUDY.spec.model_copy(update={"window": 3})),
            make_plan(RecordingModel()),
        ),
    ],
)
def test_changed_input_or_setting_misses_the_cache(fitted_targets, tmp_path, study, changed_plan):
    run_evaluation(STUDY, make_plan(RecordingModel()), tmp_path)
    fitted_targets.clear()
    run_evaluation(study, changed_plan, tmp_path)
    assert set(fitted_targets) == set(STUDY.targets)


class RecordingTeacher:
    """A user's teacher, which records the windows that it is given."""

    name = "spy"

    def __init__(self):
        self.training_keys = set()
        self.annotated_keys = set()

    def annotate(self, windows, training):
        self.training_keys |= set(training.keys)
        self.annotated_keys |= set(windows.keys)
        return DeviationTeacher().annotate(windows, training)


def test_user_teacher_trains_on_training_windows_only_and_is_not_cached(fitted_targets, tmp_path):
    plan = build_plan(STUDY, ["cit"], ["mood"], [1], teacher=(teacher := RecordingTeacher()))
    results = run_evaluation(
        STUDY, replace(plan, models={"cit": shorten_training(MODELS["cit"])}), tmp_path
    )
    test_keys = set(results.task_results[0].task.test_samples.windows.keys)
    assert teacher.training_keys
    assert test_keys <= teacher.annotated_keys
    assert not test_keys & teacher.training_keys
    assert not list(tmp_path.glob("*.cell"))


def test_cached_fit_restores_teacher_scores_and_weekly_lists(fitted_targets, tmp_path):
    plan = build_plan(STUDY, ["cit"], ["mood"], [1], split="calendar")
    plan = replace(plan, models={"cit": shorten_training(MODELS["cit"])})
    fresh = run_evaluation(STUDY, plan, tmp_path).task_results[0].predictions
    (cache_path,) = tmp_path.glob("*.cell")
    cache_inode = cache_path.stat().st_ino
    cached = run_evaluation(STUDY, plan, tmp_path).task_results[0].predictions
    assert cache_path.stat().st_ino == cache_inode
    assert_equal(vars(cached["cit"].teacher_scores), vars(fresh["cit"].teacher_scores))
    assert_equal(vars(cached["cit"].weekly_list), vars(fresh["cit"].weekly_list))
    assert cached["cit"].teacher_scores.sample_mask.dtype == bool
    assert cached["person"].teacher_scores is None


def test_folds_with_and_without_a_pair_term_are_combined():
    study = make_planted_study("pair of concepts", people=4, days=90)
    results = run_evaluation(study, build_plan(study, ["personal"], horizons=[1], split="calendar"))
    assert results.failures == []

    # The first fold has too few answers to select the pair.
    (result,) = results.task_results
    is_in_first_fold = result.task.folds[0].test[result.task.test_mask]
    interactions = result.predictions["personal"].forecast.interaction_contributions
    assert not interactions[is_in_first_fold].any()
    assert interactions[~is_in_first_fold].any()


def test_failed_fit_is_reported_and_other_fits_complete(fitted_targets):
    results = run_evaluation(STUDY, make_plan(RecordingModel("mood")))
    assert list(map(str, results.failures)) == [
        "slow on mood at horizon 1: RuntimeError: out of luck"
    ]
    assert set(results.predictions.filter(model="slow")["target"]) == {"anxiety", "overwhelmed"}
    assert "out of luck" in render_evaluation_page(results)


def test_threads_on_a_large_study_give_the_predictions_of_processes(fitted_targets, monkeypatch):
    plan = replace(make_plan(None), models={"cit": replace(MODELS["cit"], steps=6)})
    expected = run_evaluation(STUDY, plan).predictions
    monkeypatch.setattr(runner, "MAX_WORKER_BYTES", 0)
    monkeypatch.delattr(runner, "map_in_processes")
    assert_frame_equal(run_evaluation(STUDY, plan).predictions, expected, check_exact=True)


def test_large_study_has_concept_scores_for_a_sample_and_the_same_forecasts(
    fitted_targets, monkeypatch
):
    # Open the gates, so that the network affects the forecasts.
    monkeypatch.setattr("mindcast.models.neural.cit.MIN_GATE_Z_SCORE", -9)
    plan = replace(
        make_plan(None), models={"cit": replace(MODELS["cit"], steps=6)}, targets=("mood",)
    )
    full_forecast = run_evaluation(STUDY, plan).task_results[0].predictions["cit"].forecast
    monkeypatch.setattr(
        "mindcast.evaluation.predictions.make_participant_sample_mask",
        lambda participants, _: participants < 2,
    )
    results = run_evaluation(STUDY, plan)
    sampled_forecast = results.task_results[0].predictions["cit"].forecast
    is_sampled = results.task_results[0].task.test_samples.person < 2
    assert_allclose(sampled_forecast.probabilities, full_forecast.probabilities, atol=1e-12)
    assert_allclose(sampled_forecast.abnormality[is_sampled], full_forecast.abnormality[is_sampled])
    assert np.isnan(sampled_forecast.abnormality[~is_sampled]).all()
    assert "Concept fidelity" in render_evaluation_page(results)


def test_invalid_cluster_address_raises_input_error():
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        run_evaluation(STUDY, make_plan(RecordingModel()), cluster_address="nonsense://127.0.0.1")


@dataclass(frozen=True)
class WorkerKillingModel(ParticipantFrequencyBaseline):
    """Kills the first worker to fit it."""

    about: ClassVar[About] = HEAVY_DESCRIPTION
    marker_path: str = ""
    parent_pid: int = 0

    def fit(self, training, validation, seed):
        if os.getpid() != self.parent_pid and not Path(self.marker_path).exists():
            Path(self.marker_path).touch()
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(training, validation, seed)


@pytest.mark.slow
def test_cluster_gives_the_local_predictions_even_when_a_worker_is_killed(tmp_path):
    from distributed import LocalCluster

    marker_path = tmp_path / "killed"
    models = {name: shorten_training(MODELS[name]) for name in ("xgboost", "lstm", "cit")}
    plan = replace(
        build_plan(STUDY, horizons=[1]),
        models=models | {"fatal": WorkerKillingModel(str(marker_path), os.getpid())},
    )
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster:
        remote = run_evaluation(STUDY, plan, cluster_address=cluster.scheduler_address)
    assert marker_path.exists()
    assert remote.failures == []
    assert_frame_equal(
        remote.predictions, run_evaluation(STUDY, plan).predictions, check_exact=True
    )
