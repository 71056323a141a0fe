"""Descriptive statistics of a study's data, for the data check."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from mindcast.study import Study


@dataclass(frozen=True)
class CoverageTotals:
    """The coverage of a whole study, over the days from each participant's first to their last."""

    first_date: date
    last_date: date
    day_count: int
    sensed_fraction: float
    answered_fraction: float


@dataclass(frozen=True)
class SensorSummary:
    """The daily values of one sensor column. The statistics are None if it has no value."""

    concept: str
    column: str
    unit: str | None
    is_overnight: bool
    day_count: int
    minimum: float | None
    median: float | None
    maximum: float | None


def compute_coverage_totals(participant_coverage: pl.DataFrame) -> CoverageTotals:
    """Sum the result of `compute_participant_coverage`, which must have a row."""
    first_date, last_date = participant_coverage.select(pl.min("first"), pl.max("last")).row(0)
    day_totals = participant_coverage.select(pl.sum("days", "sensed", "answered"))
    days, sensed, answered = day_totals.row(0)
    return CoverageTotals(first_date, last_date, days, sensed / days, answered / days)


def select_sparsest_participants(
    participant_coverage: pl.DataFrame, max_count: int
) -> pl.DataFrame:
    """Select the participants with the lowest coverage, in order of their first date."""
    density = (pl.col("sensed") + pl.col("answered")) / pl.col("days")
    sparsest = participant_coverage.sort(density, "participant").head(max_count)
    return sparsest.sort("first", "participant")


def summarize_sensors(study: Study, max_count: int) -> list[SensorSummary]:
    """Summarize the first `max_count` sensor columns."""
    sensors = [
        (concept, column) for concept, columns in study.concepts.items() for column in columns
    ]
    summaries = []
    for concept, column in sensors[:max_count]:
        values = study.days[column].alias("value").to_frame()
        value = pl.col("value")
        day_count, minimum, median, maximum = values.select(
            count=value.count(), minimum=value.min(), median=value.median(), maximum=value.max()
        ).row(0)
        summaries.append(
            SensorSummary(
                concept=concept,
                column=column,
                unit=study.spec.get_column_spec(column).unit,
                is_overnight=column in study.overnight,
                day_count=day_count,
                minimum=minimum,
                median=median,
                maximum=maximum,
            )
        )
    return summaries
