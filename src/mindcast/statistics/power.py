"""Power analysis: run the `sensors-related` test on simulated cohorts."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import toeplitz
from scipy.special import ndtr

from mindcast.samples import Samples
from mindcast.statistics.adjustment import residualize_panel
from mindcast.statistics.associations import TERM_Z_PENALTIES
from mindcast.statistics.bootstrap import assign_time_blocks
from mindcast.statistics.moments import EPSILON, ResidualMoments
from mindcast.statistics.panel import PanelData
from mindcast.statistics.sign_flip import (
    SignFlipTestResult,
    get_critical_value,
    simulate_max_t_null,
)

SIMULATED_COHORT_COUNT = 400
# A larger cohort is not simulated: its z score is extrapolated by the square root of its size.
MAX_SIMULATED_ROWS = 3000
MIN_SIMULATED_PARTICIPANTS = 30
MAX_SIMULATED_PARTICIPANTS = 150
MAX_AUTOCORRELATION = 0.9
MAX_CONSECUTIVE_GAP_RATIO = 1.5  # answers further apart, in usual gaps, are not consecutive
# Participant counts with two significant digits.
CANDIDATE_SAMPLE_SIZES = sorted(
    {int(float(f"{size:.2g}")) for size in np.geomspace(1, 100_000, 150)}
)


class ZScoreDistribution(NamedTuple):
    """The sampling distribution of the z score of a sensor with a true effect."""

    mean: float
    sd: float
    segment_count: int


@dataclass(frozen=True)
class StudyDesign:
    """The properties of a study that determine its power.

    Attributes
    ----------
    sensor_count : int
        Number of sensor columns that are tested.
    gap_days : int
        Days between questions.
    response_rate : float
        Fraction of questions that are answered.
    wear_rate : float
        Fraction of days with a sensor reading.
    answer_autocorrelation, sensor_autocorrelation : float
        Correlation between consecutive occasions.
    """

    sensor_count: int = 10
    gap_days: int = 1
    response_rate: float = 0.8
    wear_rate: float = 0.9
    answer_autocorrelation: float = 0.3
    sensor_autocorrelation: float = 0.3

    @classmethod
    def from_pilot(cls, samples: Samples, panel: PanelData) -> Self:
        """Estimate the design from a pilot. One without sensors keeps the sensor defaults."""
        gap_days = max(round(samples.cadence.gap_days), 1)
        span_days = np.maximum.reduceat(panel.days, panel.first_rows) - panel.days[panel.first_rows]
        question_count = (span_days / gap_days + 1).sum()
        wear_rate = cls.wear_rate
        sensor_autocorrelation = cls.sensor_autocorrelation
        if panel.latest_readings.size:
            wear_rate = round(float((~np.isnan(panel.latest_readings)).mean()), 2)
            sensor_autocorrelation = _estimate_autocorrelation(
                panel, panel.latest_readings, gap_days
            )
        return cls(
            sensor_count=panel.sensor_count or cls.sensor_count,
            gap_days=gap_days,
            response_rate=round(min(float(len(panel.days) / question_count), 1), 2),
            wear_rate=wear_rate,
            answer_autocorrelation=_estimate_autocorrelation(panel, panel.answers, gap_days),
            sensor_autocorrelation=sensor_autocorrelation,
        )

    def estimate_power(
        self, effect: float, participant_count: int, day_count: int, seed: int
    ) -> float:
        """Estimate the probability of detecting one sensor whose correlation is `effect`."""
        row_limit = max(MAX_SIMULATED_ROWS * self.gap_days // day_count, MIN_SIMULATED_PARTICIPANTS)
        simulated_count = min(participant_count, row_limit, MAX_SIMULATED_PARTICIPANTS)
        z_scores = _simulate_z_scores(self, abs(effect), simulated_count, day_count, seed)

        z_penalties = TERM_Z_PENALTIES.repeat(self.sensor_count)
        rng = np.random.default_rng(seed)
        null_scores = rng.normal(size=(z_scores.segment_count, len(z_penalties)))
        critical_value = get_critical_value(simulate_max_t_null(null_scores, z_penalties, seed))
        expected_z = z_scores.mean * np.sqrt(participant_count / simulated_count)
        return float(ndtr((expected_z - critical_value) / z_scores.sd))

    def find_required_sample_size(
        self, effect: float, power: float, day_count: int, seed: int
    ) -> int | None:
        """Find the smallest of `CANDIDATE_SAMPLE_SIZES` that reaches `power`, or None."""
        index = bisect_left(
            CANDIDATE_SAMPLE_SIZES,
            power,
            key=lambda size: self.estimate_power(effect, size, day_count, seed),
        )
        return CANDIDATE_SAMPLE_SIZES[index] if index < len(CANDIDATE_SAMPLE_SIZES) else None


def _estimate_autocorrelation(panel: PanelData, values: np.ndarray, gap_days: int) -> float:
    """Estimate the median lag-1 autocorrelation of the columns of `values`, to two decimals."""
    is_consecutive = (np.diff(panel.participants) == 0) & (
        np.diff(panel.days) <= MAX_CONSECUTIVE_GAP_RATIO * gap_days
    )
    centered = panel.center_within_participant(values)
    current = centered[1:][is_consecutive]
    previous = centered[:-1][is_consecutive]
    squares = (current * current * (previous != 0)).sum(axis=0) + EPSILON
    autocorrelations = (current * previous).sum(axis=0) / squares
    # Centering biases the estimate down by about 1 / (answers per participant).
    autocorrelations += len(panel.first_rows) / len(panel.days)
    return round(float(np.clip(np.median(autocorrelations), 0, MAX_AUTOCORRELATION)), 2)


@lru_cache
def _simulate_z_scores(
    design: StudyDesign, effect: float, participant_count: int, day_count: int, seed: int
) -> ZScoreDistribution:
    """Test all simulated cohorts in one pass, by treating each cohort's sensor as one term."""
    panel = _simulate_panel(design, effect, participant_count, day_count, seed)
    terms = panel.center_within_participant(panel.latest_readings)
    residuals = residualize_panel(panel, terms, include_history=True)
    time_blocks = assign_time_blocks(panel.days)
    moments = ResidualMoments.from_residuals(panel, residuals, time_blocks, participant_count)
    test = SignFlipTestResult.from_moments(moments, np.zeros(SIMULATED_COHORT_COUNT), seed)
    z_scores = np.nan_to_num(test.penalized_z_scores * np.sign(test.correlations))
    return ZScoreDistribution(
        z_scores.mean(), z_scores.std() + 1e-9, int(moments.segment_counts.sum())
    )


def _simulate_panel(
    design: StudyDesign, effect: float, participant_count: int, day_count: int, seed: int
) -> PanelData:
    """Simulate one set of answers, and one sensor per cohort from its conditional distribution."""
    rng = np.random.default_rng(seed)
    occasion_count = day_count // design.gap_days
    lags = np.arange(occasion_count)
    sensor_covariance = toeplitz(design.sensor_autocorrelation**lags)
    noise_covariance = toeplitz(design.answer_autocorrelation**lags)
    answer_covariance = effect**2 * sensor_covariance + (1 - effect**2) * noise_covariance
    answers = (
        rng.normal(size=(participant_count, occasion_count))
        @ np.linalg.cholesky(answer_covariance).T
    )

    coefficients = effect * np.linalg.solve(answer_covariance, sensor_covariance)
    conditional_covariance = sensor_covariance - effect * sensor_covariance @ coefficients
    innovations = rng.normal(size=(participant_count, occasion_count, SIMULATED_COHORT_COUNT))
    conditional_noise = np.linalg.cholesky(conditional_covariance) @ innovations
    readings = (answers @ coefficients)[..., None] + conditional_noise
    readings[rng.random(readings.shape) > design.wear_rate] = np.nan

    is_answered = rng.random(answers.shape) < design.response_rate
    is_answered[:, 0] = True
    participants, occasions = is_answered.nonzero()
    last_answers = np.where(occasions > 0, np.roll(answers[is_answered], 1), np.nan)
    latest_readings = readings[is_answered]
    return PanelData(
        participants=participants,
        days=occasions * design.gap_days,
        answers=answers[is_answered],
        history_features=last_answers[:, None],
        latest_readings=latest_readings,
        lagged_readings=latest_readings[:, None, :0],
    )
