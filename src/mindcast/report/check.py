"""The page and the terminal summary that show what was read from a study's tables."""

import textwrap
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby

import altair as alt
import polars as pl

from mindcast.report.chart_style import BLUE, LIGHT_BLUE, ORANGE, ChartSpec
from mindcast.report.charts import CHART_DATA, build_chart_spec, facet_layers
from mindcast.report.page import format_count, render_page
from mindcast.statistics.descriptive import (
    compute_coverage_totals,
    select_sparsest_participants,
    summarize_sensors,
)
from mindcast.study import Study
from mindcast.study.coverage import (
    compute_concept_coverage,
    compute_daily_coverage,
    count_answers_by_level,
)
from mindcast.study.study import DataQualityWarning
from mindcast.utils.errors import format_truncated_list

MAX_LISTED_PARTICIPANTS = 100
MAX_LISTED_SENSORS = 300
MAX_NAMED_FILES = 3
SHOWN_PATH_PARTS = 3
TEXT_WIDTH = 100
CHART_WIDTH = 740
SENSED_AND_ANSWERED = "sensors and answers"
SENSED_ONLY = "sensors only"
ANSWERED_ONLY = "answers only"
DAY_STATE_COLORS = {SENSED_AND_ANSWERED: BLUE, SENSED_ONLY: LIGHT_BLUE, ANSWERED_ONLY: ORANGE}


def format_check_summary(
    study: Study,
    participant_coverage: pl.DataFrame,
    warnings: Sequence[DataQualityWarning],
    skipped_files: Sequence[str],
) -> str:
    """Format the data check for the terminal."""
    lines = [f"{study.spec.name}: {_format_headline(study, participant_coverage)}", "", "Read"]
    for table in study.tables:
        counts = (
            format_count(table.file_count, "file"),
            format_count(table.row_count, "row"),
            format_count(len(table.participants), "participant"),
            f"{format_count(len(table.columns), 'column')} used",
        )
        lines.append(f"  {table.source}: {', '.join(counts)}")
    if skipped_files:
        short_paths = ["/".join(path.split("/")[-SHOWN_PATH_PARTS:]) for path in skipped_files]
        names = format_truncated_list(short_paths, MAX_NAMED_FILES)
        lines.append(f"  Not read, as no table names them: {names}")

    if study.concepts:
        lines += ["", "Days without a value"]
        for concept, fraction in compute_concept_coverage(study)["concept", "none"].rows():
            lines.append(f"  {fraction:>9.0%}  {concept}")

    lines += ["", "Merged or dropped" if study.cleaning_log else "Nothing was merged or dropped."]
    for source, entries in groupby(study.cleaning_log, key=lambda entry: entry.source):
        lines.append(f"  {source}")
        lines += [f"  {entry.count:>9,}  {entry.description}" for entry in entries]

    lines += ["", "Warnings" if warnings else "No warnings."]
    wrapper = textwrap.TextWrapper(
        TEXT_WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )
    lines += [wrapper.fill(f"{warning.kind}. {warning.message}") for warning in warnings]
    return "\n".join(lines)


def render_check_page(
    study: Study,
    participant_coverage: pl.DataFrame,
    warnings: Sequence[DataQualityWarning],
    skipped_files: Sequence[str],
) -> str:
    """Render ``check.html``."""
    listed = select_sparsest_participants(participant_coverage, MAX_LISTED_PARTICIPANTS)
    is_truncated = participant_coverage.height > MAX_LISTED_PARTICIPANTS
    daily_coverage = _add_day_state(compute_daily_coverage(study))
    level_counts = count_answers_by_level(study)
    return render_page(
        "check.html",
        study=study,
        headline=_format_headline(study, participant_coverage),
        warnings=warnings,
        participants=listed.to_dicts(),
        participant_count=participant_coverage.height,
        coverage_chart=_build_coverage_chart(daily_coverage, listed),
        daily_count_chart=_build_daily_count_chart(daily_coverage) if is_truncated else None,
        level_chart=_build_level_chart(level_counts) if level_counts.height else None,
        sensors=summarize_sensors(study, MAX_LISTED_SENSORS),
        concepts=compute_concept_coverage(study).to_dicts(),
        skipped_files=skipped_files,
    )


def _format_headline(study: Study, participant_coverage: pl.DataFrame) -> str:
    if participant_coverage.is_empty():
        return "No day has a sensor value or an answer."
    totals = compute_coverage_totals(participant_coverage)
    return (
        f"{format_count(participant_coverage.height, 'participant')}, {totals.first_date} to "
        f"{totals.last_date}, with {format_count(len(study.sensors), 'sensor column')} and "
        f"{format_count(len(study.targets), 'target')}. Of their "
        f"{format_count(totals.day_count, 'day')}, {totals.sensed_fraction:.0%} have sensing and "
        f"{totals.answered_fraction:.0%} have an answer."
    )


def _add_day_state(daily_coverage: pl.DataFrame) -> pl.DataFrame:
    return daily_coverage.with_columns(
        state=pl.when(~pl.col("sensed"))
        .then(pl.lit(ANSWERED_ONLY))
        .when("answered")
        .then(pl.lit(SENSED_AND_ANSWERED))
        .otherwise(pl.lit(SENSED_ONLY))
    )


def _create_state_color() -> alt.Color:
    scale = alt.Scale(domain=list(DAY_STATE_COLORS), range=list(DAY_STATE_COLORS.values()))
    return alt.Color("state:N", scale=scale)


def _create_date_axis(field: str) -> alt.X:
    axis = alt.Axis(grid=False, format="%e %b %Y", tickCount=6)
    return alt.X(f"{field}:T", title=None, scale=alt.Scale(type="utc"), axis=axis)


def _build_coverage_chart(daily_coverage: pl.DataFrame, participants: pl.DataFrame) -> ChartSpec:
    """Draw one bar per run of consecutive days with the same state, which keeps the page small."""
    is_listed = pl.col("participant").is_in(participants["participant"].implode())
    # The date minus the row number is constant over consecutive days.
    run_offset = pl.col("date").cast(pl.Int32) - pl.int_range(pl.len())
    run_id = pl.struct("participant", "state", run_offset).rle_id()
    runs = (
        daily_coverage.filter(is_listed)
        .group_by("participant", "state", run=run_id, maintain_order=True)
        .agg(start=pl.min("date"), end=pl.max("date") + timedelta(days=1), days=pl.len())
        .drop("run")
    )
    rows = participants.select("participant").join(runs, "participant", maintain_order="left_right")
    participant_axis = alt.Axis(ticks=False, domain=False, labelPadding=5)
    chart = (
        alt.Chart(CHART_DATA, width=CHART_WIDTH, height=alt.Step(13))
        .mark_bar(height=10)
        .encode(
            _create_date_axis("start"),
            alt.X2("end:T"),
            alt.Y("participant:N", title=None, sort=None, axis=participant_axis),
            _create_state_color(),
            alt.Tooltip(["participant:N", "state:N", "days:Q"]),
        )
    )
    return build_chart_spec(chart, rows)


def _build_daily_count_chart(daily_coverage: pl.DataFrame) -> ChartSpec:
    counts = daily_coverage.group_by("date", "state").len("participants").sort("date", "state")
    chart = (
        alt.Chart(CHART_DATA, width=CHART_WIDTH, height=160)
        .mark_area(interpolate="step-after")
        .encode(
            _create_date_axis("date"),
            alt.Y("participants:Q", title="Participants"),
            _create_state_color(),
        )
    )
    return build_chart_spec(chart, counts)


def _build_level_chart(level_counts: pl.DataFrame) -> ChartSpec:
    """Put the counts in the labels, because a rare level's bar is too short to read."""
    rows = level_counts.with_columns(label=pl.format("{}  (n = {})", "level", "answers"))
    bars = (
        alt.Chart()
        .mark_bar()
        .encode(
            alt.Y("label:N", title=None, sort=None, axis=alt.Axis(ticks=False, labelPadding=5)),
            alt.X("answers:Q", title="Answers", axis=alt.Axis(tickCount=4, format="~s")),
        )
    )
    chart = facet_layers(bars, by="target", width=170, height=alt.Step(17))
    return build_chart_spec(chart.resolve_scale(y="independent"), rows)
