"""The report's sections on models that were fitted elsewhere, and their lines for the terminal."""

from dataclasses import dataclass

import altair as alt
import polars as pl

from mindcast.evaluation.diagnostics import compute_reliability_curve
from mindcast.evaluation.external_predictions import PrecomputedPredictions
from mindcast.evaluation.external_validation import FrozenModel, TrainingOverlap
from mindcast.evaluation.results import EvaluationResults
from mindcast.models.persistence import ModelManifest
from mindcast.report.chart_style import ChartSpec
from mindcast.report.charts import build_reliability_chart
from mindcast.report.estimates import EstimateCell, collect_metric_cells
from mindcast.report.evaluation.burden import build_burden_section
from mindcast.report.formatting import format_task_title


@dataclass(frozen=True)
class CalibrationRow:
    """The calibration of one model on one task."""

    target: str
    horizon: int
    model: str
    cells: dict[str, EstimateCell]  # by metric


@dataclass(frozen=True, eq=False)
class SavedModelSection:
    """The external validation of a saved model."""

    manifest: ModelManifest
    overlap: TrainingOverlap
    rows: list[CalibrationRow]
    chart: ChartSpec | None  # None if every fit of the saved model failed


def list_imported_models(results: EvaluationResults) -> list[str]:
    """List the names of the models whose predictions were imported from another tool."""
    models = results.plan.prefitted_models
    return [name for name, model in models.items() if isinstance(model, PrecomputedPredictions)]


def build_saved_model_section(results: EvaluationResults) -> SavedModelSection | None:
    """Build the section, or return None if the run has no saved model."""
    models = results.plan.prefitted_models.values()
    saved_model = next((model for model in models if isinstance(model, FrozenModel)), None)
    if saved_model is None:
        return None
    groups = results.calibration.group_by("target", "horizon", "model", maintain_order=True)
    rows = [
        CalibrationRow(target, horizon, model, collect_metric_cells(metric_rows))
        for (target, horizon, model), metric_rows in groups
    ]
    chart = _build_calibration_chart(results)
    return SavedModelSection(saved_model.artifact.manifest, saved_model.overlap, rows, chart)


def format_extra_result_lines(results: EvaluationResults) -> list[str]:
    """Format the cost of each sparser schedule, and the saved model's calibration, if any."""
    lines = []
    if burden := build_burden_section(results):
        for title, schedule_rows in burden.rows_by_title.items():
            lines.append(f"{title}: the change in skill of {burden.models.main}")
            lines += [
                f"  asking every {row.interval_days} days: {row.change.format('+.1%')}"
                for row in schedule_rows
                if row.change
            ]
    if saved_model := build_saved_model_section(results):
        lines += [
            f"{format_task_title(row.target, row.horizon)}, {row.model}: calibration intercept "
            f"{row.cells['intercept'].format('.2f')}, slope {row.cells['slope'].format('.2f')}"
            for row in saved_model.rows
        ]
    return lines


def _build_calibration_chart(results: EvaluationResults) -> ChartSpec | None:
    curves = [
        compute_reliability_curve(predictions).with_columns(
            model=pl.lit(name),
            panel=pl.lit(format_task_title(result.task.target.name, result.task.horizon)),
        )
        for result in results.task_results
        for name, predictions in result.predictions.items()
        if isinstance(predictions.model, FrozenModel)
    ]
    if not curves:
        return None
    return build_reliability_chart(pl.concat(curves), alt.Color("model:N", sort=None))
