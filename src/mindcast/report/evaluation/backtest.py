"""The report's section on the backtest of the weekly list."""

from dataclasses import dataclass

import altair as alt
import polars as pl

from mindcast.evaluation.backtest import build_decision_curves
from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.scoring import TaskResult
from mindcast.report.chart_style import ChartSpec
from mindcast.report.charts import CHART_DATA, build_chart_spec, create_reference_line
from mindcast.report.estimates import EstimateCell, collect_model_cells

MIN_AXIS_MAXIMUM = 0.01


@dataclass(frozen=True, eq=False)
class BacktestSection:
    """The backtest of one task."""

    result: TaskResult
    capacity: int
    week_count: int
    participant_week_count: int
    high_answer_count: int
    cells: dict[str, dict[str, EstimateCell]]  # by model, then by metric
    decision_curve_chart: ChartSpec


def build_backtest_sections(results: EvaluationResults) -> list[BacktestSection]:
    """Build one section per target that scores the list, the ranking target's first."""
    if results.list_replay is None:
        return []
    sections = []
    for result in results.list_replay.scored_results:
        rows = results.backtest.filter(**result.task.key)
        sections.append(
            BacktestSection(
                result=result,
                capacity=rows["capacity"][0],
                week_count=rows["weeks"][0],
                participant_week_count=rows["person_weeks"][0],
                high_answer_count=rows["high_answers"][0],
                cells=collect_model_cells(rows),
                decision_curve_chart=_build_decision_curve_chart(build_decision_curves(result)),
            )
        )
    return sections


def _build_decision_curve_chart(curves: pl.DataFrame) -> ChartSpec:
    maximum = max(curves["benefit"].to_numpy().max(), MIN_AXIS_MAXIMUM)
    # Contacting everyone falls far below zero at high thresholds, so the axis clips it.
    benefit_scale = alt.Scale(domain=[-maximum / 4, maximum * 1.1])
    lines = (
        alt.Chart()
        .mark_line(clip=True, strokeWidth=1.5)
        .encode(
            x=alt.X("threshold:Q", title="Contact from this risk up", axis=alt.Axis(format="%")),
            y=alt.Y("benefit:Q", title="Net benefit", scale=benefit_scale),
            color=alt.Color("model:N", sort=None),
            strokeDash=alt.StrokeDash("model:N", sort=None),
        )
    )
    chart = alt.layer(create_reference_line(y=0), lines, data=CHART_DATA, width=420, height=200)
    return build_chart_spec(chart, curves)
