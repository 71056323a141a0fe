"""Compute the pixel coordinates of a small chart of one week's values."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mindcast.assessment.facts import WeekFact

DAY_WIDTH = 18
CHART_HEIGHT = 36
VERTICAL_MARGIN = 4

type Point = tuple[int, float]


@dataclass(frozen=True)
class SparklineGeometry:
    """The marks of a sparkline, in SVG coordinates."""

    width: int
    height: int
    points: list[tuple[Point, float]]  # each with its value
    segments: list[tuple[Point, Point]]  # between consecutive days that both have a value
    missing_xs: list[int]
    baseline_y: float | None


def build_sparkline(fact: WeekFact, bounds: tuple[float, float] | None) -> SparklineGeometry:
    """Scale the y axis to the item's `bounds`, or for a sensor to the range of its values."""
    day_count = len(fact.daily_values)
    values = np.array([*fact.daily_values, fact.baseline_mean, *(bounds or ())])
    known_values = values[~np.isnan(values)]
    value_range = np.ptp(known_values) if len(known_values) else 0
    if value_range:
        fractions = (values - known_values.min()) / value_range
    else:
        fractions = np.where(np.isnan(values), np.nan, 0.5)
    plot_height = CHART_HEIGHT - 2 * VERTICAL_MARGIN
    ys = (CHART_HEIGHT - VERTICAL_MARGIN - fractions * plot_height).round(1).tolist()
    points = [(DAY_WIDTH * day + DAY_WIDTH // 2, ys[day]) for day in range(day_count)]
    return SparklineGeometry(
        width=DAY_WIDTH * day_count,
        height=CHART_HEIGHT,
        points=[
            (point, value)
            for point, value in zip(points, fact.daily_values, strict=True)
            if not np.isnan(value)
        ],
        segments=[
            (start, end) for start, end in pairwise(points) if not np.isnan(start[1] + end[1])
        ],
        missing_xs=[x for x, y in points if np.isnan(y)],
        baseline_y=None if np.isnan(fact.baseline_mean) else ys[day_count],
    )
