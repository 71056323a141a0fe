"""Score predictions that were made by another tool. Each test answer must have exactly one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Unpack

import numpy as np
import polars as pl

from mindcast.evaluation.plan import EvaluationPlan
from mindcast.evaluation.plan_builder import PlanOptions, build_plan_with_defaults
from mindcast.evaluation.predictions import PrefittedModel
from mindcast.evaluation.tasks import ForecastTask
from mindcast.io.diagnostics import raise_for_invalid_cells
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.predictions import PROBABILITY_COLUMN_PATTERN, read_predictions
from mindcast.models import MODELS, About, Forecast, TrainedModel
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.training import RANGE_COVERAGE
from mindcast.samples import Samples
from mindcast.samples.time_keys import NANOSECONDS_PER_SECOND, build_key_columns
from mindcast.study import Study, Target
from mindcast.utils.errors import InputError

ANSWER_COLUMNS = ["target", "horizon", "participant", "date", "second"]
# Two answers can have the same second, so rows are also matched by their order among duplicates.
DUPLICATE_INDEX = pl.int_range(pl.len()).over(ANSWER_COLUMNS).alias("duplicate_index")
JOIN_COLUMNS = [*ANSWER_COLUMNS, "duplicate_index"]
PROBABILITY_TOLERANCE = 1e-6
ROUNDING_ERROR_PER_LEVEL = 0.005  # of a probability that is written with two decimals
MAX_SUM_ERROR = 0.05
MAX_LISTED_ROWS = 5


@dataclass(frozen=True, eq=False)
class PrecomputedPredictions(PrefittedModel):
    """Imported predictions. Their inputs are unknown, so they are no evidence about sensors."""

    rows: pl.DataFrame = field(repr=False)
    participant_ids: tuple[str, ...] = field(repr=False)
    hashes: dict[str, str]  # of the source files, for the run record
    answers: ClassVar[bool] = True
    sensors: ClassVar[bool] = False

    @property
    def about(self) -> About:
        description = "forecasts made outside mindcast, whose time rules could not be checked"
        return About("Outside forecasts", description, portable=False)

    def validate_tasks(self, tasks: list[ForecastTask]) -> None:
        """Raise `InputError` unless each test answer has exactly one valid row."""
        self._validate_keys(tasks)
        for task in tasks:
            samples = task.test_samples
            rows = self._select_rows(samples)
            observed = pl.Series(np.array(samples.target.levels, float)[samples.level])
            raise_for_invalid_cells(
                rows,
                (rows["observed"] != observed).fill_null(False),
                "observed",
                "is not the study's answer. Export the samples again from this study.",
            )
            _parse_forecast(rows, samples.target)

    def get_trained_model(self, samples: Samples) -> TrainedModel:
        """Use the central range, because there are no validation predictions to calibrate it."""
        central_quantile = (1 + RANGE_COVERAGE) / 2
        return TrainedModel(self, {}, compute_cohort_frequencies(samples), central_quantile)

    def predict(self, weights: Any, samples: Samples) -> Forecast:
        return _parse_forecast(self._select_rows(samples), samples.target)

    def _validate_keys(self, tasks: list[ForecastTask]) -> None:
        expected = pl.concat(self._build_keys(task.test_samples) for task in tasks)
        missing = _anti_join(expected, self.rows)
        unexpected = _anti_join(self.rows, expected)
        is_duplicate = pl.col("duplicate_index") > 0
        mismatches = {
            "Missing (test answers without a row)": missing,
            "Extra (rows that are not of a test answer)": unexpected.filter(~is_duplicate),
            "Repeated": unexpected.filter(is_duplicate),
        }
        sections = [
            _format_mismatch(title, rows) for title, rows in mismatches.items() if len(rows)
        ]
        if sections:
            raise InputError(
                f"{self.rows[InternalColumn.FILE][0]}: the rows of model {self.rows['model'][0]!r} "
                f"are not one for each test answer.\n{'\n'.join(sections)}\nForecast the rows that "
                "`mindcast export` marks as `test`, with the same targets, horizons, split and "
                "seed."
            )

    def _build_keys(self, samples: Samples) -> pl.DataFrame:
        keys = build_key_columns(samples.person, samples.day, samples.second, self.participant_ids)
        return keys.with_columns(
            target=pl.lit(samples.target.name),
            horizon=pl.lit(samples.horizon, pl.Int64),
            second=pl.col("time").cast(pl.Int64) // NANOSECONDS_PER_SECOND,
        ).select(*ANSWER_COLUMNS, DUPLICATE_INDEX)

    def _select_rows(self, samples: Samples) -> pl.DataFrame:
        """Select the row of each sample, in the order of `samples`."""
        rows = self.rows.filter(target=samples.target.name, horizon=samples.horizon)
        return self._build_keys(samples).join(
            rows, JOIN_COLUMNS, "left", nulls_equal=True, maintain_order="left"
        )


def plan_prediction_scoring(
    study: Study, source: str | Path | Any, **options: Unpack[PlanOptions]
) -> EvaluationPlan:
    """Build the plan for a prediction file or frame; by default, on its targets and horizons."""
    rows, hashes = read_predictions(source)
    defaults = PlanOptions()
    if not options.get("recipe"):
        is_unknown = ~rows["target"].is_in(list(study.targets))
        problem = f"is not a target: {', '.join(study.targets)}."
        raise_for_invalid_cells(rows, is_unknown, "target", problem)
        predicted_targets = set(rows["target"].unique())
        defaults["targets"] = [name for name in study.targets if name in predicted_targets]
        defaults["horizons"] = rows["horizon"].unique().to_list()
    plan = build_plan_with_defaults(study, options, defaults)

    reserved_names = {*MODELS, *plan.models}
    models = {}
    for (name,), model_rows in rows.group_by("model", maintain_order=True):
        unique_name = f"{name} (outside)" if name in reserved_names else str(name)
        models[unique_name] = PrecomputedPredictions(
            model_rows.with_columns(DUPLICATE_INDEX), study.participants, hashes
        )
    return plan.with_models(models)


def _anti_join(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    return left.join(right, JOIN_COLUMNS, "anti", nulls_equal=True, maintain_order="left")


def _parse_forecast(rows: pl.DataFrame, target: Target) -> Forecast:
    """Validate and convert `rows`. A predicted level without probabilities has probability 1."""
    predicted_levels = _parse_predicted_levels(rows, target)
    probability_columns = [
        column
        for column in rows.columns
        if PROBABILITY_COLUMN_PATTERN.fullmatch(column) and rows[column].is_not_null().any()
    ]
    if predicted_levels is not None and not probability_columns:
        return Forecast(np.eye(len(target.levels))[predicted_levels], predicted_levels)
    return Forecast(_parse_probabilities(rows, probability_columns, target), predicted_levels)


def _parse_predicted_levels(rows: pl.DataFrame, target: Target) -> np.ndarray | None:
    if not rows["predicted"].is_not_null().any():
        return None
    levels = [float(level) for level in target.levels]
    problem = f"is not a level of {target.name}: {', '.join(f'{level:g}' for level in levels)}."
    is_level = rows["predicted"].is_in(levels).fill_null(False)
    raise_for_invalid_cells(rows, ~is_level, "predicted", problem)
    return np.searchsorted(levels, rows["predicted"])


def _parse_probabilities(rows: pl.DataFrame, columns: list[str], target: Target) -> np.ndarray:
    level_count = len(target.levels)
    required_columns = [f"p{level}" for level in range(level_count)]
    column_range = f"p0 to {required_columns[-1]}"
    missing_columns = [column for column in required_columns if column not in columns]
    if missing_columns:
        raise InputError(
            f"{rows[InternalColumn.FILE][0]} has no {missing_columns[0]} for {target.name}, whose "
            f"{level_count} levels need {column_range}, lowest first. Give 0 for a level that the "
            "model never saw."
        )
    problem = f"is not the probability of one of the {level_count} levels of {target.name}."
    for column in columns:
        # Columns beyond the target's levels must be 0 or empty.
        is_required = column in required_columns
        maximum = 1 + PROBABILITY_TOLERANCE if is_required else 0
        is_valid = rows[column].is_between(-PROBABILITY_TOLERANCE, maximum)
        raise_for_invalid_cells(rows, ~is_valid.fill_null(not is_required), column, problem)

    probabilities = rows.select(required_columns).to_numpy().clip(0)
    sums = pl.Series(column_range, probabilities.sum(axis=1).round(6))
    sum_tolerance = min(ROUNDING_ERROR_PER_LEVEL * level_count, MAX_SUM_ERROR) + 1e-9
    raise_for_invalid_cells(
        rows.with_columns(sums),
        (sums - 1).abs() > sum_tolerance,
        column_range,
        "is their sum, and it must be 1.",
    )
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _format_mismatch(title: str, rows: pl.DataFrame) -> str:
    lines = [f"{title}: {len(rows):,}"]
    for row in rows.head(MAX_LISTED_ROWS).iter_rows(named=True):
        location = f"row {row[InternalColumn.ROW]}: " if InternalColumn.ROW in row else ""
        answer = f"{row['participant']}, {row['date']}{_format_clock_time(row['second'])}"
        lines.append(f"  {location}{answer}, {row['target']}, horizon {row['horizon']}")
    if len(rows) > MAX_LISTED_ROWS:
        lines.append(f"  and {len(rows) - MAX_LISTED_ROWS:,} more")
    return "\n".join(lines)


def _format_clock_time(second_of_day: int | None) -> str:
    if second_of_day is None:
        return ""
    minute_of_day, second = divmod(second_of_day, 60)
    hour, minute = divmod(minute_of_day, 60)
    return f" {hour:02}:{minute:02}:{second:02}"
