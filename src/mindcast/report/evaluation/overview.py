"""The two charts that cover every target and horizon, and the colors of the models."""

from itertools import cycle

import altair as alt
import polars as pl

from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.study_analysis import StudyAnalysis
from mindcast.models import describe_model_inputs
from mindcast.report.chart_style import BLACK, BLUE, GREY, PALETTE, ChartSpec
from mindcast.report.charts import build_chart_spec, create_reference_line, facet_layers
from mindcast.report.formatting import format_task_horizon

MIN_PLOTTED_SKILL = -0.3  # some references are far lower, and would compress all other values
PANEL_TITLES = {
    "forecastable": "Can be forecast",
    "sensors-related": "Sensors are related",
    "sensors-help": "Sensors improve it",
    "people-differ": "People differ",
}
VERDICT_COLORS = {"yes": BLUE, "unclear": GREY, "no": BLACK}
NO_SENSORS = "no sensors"
INPUT_COLORS = {NO_SENSORS: GREY, "sensors": BLACK, "answers and sensors": BLUE}


def create_model_color(
    results: EvaluationResults, rows: pl.DataFrame, legend_columns: int = 6
) -> alt.Color:
    """Create the color channel for `rows`. Each model has the same color throughout the page."""
    models = results.plan.models
    colored_names = [
        name for name, model in models.items() if model.sensors or model.about.role == "challenger"
    ]
    colored_names.sort(key=lambda name: models[name].about.role != "default")
    colors = dict(zip(colored_names, cycle(PALETTE))) | {results.baseline_model: GREY}
    names = rows["model"].drop_nulls().unique(maintain_order=True).to_list()
    scale = alt.Scale(domain=names, range=[colors.get(name, BLACK) for name in names])
    legend = alt.Legend(columns=legend_columns, symbolOpacity=1)
    return alt.Color("model:N", scale=scale, legend=legend)


def build_findings_chart(study_analysis: StudyAnalysis) -> ChartSpec:
    """Draw exactly the rows of ``findings.csv`` that have an estimate."""
    results = study_analysis.results
    rows = _add_task_titles(study_analysis.findings, results).drop_nulls("estimate")
    rows = rows.select(
        "title",
        "verdict",
        "estimate",
        "low",
        "high",
        panel=pl.col("question").replace(PANEL_TITLES),
    )
    verdicts = list(VERDICT_COLORS)
    color_scale = alt.Scale(domain=verdicts, range=list(VERDICT_COLORS.values()))
    base = alt.Chart().encode(
        y=alt.Y("title:N", sort=None, title=None, axis=alt.Axis(labelLimit=220)),
        color=alt.Color("verdict:N", scale=color_scale),
    )
    points = base.mark_point(filled=True, size=50, opacity=1).encode(
        x=alt.X("estimate:Q", title="Gain", axis=alt.Axis(format="~%", tickCount=4)),
        shape=alt.Shape("verdict:N", scale=alt.Scale(domain=verdicts)),
        tooltip=[alt.Tooltip(f"{name}:Q", format=".1%") for name in ("estimate", "low", "high")],
    )
    intervals = base.mark_rule(strokeWidth=1.5).encode(x="low:Q", x2="high:Q")
    zero_line = create_reference_line(x=0).mark_rule(color=GREY)
    smallest_gain_line = create_reference_line(x=results.plan.smallest_gain)
    layers = zero_line, smallest_gain_line, intervals, points
    chart = facet_layers(*layers, by="panel", columns=4, width=160, height=alt.Step(18))
    return build_chart_spec(chart.resolve_scale(x="independent"), rows)


def build_skill_chart(results: EvaluationResults) -> ChartSpec:
    """Draw each model's test-set skill, colored by the inputs that it sees."""
    inputs_by_model = {
        name: describe_model_inputs(model) if model.sensors else NO_SENSORS
        for name, model in results.plan.models.items()
    }
    rows = _add_task_titles(results.scores.filter(metric="skill"), results).select(
        "model",
        pl.col("value", "low", "high").clip(MIN_PLOTTED_SKILL),
        skill="value",
        panel="title",
        inputs=pl.col("model").replace_strict(inputs_by_model),
    )
    color_scale = alt.Scale(domain=list(INPUT_COLORS), range=list(INPUT_COLORS.values()))
    base = alt.Chart().encode(
        y=alt.Y("model:N", sort=list(inputs_by_model), title=None),
        color=alt.Color("inputs:N", scale=color_scale),
    )
    points = base.mark_point(filled=True, size=50, opacity=1).encode(
        x=alt.X("value:Q", title="Skill on the test set", axis=alt.Axis(format="%", tickCount=5)),
        shape=alt.when(alt.datum.skill < MIN_PLOTTED_SKILL)
        .then(alt.value("triangle-left"))
        .otherwise(alt.value("circle")),
        tooltip=["model:N", alt.Tooltip("skill:Q", format=".1%")],
    )
    intervals = base.mark_rule(strokeWidth=1.5).encode(x="low:Q", x2="high:Q")
    chart = facet_layers(
        create_reference_line(x=0), intervals, points, by="panel", width=225, height=alt.Step(16)
    )
    return build_chart_spec(chart.resolve_axis(x="independent"), rows)


def _add_task_titles(rows: pl.DataFrame, results: EvaluationResults) -> pl.DataFrame:
    titles = pl.DataFrame(
        task.key | {"title": f"{task.target.name}, {format_task_horizon(task)}"}
        for task in results.tasks
    )
    return rows.join(titles, on=["target", "horizon"], maintain_order="left")
