"""Export tasks as flat tables: each answer with its split part and features, and a dictionary."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from mindcast.evaluation.tasks import ForecastTask
from mindcast.model_selection import Fold
from mindcast.samples.feature_table import FeatureColumn, build_feature_columns
from mindcast.samples.time_keys import END_OF_DAY, build_key_columns
from mindcast.study import Study, Target
from mindcast.utils.sampling import generate_batch_slices

PART_NAMES = pl.Series(["training", "validation", "test"])
UNUSED_PART = -1
NON_SENSOR_WIDTH = 16  # the size of a row's other columns, in sensors, for sizing the batches
KEY_COLUMN_DESCRIPTIONS = {
    "participant": "The participant's id.",
    "date": "The day of the answer, or the first day of its span.",
    "time": "The clock time of the prompt, for a target that is asked several times a day.",
    "target": "What is forecast.",
    "horizon": "Days from the origin to `date`. No input holds anything from after the origin.",
    "fold": "Fit one model for each fold, on that fold's rows alone. An answer is a test in one.",
    "part": "Fit on `training`, tune on `validation`, refit on both, forecast `test`.",
}


def generate_sample_batches(
    study: Study, tasks: list[ForecastTask], use_answers: bool
) -> Iterator[pl.DataFrame]:
    """Yield the sample table in batches with identical columns, because it can take gigabytes."""
    has_integer_levels = all(level % 1 == 0 for task in tasks for level in task.target.levels)
    column_names = [*_select_key_columns(tasks), "observed", *_collect_features(tasks, use_answers)]
    for task in tasks:
        level_values = np.array(task.target.levels, int if has_integer_levels else float)
        parts_by_fold = [_encode_parts(fold) for fold in task.folds]
        row_width = len(task.samples.windows.sensors) + NON_SENSOR_WIDTH
        for rows in generate_batch_slices(len(task.samples), row_width):
            samples = task.samples[rows]
            features = {
                column.name: column.values for column in build_feature_columns(samples, use_answers)
            }
            keys = build_key_columns(
                samples.person, samples.day, samples.second, study.participants
            )
            batch = keys.hstack(pl.DataFrame(features, nan_to_null=True)).with_columns(
                target=pl.lit(task.target.name),
                horizon=pl.lit(task.horizon, pl.Int64),
                observed=level_values[samples.level],
            )
            # Features that only other tasks have are null.
            present_names = {*batch.columns, *KEY_COLUMN_DESCRIPTIONS}
            selection = [
                name if name in present_names else pl.lit(None, pl.Float32).alias(name)
                for name in column_names
            ]
            for fold_number, fold_parts in enumerate(parts_by_fold, start=1):
                parts = fold_parts[rows]
                fold_batch = batch.with_columns(
                    fold=pl.lit(fold_number, pl.Int64), part=PART_NAMES.gather(parts.clip(0))
                )
                yield fold_batch.filter(parts != UNUSED_PART).select(selection)


def build_column_dictionary(
    study: Study, tasks: list[ForecastTask], use_answers: bool
) -> pl.DataFrame:
    """Describe each column of the sample table."""
    entries: dict[str, tuple[str, str | None, str, str | None]] = {
        name: ("key", None, KEY_COLUMN_DESCRIPTIONS[name], None)
        for name in _select_key_columns(tasks)
    }
    scales = dict.fromkeys(_describe_scale(task.target) for task in tasks)
    entries["observed"] = "outcome", None, f"The level to forecast. {' '.join(scales)}", None
    concept_by_sensor = {
        sensor: concept for concept, sensors in study.concepts.items() for sensor in sensors
    }
    for name, feature in _collect_features(tasks, use_answers).items():
        source_spec = study.spec.get_column_spec(feature.source)
        unit = f" ({source_spec.unit})" if source_spec.unit else ""
        meaning = f"{source_spec.description}{unit}: {feature.description}"
        concept = concept_by_sensor.get(feature.source) if feature.kind == "sensors" else None
        entries[name] = feature.kind, feature.source, meaning, concept
    schema = dict.fromkeys(("column", "kind", "source", "meaning", "concept"), pl.String)
    return pl.DataFrame([(name, *entry) for name, entry in entries.items()], schema, orient="row")


def count_samples_by_part(tasks: list[ForecastTask]) -> pl.DataFrame:
    """Count each fold's samples by part.

    Answers are `left_out` if they have no outcome, or are too close to a test origin or after it.
    """
    rows = []
    for task in tasks:
        for fold_number, fold in enumerate(task.folds, start=1):
            counts = np.bincount(_encode_parts(fold) - UNUSED_PART, minlength=len(PART_NAMES) + 1)
            unused_count, *part_counts = counts.tolist()
            left_out_count = unused_count + task.unlabelled_count
            rows.append((*task.key.values(), fold_number, *part_counts, left_out_count))
    return pl.DataFrame(rows, ["target", "horizon", "fold", *PART_NAMES, "left_out"], orient="row")


def _collect_features(tasks: list[ForecastTask], use_answers: bool) -> dict[str, FeatureColumn]:
    """Collect the feature columns of all tasks by name, from one sample of each."""
    return {
        column.name: column
        for task in tasks
        for column in build_feature_columns(task.samples[:1], use_answers)
    }


def _encode_parts(fold: Fold) -> np.ndarray:
    """Encode each sample's part as an index into `PART_NAMES`, or as `UNUSED_PART`."""
    return np.select([fold.test, fold.validation, fold.training], [2, 1, 0], UNUSED_PART)


def _select_key_columns(tasks: list[ForecastTask]) -> list[str]:
    is_needed = {
        "time": any((task.samples.second != END_OF_DAY).any() for task in tasks),
        "fold": any(len(task.folds) > 1 for task in tasks),
    }
    return [name for name in KEY_COLUMN_DESCRIPTIONS if is_needed.get(name, True)]


def _describe_scale(target: Target) -> str:
    """List each level with its label and probability column, as in "0 (no, p0), 1 (yes, p1)"."""
    levels = []
    for index, (value, label) in enumerate(zip(target.levels, target.labels, strict=True)):
        label_prefix = "" if label == f"{value:g}" else f"{label}, "
        levels.append(f"{value:g} ({label_prefix}p{index})")
    definition = f" is {target.description}" if target.is_derived else ""
    return f"{target.name}{definition}: {', '.join(levels)}; {target.worse} is worse."
