"""The sensor readings behind each enrolled participant's forecast."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mindcast.monitoring.forecasts import CohortForecasts
from mindcast.monitoring.overall_status import ForecastKey
from mindcast.monitoring.risk_rules import Status
from mindcast.samples import SensorWindows
from mindcast.statistics.sensor_readings import (
    SensorReading,
    find_largest_deviations,
    summarize_driver,
)

RISK_DECIMALS = 2  # a change in risk that the page would round away counts as no change


@dataclass(frozen=True)
class ConceptReason:
    """One concept's most notable reading."""

    name: str
    reading: SensorReading
    is_driver: bool  # whether it moved the forecast, or is only the furthest from baseline
    risk_without: float | None  # with the concept at its baseline, if that changes the risk


@dataclass(frozen=True)
class ParticipantExplanation:
    """The details of one participant's forecast."""

    concepts: list[ConceptReason]  # those that move the risk most come first
    # Whether `risk_without` resets a concept to the participant's baseline or to the cohort's mean.
    uses_own_baseline: bool
    implausible_sensors: list[str]
    statuses: dict[ForecastKey, Status]  # each forecast's own, which no alert overrides


def explain_forecasts(forecasts: CohortForecasts) -> list[ParticipantExplanation]:
    """Explain the ranking forecast of each participant, in the order of the forecasts' rows."""
    builder = forecasts.builder
    target = forecasts.target
    horizon = forecasts.horizon
    participants = forecasts.snapshot.enrolled_indices
    origin_days = np.full(len(participants), forecasts.snapshot.day_number)
    windows = builder.build_samples(target, horizon, participants, origin_days + horizon).windows
    sensors = np.array(windows.sensors, str)

    model = forecasts.ranking_model.model
    return [
        ParticipantExplanation(
            concepts=list(_generate_concept_reasons(forecasts, windows, row)),
            uses_own_baseline=model.about.explains == "parts" and model.answers,
            implausible_sensors=sensors[is_implausible].tolist(),
            statuses={
                key: status.rules[row].status for key, status in forecasts.risk_statuses.items()
            },
        )
        for row, is_implausible in enumerate(forecasts.implausible_mask)
    ]


def _generate_concept_reasons(
    forecasts: CohortForecasts, windows: SensorWindows, row: int
) -> Iterator[ConceptReason]:
    drivers = forecasts.ranking_status.forecast.drivers
    risk = forecasts.weekly_risk.risk[row]
    risks_without = forecasts.weekly_risk.risk_without_concept[row]
    risk_changes = np.abs(risks_without.round(RISK_DECIMALS) - risk.round(RISK_DECIMALS))
    names = list(windows.concepts)
    for index in np.argsort(-risk_changes, kind="stable"):
        driver = None
        if risk_changes[index] and drivers is not None:
            driver = summarize_driver(windows, row, drivers[row, index])
        if driver:
            readings = [driver]
        else:
            readings = find_largest_deviations(windows, row, names[index], max_count=1)
        risk_without = risks_without[index] if risk_changes[index] else None
        for reading in readings:
            yield ConceptReason(names[index], reading, driver is not None, risk_without)
