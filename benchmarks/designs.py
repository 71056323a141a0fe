"""Simulated cohorts with a known truth: confounded null designs, and designs with an effect.

A design is a function that modifies a `SimulatedCohort`. An effect is that of yesterday's `sleep`,
in its own SDs, on today's latent distress.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.signal import lfilter

SENSORS = ("sleep", "deep_sleep", "steps", "exercise", "pulse", "variability")
CUT_POINTS = (-1.2, -0.4, 0.4, 1.2)
NOISE_STD = 0.6  # of each of distress's two noise components
SENSOR_MEAN = 50


@dataclass
class SimulatedCohort:
    rng: np.random.Generator
    day: np.ndarray  # (n_participants, n_days), counted from a Monday
    sensors: np.ndarray  # (n_participants, n_days, n_sensors)
    distress: np.ndarray  # (n_participants, n_days)
    is_worn: np.ndarray
    is_answered: np.ndarray
    trait: np.ndarray  # (n_participants, 1): each participant's mean distress
    cut_points: tuple[float, ...] = CUT_POINTS

    @classmethod
    def from_seed(cls, seed, participant_count, day_count):
        """Draw a cohort whose sensors are independent of its answers."""
        rng = np.random.default_rng(seed)
        shape = (participant_count, day_count)
        trait = rng.normal(size=(participant_count, 1))
        noise = simulate_ar1(rng, shape, 0.6) + simulate_ar1(rng, shape, 0)
        sensors = simulate_ar1(rng, (*shape, len(SENSORS)), 0.3)
        is_worn = rng.random(shape) > 0.1
        is_answered = rng.random(shape) > 0.2
        day = np.indices(shape)[1]
        return cls(rng, day, sensors, trait + NOISE_STD * noise, is_worn, is_answered, trait)

    def add_confounder(self, values):
        self.sensors += 1.5 * values[..., None]
        self.distress += values

    def add_next_day_effect(self, values):
        self.distress[:, 1:] += values[:, :-1]

    def draw_per_participant(self, low, high):
        return self.rng.uniform(low, high, (len(self.day), 1))

    def stagger_enrolment(self, max_delay_days):
        self.day = self.day + self.draw_per_participant(0, max_delay_days).astype(int)

    @property
    def levels(self):
        return np.where(self.is_answered, np.digitize(self.distress, self.cut_points), np.nan)

    @property
    def readings(self):
        return np.where(self.is_worn[..., None], SENSOR_MEAN + self.sensors, np.nan)

    @property
    def study(self):
        columns = {
            "id": np.indices(self.day.shape)[0].ravel().astype(str),
            "date": np.datetime64("2025-01-06") + self.day.ravel().astype("timedelta64[D]"),
            "distress": self.levels.ravel(),
        } | dict(zip(SENSORS, self.readings.reshape(-1, len(SENSORS)).T, strict=True))
        rows = pl.DataFrame(columns).fill_nan(None)
        levels = list(range(len(self.cut_points) + 1))
        return {
            "simulated": True,
            "tables": [{"data": rows, "participant": "id", "time": "date"}],
            "targets": {"distress": {"levels": levels, "worse": "high"}},
            "concepts": {"sleep": SENSORS[:2], "activity": SENSORS[2:4], "cardiac": SENSORS[4:]},
        }


def simulate_ar1(rng, shape, autocorrelation):
    """Draw a first-order autoregression along axis 1, with unit variance."""
    innovations = rng.normal(size=shape)
    innovations[:, 1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1], [1, -autocorrelation], innovations, axis=1)


def add_shared_days(cohort, site_count=1):
    shape = (site_count, cohort.day.max() + 1, len(SENSORS) + 1)
    site_indices = np.arange(len(cohort.day))[:, None] % site_count
    day_effects = simulate_ar1(cohort.rng, shape, 0.8)[site_indices, cohort.day]
    day_effects *= cohort.rng.uniform(0.4, 1.2, (len(cohort.day), 1, shape[2]))
    cohort.sensors += 2 * day_effects[..., 1:]
    cohort.distress += day_effects[..., 0]


def add_staggered_shared_days(cohort):
    cohort.stagger_enrolment(90)
    add_shared_days(cohort)


def add_season(cohort):
    cohort.add_confounder(np.sin(2 * np.pi * cohort.day / 45))


def add_staggered_season(cohort):
    cohort.stagger_enrolment(300)
    add_season(cohort)


def add_exam_period(cohort):
    start = cohort.day.max() * 0.55
    is_exam_day = (cohort.day > start) & (cohort.day < start + 12)
    cohort.add_confounder(cohort.draw_per_participant(0.5, 1.5) * is_exam_day)


def add_participant_trends(cohort):
    slopes = cohort.draw_per_participant(-1.7, 1.7)
    cohort.add_confounder(slopes * (2 * cohort.day / cohort.day.max() - 1))


def add_initial_elevation(cohort):
    """Shift both sensors and answers in each participant's first days."""
    cohort.add_confounder(cohort.draw_per_participant(0.5, 1.5) * np.exp(-cohort.day / 5))
    cohort.stagger_enrolment(90)


def add_slow_drifts(cohort):
    cohort.sensors += 2 * simulate_ar1(cohort.rng, cohort.sensors.shape, 0.95)
    cohort.distress += simulate_ar1(cohort.rng, cohort.day.shape, 0.95)


def add_weekends(cohort):
    cohort.add_confounder(-cohort.draw_per_participant(0.4, 1.2) * (cohort.day % 7 >= 5))


def make_sensors_heavy_tailed(cohort):
    cohort.sensors = np.exp(1.5 * cohort.sensors)


def make_events_rare(cohort):
    cohort.cut_points = (2.2,)
    cohort.is_worn = cohort.rng.random(cohort.day.shape) > 0.04
    cohort.sensors[..., 2:] = np.maximum(cohort.sensors[..., 2:] - 1.5, 0)


def make_record_lengths_unequal(cohort):
    log_lengths = cohort.draw_per_participant(np.log(5), np.log(2 * cohort.day.max()))
    cohort.is_answered &= cohort.day < np.exp(log_lengths)
    add_season(cohort)


def make_answers_weekly(cohort):
    add_season(cohort)
    cohort.is_answered &= cohort.day % 7 == cohort.draw_per_participant(0, 7).astype(int)


def add_reverse_causation(cohort):
    """Make two sensors follow the answers, so that they carry no further information."""
    cohort.is_answered[:] = True
    cohort.sensors[..., 0] += 0.7 * cohort.levels
    cohort.sensors[:, 1:, 1] += 0.7 * cohort.levels[:, :-1]


def replace_distress_with_noise(cohort):
    cohort.distress = simulate_ar1(cohort.rng, cohort.day.shape, 0)


def add_linear_effect(cohort, slope):
    cohort.add_next_day_effect(slope * cohort.sensors[..., 0])


def add_opposite_effects(cohort):
    add_linear_effect(cohort, np.resize([0.3, -0.3], (len(cohort.day), 1)))


def add_u_shaped_effect(cohort):
    cohort.add_next_day_effect(0.4 * (np.abs(cohort.sensors[..., 0]) - 0.8))


def add_non_wear_effect(cohort):
    cohort.add_next_day_effect(0.6 * ~cohort.is_worn)


def add_delayed_effect(cohort):
    cohort.add_next_day_effect(0.25 * np.roll(cohort.sensors[..., 0], 1, axis=1))


# A design's position is part of its seed, so add new designs at the end.
NULL_DESIGNS = {
    "plain": lambda cohort: None,
    "shared_days": add_shared_days,
    "season": add_season,
    "own_trends": add_participant_trends,
    "weekends": add_weekends,
    "heavy_tails": make_sensors_heavy_tailed,
    "staggered": add_staggered_shared_days,
    "two_sites": partial(add_shared_days, site_count=2),
    "staggered_season": add_staggered_season,
    "exams": add_exam_period,
    "settling_in": add_initial_elevation,
    "slow_drifts": add_slow_drifts,
    "rare_answers": make_events_rare,
    "unequal_records": make_record_lengths_unequal,
    "weekly_answers": make_answers_weekly,
    "echo": add_reverse_causation,
    "noise": replace_distress_with_noise,
}
DESIGNS = NULL_DESIGNS | {
    "linear": partial(add_linear_effect, slope=-0.15),
    "strong": partial(add_linear_effect, slope=-0.6),
    "opposite": add_opposite_effects,
    "either_extreme": add_u_shaped_effect,
    "not_worn": add_non_wear_effect,
    "delayed": add_delayed_effect,
}


def compute_true_slope(latent_slope, trait=None):
    """Return the slope in levels per SD, by Stein's lemma, given `trait` or else for the cohort."""
    trait_variance = 1 if trait is None else 0
    std = np.sqrt(2 * NOISE_STD**2 + latent_slope**2 + trait_variance)
    z_scores = (np.array(CUT_POINTS) - (0 if trait is None else trait)) / std
    return (latent_slope * np.exp(-(z_scores**2) / 2) / (std * np.sqrt(2 * np.pi))).sum(axis=-1)


def simulate_design(name, seed, people=30, days=60):
    cohort = SimulatedCohort.from_seed([seed, list(DESIGNS).index(name)], people, days)
    DESIGNS[name](cohort)
    return cohort
