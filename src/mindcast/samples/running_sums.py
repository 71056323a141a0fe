"""Exponentially weighted sums over each participant's answers, evaluated at chosen answers.

A participant's answers are split at the earliest one at which a sum is requested. Those up to it,
the prefix, need only their total. Those from it on, the suffix, need a running sum, which costs
several times as much per answer. A weekly forecast has a long prefix and a short suffix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
lazy from scipy.linalg.lapack import dtbtrs

from mindcast.samples.answers import AnswerSeries

ANSWER_BATCH_SIZE = 1 << 15  # Small enough for a batch's terms to fit in the CPU cache.
# Beside the last answer's weight of 1, a smaller weight than 2 to this power is rounding error.
MIN_WEIGHT_EXPONENT = -64

# Maps answers to an array of shape (n_answers, n_terms). Column-major order is the fastest.
type TermFunction = Callable[[AnswerSeries], np.ndarray]


@dataclass(frozen=True, eq=False)
class RunningSumBatch:
    """The answers of a few participants, and the origins that they serve.

    The last answer of a participant's prefix is also the first of their suffix.
    """

    origin_indices: np.ndarray
    prefixes: AnswerSeries
    prefix_starts: np.ndarray  # (n_participants,): indices in `prefixes`
    suffixes: AnswerSeries
    suffix_starts: np.ndarray  # (n_participants,): indices in `suffixes`
    latest_indices: np.ndarray  # For each origin, the index in `suffixes` of its last answer.

    def compute_sums(
        self, build_terms: TermFunction, half_lives: Sequence[float]
    ) -> list[np.ndarray]:
        """Sum up to each origin's last answer, whose weight is 1.

        Returns one array of shape (n_terms, n_origins) for each of `half_lives`.
        """
        prefix_terms = build_terms(self.prefixes).T.astype(float, order="C", copy=False)
        suffix_terms = build_terms(self.suffixes).T
        results = []
        for half_life in half_lives:
            terms = suffix_terms.astype(float, order="C")
            terms[:, self.suffix_starts] = self._sum_prefixes(prefix_terms, half_life)
            results.append(self._accumulate_suffixes(terms, half_life).take(self.latest_indices, 1))
        return results

    def _sum_prefixes(self, terms: np.ndarray, half_life: float) -> np.ndarray:
        if half_life != np.inf:
            exponents = self._prefix_ages * (-1 / half_life)
            weights = np.zeros(len(exponents))
            terms = terms * np.exp2(exponents, out=weights, where=exponents > MIN_WEIGHT_EXPONENT)
        return np.add.reduceat(terms, self.prefix_starts, axis=1)

    def _accumulate_suffixes(self, terms: np.ndarray, half_life: float) -> np.ndarray:
        """Compute sums[i] = terms[i] + decay[i] * sums[i - 1] for each row, overwriting `terms`."""
        # The recurrence is a bidiagonal linear system, which LAPACK solves in one pass. The unit
        # diagonal's band is not read.
        suffixes = self.suffixes
        bands = np.empty((2, len(suffixes.value)), order="F")
        bands[0] = -np.exp2(suffixes.gap_days / -half_life) * suffixes.has_previous
        sums, _ = dtbtrs(bands, terms.T, uplo="U", trans="T", diag="U", overwrite_b=True)
        return sums.T

    @cached_property
    def _prefix_ages(self) -> np.ndarray:
        """The days from each answer to the last of its prefix."""
        times = self.prefixes.time
        lengths = np.diff(self.prefix_starts, append=len(times))
        return np.abs(times[self.prefix_starts + lengths - 1].repeat(lengths) - times)


def build_running_sum_batches(
    answers: AnswerSeries, latest_indices: np.ndarray
) -> list[RunningSumBatch]:
    """Group origins into batches of whole participants.

    `latest_indices` has each origin's last known answer. An origin with -1 is in no batch.
    """
    origin_indices = latest_indices.argsort(kind="stable")[(latest_indices < 0).sum() :]
    latest_indices = latest_indices[origin_indices]
    origin_participants = answers.person[latest_indices]
    # Participant i of those with an origin has the origins origin_bounds[i]:origin_bounds[i + 1].
    origin_bounds = np.flatnonzero(np.diff(origin_participants, prepend=-1, append=-1))
    first_rows = answers.person.searchsorted(origin_participants[origin_bounds[:-1]])
    split_rows = latest_indices[origin_bounds[:-1]]
    last_rows = latest_indices[origin_bounds[1:] - 1]

    batch_numbers = (last_rows + 1 - first_rows).cumsum() // ANSWER_BATCH_SIZE
    batch_starts = np.flatnonzero(np.diff(batch_numbers, prepend=-1))
    batches = []
    for start, stop in pairwise([*batch_starts, len(first_rows)]):
        members = slice(start, stop)
        origins = slice(origin_bounds[start], origin_bounds[stop])
        prefix_rows, prefix_starts = _concatenate_ranges(first_rows[members], split_rows[members])
        suffix_rows, suffix_starts = _concatenate_ranges(split_rows[members], last_rows[members])
        suffix_offsets = (suffix_starts - split_rows[members]).repeat(
            np.diff(origin_bounds[start : stop + 1])
        )
        batches.append(
            RunningSumBatch(
                origin_indices=origin_indices[origins],
                prefixes=answers[prefix_rows],
                prefix_starts=prefix_starts,
                suffixes=answers[suffix_rows],
                suffix_starts=suffix_starts,
                latest_indices=latest_indices[origins] + suffix_offsets,
            )
        )
    return batches


def _concatenate_ranges(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate inclusive ranges of integers. Also return each range's start in the result.

    >>> _concatenate_ranges(np.array([2, 7]), np.array([4, 7]))
    (array([2, 3, 4, 7]), array([0, 3]))
    """
    lengths = last + 1 - first
    starts = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + (first - starts).repeat(lengths), starts
