"""Estimate the cost of asking less often: hide answers from the models, but still score them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from mindcast.evaluation.predictions import ModelPredictions
from mindcast.evaluation.runner import FitFailure, GridRunner
from mindcast.evaluation.scoring import KEY_SCHEMA, TaskResult, build_table
from mindcast.evaluation.tasks import ForecastTask
from mindcast.model_selection import Fold
from mindcast.models import ANSWERS_ONLY_MODEL, DEFAULT_MODEL, SKILL_BASELINE_MODEL, Model
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.samples import SampleBuilder
from mindcast.samples.answers import AnswerSeries
from mindcast.samples.time_keys import find_latest_indices
from mindcast.statistics.skill import compute_skill_score
from mindcast.study.cadence import DAYS_PER_WEEK

ORIGINAL_INTERVAL = 1  # stands for the study's own schedule
NULL_INTERVAL = None, None, None
BURDEN_SCHEMA = (
    KEY_SCHEMA
    | {"every": pl.Int64, "answers_a_week": pl.Float64}
    | dict.fromkeys(("skill", "low", "high"), pl.Float64)
    | dict.fromkeys(("change", "change_low", "change_high"), pl.Float64)
    | dict.fromkeys(("gain", "gain_low", "gain_high"), pl.Float64)
)


@dataclass(frozen=True, eq=False)
class ScheduleResult:
    """The predictions for one task, had the study asked every `interval_days` days."""

    original: TaskResult  # under the study's own schedule
    interval_days: int
    answers_per_week: float
    predictions: dict[str, ModelPredictions]


@dataclass(frozen=True)
class BurdenModels:
    """The roles of the models in the burden table."""

    compared: list[str]  # all but the baseline, in the plan's order
    with_sensors: str
    answers_only: str

    @property
    def has_sensor_model(self) -> bool:
        return self.with_sensors in self.compared

    @property
    def main(self) -> str:
        """The model whose change in skill is reported."""
        return self.with_sensors if self.has_sensor_model else self.answers_only


def evaluate_schedules(
    runner: GridRunner,
    builder: SampleBuilder,
    results: list[TaskResult],
    models: dict[str, Model],
    intervals_days: list[int],
) -> tuple[list[ScheduleResult], list[FitFailure]]:
    """Refit `models` for each interval. The study's own schedule comes first, if there is any."""
    schedule_results: list[ScheduleResult] = []
    failures: list[FitFailure] = []
    if not intervals_days:
        return schedule_results, failures
    for interval_days in [ORIGINAL_INTERVAL, *intervals_days]:
        thinned_builder = builder.with_answer_interval(interval_days)
        for result in results:
            target = result.task.target
            if not target.is_dated:
                continue
            if interval_days == ORIGINAL_INTERVAL:
                fits = [fit for name, fit in result.predictions.items() if name in models]
            else:
                task = mask_unscheduled_answers(result.task, thinned_builder)
                description = f"Asking {target.name} every {interval_days} days"
                fits, new_failures = runner.fit_models([task], models, description)
                failures += [
                    replace(failure, model=f"{failure.model} (every {interval_days} days)")
                    for failure in new_failures
                ]
            answer_count = len(thinned_builder.get_answers(target).day)
            active_days = _count_active_days(builder.get_answers(target))
            schedule_results.append(
                ScheduleResult(
                    original=result,
                    interval_days=interval_days,
                    answers_per_week=answer_count / active_days * DAYS_PER_WEEK,
                    predictions={fit.model_name: fit for fit in fits},
                )
            )
    return schedule_results, failures


def mask_unscheduled_answers(task: ForecastTask, thinned_builder: SampleBuilder) -> ForecastTask:
    """Keep the test answers, but take inputs and training answers from `thinned_builder` only."""
    original = task.samples
    scheduled = thinned_builder.build_labeled_samples(original.target, original.horizon)
    # The index of each original sample among the scheduled ones, or -1.
    indices = find_latest_indices(scheduled.keys, scheduled.keys, original.keys, original.keys)
    is_scheduled = indices >= 0
    unlabeled = thinned_builder.build_samples(
        original.target, original.horizon, original.person, original.day, original.second
    )
    samples = replace(
        unlabeled, windows=original.windows, value=np.append(scheduled.value, np.nan)[indices]
    )
    folds = [
        Fold(fold.training & is_scheduled, fold.validation & is_scheduled, fold.test)
        for fold in task.folds
    ]
    return ForecastTask(samples, folds, task.split)


def build_burden_table(schedule_results: list[ScheduleResult]) -> pl.DataFrame:
    """Tabulate each model's skill under each schedule.

    `skill` is against the baseline with all answers, `change` is against the same model with all
    answers, and `gain` is against the answers-only model under the same schedule.
    """
    rows = [*_generate_burden_rows(schedule) for schedule in schedule_results]
    return build_table(rows, BURDEN_SCHEMA)


def identify_burden_models(table: pl.DataFrame, models: dict[str, Model]) -> BurdenModels:
    """Identify the roles of the `models` that have rows in the burden `table`."""
    compared_names = set(table["model"]) - {SKILL_BASELINE_MODEL}
    return BurdenModels(
        compared=[name for name in models if name in compared_names],
        with_sensors=DEFAULT_MODEL,
        answers_only=ANSWERS_ONLY_MODEL,
    )


def _generate_burden_rows(schedule: ScheduleResult) -> Iterator[tuple]:
    original = schedule.original
    skills = {name: _compute_skill(original, fit) for name, fit in schedule.predictions.items()}
    for name, fit in schedule.predictions.items():
        change = None
        if schedule.interval_days != ORIGINAL_INTERVAL and name in original.predictions:
            change = skills[name] - original.metric_draws[name]["skill"]
        gain = None
        if fit.model.sensors and fit.model.answers and ANSWERS_ONLY_MODEL in skills:
            gain = skills[name] - skills[ANSWERS_ONLY_MODEL]
        intervals = [
            NULL_INTERVAL if draws is None else original.bootstrap.compute_interval(draws)
            for draws in (skills[name], change, gain)
        ]
        schedule_cells = schedule.interval_days, schedule.answers_per_week
        yield *fit.key.values(), *schedule_cells, *chain.from_iterable(intervals)


def _compute_skill(original: TaskResult, fit: ModelPredictions) -> np.ndarray:
    """Score against the original task's levels, because the masked task has hidden some."""
    errors = compute_ranked_probability_score(
        fit.forecast.probabilities, original.task.test_samples.level
    )
    baseline_error = original.metric_draws[SKILL_BASELINE_MODEL]["rps"]
    return compute_skill_score(original.bootstrap.compute_mean(errors), baseline_error)


def _count_active_days(answers: AnswerSeries) -> int:
    """Count the days from each participant's first answer to their last, over all participants."""
    days_between_answers = np.diff(answers.day, prepend=0) @ answers.has_previous
    return int(days_between_answers + (~answers.has_previous).sum())
