"""Run an evaluation plan on a study, and give access to the result tables."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import polars as pl

from mindcast.concepts import ConceptTeacher
from mindcast.evaluation.backtest import build_backtest_table
from mindcast.evaluation.burden import ScheduleResult, build_burden_table, evaluate_schedules
from mindcast.evaluation.external_validation import build_calibration_table
from mindcast.evaluation.list_replay import ListReplay
from mindcast.evaluation.plan import EvaluationPlan
from mindcast.evaluation.predictions import ModelPredictions
from mindcast.evaluation.provenance import compute_prior_hash, get_package_versions
from mindcast.evaluation.replication.ordinal_statistics import (
    compare_with_random_guess,
    run_hypothesis_tests,
)
from mindcast.evaluation.replication.table_one import build_table_one
from mindcast.evaluation.runner import FitFailure, GridRunner
from mindcast.evaluation.scoring import (
    TaskResult,
    build_comparison_table,
    build_score_table,
    generate_prediction_tables,
)
from mindcast.evaluation.subgroups import build_subgroup_table
from mindcast.evaluation.tasks import ForecastTask
from mindcast.model_selection import PerParticipantTimeSplit, make_earlier_folds
from mindcast.models import (
    ANSWERS_ONLY_MODEL,
    JEAN_CITATION,
    NO_INPUT_MODEL,
    REFERENCE_MODELS,
    SKILL_BASELINE_MODEL,
    Model,
)
from mindcast.samples import SampleBuilder
from mindcast.study import Study

logger = logging.getLogger(__name__)

SUFFICIENT_TEST_COUNT = 50_000  # with this many test answers, findings need no earlier ones


class RunRecord(TypedDict):
    """The contents of ``run.json``: everything that is needed to repeat a run."""

    versions: dict[str, str]
    seed: int
    settings: dict[str, object]  # the fields of `EvaluationPlan`
    study: dict[str, object]  # the study file
    inputs: dict[str, str]  # the hash of each input
    prior: str
    teacher_cost: dict[str, float]
    failures: list[dict[str, str | int]]  # the fields of each `FitFailure`


@dataclass(frozen=True, eq=False)
class EvaluationResults:
    """The predictions of one run. Each table is computed on first use."""

    study: Study
    plan: EvaluationPlan
    task_results: list[TaskResult]
    failures: list[FitFailure]
    schedule_results: list[ScheduleResult] = field(default_factory=list)

    @property
    def tasks(self) -> list[ForecastTask]:
        return [result.task for result in self.task_results]

    @property
    def baseline_model(self) -> str:
        """The name of the model against which skill is measured."""
        return SKILL_BASELINE_MODEL

    @cached_property
    def scores(self) -> pl.DataFrame:
        return build_score_table(self.task_results)

    @cached_property
    def comparisons(self) -> pl.DataFrame:
        return build_comparison_table(self.task_results)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        return pl.concat(self.generate_prediction_batches())

    def generate_prediction_batches(self) -> Iterator[pl.DataFrame]:
        """Yield `predictions` in batches, without holding the whole table in memory."""
        return generate_prediction_tables(self.task_results, self.study.participants)

    @cached_property
    def subgroups(self) -> pl.DataFrame:
        return build_subgroup_table(self.task_results, self.study)

    @cached_property
    def list_replay(self) -> ListReplay | None:
        return ListReplay.from_results(self.study, self.task_results)

    @cached_property
    def backtest(self) -> pl.DataFrame:
        return build_backtest_table(self.list_replay)

    @property
    def ordinal_learner_predictions(self) -> list[ModelPredictions]:
        """The predictions of the learners of Jean et al."""
        return [
            predictions
            for result in self.task_results
            for predictions in result.predictions.values()
            if predictions.model.about.source == JEAN_CITATION
        ]

    @cached_property
    def baselines(self) -> pl.DataFrame:
        """The comparison of those learners with random guessing."""
        return compare_with_random_guess(self.ordinal_learner_predictions, self.plan.seed)

    @cached_property
    def hypothesis_tests(self) -> pl.DataFrame:
        return run_hypothesis_tests(self.baselines)

    @cached_property
    def table_one(self) -> pl.DataFrame | None:
        """Table 1 of Wang et al., if one of their recipes was run."""
        return build_table_one(self.scores, self.plan.models) if self.plan.table_one else None

    @cached_property
    def burden(self) -> pl.DataFrame:
        return build_burden_table(self.schedule_results)

    @cached_property
    def calibration(self) -> pl.DataFrame:
        return build_calibration_table(self.task_results)

    @property
    def run_record(self) -> RunRecord:
        return RunRecord(
            versions=get_package_versions(),
            seed=self.plan.seed,
            settings=_serialize_plan(self.plan),
            study=self.study.spec.model_dump(mode="json"),
            inputs=self.study.hashes,
            prior=compute_prior_hash(),
            teacher_cost=self.plan.teacher_cost,
            failures=[asdict(failure) for failure in self.failures],
        )


def run_evaluation(
    study: Study,
    plan: EvaluationPlan,
    cache_directory: Path | None = None,
    cluster_address: str | None = None,
) -> EvaluationResults:
    """Fit and score the models of `plan`, together with the references that they need.

    Heavy fits are written to `cache_directory`, and run on the Dask scheduler at
    `cluster_address`, where these are given.
    """
    plan = plan.with_references()
    builder = SampleBuilder(study)
    tasks = plan.build_tasks(study, builder)
    logger.info("Evaluating %s on %d tasks", ", ".join(plan.models), len(tasks))
    for model in plan.prefitted_models.values():
        model.validate_tasks(tasks)
    plan = plan.with_prepared_teacher([task.samples for task in tasks])

    fingerprint = _compute_study_fingerprint(study) if cache_directory else None
    runner = GridRunner(plan.seed, fingerprint, cache_directory, cluster_address)
    extra_teachers = _assign_explanation_teachers(plan, tasks) if study.sensors else {}
    fits, failures = runner.fit_models(tasks, plan.models, extra_teachers=extra_teachers)
    earlier_fits = _predict_earlier_answers(runner, plan, tasks, failures)
    task_results = [
        TaskResult(task, _select_task_fits(fits, task), plan.seed, earlier_fits.get(task, {}))
        for task in tasks
    ]
    schedule_results, schedule_failures = evaluate_schedules(
        runner, builder, task_results, _select_burden_models(plan), list(plan.ask_every)
    )
    return EvaluationResults(
        study, plan, task_results, failures + schedule_failures, schedule_results
    )


def _assign_explanation_teachers(
    plan: EvaluationPlan, tasks: list[ForecastTask]
) -> dict[tuple[ForecastTask, str], ConceptTeacher]:
    """Assign the teachers to each target's first horizon, the only one that the report explains."""
    first_tasks = {task.target.name: task for task in reversed(tasks)}
    return {
        (task, name): teacher
        for task in first_tasks.values()
        for name, teacher in plan.explanation_teachers.items()
    }


def _select_task_fits(
    fits: list[ModelPredictions], task: ForecastTask
) -> dict[str, ModelPredictions]:
    return {fit.model_name: fit for fit in fits if fit.task is task}


def _select_burden_models(plan: EvaluationPlan) -> dict[str, Model]:
    models = {
        name: model for name, model in plan.light_models.items() if model.about.role != "reference"
    }
    for name in (SKILL_BASELINE_MODEL, ANSWERS_ONLY_MODEL):
        if name in plan.models:
            models[name] = plan.models[name]
    return models


def _predict_earlier_answers(
    runner: GridRunner, plan: EvaluationPlan, tasks: list[ForecastTask], failures: list[FitFailure]
) -> dict[ForecastTask, dict[str, ModelPredictions]]:
    """Forecast the answers before each participant's test set, so that findings can use them too.

    A model that cannot be fitted on so few answers is logged, and judged on the test set alone.
    """
    failed_names = {failure.model for failure in failures}
    models = {}
    for name, model in plan.light_models.items():
        is_needed_reference = name in (NO_INPUT_MODEL, SKILL_BASELINE_MODEL)
        learns_from_answers = model.answers and name not in REFERENCE_MODELS
        if name not in failed_names and (is_needed_reference or learns_from_answers):
            models[name] = model

    earlier_tasks = {}
    for task in tasks:
        if plan.relabel or not isinstance(task.split, PerParticipantTimeSplit):
            continue
        if len(task.test_samples) >= SUFFICIENT_TEST_COUNT:
            continue
        if folds := make_earlier_folds(task.samples, task.test_mask):
            earlier_tasks[task] = ForecastTask(task.samples, folds)
    fits, earlier_failures = runner.fit_models(
        list(earlier_tasks.values()), models, "Fitting on earlier answers"
    )
    for failure in earlier_failures:
        logger.info(
            "Model %s failed on the earlier answers of target %s at horizon %d",
            failure.model,
            failure.target,
            failure.horizon,
        )
    return {task: _select_task_fits(fits, earlier) for task, earlier in earlier_tasks.items()}


def _compute_study_fingerprint(study: Study) -> tuple:
    """Hash the values, not the files, to also cover a study that was built or edited in Python."""
    frames = (
        study.days,
        study.answers,
        study.enrollment,
        study.participant_attributes,
        study.wake_times,
    )
    frame_hashes = [(frame.columns, frame.hash_rows().sum()) for frame in frames]
    return frame_hashes, study.spec.model_dump_json(), study.concepts, sorted(study.overnight)


def _serialize_plan(plan: EvaluationPlan) -> dict[str, object]:
    return vars(plan) | {
        "models": {name: repr(model) for name, model in plan.models.items()},
        "teacher": plan.teacher.name if plan.teacher else None,
        "split": repr(plan.split),
        "relabel": plan.relabel.__name__ if plan.relabel else None,
    }
