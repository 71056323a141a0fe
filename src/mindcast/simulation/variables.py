"""The sensors and targets of a simulated cohort."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SimulatedSensor:
    """A sensor that measures one concept, with noise."""

    name: str
    concept: str
    unit: str
    mean: float
    sd: float  # from day to day; negative if the sensor rises when its concept falls
    weekend_shift: float = 0  # in those standard deviations


@dataclass(frozen=True)
class SimulatedTarget:
    """A self-report item that discretizes the latent distress."""

    name: str
    cut_points: tuple[float, ...]  # on the latent scale
    answers: tuple[int, ...]  # from the lowest distress to the highest
    worse: Literal["high", "low"]


NAMED_SENSORS = (
    SimulatedSensor("sleep_hours", "sleep", "h", 7.2, 0.9, 0.4),
    SimulatedSensor("steps", "activity", "steps", 8500, 2100, -0.3),
    SimulatedSensor("resting_heart_rate", "cardiac", "bpm", 63, -2.5),
    SimulatedSensor("sleep_regularity", "regularity", "points", 72, 6, -0.4),
    SimulatedSensor("hours_away", "context", "h", 7, 1.7, -0.6),
    SimulatedSensor("sleep_efficiency", "sleep", "%", 87, 2.5),
    SimulatedSensor("active_minutes", "activity", "min", 55, 14, -0.2),
    SimulatedSensor("heart_rate_variability", "cardiac", "ms", 48, 7),
    SimulatedSensor("routine_score", "regularity", "points", 62, 8, -0.5),
    SimulatedSensor("screen_minutes", "context", "min", 230, -45, 0.3),
    SimulatedSensor("deep_sleep_minutes", "sleep", "min", 78, 15),
    SimulatedSensor("sedentary_minutes", "activity", "min", 620, -70),
)
CONCEPTS = tuple(dict.fromkeys(sensor.concept for sensor in NAMED_SENSORS))

TARGETS = (
    SimulatedTarget("anxiety", (0.0, 1.3, 2.4), (0, 1, 2, 3), "high"),
    SimulatedTarget("mood", (-2.2, -0.6, 1.2, 2.6), (5, 4, 3, 2, 1), "low"),
    SimulatedTarget("overwhelmed", (1.1,), (0, 1), "high"),
)


def make_sensors(count: int) -> list[SimulatedSensor]:
    """Return the first `count` named sensors, followed by generic ones if more are needed."""
    sensors = list(NAMED_SENSORS[:count])
    for index in range(len(sensors), count):
        concept = CONCEPTS[index % len(CONCEPTS)]
        sensors.append(SimulatedSensor(f"{concept}_{index + 1}", concept, "points", mean=50, sd=8))
    return sensors
