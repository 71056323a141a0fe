"""Score each task's predictions, and build the score, comparison and prediction tables."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from mindcast.evaluation.metrics import METRICS, compute_metrics
from mindcast.evaluation.parallel import map_in_threads
from mindcast.evaluation.predictions import ModelPredictions
from mindcast.evaluation.tasks import ForecastTask
from mindcast.models import (
    ANSWERS_ONLY_MODEL,
    SKILL_BASELINE_MODEL,
    Model,
    get_comparison_names,
    select_featured_model,
)
from mindcast.samples import Samples
from mindcast.samples.time_keys import END_OF_DAY, build_key_columns
from mindcast.statistics.bootstrap import ClusterBootstrap, classify_difference
from mindcast.statistics.skill import compute_skill_score

type TableSchema = dict[str, type[pl.DataType]]

COMPARED_METRICS = ("rps", "mamae")
KEY_SCHEMA: TableSchema = {"target": pl.String, "horizon": pl.Int64, "model": pl.String}
ESTIMATE_SCHEMA: TableSchema = {
    "metric": pl.String,
    "value": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
}
COUNT_SCHEMA: TableSchema = {"answers": pl.Int64, "people": pl.Int64}
COMPARISON_SCHEMA: TableSchema = KEY_SCHEMA | {
    "against": pl.String,
    "metric": pl.String,
    "difference": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "verdict": pl.String,
}


@dataclass(frozen=True, eq=False)
class TaskResult:
    """All models' predictions for one task. They share one bootstrap, so differences are paired."""

    task: ForecastTask
    predictions: dict[str, ModelPredictions]  # by model name
    seed: int
    # Likewise for the answers before the test set, which only the findings use.
    earlier_predictions: dict[str, ModelPredictions] = field(default_factory=dict)

    @property
    def models(self) -> dict[str, Model]:
        return {name: predictions.model for name, predictions in self.predictions.items()}

    @property
    def featured_model(self) -> str:
        """The name of the model on which the report focuses."""
        return select_featured_model(self.models)

    @property
    def baseline_model(self) -> str:
        """The name of the model against which skill is measured."""
        return SKILL_BASELINE_MODEL

    @property
    def baseline_predictions(self) -> ModelPredictions:
        return self.predictions[SKILL_BASELINE_MODEL]

    @cached_property
    def bootstrap(self) -> ClusterBootstrap:
        return create_bootstrap(self.task.test_samples, self.seed)

    @cached_property
    def metric_draws(self) -> dict[str, dict[str, np.ndarray]]:
        """The bootstrap draws of every metric, by model name and then by metric."""
        # Resolve the cached properties once, before the threads need them.
        bootstrap = self.bootstrap
        levels = self.task.test_samples.level
        adverse_level_mask = self.task.outcome.adverse_level_mask

        def compute_model_metrics(predictions: ModelPredictions) -> dict[str, np.ndarray]:
            return compute_metrics(
                bootstrap,
                levels,
                predictions.forecast.probabilities,
                predictions.predicted,
                predictions.ranges,
                adverse_level_mask,
            )

        model_metrics = map_in_threads(compute_model_metrics, self.predictions.values())
        draws = dict(zip(self.predictions, model_metrics, strict=True))
        baseline_error = draws[SKILL_BASELINE_MODEL]["rps"]
        for metrics in draws.values():
            metrics["skill"] = compute_skill_score(metrics["rps"], baseline_error)
        return draws


def create_bootstrap(samples: Samples, seed: int) -> ClusterBootstrap:
    """Resample participants and calendar time, or participants only if the target is undated."""
    target = samples.target
    days = samples.day if target.is_dated else None
    return ClusterBootstrap.from_participants(
        samples.person, seed, days=days, span_days=target.span_days
    )


def build_table(rows: list[tuple], schema: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
    """Build a result table from `rows`, with null in place of NaN."""
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def build_score_table(results: list[TaskResult]) -> pl.DataFrame:
    """Tabulate every metric of every model, with its interval."""
    rows = []
    for result in results:
        counts = len(result.task.test_samples), result.bootstrap.participant_count
        for name, predictions in result.predictions.items():
            for metric, definition in METRICS.items():
                draws = result.metric_draws[name][metric]
                interval = result.bootstrap.compute_bounded_interval(draws, *definition.bounds)
                rows.append((*predictions.key.values(), metric, *interval, *counts))
    return build_table(rows, KEY_SCHEMA | ESTIMATE_SCHEMA | COUNT_SCHEMA)


def build_comparison_table(results: list[TaskResult]) -> pl.DataFrame:
    """Tabulate paired differences between models.

    The intervals of one hypothesis hold jointly over the targets and horizons that test it.
    """
    comparisons = [
        (result, name, reference)
        for result in results
        for name in result.predictions
        for reference in get_comparison_names(name, result.models)
    ]
    test_counts = Counter(_get_hypothesis(name, reference) for _, name, reference in comparisons)
    rows = []
    for result, name, reference in comparisons:
        test_count = test_counts[_get_hypothesis(name, reference)]
        for metric in COMPARED_METRICS:
            differences = result.metric_draws[name][metric] - result.metric_draws[reference][metric]
            interval = result.bootstrap.compute_interval(differences, test_count)
            verdict = classify_difference(interval.low, interval.high)
            rows.append((*result.task.key.values(), name, reference, metric, *interval, verdict))
    return build_table(rows, COMPARISON_SCHEMA)


def generate_prediction_tables(
    results: list[TaskResult], participant_ids: tuple[str, ...]
) -> Iterator[pl.DataFrame]:
    """Yield one table per task and model, with identical columns, to limit peak memory."""
    test_sets = [result.task.test_samples for result in results]
    has_integer_levels = all(
        level % 1 == 0 for samples in test_sets for level in samples.target.levels
    )
    has_clock_times = any((samples.second != END_OF_DAY).any() for samples in test_sets)
    max_level_count = max(samples.level_count for samples in test_sets)
    null_probabilities = {f"p{level}": pl.lit(None, pl.Float64) for level in range(max_level_count)}
    for result, samples in zip(results, test_sets, strict=True):
        level_values = np.array(samples.target.levels, int if has_integer_levels else float)
        keys = build_key_columns(samples.person, samples.day, samples.second, participant_ids)
        if not has_clock_times:
            keys = keys.drop("time")
        for predictions in result.predictions.values():
            key_columns = {
                name: pl.lit(value, KEY_SCHEMA[name]) for name, value in predictions.key.items()
            }
            probabilities = {
                f"p{level}": column
                for level, column in enumerate(predictions.forecast.probabilities.T)
            }
            yield keys.with_columns(
                **key_columns,
                observed=level_values[samples.level],
                predicted=level_values[predictions.predicted],
                **null_probabilities | probabilities,
                range_low=level_values[predictions.ranges[:, 0]],
                range_high=level_values[predictions.ranges[:, 1]],
            )


def _get_hypothesis(model_name: str, reference_name: str) -> tuple[str, ...]:
    """Identify the family of tests to which a comparison belongs."""
    # Any model that beats the answers-only model shows that sensors help, so they form one family.
    if reference_name == ANSWERS_ONLY_MODEL:
        return (reference_name,)
    return model_name, reference_name
