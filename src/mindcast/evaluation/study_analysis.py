"""The findings, associations and participant effects of a whole run, as tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mindcast.evaluation.findings import TaskAnalysis
from mindcast.evaluation.parallel import map_in_threads
from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.scoring import TableSchema, build_table
from mindcast.statistics.heterogeneity import HETEROGENEITY_ALPHA
from mindcast.statistics.sign_flip import SIGN_FLIP_ALPHA

TASK_SCHEMA: TableSchema = {"target": pl.String, "horizon": pl.Int64}
FINDING_SCHEMA = (
    TASK_SCHEMA
    | dict.fromkeys(("question", "verdict"), pl.String)
    | dict.fromkeys(("estimate", "low", "high"), pl.Float64)
    | {"about": pl.String}
    | dict.fromkeys(("answers", "people", "more_people", "more_weeks"), pl.Int64)
    | {"note": pl.String}
)
ASSOCIATION_SCHEMA = (
    TASK_SCHEMA
    | dict.fromkeys(("sensor", "concept", "shape", "reading"), pl.String)
    | dict.fromkeys(("effect", "low", "high", "p", "p_differ"), pl.Float64)
    | dict.fromkeys(("people", "days"), pl.Int64)
    | dict.fromkeys(("between", "between_low", "between_high"), pl.Float64)
)
PARTICIPANT_EFFECT_SCHEMA = (
    TASK_SCHEMA
    | dict.fromkeys(("sensor", "shape", "participant"), pl.String)
    | dict.fromkeys(("effect", "low", "high"), pl.Float64)
    | {"days": pl.Int64}
)


@dataclass(frozen=True, eq=False)
class StudyAnalysis:
    """The analyses of all tasks of a run. Each table is computed on first use."""

    results: EvaluationResults

    @cached_property
    def task_analyses(self) -> list[TaskAnalysis]:
        smallest_gain = self.results.plan.smallest_gain
        return [TaskAnalysis(result, smallest_gain) for result in self.results.task_results]

    @property
    def analyses_by_target(self) -> dict[str, list[TaskAnalysis]]:
        """The analyses of each target name, one per horizon."""
        groups: dict[str, list[TaskAnalysis]] = {}
        for analysis in self.task_analyses:
            groups.setdefault(analysis.task.target.name, []).append(analysis)
        return groups

    @cached_property
    def findings(self) -> pl.DataFrame:
        row_batches = map_in_threads(_build_finding_rows, self.task_analyses)
        return build_table([*rows for rows in row_batches], FINDING_SCHEMA)

    @cached_property
    def associations(self) -> pl.DataFrame:
        tables = map_in_threads(build_association_table, self.task_analyses)
        return pl.concat([pl.DataFrame(schema=ASSOCIATION_SCHEMA), *tables])

    def generate_participant_effect_batches(self) -> Iterator[pl.DataFrame]:
        """Yield one table per task, because together they can be large."""
        for analysis in self.task_analyses:
            yield build_participant_effect_table(analysis, self.results.study.participants)


def build_association_table(analysis: TaskAnalysis) -> pl.DataFrame:
    """Tabulate each sensor's selected term, with its effects and p values."""
    associations = analysis.associations
    if not associations:
        return pl.DataFrame(schema=ASSOCIATION_SCHEMA)
    windows = analysis.samples.windows
    terms = associations.selected_terms
    definitions = associations.selected_definitions
    unlagged_label = "window" if analysis.samples.cadence.is_weekly else "latest day"
    is_usable = associations.effect_moments.is_usable
    p_values = associations.sign_flip_test.p_values
    # Lagged terms have no heterogeneity test.
    heterogeneity_p_values = np.pad(
        associations.heterogeneity_test.p_values, (0, len(p_values)), constant_values=np.nan
    )
    effect, low, high = associations.within_effects
    between, between_low, between_high = associations.between_effects
    columns = {
        "sensor": windows.sensors,
        "concept": [
            name for name, indices in windows.concepts.items() for _ in windows.sensors[indices]
        ],
        "shape": [definition.shape for definition in definitions],
        "reading": [
            "two days before" if definition.is_lagged else unlagged_label
            for definition in definitions
        ],
        "effect": effect,
        "low": low,
        "high": high,
        "p": p_values[terms],
        "p_differ": heterogeneity_p_values[terms],
        "people": is_usable.sum(axis=0),
        "days": associations.answered_day_counts @ is_usable,
        "between": between,
        "between_low": between_low,
        "between_high": between_high,
    }
    return pl.DataFrame(analysis.task.key | columns, ASSOCIATION_SCHEMA).fill_nan(None)


def rank_associations(analysis: TaskAnalysis) -> pl.DataFrame:
    """Sort the rows of the association table that have an effect, from the strongest down.

    The added columns are `sensor_index`, `is_lagged`, `is_significant` and `is_heterogeneous`.
    """
    associations = analysis.associations
    assert associations
    ranking_scores = associations.sign_flip_test.ranking_scores[associations.selected_terms]
    table = build_association_table(analysis).with_columns(
        ranking_score=pl.Series(ranking_scores).fill_nan(None),
        is_lagged=pl.Series([term.is_lagged for term in associations.selected_definitions]),
        is_significant=(pl.col("p") <= SIGN_FLIP_ALPHA).fill_null(False),
        is_heterogeneous=(pl.col("p_differ") <= HETEROGENEITY_ALPHA).fill_null(False),
    )
    return (
        table.with_row_index("sensor_index")
        .drop_nulls(["effect", "ranking_score"])
        .sort("ranking_score", descending=True)
    )


def build_participant_effect_table(
    analysis: TaskAnalysis, participant_ids: tuple[str, ...]
) -> pl.DataFrame:
    """Tabulate each sensor's effect in each participant; null where their values never varied."""
    associations = analysis.associations
    if not associations:
        return pl.DataFrame(schema=PARTICIPANT_EFFECT_SCHEMA)
    grid_shape = associations.sensor_count, len(associations.participant_indices)
    sensors, participants = np.indices(grid_shape).reshape(2, -1)
    effect, low, high = associations.participant_effects[:, participants, sensors]
    shapes = pl.Series([definition.shape for definition in associations.selected_definitions])
    columns = {
        "sensor": pl.Series(analysis.sensors).gather(sensors),
        "shape": shapes.gather(sensors),
        "participant": pl.Series(participant_ids).gather(
            associations.participant_indices[participants]
        ),
        "effect": effect,
        "low": low,
        "high": high,
        "days": associations.answered_day_counts[participants],
    }
    return pl.DataFrame(analysis.task.key | columns, PARTICIPANT_EFFECT_SCHEMA).fill_nan(None)


def _build_finding_rows(analysis: TaskAnalysis) -> list[tuple]:
    return [
        (
            *analysis.task.key.values(),
            question,
            finding.verdict,
            finding.estimate,
            finding.low,
            finding.high,
            finding.subject,
            finding.answer_count,
            finding.participant_count,
            *analysis.estimate_required_data(finding),
            finding.note,
        )
        for question, finding in analysis.findings.items()
    ]
