"""Panel data for association tests: one row per participant and answered day, with sensor terms.

Terms are standardized over each participant's whole record. That is valid for an association,
but it looks ahead, so these values must never be the input of a forecast.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import ndtri

from mindcast.samples import AnswerHistory, Samples
from mindcast.samples.sensor_matrix import RECENT_DAYS
from mindcast.samples.time_keys import make_day_keys
from mindcast.utils.arrays import divide_or_nan

MIN_READINGS = 4  # of one participant and sensor, to compute normal scores
READINGS_PER_BATCH = 1 << 19
MIN_PARTICIPANTS_PER_BATCH = 40  # a batch's daily mean stands in for the whole cohort's
HISTORY_HALF_LIFE_GAPS = (0.5, 1, 4)  # in multiples of the usual gap between answers
# The normal scores of n ranks have a variance of about 1 - RANK_VARIANCE_DEFICIT / n.
RANK_VARIANCE_DEFICIT = 2.5

type TermShape = Literal["linear", "either-extreme", "not-worn"]


class TermDefinition(NamedTuple):
    """One way to turn a sensor into a regressor."""

    shape: TermShape
    is_lagged: bool  # whether it reads the days before the latest day
    z_penalty: float  # subtracted from its z score, which leaves more of alpha to simpler terms


# Term index = definition index * n_sensors + sensor index. Unlagged definitions come first.
TERM_DEFINITIONS = (
    TermDefinition("linear", is_lagged=False, z_penalty=0),
    TermDefinition("either-extreme", is_lagged=False, z_penalty=0.3),
    TermDefinition("not-worn", is_lagged=False, z_penalty=0.3),
    TermDefinition("linear", is_lagged=True, z_penalty=0.7),
    TermDefinition("either-extreme", is_lagged=True, z_penalty=0.7),
)


@dataclass(frozen=True, eq=False)
class PanelData:
    """Answers and sensor readings, sorted by participant and day."""

    participants: np.ndarray  # (n_rows,)
    days: np.ndarray  # (n_rows,)
    answers: np.ndarray  # (n_rows,), in the scale's units; the mean of a day's answers
    history_features: np.ndarray  # (n_rows, n_features), the last answer first; NaN if unknown
    latest_readings: np.ndarray  # (n_rows, n_sensors), of the last day known at the origin
    lagged_readings: np.ndarray  # (n_rows, n_lags, n_sensors), of the days before that

    @classmethod
    def from_samples(cls, samples: Samples) -> Self:
        """Build the panel. For weekly answers, the window's mean replaces the latest day."""
        day_keys = make_day_keys(samples.person, samples.day)
        first_of_day = np.flatnonzero(np.diff(day_keys, prepend=-1))
        answers_per_day = np.diff(first_of_day, append=len(samples))
        answers = np.add.reduceat(samples.value, first_of_day) / answers_per_day
        samples = samples[first_of_day]

        histories = [samples.past, *samples.others.values()]
        if samples.raw_history is not None:
            histories.append(samples.raw_history)
        history_features = [history.last for history in histories]
        history_features += [
            _compute_weighted_mean(samples.past, gap_count * samples.cadence.gap_days)
            for gap_count in HISTORY_HALF_LIFE_GAPS
        ]

        recent_readings = samples.windows.days(RECENT_DAYS)
        latest_readings = recent_readings[:, -1]
        lagged_readings = recent_readings[:, :-1]
        if samples.cadence.is_weekly:
            latest_readings = samples.windows.compute_mean()
            lagged_readings = np.full_like(lagged_readings, np.nan)
        return cls(
            participants=samples.person,
            days=samples.day,
            answers=answers,
            history_features=np.column_stack(history_features),
            latest_readings=latest_readings,
            lagged_readings=lagged_readings,
        )

    @property
    def sensor_count(self) -> int:
        return self.latest_readings.shape[1]

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The index of each participant's first row."""
        return np.flatnonzero(np.diff(self.participants, prepend=-1))

    @cached_property
    def row_counts(self) -> np.ndarray:
        """The number of rows of each participant."""
        return np.diff(self.first_rows, append=len(self.participants))

    @cached_property
    def row_slices(self) -> list[slice]:
        """The rows of each participant."""
        boundaries = [*self.first_rows, len(self.participants)]
        return [slice(start, stop) for start, stop in pairwise(boundaries)]

    @property
    def days_in_study(self) -> np.ndarray:
        """For each row, the days since its participant's first row."""
        return self.days - self.expand_to_rows(self.days[self.first_rows])

    @cached_property
    def _membership_matrix(self) -> csr_array:
        row_count = len(self.participants)
        row_pointers = np.append(self.first_rows, row_count)
        return csr_array((np.ones(row_count), np.arange(row_count), row_pointers))

    def sum_by_participant(self, values: np.ndarray) -> np.ndarray:
        """Reduce `values` from shape (n_rows, ...) to (n_participants, ...)."""
        return self._membership_matrix @ values

    def dot_by_participant(self, left: np.ndarray, right: np.ndarray, lag: int = 0) -> np.ndarray:
        """Sum `left` times `right` from `lag` rows earlier, by participant and column."""
        return np.array(
            [
                np.einsum("ij,ij->j", left[rows][lag:], right[rows][: -lag or None])
                for rows in self.row_slices
            ]
        )

    def expand_to_rows(self, values: np.ndarray) -> np.ndarray:
        """Repeat `values` from shape (n_participants, ...) to (n_rows, ...)."""
        return values.repeat(self.row_counts, axis=0)

    def mean_by_participant(self, values: np.ndarray) -> np.ndarray:
        """Average each participant's `values`, ignoring NaN."""
        is_known = ~np.isnan(values)
        sums = self.sum_by_participant(np.where(is_known, values, 0))
        return divide_or_nan(sums, self.sum_by_participant(is_known))

    def center_within_participant(self, values: np.ndarray) -> np.ndarray:
        """Subtract each participant's mean from `values`, and replace NaN with 0."""
        means = self.expand_to_rows(self.mean_by_participant(values))
        return np.where(np.isnan(values), 0, values - means)

    def build_terms(self, term_indices: np.ndarray) -> np.ndarray:
        """Build the centered terms with these indices, as an array of shape (n_rows, n_terms)."""
        definition_indices, sensor_indices = np.divmod(term_indices, self.sensor_count)
        terms = np.empty((len(self.days), len(term_indices)))
        readings_by_lag = {
            False: self.latest_readings[None],
            True: self.lagged_readings.swapaxes(0, 1),
        }
        for is_lagged, daily_readings in readings_by_lag.items():
            shape_masks = {
                definition.shape: definition_indices == index
                for index, definition in enumerate(TERM_DEFINITIONS)
                if definition.is_lagged == is_lagged
            }
            used_sensors = np.unique(sensor_indices[np.any(list(shape_masks.values()), axis=0)])
            if not len(used_sensors):
                continue
            daily_scores = [
                self._compute_normal_scores(readings[:, used_sensors])
                for readings in daily_readings
            ]
            for shape, mask in shape_masks.items():
                if not mask.any():
                    continue
                if shape == "not-worn":
                    is_missing = np.isnan(self.latest_readings[:, sensor_indices[mask]])
                    terms[:, mask] = self.center_within_participant(is_missing)
                    continue
                columns = used_sensors.searchsorted(sensor_indices[mask])
                transform = np.abs if shape == "either-extreme" else np.asarray
                daily_terms = [
                    self.center_within_participant(transform(scores[:, columns]))
                    for scores in daily_scores
                ]
                terms[:, mask] = np.mean(daily_terms, axis=0)
        return terms

    def _compute_normal_scores(self, readings: np.ndarray) -> np.ndarray:
        """Convert readings to within-participant normal scores, which outliers cannot dominate."""
        frame = pl.DataFrame(readings, orient="row").fill_nan(None)
        ranks = frame.select(pl.all().rank().over(pl.Series(self.participants))).to_numpy()
        reading_counts = self.sum_by_participant(~np.isnan(readings))
        reading_counts[reading_counts < MIN_READINGS] = np.nan
        scores = ndtri((ranks - 0.5) / self.expand_to_rows(reading_counts))
        scores -= self.expand_to_rows(self.mean_by_participant(scores))
        # Expected order statistics vary less than the readings themselves. Scaling the scores to
        # unit variance would understate every slope.
        expected_variance = 1 - RANK_VARIANCE_DEFICIT / reading_counts
        scale = np.sqrt(self.mean_by_participant(scores**2) / expected_variance)
        return divide_or_nan(scores, self.expand_to_rows(scale))


def get_linear_term_index(sensor_index: int, sensor_count: int, is_lagged: bool) -> int:
    """Get the index of a sensor's linear term, for `PanelData.build_terms`."""
    definition_index = next(
        index
        for index, definition in enumerate(TERM_DEFINITIONS)
        if definition.shape == "linear" and definition.is_lagged == is_lagged
    )
    return definition_index * sensor_count + sensor_index


def generate_panel_batches(samples: Samples) -> Iterator[PanelData]:
    """Yield the panel in batches of whole participants, to limit the memory that terms take."""
    first_rows = np.flatnonzero(np.diff(samples.person, prepend=-1))
    reading_count = len(samples) * len(samples.windows.sensors)
    batch_count = min(
        reading_count // READINGS_PER_BATCH, len(first_rows) // MIN_PARTICIPANTS_PER_BATCH
    )
    batch_starts = [batch[0] for batch in np.array_split(first_rows, max(batch_count, 1))]
    for start, stop in pairwise([*batch_starts, len(samples)]):
        yield PanelData.from_samples(samples[start:stop])


def _compute_weighted_mean(history: AnswerHistory, half_life_days: float) -> np.ndarray:
    """Compute the exponentially weighted mean of the answers known at each origin."""
    weights, sums = history.sum_terms(
        lambda answers: np.c_[np.ones_like(answers.value), answers.value], half_life_days
    ).T
    return divide_or_nan(sums, weights)
