"""The `Samples` container, which is the only input that a model receives."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mindcast.samples.answers import AnswerSeries, convert_to_fractional_days
from mindcast.samples.history import AnswerHistory
from mindcast.samples.outcomes import make_spacing_mask
from mindcast.samples.time_keys import compute_origins, make_timestamp_keys
from mindcast.samples.windows import SensorWindows
from mindcast.study import AnswerCadence, Target


@dataclass(frozen=True, eq=False)
class Samples:
    """Outcomes of one target, each with what was known at its origin.

    Samples are sorted by participant and time. Arrays have shape (n_samples,) unless stated
    otherwise, and indexing with a mask, indices or a slice selects samples.
    """

    target: Target
    horizon: int  # The days from the origin to the answer.
    person: np.ndarray  # An index into the study's participants.
    day: np.ndarray  # The answer's day or its span's first day, counted from 1970-01-01.
    second: np.ndarray  # The answer's time of day. END_OF_DAY unless `per_day` is "each".
    value: np.ndarray  # The label, on the item's raw scale. NaN if it is unknown or withheld.
    # (n_samples, n_other_targets): levels of simultaneous answers, or -1. These are labels too.
    other_target_levels: np.ndarray
    windows: SensorWindows
    past: AnswerHistory  # The target's own earlier outcomes.
    others: dict[str, AnswerHistory]  # The earlier answers to every other self-report item.
    raw_history: AnswerHistory | None = None  # Single answers, if `past` holds spans or changes.
    covariates: dict[str, np.ndarray] = field(default_factory=dict)  # Known at enrollment.

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            person=self.person[rows],
            day=self.day[rows],
            second=self.second[rows],
            value=self.value[rows],
            other_target_levels=self.other_target_levels[rows],
            windows=self.windows[rows],
            past=self.past[rows],
            others={item: history[rows] for item, history in self.others.items()},
            raw_history=self.raw_history[rows] if self.raw_history else None,
            covariates={name: values[rows] for name, values in self.covariates.items()},
        )

    @property
    def keys(self) -> np.ndarray:
        """The timestamp key of each sample."""
        return make_timestamp_keys(self.person, self.day, self.second)

    @property
    def last_day(self) -> np.ndarray:
        """The last day of each outcome, on which its value becomes known."""
        return self.day + self.target.span_days - 1

    @property
    def origin_day(self) -> np.ndarray:
        """The last day that had ended at each origin."""
        return self.day - max(self.horizon, 1)

    @property
    def non_overlapping_mask(self) -> np.ndarray:
        """A mask of samples that share no answer. Only spans can overlap."""
        if self.target.span_days == 1:
            return np.ones(len(self), bool)
        return make_spacing_mask(self.person, self.day, self.target.span_days)

    @property
    def level_count(self) -> int:
        """The number of levels of the target."""
        return len(self.target.levels)

    @property
    def level(self) -> np.ndarray:
        """The label as a level index, counted from 0."""
        assert not np.isnan(self.value).any(), "these samples have no labels"
        return self.target.get_level_indices(self.value)

    @property
    def cadence(self) -> AnswerCadence:
        """The typical time between a participant's samples."""
        times = convert_to_fractional_days(self.day, self.second)
        return AnswerCadence.from_answers(self.person, times)

    def drop_labels(self) -> Self:
        """Return the samples without any label, as a model must receive them for prediction."""
        return replace(
            self,
            value=np.full(len(self), np.nan),
            other_target_levels=self.other_target_levels[:, :0],
        )

    def replace_labels(self, target: Target, value: np.ndarray) -> Self:
        """Return the samples with new labels, and with `past` rebuilt from only those labels."""
        answers = AnswerSeries(self.person, self.day, self.second, value, first_second=self.second)
        origin_day, origin_second = compute_origins(self.horizon, self.day, self.second)
        past = AnswerHistory.from_answers(answers, self.person, origin_day, origin_second)
        return replace(self, target=target, value=value, past=past)


def count_past_levels(samples: Samples, half_life: float = np.inf) -> np.ndarray:
    """Count the earlier answers at each level, shape (n_samples, n_levels).

    An answer's weight halves every `half_life` days.
    """
    bounds = np.array([-np.inf, *samples.target.edges, np.inf])[:, None]

    def encode_one_hot(answers: AnswerSeries) -> np.ndarray:
        reaches_bound = answers.value >= bounds  # several times faster than a binary search
        return (reaches_bound[:-1] ^ reaches_bound[1:]).T

    return samples.past.sum_terms(encode_one_hot, half_life)
