"""A model's concept scores at three levels: by class, across the cohort, and for one forecast."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt
import polars as pl

from mindcast.concepts import ConceptTeacher, DeviationTeacher
from mindcast.evaluation.concept_diagnostics import (
    ExampleConcept,
    ExampleForecast,
    FidelityWarnings,
    build_concept_table,
    build_example_forecast,
    compute_concept_fidelity,
    compute_dependence,
    compute_trajectories,
    find_fidelity_warnings,
    summarize_by_class,
)
from mindcast.evaluation.predictions import ModelPredictions
from mindcast.report.chart_style import BLACK, BLUE, GREY, RED, ChartSpec
from mindcast.report.charts import CHART_DATA, UNIT_SCALE, build_chart_spec, facet_layers
from mindcast.report.formatting import format_sensor_reading
from mindcast.report.page import format_number
from mindcast.utils.sampling import make_systematic_sample_mask

MAX_PLOTTED_POINTS = 1000
SCORE_TITLE = "Abnormality"
CONTRIBUTION_TITLE = "Contribution (log-odds)"
HISTORY_LABELS = ("usual level", "recent answers")  # for `ExampleForecast.history_logits`


@dataclass(frozen=True, eq=False)
class ConceptExplanation:
    """The tables and charts for a model, with its own or a teacher's scores."""

    predictions: ModelPredictions
    participant_ids: tuple[str, ...]
    teacher: ConceptTeacher

    @property
    def has_custom_teacher(self) -> bool:
        """Whether the teacher is other than the one that agreement is measured against."""
        return self.teacher != DeviationTeacher()

    @property
    def has_concept_head(self) -> bool:
        """Whether the scores are the model's own. If not, they are the teacher's."""
        return self.predictions.forecast.abnormality is not None

    @cached_property
    def concept_table(self) -> pl.DataFrame:
        return build_concept_table(self.predictions)

    @cached_property
    def fidelity(self) -> pl.DataFrame:
        return compute_concept_fidelity(self.concept_table)

    @cached_property
    def warnings(self) -> FidelityWarnings:
        return find_fidelity_warnings(self.fidelity)

    @cached_property
    def example(self) -> ExampleForecast:
        return build_example_forecast(self.predictions, self.participant_ids)

    @property
    def has_contributions(self) -> bool:
        """Whether the model has contributions, which the charts then show in place of scores.

        An abnormality score has no direction, and exists even for a concept that the model ignores.
        """
        return "contribution" in self.concept_table.columns

    @property
    def ignores_all_concepts(self) -> bool:
        return self.has_contributions and not self.concept_table["contribution"].abs().max()

    def describe_readings(self, concept: ExampleConcept) -> str:
        """Format the readings behind one concept of the example."""
        if concept.readings:
            return "; ".join(map(format_sensor_reading, concept.readings))
        return "not used" if self.example.is_additive else "too little data"

    def build_class_chart(self) -> ChartSpec:
        """Draw box plots by observed class."""
        column = "contribution" if self.has_contributions else "score"
        rows = summarize_by_class(self.concept_table, column)
        titles = []
        for row in rows.iter_rows(named=True):
            difference = format_number(row["mean_difference"], "+.2f")
            effect_size = format_number(row["cohens_d"], "+.2f")
            is_used = row["mean"] or row["q5"] != row["q95"]
            summary = f"Δ {difference}, d {effect_size}" if is_used else "not used"
            titles.append(f"{row['concept']}: {summary}")
        rows = rows.with_columns(
            title=pl.Series(titles, dtype=pl.String),
            label=pl.when("is_adverse").then(pl.lit("worse")).otherwise(pl.lit("better")),
        )
        base = alt.Chart().encode(x=alt.X("label:N", title=None, axis=alt.Axis(labelAngle=0)))
        class_scale = alt.Scale(domain=["better", "worse"], range=[BLUE, RED])
        y_title = CONTRIBUTION_TITLE if self.has_contributions else SCORE_TITLE
        whiskers = base.mark_rule(color=GREY).encode(y=alt.Y("q5:Q", title=y_title), y2="q95:Q")
        boxes = base.mark_bar(size=30).encode(
            y="q25:Q", y2="q75:Q", color=alt.Color("label:N", scale=class_scale, legend=None)
        )
        medians = base.mark_tick(color="white", size=30, thickness=2, opacity=1).encode(y="q50:Q")
        means = base.mark_point(shape="triangle", color=BLACK, filled=True, opacity=1).encode(
            y="mean:Q"
        )
        return build_chart_spec(
            _build_small_multiples(whiskers, boxes, medians, means, by="title"), rows
        )

    def build_trajectory_chart(self) -> ChartSpec:
        """Draw the mean score along the test period, over a background shaded by the mean risk."""
        risk_color = alt.Color(
            "risk:Q",
            scale=alt.Scale(range=["#fdf6ee", "#f0a868"], interpolate="lab"),
            legend=alt.Legend(
                title="Predicted risk", format=".0%", gradientThickness=8, titleOrient="left"
            ),
        )
        x = alt.X("start:Q", title="Share of test period", axis=alt.Axis(grid=False, tickCount=2))
        background = alt.Chart().mark_rect().encode(x=x, x2="end:Q", color=risk_color)
        line = (
            alt.Chart()
            .transform_calculate(middle="(datum.start + datum.end) / 2")
            .mark_line(color=BLACK)
            .encode(x="middle:Q", y=alt.Y("score:Q", title=SCORE_TITLE, axis=alt.Axis(grid=False)))
        )
        rows = compute_trajectories(self.concept_table)
        return build_chart_spec(_build_small_multiples(background, line, by="concept"), rows)

    def build_dependence_chart(self) -> ChartSpec:
        """Plot the absolute contribution, or else the risk, against each concept's score."""
        table = self.concept_table
        y = alt.Y("risk:Q", title="Predicted risk", scale=UNIT_SCALE)
        if self.has_contributions:
            table = table.with_columns(risk=pl.col("contribution").abs())
            y = alt.Y("risk:Q", title="Size of contribution")
        is_plotted = make_systematic_sample_mask(len(table), MAX_PLOTTED_POINTS)
        # Only the rows of binned means have a `bin`.
        rows = pl.concat(
            [
                table.select("concept", "score", "risk").filter(is_plotted),
                compute_dependence(table),
            ],
            how="diagonal_relaxed",
        )
        base = alt.Chart().encode(
            x=alt.X("score:Q", title=SCORE_TITLE, axis=alt.Axis(tickCount=3)), y=y
        )
        points = base.transform_filter("datum.bin == null").mark_circle(
            size=9, color=GREY, opacity=0.4
        )
        curve = base.transform_filter("datum.bin != null").mark_line(interpolate="monotone")
        return build_chart_spec(_build_small_multiples(points, curve, by="concept"), rows)

    def build_example_chart(self) -> ChartSpec:
        """Draw the example's contributions or, if they are not additive, its concept scores."""
        example = self.example
        bars = (
            alt.Chart(CHART_DATA, width=320, height=alt.Step(18))
            .mark_bar(color=GREY)
            .encode(y=alt.Y("part:N", sort=None, title=None))
        )
        values: list[tuple[str, float | None]]
        if example.history_logits is None:
            values = [(concept.name, concept.score) for concept in example.concepts]
            bars = bars.encode(x=alt.X("value:Q", title=SCORE_TITLE, scale=UNIT_SCALE))
        else:
            values = [
                *zip(HISTORY_LABELS, example.history_logits, strict=True),
                *((concept.name, concept.contribution) for concept in example.concepts),
            ]
            bars = bars.encode(
                x=alt.X("value:Q", title="Contribution (log-odds; right is worse)"),
                color=alt.when(alt.datum.value > 0).then(alt.value(RED)).otherwise(alt.value(BLUE)),
            )
        rows = pl.DataFrame(values, {"part": pl.String, "value": pl.Float64}, orient="row")
        return build_chart_spec(bars, rows)


def _build_small_multiples(*layers: alt.Chart, by: str) -> alt.FacetChart:
    return facet_layers(*layers, by=by, columns=5, width=140, height=120)
