"""Rows of the result tables, as the cells of a page's tables."""

from dataclasses import dataclass

import polars as pl

from mindcast.report.page import format_number


@dataclass(frozen=True)
class EstimateCell:
    """A value with its 95% interval. Each is None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None

    def format(self, format_spec: str) -> str:
        """Format the cell as "value (low to high)"."""
        value, low, high = (format_number(number, format_spec) for number in vars(self).values())
        return f"{value} ({low} to {high})"


def collect_metric_cells(rows: pl.DataFrame) -> dict[str, EstimateCell]:
    """Index the rows of one model by their column `metric`."""
    return {
        metric: EstimateCell(value, low, high)
        for metric, value, low, high in rows.select("metric", "value", "low", "high").iter_rows()
    }


def collect_model_cells(rows: pl.DataFrame) -> dict[str, dict[str, EstimateCell]]:
    """Index the rows of one task by their columns `model` and `metric`."""
    groups = rows.group_by("model", maintain_order=True)
    return {model: collect_metric_cells(model_rows) for (model,), model_rows in groups}
