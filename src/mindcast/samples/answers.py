"""The answers to one item, as arrays in time order."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from mindcast.samples.time_keys import (
    END_OF_DAY,
    SECOND_OF_DAY,
    SECONDS_PER_DAY,
    encode_participants_and_days,
    make_day_keys,
    make_timestamp_keys,
)
from mindcast.study import Study
from mindcast.study.target import PerDayRule


@dataclass(frozen=True, eq=False)
class AnswerSeries:
    """Answers sorted by participant and time. All arrays have shape (n_answers,).

    An answer without a time of day becomes known when its day ends.
    """

    person: np.ndarray
    day: np.ndarray
    second: np.ndarray
    value: np.ndarray
    first_second: np.ndarray  # The time of the earliest raw answer that each value is based on.

    @classmethod
    def from_study(cls, study: Study, column: str, per_day: PerDayRule) -> Self:
        """Read the answers to `column`, combining those of one day as `per_day` says."""
        table = study.answers.filter(item=column)
        person, day = encode_participants_and_days(table, study.participants)
        second = table.select(SECOND_OF_DAY).to_series().to_numpy()
        answers = cls(person, day, second, table["value"].to_numpy(), first_second=second)
        if per_day == "each":
            return answers[answers.keys.argsort(kind="stable")]

        day_keys = make_day_keys(person, day)
        order = day_keys.argsort(kind="stable")
        # No key equals the sentinel, so the bounds include both ends unless there are no answers.
        sentinel = day_keys.max(initial=0) + 1
        day_bounds = np.flatnonzero(np.diff(day_keys[order], prepend=sentinel, append=sentinel))
        day_starts = day_bounds[:-1]
        daily = answers[order[day_bounds[1:] - 1]]
        daily = replace(daily, second=np.full(len(day_starts), END_OF_DAY))
        if per_day == "last":
            return daily
        values = table.select("value", day_key=day_keys)
        means = values.group_by("day_key").mean().sort("day_key")["value"].to_numpy()
        return replace(
            daily, value=means, first_second=np.minimum.reduceat(second[order], day_starts)
        )

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def keys(self) -> np.ndarray:
        """The sorted timestamp keys."""
        return make_timestamp_keys(self.person, self.day, self.second)

    @cached_property
    def has_previous(self) -> np.ndarray:
        """Whether the same participant has an earlier answer."""
        return np.diff(self.person, prepend=-1) == 0

    @cached_property
    def change(self) -> np.ndarray:
        """The difference from the participant's previous value, or 0 for their first."""
        return np.diff(self.value, prepend=0) * self.has_previous

    @cached_property
    def gap_days(self) -> np.ndarray:
        """The days since the participant's previous answer, or 0 for their first."""
        return np.abs(np.diff(self.time, prepend=0)) * self.has_previous

    @cached_property
    def time(self) -> np.ndarray:
        """The time of each answer, in fractional days from 1970-01-01."""
        return convert_to_fractional_days(self.day, self.second)


def convert_to_fractional_days(day: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Combine day numbers and times of day. END_OF_DAY is the start of the next day."""
    return day + np.where(second == END_OF_DAY, 1, second / SECONDS_PER_DAY)
