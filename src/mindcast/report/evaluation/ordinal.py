"""The figures of Jean et al."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt
import polars as pl

from mindcast.evaluation.diagnostics import build_confusion_table
from mindcast.evaluation.metrics import METRICS
from mindcast.evaluation.predictions import ModelPredictions
from mindcast.evaluation.replication.ordinal_statistics import (
    CORRELATED_COLUMNS,
    compute_label_fractions,
    compute_mean_error_difference,
    pair_ordinal_with_binary,
    select_comparison_errors,
)
from mindcast.evaluation.results import EvaluationResults
from mindcast.report.chart_style import LIGHT_GREY, ChartSpec
from mindcast.report.charts import (
    CHART_DATA,
    UNIT_SCALE,
    build_chart_spec,
    create_diagonal,
    facet_layers,
)
from mindcast.report.evaluation.overview import create_model_color
from mindcast.report.page import format_horizon

LEVEL_COLOR_SCALE = alt.Scale(scheme="viridis")
AXIS_PADDING = 0.02


@dataclass(frozen=True, eq=False)
class OrdinalFigures:
    """The charts for a run that includes the paper's learners."""

    results: EvaluationResults

    @property
    def task_kinds(self) -> list[str]:
        """Those of "ordinal" and "binary" that the run has."""
        return self.results.baselines["task"].unique(maintain_order=True).to_list()

    @property
    def significant_fit_count(self) -> int:
        """The number of fits that beat random guessing."""
        return self.results.baselines.filter("beats_guess").height

    @cached_property
    def paired_errors(self) -> pl.DataFrame:
        return pair_ordinal_with_binary(self.results.baselines)

    @property
    def mean_error_difference(self) -> float:
        return compute_mean_error_difference(self.paired_errors)

    def build_label_chart(self) -> ChartSpec:
        """Draw each level's fraction of each part of the split, from each target's first fit."""
        first_fits: dict[str, ModelPredictions] = {}
        for fit in self.results.ordinal_learner_predictions:
            first_fits.setdefault(fit.task.target.name, fit)
        rows = pl.concat(map(compute_label_fractions, first_fits.values()))
        legend = alt.Legend(title="Level, from the lowest", titleOrient="left")
        fraction_axis = alt.Axis(format="%", tickCount=2)
        bars = (
            alt.Chart()
            .mark_bar()
            .encode(
                x=alt.X("fraction:Q", title=None, axis=fraction_axis, scale=UNIT_SCALE),
                y=alt.Y("part:N", sort=None, title=None),
                color=alt.Color("level:O", scale=LEVEL_COLOR_SCALE, legend=legend),
                order="level:O",
            )
        )
        chart = facet_layers(bars, by="target", columns=4, width=160, height=alt.Step(14))
        return build_chart_spec(chart, rows)

    def build_random_guess_chart(self, task_kind: str) -> ChartSpec:
        """Draw the MAMAE of the learners and the references against that of random guessing."""
        guess_table = self.results.baselines.filter(task=task_kind)
        rows = pl.concat(
            [
                select_comparison_errors(self.results.scores, guess_table),
                guess_table.select("target", "horizon", "guess_median", "guess_threshold"),
            ],
            how="diagonal",
        ).with_columns(panel=pl.col("horizon").map_elements(format_horizon, pl.String))
        base = alt.Chart().encode(y=alt.Y("target:N", sort=None, title=None))
        guess_bars = base.mark_bar(color=LIGHT_GREY, size=10).encode(
            x=alt.X("guess_threshold:Q", title="MAMAE", scale=alt.Scale(zero=False)),
            x2="guess_median:Q",
        )
        points = (
            base.transform_filter("datum.model")
            .mark_point(filled=True, size=45, opacity=0.9)
            .encode(
                x="value:Q",
                color=create_model_color(self.results, rows),
                tooltip=["model:N", "value:Q"],
            )
        )
        chart = facet_layers(guess_bars, points, by="panel", height=alt.Step(18))
        return build_chart_spec(chart, rows)

    def build_predicted_level_chart(self, target_name: str) -> ChartSpec:
        """Draw each learner's predicted levels, stacked by observed level."""
        rows = pl.concat(
            build_confusion_table(fit).with_columns(
                panel=pl.lit(f"{fit.model_name}, {format_horizon(fit.task.horizon)}")
            )
            for fit in self.results.ordinal_learner_predictions
            if fit.task.target.name == target_name
        )
        labels = rows["predicted"].unique(maintain_order=True).to_list()
        level_axis = alt.Axis(labelAngle=0, labelLimit=50)
        legend = alt.Legend(title="Predicted", titleOrient="left")
        bars = (
            alt.Chart()
            .mark_bar()
            .encode(
                x=alt.X("observed:N", sort=labels, title="Observed", axis=level_axis),
                y=alt.Y("count:Q", title="Answers"),
                color=alt.Color("predicted:O", sort=labels, scale=LEVEL_COLOR_SCALE, legend=legend),
            )
        )
        chart = facet_layers(bars, by="panel", columns=6, width=112, height=100)
        return build_chart_spec(chart, rows)

    def build_paired_error_chart(self) -> ChartSpec:
        """Plot the ordinal against the binary error. `paired_errors` must have a row."""
        rows = self.paired_errors
        errors = rows.select("ordinal", "binary").to_numpy()
        axis_minimum = float(errors.min()) - AXIS_PADDING
        axis_maximum = float(errors.max()) + AXIS_PADDING
        scale = alt.Scale(domain=[axis_minimum, axis_maximum], nice=False)
        points = (
            alt.Chart()
            .mark_point(filled=True, size=45)
            .encode(
                x=alt.X("binary:Q", scale=scale, title="Binary", axis=alt.Axis(tickCount=5)),
                y=alt.Y("ordinal:Q", scale=scale, title="Ordinal", axis=alt.Axis(tickCount=5)),
                color=create_model_color(self.results, rows),
                tooltip=["item:N", "horizon:Q"],
            )
        )
        chart = alt.layer(create_diagonal(axis_minimum, axis_maximum), points, data=CHART_DATA)
        return build_chart_spec(chart.properties(width=240, height=240), rows)

    def build_imbalance_chart(self, task_kind: str) -> ChartSpec:
        """Draw one scatter plot per pair of correlated columns."""
        rows = self.results.baselines.filter(task=task_kind)
        scale = alt.Scale(zero=False, padding=8)
        axis = alt.Axis(tickCount=5)
        panels = [
            alt.Chart(width=210, height=170)
            .mark_point(filled=True, size=35)
            .encode(
                x=alt.X(f"{x_column}:Q", scale=scale, title=_get_label(x_column), axis=axis),
                y=alt.Y(f"{y_column}:Q", scale=scale, title=_get_label(y_column), axis=axis),
                color=create_model_color(self.results, rows),
                tooltip=["item:N", "horizon:Q"],
            )
            for x_column, y_column in CORRELATED_COLUMNS[task_kind]
        ]
        return build_chart_spec(alt.hconcat(*panels, data=CHART_DATA), rows)


def _get_label(column: str) -> str:
    return "Class imbalance" if column == "imbalance" else METRICS[column].label
