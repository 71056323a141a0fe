"""Outcomes derived from several answers: the mean or the worst of a span, and a worsening."""

from dataclasses import replace

import numpy as np

from mindcast.samples.answers import AnswerSeries
from mindcast.samples.time_keys import END_OF_DAY, make_day_keys
from mindcast.study import AnswerCadence, ChangeTarget, SpanTarget, Target, UndatedTarget

# Derived values are rounded, so that floating-point error cannot move one across a cutoff.
DECIMAL_PLACES = 9


def select_answered_days(answers: AnswerSeries) -> AnswerSeries:
    """Keep the first answer of each participant-day, timed at the end of that day."""
    is_first_of_day = np.diff(make_day_keys(answers.person, answers.day), prepend=-1) != 0
    days = answers[is_first_of_day]
    return replace(days, second=np.full(len(days.day), END_OF_DAY))


def aggregate_span(
    answers: AnswerSeries, target: Target, person: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """Compute the outcome of the span that starts on each participant-day, or NaN if it is empty.

    For a target that is not a span, this is the mean of that day's answers.
    """
    if not isinstance(target, SpanTarget) or target.span.how == "mean":
        return compute_span_means(answers, person, day, target.span_days)
    select_worst = np.maximum if target.worse == "high" else np.minimum
    worst_values, counts = _reduce_spans(select_worst, answers, person, day, target.span_days)
    return np.where(counts > 0, worst_values.round(DECIMAL_PLACES), np.nan)


def compute_span_means(
    answers: AnswerSeries, person: np.ndarray, day: np.ndarray, length: int
) -> np.ndarray:
    """Average the answers of `length` days from each participant-day, or give NaN without any."""
    totals, counts = _reduce_spans(np.add, answers, person, day, length)
    return np.where(counts > 0, (totals / np.maximum(counts, 1)).round(DECIMAL_PLACES), np.nan)


def is_span_complete(
    answers: AnswerSeries, target: Target, person: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """Return whether each span has ended, and has answers on enough of its days."""
    days = select_answered_days(answers)
    start, stop = find_span_bounds(days, person, day, target.span_days)
    if isinstance(target, SpanTarget) and target.span.min_answers:
        min_answered_days = target.span.min_answers
    else:
        cadence = AnswerCadence.from_answers(days.person, days.day)
        min_answered_days = cadence.get_min_answered_days(target.span_days)
    has_ended = day + target.span_days - 1 <= days.day.max(initial=0)
    return (stop - start >= min_answered_days) & has_ended


def compute_trailing_outcomes(answers: AnswerSeries, target: Target) -> AnswerSeries:
    """Compute the outcome of the span that ends on each answered day, which is known that day."""
    days = select_answered_days(answers)
    first_days = days.day - target.span_days + 1
    return replace(days, value=aggregate_span(answers, target, days.person, first_days))


def compute_worsening(
    target: ChangeTarget | UndatedTarget, values: np.ndarray, earlier_values: np.ndarray
) -> np.ndarray:
    """Compute the rounded change from `earlier_values`, positive in the target's direction."""
    return target.compute_worsening(values, earlier_values).round(DECIMAL_PLACES)


def make_spacing_mask(person: np.ndarray, day: np.ndarray, min_gap_days: int) -> np.ndarray:
    """Greedily select each participant's days, from their first, at least `min_gap_days` apart.

    All rows of a selected day are selected. The selection of a day never depends on later days.

    >>> make_spacing_mask(np.array([0, 0, 0, 0, 1]), np.array([1, 2, 5, 6, 2]), 3).tolist()
    [True, False, True, False, True]
    """
    keys = make_day_keys(person, day)
    next_rows = np.searchsorted(keys, keys + min_gap_days)
    padded_person = np.append(person, -1)
    is_selected = np.zeros(len(day), bool)
    # Each iteration selects one more day of every participant who has one left.
    rows = np.flatnonzero(np.diff(person, prepend=-1))
    while len(rows):
        is_selected[rows] = True
        candidates = next_rows[rows]
        rows = candidates[padded_person[candidates] == person[rows]]
    first_row_of_day = np.searchsorted(keys, keys)
    return is_selected[first_row_of_day]


def find_span_bounds(
    answers: AnswerSeries, person: np.ndarray, day: np.ndarray, length: int
) -> np.ndarray:
    """Find the start and stop rows, shape (2, n_spans), of `length` days from each given day."""
    first_keys = make_day_keys(person, day)
    answer_keys = make_day_keys(answers.person, answers.day)
    return np.searchsorted(answer_keys, [first_keys, first_keys + length])


def _reduce_spans(
    operation: np.ufunc, answers: AnswerSeries, person: np.ndarray, day: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Reduce each span's values, and count them. The result of an empty span is arbitrary."""
    start, stop = find_span_bounds(answers, person, day, length)
    # `reduceat` reduces between consecutive indices, so every second result is a span's. The
    # appended value makes len(answers.value) a valid index.
    results = operation.reduceat(np.append(answers.value, 0), np.c_[start, stop].ravel())[::2]
    return results, stop - start
