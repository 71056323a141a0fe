"""Simulate diary studies that run for months, of which there are few public ones.

Participants differ in their level, variance, persistence, weekly pattern and response rate. The
parameters are drawn again for each study.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.signal import lfilter

from mindcast.study import AnswerTarget

ITEMS = ("a", "b", "c")
BURN_IN_DAYS = 100
FIRST_DAY = 4  # 1970-01-05, a Monday.
# For three AR(1) components: the range of the coefficient, and the maximum amplitude.
AUTOREGRESSIVE_COMPONENTS = (((0.2, 0.7), 0.9), ((0.8, 0.95), 0.6), ((0.98, 0.998), 0.7))


def simulate_diary_study(template, rng):
    """Return the study `template` with simulated answers to three correlated items."""
    simulator = _DiarySimulator(rng)
    states = simulator.simulate_latent_states()
    level_count = int(rng.choice([2, 4, 5, 5, 5, 7, 10]))
    answer_levels = simulator.discretize_states(states, level_count)
    is_answered = np.broadcast_to(simulator.simulate_responses(), states.shape)

    item, person, day = np.nonzero(is_answered)
    participants = np.array([f"p{index:02}" for index in range(simulator.participant_count)])
    answers = pl.DataFrame(
        {
            "item": np.array(ITEMS)[item],
            "participant": participants[person],
            "date": pl.Series(day + FIRST_DAY, dtype=pl.Int32).cast(pl.Date),
            "time": pl.Series([None] * len(day), dtype=pl.Datetime("us")),
            "value": answer_levels[item, person, day].astype(float),
        }
    )
    levels = tuple(range(level_count))
    labels = tuple(map(str, levels))
    edges = tuple((low + high) / 2 for low, high in pairwise(levels))
    targets = {name: AnswerTarget(name, name, levels, labels, edges, "high") for name in ITEMS}
    return replace(template, answers=answers, targets=targets)


class _DiarySimulator:
    """Draws the arrays of one study, of shape (n_items, n_participants, n_days)."""

    def __init__(self, rng):
        self.rng = rng
        self.participant_count = int(rng.integers(8, 30))
        self.day_count = int(rng.choice([40, 90, 200, 500]))
        self.shape = (len(ITEMS), self.participant_count, self.day_count)
        loading_shape = (len(ITEMS), 1, 1)
        self.loadings = rng.uniform(0, 0.9, loading_shape) * rng.choice([-1, 1], loading_shape)

    def simulate_latent_states(self):
        """Sum daily noise, autoregressive components, regime shifts and weekly patterns."""
        rng = self.rng
        days = np.arange(self.day_count)
        states = rng.uniform(0.3, 1) * self._draw_noise()
        states *= np.exp(rng.uniform(0, 0.5) * self._draw_noise())  # Makes the tails heavy.
        for coefficient_range, max_amplitude in AUTOREGRESSIVE_COMPONENTS:
            amplitudes = rng.uniform(0, max_amplitude) * self._draw_multipliers(0.5)
            states += amplitudes * self._draw_autoregression(rng.uniform(*coefficient_range))

        uniform_draws = rng.random(self.shape[1:])
        starts_regime = uniform_draws < self._draw_multipliers(0.7) / rng.choice([7, 20, 60])
        regime_starts = np.maximum.accumulate(np.where(starts_regime, days, 0), axis=1)
        amplitudes = rng.uniform(0, 0.8) ** 2 * self._draw_multipliers(0.6)
        states += amplitudes * np.take_along_axis(self._draw_noise(), regime_starts[None], axis=2)

        states += rng.uniform(0, 0.2) * self._draw_noise(7)[..., days % 7]
        states += rng.uniform(0, 0.25) * self._draw_noise(1) * (days % 7 >= 5)

        # The variance of a participant's answers drifts, and tends to fall over the study.
        multipliers = self._draw_multipliers(0.3)
        log_scales = rng.uniform(0, 0.6) * self._draw_autoregression(0.98)
        log_scales -= rng.uniform(0, 0.4) * np.linspace(0, 1, self.day_count)
        states *= multipliers * np.exp(log_scales)
        return states / states.std() + rng.uniform(0.4, 1.3) * self._draw_noise(1)

    def discretize_states(self, states, level_count):
        """Apply participant-specific thresholds, and sometimes repeat the previous answer."""
        rng = self.rng
        positions = np.arange(1, level_count) / level_count - 0.5
        edges = rng.uniform(2.5, 6) * positions * 1.5 + rng.normal(0, 0.8)
        edges = edges + rng.normal(0, 0.5 / level_count, level_count - 1)
        edge_shape = (*self.shape[:2], 1, level_count - 1)
        edges = edges + rng.uniform(0, 0.7) * rng.standard_normal(edge_shape)
        levels = (states[..., None] > edges).sum(axis=-1)

        is_repeat = rng.random(self.shape) < rng.uniform(0, 0.4) ** 2 * self._draw_multipliers(0.8)
        days = np.arange(self.day_count)
        source_days = np.maximum.accumulate(np.where(is_repeat, 0, days), axis=2)
        return np.take_along_axis(levels, source_days, axis=2)

    def simulate_responses(self):
        """Return an autocorrelated mask of answered days, shape (n_participants, n_days)."""
        rng = self.rng
        reluctance = self._draw_autoregression(rng.uniform(0, 0.95))[0]
        thresholds = rng.uniform(-0.3, 2) + 0.5 * rng.standard_normal((self.participant_count, 1))
        return reluctance < thresholds

    def _draw_multipliers(self, log_std):
        """Draw one log-normal multiplier per participant."""
        return np.exp(log_std * self.rng.standard_normal((self.participant_count, 1)))

    def _draw_noise(self, length=None):
        """Draw standard normal noise in which the items share one common factor."""
        shape = (*self.shape[:2], length or self.day_count)
        common = self.loadings * self.rng.standard_normal(shape[1:])
        return common + np.sqrt(1 - self.loadings**2) * self.rng.standard_normal(shape)

    def _draw_autoregression(self, coefficient):
        """Draw an AR(1) process with unit variance."""
        innovations = np.sqrt(1 - coefficient**2) * self._draw_noise(self.day_count + BURN_IN_DAYS)
        return lfilter([1], [1, -coefficient], innovations)[..., BURN_IN_DAYS:]
