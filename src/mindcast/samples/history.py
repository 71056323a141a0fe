"""The answers to one item that are known at each forecast origin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mindcast.samples.answers import AnswerSeries, convert_to_fractional_days
from mindcast.samples.running_sums import RunningSumBatch, TermFunction, build_running_sum_batches
from mindcast.samples.time_keys import find_latest_indices, make_timestamp_keys


@dataclass(frozen=True, eq=False)
class AnswerHistory:
    """A view of an `AnswerSeries` from a set of origins, which exposes no later answer."""

    _answers: AnswerSeries
    _latest_indices: np.ndarray  # (n_origins,): the last known answer, or -1 if there is none
    age: np.ndarray  # (n_origins,): days from that answer to the origin, or NaN

    @classmethod
    def from_answers(
        cls, answers: AnswerSeries, person: np.ndarray, day: np.ndarray, second: np.ndarray
    ) -> Self:
        """Build the histories up to and including the origins (`person`, `day`, `second`)."""
        origin_keys = make_timestamp_keys(person, day, second)
        latest_indices = find_latest_indices(answers.keys, answers.person, origin_keys, person)
        age = convert_to_fractional_days(day, second) - _take_or_nan(answers.time, latest_indices)
        return cls(answers, latest_indices, age)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, _latest_indices=self._latest_indices[rows], age=self.age[rows])

    @property
    def last(self) -> np.ndarray:
        """The latest known value, or NaN before the first answer."""
        return _take_or_nan(self._answers.value, self._latest_indices)

    @property
    def latest_time(self) -> np.ndarray:
        """The time of that value, in fractional days from 1970-01-01."""
        return _take_or_nan(self._answers.time, self._latest_indices)

    def get_latest_daily_means(
        self, transform: Callable[[np.ndarray], np.ndarray], day_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Average `transform(values)` over each of the latest `day_count` days with an answer.

        Return the means and their ages in days. Both have shape (n_origins, day_count), with the
        latest day first, and are padded with NaN.
        """
        answers = self._answers
        means, ages = np.full((2, len(self.age), day_count), np.nan)
        rows = np.flatnonzero(self._latest_indices >= 0)
        latest = self._latest_indices[rows, None]
        starts = np.flatnonzero(~answers.has_previous | (np.diff(answers.day, prepend=0) != 0))
        day_indices = starts.searchsorted(latest, "right") - 1 - np.arange(day_count)
        first = starts[day_indices.clip(0)]
        stop = np.minimum(np.r_[starts[1:], len(answers.day)][day_indices.clip(0)], latest + 1)
        is_known = (day_indices >= 0) & (answers.person[first] == answers.person[latest])
        sums = np.r_[0, transform(answers.value).cumsum()]
        means[rows] = np.where(is_known, (sums[stop] - sums[first]) / (stop - first), np.nan)
        earlier_by = answers.time[latest] - answers.time[stop - 1]
        ages[rows] = np.where(is_known, self.age[rows, None] + earlier_by, np.nan)
        return means, ages

    def sum_terms(self, build_terms: TermFunction, half_life: float = np.inf) -> np.ndarray:
        """Sum terms over the answers known at each origin, with exponentially decaying weights.

        Parameters
        ----------
        build_terms : callable
            Maps answers to an array of shape (n_answers, n_terms). A row must depend only on its
            own answer, including that answer's `change` and `gap_days`.
        half_life : float, default=inf
            The age in days at which an answer's weight is one half.

        Returns
        -------
        ndarray of shape (n_origins, n_terms)
            The sums, which are 0 before the first answer.
        """
        return self.sum_terms_by_half_life(build_terms, [half_life])[0]

    def sum_terms_by_half_life(
        self, build_terms: TermFunction, half_lives: Sequence[float], decay_to_origin: bool = True
    ) -> np.ndarray:
        """Compute `sum_terms` for each of `half_lives`, shape (n_half_lives, n_origins, n_terms).

        The terms are built only once. Unless `decay_to_origin`, an answer's age is counted to the
        last known answer instead of to the origin.
        """
        term_count = build_terms(self._answers[:0]).shape[1]
        totals = np.zeros((len(half_lives), term_count, len(self.age)))
        for batch in self._batches:
            batch_sums = batch.compute_sums(build_terms, half_lives)
            for output, sums, half_life in zip(totals, batch_sums, half_lives, strict=True):
                if decay_to_origin and half_life != np.inf:
                    sums *= np.exp2(self.age[batch.origin_indices] / -half_life)
                output[:, batch.origin_indices] = sums
        return totals.transpose(0, 2, 1)

    @cached_property
    def _batches(self) -> list[RunningSumBatch]:
        return build_running_sum_batches(self._answers, self._latest_indices)


def _take_or_nan(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]`, with NaN where the index is -1."""
    result = np.full(len(indices), np.nan)
    is_valid = indices >= 0
    result[is_valid] = values[indices[is_valid]]
    return result
