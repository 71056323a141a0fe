"""The report's section on one target: score tables, and charts with one panel per horizon."""

from collections.abc import Callable
from dataclasses import dataclass

import altair as alt
import polars as pl

from mindcast.evaluation.diagnostics import (
    build_confusion_table,
    compute_concept_importance,
    compute_participant_errors,
    compute_reliability_curve,
    compute_roc_curve,
)
from mindcast.evaluation.findings import TaskAnalysis
from mindcast.evaluation.predictions import ModelPredictions
from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.scoring import TaskResult
from mindcast.report.chart_style import BLACK, ChartSpec
from mindcast.report.charts import (
    UNIT_SCALE,
    build_chart_spec,
    build_reliability_chart,
    create_diagonal,
    facet_layers,
)
from mindcast.report.estimates import EstimateCell, collect_model_cells
from mindcast.report.evaluation.explanation import ConceptExplanation
from mindcast.report.evaluation.overview import create_model_color
from mindcast.report.formatting import format_task_horizon
from mindcast.report.page import join_with_commas
from mindcast.study import Target
from mindcast.utils.sampling import make_systematic_sample_mask

MAX_PLOTTED_PARTICIPANTS = 300
MAX_HORIZONTAL_LABEL_CHARACTERS = 25  # of all level labels together; longer ones are rotated
DARK_TILE_FRACTION = 0.55  # above it, a confusion tile needs white text


@dataclass(frozen=True, eq=False)
class TargetSection:
    """The tables and charts of one target."""

    results: EvaluationResults
    analyses: list[TaskAnalysis]  # one per horizon

    @property
    def task_results(self) -> list[TaskResult]:
        return [analysis.task_result for analysis in self.analyses]

    @property
    def target(self) -> Target:
        return self.task_results[0].task.target

    @property
    def featured_model(self) -> str:
        return self.task_results[0].featured_model

    @property
    def adverse_labels(self) -> str:
        """The answers that ROC curves and risks count as positive, as in "2 or 3"."""
        return join_with_commas(self.task_results[0].task.outcome.adverse_labels, "or")

    @property
    def samples_participants(self) -> bool:
        """Whether the participant chart shows only a sample."""
        return self.task_results[0].bootstrap.participant_count > MAX_PLOTTED_PARTICIPANTS

    @property
    def has_ordinal_learners(self) -> bool:
        fits = self.results.ordinal_learner_predictions
        return any(fit.task.target.name == self.target.name for fit in fits)

    @property
    def models_ignoring_sensors(self) -> list[str]:
        """The models that could have used sensors for the test set, but selected none."""
        names = []
        for result in self.task_results:
            suffix = f" ({format_task_horizon(result.task)})" if len(self.analyses) > 1 else ""
            for name, predictions in result.predictions.items():
                model = predictions.model
                selects_sensors = (
                    model.sensors and model.answers and model.about.explains == "parts"
                )
                if selects_sensors and not predictions.has_sensor_contributions:
                    names.append(name + suffix)
        return names

    def get_score_cells(self, result: TaskResult) -> dict[str, dict[str, EstimateCell]]:
        """Get the test scores of one horizon, by model and then by metric."""
        return collect_model_cells(self.results.scores.filter(**result.task.key))

    def explain_discrepancy(self, analysis: TaskAnalysis) -> str | None:
        """Explain why the test-set skill and the finding disagree, if they do."""
        finding = analysis.findings["forecastable"]
        model_name = finding.subject
        if model_name is None:
            return None
        skill = self.get_score_cells(analysis.task_result)[model_name]["skill"]
        has_test_skill = skill.low is not None and skill.low > 0
        if has_test_skill == (finding.verdict == "yes"):
            return None
        if finding.verdict == "yes":
            return (
                f"The test answers alone are too few to show the skill of {model_name}. The "
                f"finding that it has skill rests on {finding.answer_count:,}."
            )
        return (
            f"{model_name} beats person on the test answers. The finding asks more: that it "
            f"beats cohort too, by enough to matter, over all {finding.answer_count:,} answers "
            "that could be scored, early ones included."
        )

    def build_calibration_chart(self) -> ChartSpec:
        """Draw the reliability curves of the featured model and the baseline."""
        rows = self._collect_rows(
            lambda predictions, _: compute_reliability_curve(predictions),
            [self.featured_model, self.results.baseline_model],
        )
        return build_reliability_chart(rows, self._create_color(rows))

    def build_confusion_chart(self) -> ChartSpec:
        """Draw the confusion matrix of the featured model."""
        rows = self._collect_rows(
            lambda predictions, _: build_confusion_table(predictions), [self.featured_model]
        )
        labels = list(self.target.labels)
        label_angle = -30 if len("".join(labels)) > MAX_HORIZONTAL_LABEL_CHARACTERS else 0
        base = alt.Chart().encode(
            x=alt.X(
                "predicted:N", sort=labels, title="Predicted", axis=alt.Axis(labelAngle=label_angle)
            ),
            y=alt.Y("observed:N", sort=labels[::-1], title="Observed"),
        )
        color_scale = alt.Scale(domain=[0, 1], range=["#f5f8fb", "#005a8e"], interpolate="lab")
        tiles = base.mark_rect(stroke="white").encode(
            color=alt.Color("fraction:Q", scale=color_scale, legend=None)
        )
        counts = base.mark_text(fontSize=min(11, 90 // len(labels))).encode(
            text="count:Q",
            color=alt.when(alt.datum.fraction > DARK_TILE_FRACTION)
            .then(alt.value("white"))
            .otherwise(alt.value(BLACK)),
        )
        return build_chart_spec(facet_layers(tiles, counts, by="panel"), rows)

    def build_participant_chart(self) -> ChartSpec:
        """Plot each participant's error under the featured model against that of the baseline."""

        def sample_errors(predictions: ModelPredictions, result: TaskResult) -> pl.DataFrame:
            errors = compute_participant_errors(
                predictions, result.baseline_predictions, self.results.study.participants
            )
            return errors.filter(make_systematic_sample_mask(len(errors), MAX_PLOTTED_PARTICIPANTS))

        rows = self._collect_rows(sample_errors, [self.featured_model])
        axis_maximum = float(rows.select("rps", "reference").to_numpy().max()) * 1.05
        scale = alt.Scale(domain=[0, axis_maximum], nice=False)
        points = (
            alt.Chart()
            .mark_circle(opacity=0.65)
            .encode(
                x=alt.X("reference:Q", scale=scale, title=f"RPS of {self.results.baseline_model}"),
                y=alt.Y("rps:Q", scale=scale, title=f"RPS of {self.featured_model}"),
                size=alt.Size("answers:Q", legend=None, scale=alt.Scale(range=[10, 110])),
                tooltip=["participant:N", "answers:Q", "rps:Q", "reference:Q"],
            )
        )
        chart = facet_layers(create_diagonal(0, axis_maximum), points, by="panel")
        return build_chart_spec(chart, rows)

    def build_roc_chart(self) -> ChartSpec | None:
        """Draw the ROC curves, or return None if the test set has only one class."""
        sensor_models = [name for name, model in self.results.plan.models.items() if model.sensors]
        rows = self._collect_rows(
            lambda predictions, result: compute_roc_curve(predictions, result.bootstrap),
            [self.featured_model, self.results.baseline_model, *sensor_models],
        )
        if rows.is_empty():
            return None
        base = alt.Chart().encode(
            x=alt.X("false_positive_rate:Q", scale=UNIT_SCALE, title="False positive rate"),
            color=self._create_color(rows),
        )
        bands = base.mark_area(opacity=0.1).encode(y="low:Q", y2="high:Q")
        lines = base.mark_line(strokeWidth=1.5).encode(
            y=alt.Y("true_positive_rate:Q", scale=UNIT_SCALE, title="True positive rate")
        )
        return build_chart_spec(facet_layers(create_diagonal(), bands, lines, by="panel"), rows)

    def build_importance_chart(self) -> ChartSpec | None:
        """Draw each concept's mean contribution, or return None if no model has any."""
        model_names = [
            name
            for result in self.task_results
            for name, predictions in result.predictions.items()
            if predictions.model.answers and predictions.has_sensor_contributions
        ]
        if not model_names:
            return None
        rows = self._collect_rows(
            lambda predictions, _: compute_concept_importance(predictions), model_names
        )
        rows = rows.filter(pl.col("size").sum().over("panel", "model") > 0)
        gain_tooltip = alt.Tooltip("gain:Q", format="+.1%", title="RPS without it")
        bars = (
            alt.Chart()
            .mark_bar()
            .encode(
                y=alt.Y("concept:N", sort=None, title=None),
                yOffset=alt.YOffset("model:N", sort=None),
                x=alt.X("size:Q", title="Mean absolute contribution (log-odds)"),
                color=self._create_color(rows),
                tooltip=["model:N", "size:Q", gain_tooltip],
            )
        )
        return build_chart_spec(facet_layers(bars, by="panel", height=alt.Step(12)), rows)

    def build_explanation(self) -> ConceptExplanation | None:
        """Explain the first horizon's model that a teacher trained, or else the default model."""
        participants = self.results.study.participants
        teachers = self.results.plan.explanation_teachers
        for name, predictions in self.task_results[0].predictions.items():
            about = predictions.model.about
            teacher = about.teacher if about.taught else teachers.get(name)
            if teacher and predictions.teacher_scores:
                return ConceptExplanation(predictions, participants, teacher)
        return None

    def _create_color(self, rows: pl.DataFrame) -> alt.Color:
        return create_model_color(self.results, rows, legend_columns=2 * len(self.analyses))

    def _collect_rows(
        self,
        build_table: Callable[[ModelPredictions, TaskResult], pl.DataFrame],
        model_names: list[str],
    ) -> pl.DataFrame:
        """Concatenate a table over horizons and models, adding the columns `model` and `panel`."""
        tables = [
            build_table(result.predictions[name], result).with_columns(
                model=pl.lit(name), panel=pl.lit(format_task_horizon(result.task))
            )
            for result in self.task_results
            for name in dict.fromkeys(model_names)
            if name in result.predictions
        ]
        return pl.concat(tables, how="diagonal_relaxed")
