"""How often a study collects answers, estimated from their dates."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

DAYS_PER_WEEK = 7
# A period has enough answers if 3 of every 7 scheduled days in it were answered.
MIN_ANSWERED_DAYS_IN_SEVEN = 3
DEFAULT_MIN_ANSWERS_DAILY = 15
DEFAULT_MIN_ANSWERS_WEEKLY = 5


@dataclass(frozen=True)
class AnswerCadence:
    """The usual interval between a participant's answers, and the thresholds derived from it.

    >>> AnswerCadence.from_answers(np.array([0, 0, 0, 1, 1]), np.array([0, 7, 13, 2, 9]))
    AnswerCadence(gap_days=7.0)
    """

    gap_days: float

    @classmethod
    def from_answers(cls, participant_indices: np.ndarray, answer_days: np.ndarray) -> Self:
        """Estimate the cadence as the median positive gap within participants.

        The answers must be sorted by participant, then by `answer_days`, which may be fractional.
        Without any positive gap, the cadence is daily.
        """
        is_same_participant = participant_indices[1:] == participant_indices[:-1]
        gaps = np.diff(answer_days)[is_same_participant]
        positive_gaps = gaps[gaps > 0]
        return cls(float(np.median(positive_gaps)) if len(positive_gaps) else 1.0)

    @property
    def is_weekly(self) -> bool:
        """Whether answers come weekly or less often."""
        # A weekly survey is often answered a day early.
        return self.gap_days >= DAYS_PER_WEEK - 1

    @property
    def staleness_threshold_days(self) -> int:
        """The number of days for which an answer is recent: a week, or twice the usual gap."""
        return max(DAYS_PER_WEEK, int(2 * self.gap_days))

    @property
    def default_min_answers(self) -> int:
        """The number of answers needed to score a participant, if `min_answers` is not set."""
        return DEFAULT_MIN_ANSWERS_WEEKLY if self.is_weekly else DEFAULT_MIN_ANSWERS_DAILY

    def get_min_answered_days(self, days: int) -> int:
        """Return the number of answered days needed to represent a period of `days` days.

        >>> [AnswerCadence(gap).get_min_answered_days(7) for gap in (0.25, 1, 2, 7)]
        [3, 3, 2, 1]
        """
        days_per_seven_surveys = DAYS_PER_WEEK * max(self.gap_days, 1)
        return math.ceil(MIN_ANSWERED_DAYS_IN_SEVEN * days / days_per_seven_surveys)

    @property
    def min_answered_days_per_week(self) -> int:
        """The number of answered days needed to represent one week."""
        return self.get_min_answered_days(DAYS_PER_WEEK)
