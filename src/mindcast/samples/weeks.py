"""The sensor values, answers and diary entries known at the end of a participant's week."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mindcast.samples.answers import AnswerSeries
from mindcast.samples.builder import SampleBuilder
from mindcast.samples.outcomes import compute_span_means, find_span_bounds, select_answered_days
from mindcast.samples.time_keys import encode_participants_and_days, make_day_keys
from mindcast.samples.windows import SensorWindows
from mindcast.study import AnswerCadence, Study
from mindcast.study.cadence import DAYS_PER_WEEK


class DiaryEntry(NamedTuple):
    """One free-text answer."""

    column: str
    day: int  # The day within the week, from 1 to 7.
    text: str


@dataclass(frozen=True, eq=False)
class WeeklyItemSummary:
    """One self-report item by week. Arrays have shape (n_weeks,), and NaN means no answer."""

    daily_means: np.ndarray  # (n_weeks, 7)
    mean: np.ndarray
    baseline_mean: np.ndarray  # NaN if the baseline period has too few answered days.
    baseline_day_count: np.ndarray  # The answered days of the baseline period.
    has_enough_answers: np.ndarray  # Whether the week has enough answered days to be assessed.

    @classmethod
    def from_answers(
        cls, answers: AnswerSeries, person: np.ndarray, day: np.ndarray, baseline_days: int
    ) -> Self:
        """Summarize the weeks that end on the given participant-days."""

        def compute_mean(last_day: np.ndarray, length: int) -> np.ndarray:
            return compute_span_means(answers, person, last_day - length + 1, length)

        daily_means = [compute_mean(day - lag, 1) for lag in reversed(range(DAYS_PER_WEEK))]
        baseline_end = day - DAYS_PER_WEEK
        baseline_day_count = _count_answered_days(answers, person, baseline_end, baseline_days)
        has_baseline = baseline_day_count >= _compute_min_answered_days(answers, day)
        return cls(
            daily_means=np.stack(daily_means, axis=1),
            mean=compute_mean(day, DAYS_PER_WEEK),
            baseline_mean=np.where(has_baseline, compute_mean(baseline_end, baseline_days), np.nan),
            baseline_day_count=baseline_day_count,
            has_enough_answers=has_enough_weekly_answers(answers, person, day),
        )


@dataclass(frozen=True, eq=False)
class WeeklySamples:
    """A sequence of participant-weeks."""

    person: np.ndarray
    day: np.ndarray  # The last day of each week.
    windows: SensorWindows  # Seven days long, whatever the study's own window is.
    items: dict[str, WeeklyItemSummary]  # Targets, then history columns.
    diaries: list[tuple[DiaryEntry, ...]]

    @classmethod
    def from_end_days(cls, study: Study, person: np.ndarray, day: np.ndarray) -> Self:
        """Build the weeks that end on the given participant-days."""
        weekly_study = replace(study, spec=study.spec.model_copy(update={"window": DAYS_PER_WEEK}))
        items = {
            name: WeeklyItemSummary.from_answers(
                read_item_answers(study, name), person, day, study.spec.baseline
            )
            for name in (*study.targets, *study.history)
            if name not in study.targets or study.targets[name].has_dated_levels
        }
        windows = SampleBuilder(weekly_study).build_windows(person, day)
        return cls(person, day, windows, items, _collect_diary_entries(study, person, day))

    @property
    def baseline_day_counts(self) -> np.ndarray:
        """The number of baseline days with a value, shape (n_weeks, n_sensors)."""
        length = self.windows.baseline_length
        return np.isfinite(self.windows.days(length + DAYS_PER_WEEK)[:, :length]).sum(axis=1)


def read_item_answers(study: Study, name: str) -> AnswerSeries:
    """Read the answers to the target or history column `name`."""
    if target := study.targets.get(name):
        return AnswerSeries.from_study(study, target.column, target.per_day)
    return AnswerSeries.from_study(study, name, "each")


def estimate_daily_cadence(answers: AnswerSeries) -> AnswerCadence:
    """Estimate the cadence of answered days, ignoring how many answers each day has."""
    days = select_answered_days(answers)
    return AnswerCadence.from_answers(days.person, days.day)


def has_enough_weekly_answers(
    answers: AnswerSeries, person: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """Return whether the week that ends on each participant-day has enough answered days."""
    answered_day_counts = _count_answered_days(answers, person, day, DAYS_PER_WEEK)
    return answered_day_counts >= _compute_min_answered_days(answers, day)


def _count_answered_days(
    answers: AnswerSeries, person: np.ndarray, last_day: np.ndarray, length: int
) -> np.ndarray:
    days = select_answered_days(answers)
    start, stop = find_span_bounds(days, person, last_day - length + 1, length)
    return stop - start


def _compute_min_answered_days(answers: AnswerSeries, day: np.ndarray) -> np.ndarray:
    """Compute the answered days that a week or baseline needs, by the cadence known on `day`."""
    unique_days, inverse = np.unique(day, return_inverse=True)
    minimums = [
        estimate_daily_cadence(answers[answers.day <= last_day]).min_answered_days_per_week
        for last_day in unique_days
    ]
    return np.array(minimums, int)[inverse]


def _collect_diary_entries(
    study: Study, person: np.ndarray, day: np.ndarray
) -> list[tuple[DiaryEntry, ...]]:
    table = study.diaries.filter(study.diaries["participant"].is_in(study.participants))
    table = table.sort("participant", "date", "time", maintain_order=True)
    entry_person, entry_days = encode_participants_and_days(table, study.participants)
    columns = table["column"].to_list()
    texts = table["text"].to_list()

    day_before_week = day - DAYS_PER_WEEK
    week_bounds = [make_day_keys(person, day_before_week), make_day_keys(person, day)]
    starts, stops = np.searchsorted(make_day_keys(entry_person, entry_days), week_bounds, "right")
    return [
        tuple(
            DiaryEntry(columns[row], int(entry_days[row] - day_zero), texts[row])
            for row in range(start, stop)
        )
        for start, stop, day_zero in zip(starts, stops, day_before_week, strict=True)
    ]
