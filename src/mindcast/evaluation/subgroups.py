"""Scores within the groups of the participants table, such as sex or site."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from mindcast.evaluation.metrics import METRICS, compute_metrics
from mindcast.evaluation.parallel import map_in_threads
from mindcast.evaluation.scoring import (
    COUNT_SCHEMA,
    ESTIMATE_SCHEMA,
    KEY_SCHEMA,
    TaskResult,
    build_table,
    create_bootstrap,
)
from mindcast.statistics.skill import compute_skill_score
from mindcast.study import Study

SUBGROUP_METRICS = ("rps", "skill", "mamae", "auc", "calibration_error", "range_coverage")
SUBGROUP_SCHEMA = (
    KEY_SCHEMA | {"by": pl.String, "group": pl.String} | ESTIMATE_SCHEMA | COUNT_SCHEMA
)
MAX_NUMERIC_CODES = 6  # a column with more distinct numbers is continuous, such as age
MAX_GROUPS = 12
MISSING_GROUP = "(not given)"
OTHER_GROUP = "(all others)"


def assign_subgroups(study: Study) -> pl.DataFrame:
    """Assign each participant a group in each column, in the order of `study.participants`."""
    participants = pl.DataFrame({"participant": study.participants}).join(
        study.enrollment, on="participant", how="left", maintain_order="left"
    )
    return pl.DataFrame([_assign_groups(participants[column]) for column in study.groups])


def build_subgroup_table(results: list[TaskResult], study: Study) -> pl.DataFrame:
    """Score the baseline and each learned model by group; empty if the study has no groups."""
    jobs = product(assign_subgroups(study), results)
    row_batches = map_in_threads(lambda job: _score_groups(*job), jobs)
    return build_table([*rows for rows in row_batches], SUBGROUP_SCHEMA)


def _assign_groups(column: pl.Series) -> pl.Series:
    """Bin a continuous column into tertiles, and merge all but the `MAX_GROUPS` largest groups."""
    numbers = column.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.n_unique() > MAX_NUMERIC_CODES and numbers.count() > column.count() / 2:
        # A cell that is no number, such as "90+", stays a group of its own.
        column = _label_tertiles(numbers).fill_null(column).alias(column.name)
    counts = column.drop_nulls().alias("group").value_counts()
    rare_groups = counts.sort("count", "group", descending=[True, False])["group"][MAX_GROUPS:]
    return column.replace(rare_groups, OTHER_GROUP).fill_null(MISSING_GROUP)


def _label_tertiles(numbers: pl.Series) -> pl.Series:
    """Label each number with the range of its tertile, such as "18 to 25"."""
    edges = np.quantile(numbers.drop_nulls(), [1 / 3, 2 / 3], method="lower")
    frame = pl.DataFrame({"value": numbers, "tertile": np.searchsorted(edges, numbers.to_numpy())})
    value = pl.col("value")
    bounds = [
        bound.over("tertile").cast(pl.String).str.strip_suffix(".0")
        for bound in (value.min(), value.max())
    ]
    label = pl.when(value.is_not_null()).then(pl.format("{} to {}", *bounds))
    return frame.select(label).to_series()


def _score_groups(participant_groups: pl.Series, result: TaskResult) -> list[tuple]:
    answer_groups = participant_groups.gather(result.task.test_samples.person)
    return [
        (*result.task.key.values(), model_name, participant_groups.name, group, *cells)
        for group in answer_groups.unique().sort()
        for model_name, *cells in _score_group(result, (answer_groups == group).to_numpy())
    ]


def _score_group(result: TaskResult, mask: np.ndarray) -> Iterator[tuple]:
    """Yield (model, metric, value, low, high, answer count, participant count) rows."""
    samples = result.task.test_samples
    levels = samples.level[mask]
    bootstrap = create_bootstrap(samples[mask], result.seed)
    baseline_error = bootstrap.compute_mean(result.baseline_predictions.compute_errors()[mask])
    for name, predictions in result.predictions.items():
        if predictions.model.about.role == "reference" and name != result.baseline_model:
            continue
        draws = compute_metrics(
            bootstrap,
            levels,
            predictions.forecast.probabilities[mask],
            predictions.predicted[mask],
            predictions.ranges[mask],
            result.task.outcome.adverse_level_mask,
        )
        draws["skill"] = compute_skill_score(draws["rps"], baseline_error)
        for metric in SUBGROUP_METRICS:
            interval = bootstrap.compute_bounded_interval(draws[metric], *METRICS[metric].bounds)
            yield name, metric, *interval, len(levels), bootstrap.participant_count
