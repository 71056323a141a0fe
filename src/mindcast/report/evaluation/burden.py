"""The report's section on asking less often."""

from dataclasses import dataclass

import altair as alt
import polars as pl

from mindcast.evaluation.burden import BurdenModels, identify_burden_models
from mindcast.evaluation.results import EvaluationResults
from mindcast.report.chart_style import BLUE, ORANGE, ChartSpec
from mindcast.report.charts import build_chart_spec, create_reference_line, facet_layers
from mindcast.report.estimates import EstimateCell
from mindcast.report.formatting import format_task_title

WITH_SENSORS = "with sensors"
ANSWERS_ONLY = "answers alone"
CURVE_COLORS = {WITH_SENSORS: BLUE, ANSWERS_ONLY: ORANGE}


@dataclass(frozen=True)
class ScheduleRow:
    """One task's results under one schedule. `change` and `gain` are those of the main model."""

    interval_days: int
    answers_per_week: float
    skills: dict[str, EstimateCell]  # by model
    change: EstimateCell | None
    gain: EstimateCell | None


@dataclass(frozen=True, eq=False)
class BurdenSection:
    """The tables and the chart of the burden analysis."""

    models: BurdenModels
    rows_by_title: dict[str, list[ScheduleRow]]  # one table per task
    chart: ChartSpec


def build_burden_section(results: EvaluationResults) -> BurdenSection | None:
    """Build the section, or return None if the run has no burden analysis."""
    if not results.schedule_results:
        return None
    table = results.burden
    models = identify_burden_models(table, results.plan.models)
    rows_by_title = {}
    for (target, horizon), task_rows in table.group_by("target", "horizon", maintain_order=True):
        rows_by_title[format_task_title(target, horizon)] = [
            _build_schedule_row(rows, models.main)
            for rows in task_rows.partition_by("every", maintain_order=True)
        ]
    return BurdenSection(models, rows_by_title, _build_burden_chart(table, models))


def _build_schedule_row(rows: pl.DataFrame, main_model: str) -> ScheduleRow:
    skills = rows.select("model", "skill", "low", "high").iter_rows()
    main_rows = rows.filter(model=main_model)
    return ScheduleRow(
        interval_days=rows["every"][0],
        answers_per_week=rows["answers_a_week"][0],
        skills={model: EstimateCell(*interval) for model, *interval in skills},
        change=_get_optional_cell(main_rows, "change"),
        gain=_get_optional_cell(main_rows, "gain"),
    )


def _get_optional_cell(rows: pl.DataFrame, column: str) -> EstimateCell | None:
    intervals = rows.drop_nulls(column).select(column, f"{column}_low", f"{column}_high")
    return EstimateCell(*intervals.row(0)) if intervals.height else None


def _build_burden_chart(table: pl.DataFrame, models: BurdenModels) -> ChartSpec:
    curve_names = {models.with_sensors: WITH_SENSORS, models.answers_only: ANSWERS_ONLY}
    rows = table.filter(pl.col("model").is_in(list(curve_names)))
    titles = [format_task_title(*key) for key in rows.select("target", "horizon").iter_rows()]
    rows = rows.with_columns(
        panel=pl.Series(titles, dtype=pl.String), inputs=pl.col("model").replace_strict(curve_names)
    )
    curves = [name for name in CURVE_COLORS if name in rows["inputs"]]
    color_scale = alt.Scale(domain=curves, range=[CURVE_COLORS[name] for name in curves])
    base = alt.Chart().encode(
        x=alt.X("answers_a_week:Q", title="Answers a week", scale=alt.Scale(zero=True)),
        color=alt.Color("inputs:N", scale=color_scale, legend=alt.Legend(symbolOpacity=1)),
    )
    bands = base.mark_area(opacity=0.13).encode(y=alt.Y("low:Q", title="Skill"), y2="high:Q")
    lines = base.mark_line(point=True, strokeWidth=1.5).encode(
        y=alt.Y("skill:Q", title="Skill", axis=alt.Axis(format="%")),
        strokeDash=alt.StrokeDash("inputs:N", scale=alt.Scale(domain=curves)),
        tooltip=["inputs:N", "every:Q", "answers_a_week:Q", "skill:Q", "low:Q", "high:Q"],
    )
    chart = facet_layers(create_reference_line(y=0), bands, lines, by="panel")
    return build_chart_spec(chart, rows)
