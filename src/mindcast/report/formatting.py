"""Format sensor readings, LLM usage and tables as plain text."""

import math

import polars as pl

from mindcast.report.page import format_horizon, format_number
lazy from mindcast.evaluation.tasks import ForecastTask
lazy from mindcast.statistics.sensor_readings import SensorReading

FAILURE_COUNTER_PREFIX = "failed_"  # of the keys of `LLMUsage.get_counts`


def format_task_horizon(task: ForecastTask) -> str:
    """Describe when the forecasts of `task` are made, such as "1 day ahead"."""
    return format_horizon(task.horizon, task.target)


def format_task_title(target_name: str, horizon: int) -> str:
    """Name a task with a dated target, such as "mood, 1 day ahead"."""
    return f"{target_name}, {format_horizon(horizon)}"


def format_sensor_reading(reading: SensorReading) -> str:
    """Format a reading against its baseline, as in "sleep: 5.1 h over 3 days, usually 7.3 h"."""
    text = _format_single_reading(reading)
    if reading.paired_reading:
        return f"{text}, in combination with {_format_single_reading(reading.paired_reading)}"
    return text


def _format_single_reading(reading: SensorReading) -> str:
    period = _format_period(reading)
    if reading.period == "days" and math.isnan(reading.value):
        return f"{reading.description}: no reading {period}"
    text = f"{reading.description}: {format_quantity(reading.value, reading.unit)} {period}"
    if reading.period == "running" or math.isnan(reading.baseline_mean):
        return text
    return f"{text}, usually {format_quantity(reading.baseline_mean, reading.unit)}"


def format_quantity(value: float, unit: str | None) -> str:
    """Format `value` with its `unit`, to a precision that suits its magnitude."""
    magnitude = abs(value)
    if magnitude >= 100:
        format_spec = ",.0f"
    elif magnitude >= 1:
        format_spec = ".1f"
    elif magnitude >= 0.1:
        format_spec = ".2f"
    else:
        format_spec = ".2g"
    digits = format_number(value, format_spec).removesuffix(".0")
    if not unit:
        return digits
    return f"{digits}%" if unit == "%" else f"{digits} {unit}"


def format_llm_cost(counts: dict[str, float]) -> str:
    """Summarize the result of `LLMUsage.get_counts`, with the failures by kind."""
    totals = (
        f"The LLM had {counts['requests']:,.0f} requests, {counts['cached']:,.0f} of them answered "
        f"from the cache: {counts['tokens_read']:,.0f} tokens read and "
        f"{counts['tokens_written']:,.0f} written, in {counts['seconds']:,.0f} s."
    )
    failures = [
        f"{count:,.0f} {name.removeprefix(FAILURE_COUNTER_PREFIX).replace('_', ' ')}"
        for name, count in counts.items()
        if name.startswith(FAILURE_COUNTER_PREFIX) and count
    ]
    return f"{totals} Failed: {', '.join(failures)}." if failures else f"{totals} None failed."


def format_markdown_table(table: pl.DataFrame, digits: int = 3) -> str:
    """Format all rows and columns of `table` as Markdown, with `digits` decimals."""
    with pl.Config(
        tbl_formatting="ASCII_MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=300,
        fmt_str_lengths=100,
        float_precision=digits,
    ):
        return str(table)


def _format_period(reading: SensorReading) -> str:
    match reading.period:
        case "running":
            return "in the long run"
        case "last":
            return "when last recorded"
        case "days" if reading.lag_days == 1:
            return "the day before the latest"
        case "days" if reading.lag_days:
            return f"({reading.lag_days} days before the latest)"  # not to run into the value
        case "days" if reading.day_count == 1:
            return "on the latest day"
        case _:
            return f"over {reading.day_count} days"
