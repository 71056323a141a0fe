"""The report's section on each sensor's association with one target at one horizon."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt
import numpy as np
import polars as pl

from mindcast.evaluation.findings import TaskAnalysis
from mindcast.evaluation.response_curve import compute_response_curve
from mindcast.evaluation.study_analysis import build_participant_effect_table, rank_associations
from mindcast.report.chart_style import BLACK, BLUE, GREY, LIGHT_GREY, ORANGE, ChartSpec
from mindcast.report.charts import CHART_DATA, build_chart_spec, create_reference_line
from mindcast.report.page import format_number
from mindcast.utils.sampling import make_systematic_sample_mask

MAX_PLOTTED_SENSORS = 40
MAX_PLOTTED_PARTICIPANTS = 120
MAX_LABELED_PARTICIPANTS = 50
MAX_SENTENCES = 5
FOREST_WIDTH = 380
FOREST_ROW_HEIGHT = 16
SHAPE_SUFFIXES = {"linear": "", "either-extreme": " (either extreme)", "not-worn": " (not worn)"}
SHAPE_CLAUSES = {
    "linear": "When {sensor} is one SD above a person's usual",
    "either-extreme": "For each SD that {sensor} lies from a person's usual, either way",
    "not-worn": "When there is no reading of {sensor}",
}
SIGNIFICANT = "clear"
HETEROGENEOUS = "differs by person"
NOT_SIGNIFICANT = "not clear"
SIGNIFICANCE_COLOR = alt.Color(
    "significance:N",
    scale=alt.Scale(
        domain=[SIGNIFICANT, HETEROGENEOUS, NOT_SIGNIFICANT], range=[BLUE, ORANGE, GREY]
    ),
)


@dataclass(frozen=True, eq=False)
class SensorSection:
    """The sentences and charts for a task that has an association analysis."""

    analysis: TaskAnalysis
    participant_ids: tuple[str, ...]

    @cached_property
    def ranked_sensors(self) -> pl.DataFrame:
        """The result of `rank_associations`, with the labels for charts."""
        label = pl.col("sensor") + pl.col("shape").replace_strict(SHAPE_SUFFIXES)
        return rank_associations(self.analysis).with_columns(
            label=pl.when("is_lagged").then(label + " (earlier days)").otherwise(label),
            significance=pl.when("is_significant")
            .then(pl.lit(SIGNIFICANT))
            .when("is_heterogeneous")
            .then(pl.lit(HETEROGENEOUS))
            .otherwise(pl.lit(NOT_SIGNIFICANT)),
        )

    @property
    def association_lower_bound(self) -> float:
        """The page opens the section for which this is highest."""
        return np.nan_to_num(self.analysis.findings["sensors-related"].low)

    @property
    def plotted_sensors(self) -> pl.DataFrame:
        return self.ranked_sensors.head(MAX_PLOTTED_SENSORS).sort("sensor_index")

    @property
    def untested_sensors(self) -> list[str]:
        tested = set(self.ranked_sensors["sensor"])
        return [name for name in self.analysis.sensors if name not in tested]

    @property
    def strongest_sensor(self) -> str:
        return self.ranked_sensors["sensor"][0]

    @property
    def has_significant_sensor(self) -> bool:
        return self.ranked_sensors["is_significant"].any()

    @property
    def effect_sentences(self) -> list[str]:
        """The strongest significant effects, in words."""
        rows = self.ranked_sensors.filter("is_significant").head(MAX_SENTENCES)
        columns = "sensor", "shape", "is_lagged", "effect", "low", "high"
        return [self._describe_effect(*row) for row in rows.select(columns).iter_rows()]

    def build_within_chart(self) -> ChartSpec:
        """Draw the forest plot of the within-participant effects."""
        columns = "concept", "label", "effect", "low", "high", "significance", "p"
        title = "Change in the answer, within a person"
        return _build_forest_plot(self.plotted_sensors.select(columns), title, SIGNIFICANCE_COLOR)

    def build_between_chart(self) -> ChartSpec | None:
        """Draw the forest plot of the between-participant effects, if there are any."""
        rows = self.plotted_sensors.select(
            "concept", label="sensor", effect="between", low="between_low", high="between_high"
        ).drop_nulls("effect")
        if rows.is_empty():
            return None
        title = "Difference in mean answer, between people"
        return _build_forest_plot(rows, title, alt.ColorValue(GREY))

    def build_response_chart(self) -> ChartSpec | None:
        """Plot the answer against the strongest sensor, with a panel for days without a reading."""
        rows = compute_response_curve(self.analysis, self.ranked_sensors["sensor_index"][0])
        if not rows["reading"].count():
            return None
        unit = self.analysis.samples.windows.describe_sensor(self.strongest_sensor).unit
        x_title = "Reading, against the person's usual" + (f" ({unit})" if unit else "")
        base = alt.Chart().encode(
            y=alt.Y("answer:Q", title="Answer, against the person's usual"),
            tooltip=["answer:Q", "days:Q"],
        )
        intervals = base.mark_rule(color=BLUE).encode(y="low:Q", y2="high:Q")
        points = base.mark_circle(opacity=1, size=45)
        curve = (
            alt.layer(base.mark_line(strokeWidth=1), intervals, points)
            .encode(x=alt.X("reading:Q", title=x_title))
            .transform_filter("datum.reading != null")
        )
        curve_panel = alt.layer(create_reference_line(y=0), curve, width=320, height=170)
        if not rows["reading"].has_nulls():
            return build_chart_spec(curve_panel.properties(data=CHART_DATA), rows)

        missing_panel = (
            alt.layer(
                intervals.encode(y=alt.Y("low:Q", axis=None)),
                points.encode(y=alt.Y("answer:Q", axis=None)),
            )
            .encode(x=alt.X("kind:N", title=None, axis=alt.Axis(labelAngle=0)))
            .transform_filter("datum.reading == null")
            .properties(width=60, height=170)
        )
        chart = alt.hconcat(curve_panel, missing_panel, data=CHART_DATA, spacing=6)
        rows = rows.with_columns(kind=pl.lit("no reading"))
        return build_chart_spec(chart.resolve_scale(y="shared"), rows)

    def build_participant_chart(self) -> ChartSpec | None:
        """Plot each participant's effect of the most heterogeneous sensor, if effects differ."""
        finding = self.analysis.findings["people-differ"]
        if finding.verdict != "yes":
            return None
        effects = build_participant_effect_table(self.analysis, self.participant_ids)
        rows = effects.filter(sensor=finding.subject).drop_nulls("effect").sort("effect")
        rows = rows.filter(make_systematic_sample_mask(len(rows), MAX_PLOTTED_PARTICIPANTS))
        rows = rows.with_columns(excludes_zero=(pl.col("low") > 0) | (pl.col("high") < 0))
        axis = alt.Axis(labels=len(rows) <= MAX_LABELED_PARTICIPANTS, ticks=False, labelLimit=70)
        base = alt.Chart().encode(
            x=alt.X("participant:N", sort=None, title="Participant", axis=axis),
            color=alt.when(alt.datum.excludes_zero)
            .then(alt.value(BLUE))
            .otherwise(alt.value(GREY)),
            tooltip=["participant:N", "effect:Q", "low:Q", "high:Q", "days:Q"],
        )
        intervals = base.mark_rule().encode(y="low:Q", y2="high:Q")
        points = base.mark_circle(opacity=1).encode(
            y=alt.Y("effect:Q", title="Change in the answer")
        )
        chart = alt.layer(
            create_reference_line(y=0), intervals, points, data=CHART_DATA, width=620, height=190
        )
        return build_chart_spec(chart, rows)

    def _describe_effect(
        self,
        sensor: str,
        shape: str,
        is_lagged: bool,
        effect: float,
        low: float | None,
        high: float | None,
    ) -> str:
        target = self.analysis.task.target
        sensor_phrase = f"{sensor} on earlier days" if is_lagged else sensor
        clause = SHAPE_CLAUSES[shape].format(sensor=sensor_phrase)
        # The sentence gives the magnitude and the direction separately.
        lower, upper = sorted(np.sign(effect) * (bound or np.nan) for bound in (low, high))
        bounds = f"{format_number(lower, '.2f')} to {format_number(upper, '.2f')}"
        direction = "higher" if effect > 0 else "lower"
        change = f"{format_number(abs(effect), '.2f')} points {direction} ({bounds})"
        if not target.has_dated_levels:
            return f"{clause}, {target.name} is {change}."
        valence = "worse" if effect * target.adverse_sign > 0 else "better"
        return f"{clause}, {target.column} is {change}, which is {valence}."


def _build_forest_plot(
    rows: pl.DataFrame, title: str, color: alt.Color | alt.ColorValue
) -> ChartSpec:
    """Draw one row per sensor. Each concept's first row has its name, and a separator above it."""
    label_order = alt.Scale(domain=rows["label"].to_list())
    base = alt.Chart().encode(
        y=alt.Y("label:N", scale=label_order, title=None, axis=alt.Axis(labelLimit=260))
    )
    points = base.mark_circle(opacity=1, size=45).encode(
        x=alt.X("effect:Q", title=title, axis=alt.Axis(tickCount=6, grid=False)),
        color=color,
        tooltip=["label:N", "effect:Q", "low:Q", "high:Q"],
    )
    intervals = base.mark_rule(strokeWidth=1.5).encode(x="low:Q", x2="high:Q", color=color)
    first_rows = base.transform_filter("datum.starts_concept")
    separators = first_rows.mark_rule(color=LIGHT_GREY, yOffset=-FOREST_ROW_HEIGHT / 2)
    concept_names = first_rows.mark_text(
        x=FOREST_WIDTH + 8, align="left", fontWeight="bold", color=BLACK
    ).encode(text="concept:N")
    chart = alt.layer(
        create_reference_line(x=0),
        separators,
        concept_names,
        intervals,
        points,
        data=CHART_DATA,
        width=FOREST_WIDTH,
        height=alt.Step(FOREST_ROW_HEIGHT),
    )
    rows = rows.with_columns(starts_concept=pl.col("concept").is_first_distinct())
    return build_chart_spec(chart, rows)
