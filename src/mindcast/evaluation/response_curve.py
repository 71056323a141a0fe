"""The adjusted answer as a function of one sensor, in bins of the participant's own readings."""

import numpy as np
import polars as pl

from mindcast.evaluation.findings import TaskAnalysis
from mindcast.statistics.adjustment import residualize_panel
from mindcast.statistics.bootstrap import ClusterBootstrap
from mindcast.statistics.panel import PanelData, generate_panel_batches, get_linear_term_index

BIN_EDGES = (-1.3, -0.7, -0.25, 0.25, 0.7, 1.3)  # in the participant's SDs
MISSING_BIN = len(BIN_EDGES) + 1  # for days without a reading
BIN_COUNT = MISSING_BIN + 1
MIN_DAYS_PER_BIN = 5
RESPONSE_SCHEMA = dict.fromkeys(("reading", "answer", "low", "high", "days"), pl.Float64)


def compute_response_curve(analysis: TaskAnalysis, sensor_index: int) -> pl.DataFrame:
    """Average the answer, adjusted for the participant and the calendar, in each bin.

    `reading` is the bin's median distance from the participant's mean, and null for the days
    without a reading.
    """
    assert analysis.associations
    is_lagged = analysis.associations.selected_definitions[sensor_index].is_lagged
    batches = [
        _bin_answers(panel, sensor_index, is_lagged)
        for panel in generate_panel_batches(analysis.samples)
    ]
    participants, days, bins, answers, readings = map(np.concatenate, zip(*batches, strict=True))
    if not len(participants):
        return pl.DataFrame(schema=RESPONSE_SCHEMA)

    bootstrap = ClusterBootstrap.from_participants(
        participants, analysis.task_result.seed, days=days
    )
    counts = bootstrap.compute_sums(None, bins, BIN_COUNT)
    means = bootstrap.compute_sums(answers, bins, BIN_COUNT) / np.where(counts > 0, counts, np.nan)
    rows = []
    for index in np.flatnonzero(counts[0] >= MIN_DAYS_PER_BIN):
        median_reading = None if index == MISSING_BIN else np.median(readings[bins == index])
        interval = bootstrap.compute_interval(means[:, index])
        rows.append((median_reading, *interval, counts[0, index]))
    return pl.DataFrame(rows, RESPONSE_SCHEMA, orient="row")


def _bin_answers(panel: PanelData, sensor_index: int, is_lagged: bool) -> list[np.ndarray]:
    """Return the participants, days, bins, adjusted answers and readings of the usable rows."""
    term_index = get_linear_term_index(sensor_index, panel.sensor_count, is_lagged)
    term = panel.build_terms(np.array([term_index]))
    if is_lagged:
        daily_readings = panel.lagged_readings[..., sensor_index]
    else:
        daily_readings = panel.latest_readings[:, [sensor_index]]
    answers = residualize_panel(panel, term, include_history=False).answers[:, 0]
    is_missing = np.isnan(daily_readings).all(axis=1)
    bins = np.where(is_missing, MISSING_BIN, np.digitize(term[:, 0], BIN_EDGES))
    readings = panel.center_within_participant(daily_readings).mean(axis=1)
    is_usable = answers != 0  # the residuals of unusable participants are exactly 0
    return [
        column[is_usable] for column in (panel.participants, panel.days, bins, answers, readings)
    ]
