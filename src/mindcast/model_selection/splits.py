"""Split strategies, and the masks that they are built from."""

from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
import polars as pl

from mindcast.samples import Samples
from mindcast.study import SpanTarget
from mindcast.utils.errors import InputError, format_truncated_list

MIN_TRAINING_SAMPLES = 10  # A fold with fewer training samples is dropped.
MAX_GROUPS = 50
BLOCK_COUNT = 5  # Test and validation sets are one block, or 20%, of the samples.


@dataclass(frozen=True, eq=False)
class Fold:
    """Masks of shape (n_samples,). `validation` is the subset of `training` used for tuning."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class SplitStrategy(Protocol):
    """A rule that divides samples into folds."""

    def make_folds(self, samples: Samples) -> list[Fold]:
        """Make the folds. No sample is in the test set of more than one."""

    def describe(self, samples: Samples) -> str:
        """Describe the split in sentences for a methods section."""

    def describe_unscored(self, samples: Samples) -> str:
        """Explain why a participant who has answers can have no test sample."""


@dataclass(frozen=True)
class PerParticipantTimeSplit:
    """The split `future`: each participant's last samples are the test set."""

    min_answers: int | None = None  # Needed to be scored. By default it depends on the cadence.
    test_answer_count: int | None = None  # Per participant. By default it is 20% of their answers.
    train_on_unscored: bool = True

    def make_folds(self, samples: Samples) -> list[Fold]:
        positions, counts = _compute_positions(samples)
        if self.test_answer_count:
            test_start = counts - self.test_answer_count
            validation_start = counts - 2 * self.test_answer_count
        else:
            test_start = counts * (BLOCK_COUNT - 1) // BLOCK_COUNT
            validation_start = counts * (BLOCK_COUNT - 2) // BLOCK_COUNT
        is_scored = counts >= self._get_min_answers(samples)
        test = is_scored & (positions >= test_start)
        training = _is_known_before_test(samples, test) & (is_scored | self.train_on_unscored)
        validation = training & is_scored & (positions >= validation_start)
        return filter_usable_folds([Fold(training, validation, test)])

    def describe(self, samples: Samples) -> str:
        size = f"{self.test_answer_count} answers" if self.test_answer_count else "20% of answers"
        return (
            f"Each participant's last {size} were the test set, and the {size} before them the "
            "validation set. Training answers later than a participant's first test origin were "
            "left out. The split is per participant, so other participants' later answers could "
            f"train a model.{_describe_span_rule(samples)}"
        )

    def describe_unscored(self, samples: Samples) -> str:
        usage = "trained on, not scored" if self.train_on_unscored else "not used"
        return f"fewer than {self._get_min_answers(samples)} answers: {usage}"

    def _get_min_answers(self, samples: Samples) -> int:
        return self.min_answers or samples.cadence.default_min_answers


@dataclass(frozen=True)
class ExpandingWindowSplit:
    """The split `calendar`: refit periodically on all known outcomes, and test until the next."""

    refit_interval_days: int = 28

    def make_folds(self, samples: Samples) -> list[Fold]:
        interval = self.refit_interval_days
        day_zero = samples.day.min() - 1
        # The last day whose outcomes the latest refit before each origin could use.
        refit_days = day_zero + (samples.origin_day - day_zero) // interval * interval
        folds = []
        for refit_day in np.unique(refit_days):
            training = samples.last_day <= refit_day
            validation = make_latest_dates_mask(samples.day, training)
            folds.append(Fold(training, validation, test=refit_days == refit_day))
        return filter_usable_folds(folds)

    def describe(self, samples: Samples) -> str:
        return (
            f"Models were refitted every {self.refit_interval_days} days on all answers known by "
            "then, with the latest 20% of dates as the validation set, and scored on the forecasts "
            f"made until the next refit.{_describe_span_rule(samples)}"
        )

    def describe_unscored(self, samples: Samples) -> str:
        return "no answer after the first fit: trained on, not scored"


@dataclass(frozen=True)
class ParticipantKFold:
    """The split `new-people`: random folds of whole participants."""

    seed: int = 0
    fold_count: int = 5

    def make_folds(self, samples: Samples) -> list[Fold]:
        participants, participant_indices = np.unique(samples.person, return_inverse=True)
        permutation = np.random.default_rng(self.seed).permutation(len(participants))
        fold_indices = (permutation % self.fold_count)[participant_indices]
        fold_count = min(self.fold_count, len(participants))
        folds = []
        for test_index in range(fold_count):
            test = fold_indices == test_index
            validation = ~test & (fold_indices == (test_index + 1) % fold_count)
            folds.append(Fold(~test, validation, test))
        return filter_usable_folds(folds)

    def describe(self, samples: Samples) -> str:
        history_note = " A held-out participant's earlier answers served as their history."
        return (
            f"Participants were divided at random into {self.fold_count} folds, and each fold was "
            "forecast by models fitted on the others, one of which served as the "
            f"validation set.{history_note if samples.target.is_dated else ''}"
        )

    def describe_unscored(self, samples: Samples) -> str:
        return "too few answers from other participants to fit a model"


@dataclass(frozen=True)
class LeaveOneGroupOut:
    """One fold per value of a column of the participants table, such as the site."""

    column: str
    values: tuple[str, ...]
    # For each participant, the index of their value in `values`, or -1 if it is missing.
    group_indices: tuple[int, ...] = field(repr=False)
    seed: int = 0

    @classmethod
    def from_column(cls, column: pl.Series, seed: int) -> Self:
        """Build the split from a column in the order of the study's participants."""
        texts = column.cast(pl.String).str.strip_suffix(".0")
        values = texts.drop_nulls().unique().sort()
        if not 2 <= len(values) <= MAX_GROUPS:
            raise InputError(
                f"To leave out each value of {column.name!r} in turn, the participants with data "
                f"need from 2 to {MAX_GROUPS} different values, and they have {len(values):,}. "
                "Name another column, or use the split new-people."
            )
        group_indices = texts.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1)
        return cls(column.name, tuple(values), tuple(group_indices), seed)

    def make_folds(self, samples: Samples) -> list[Fold]:
        sample_groups = np.array(self.group_indices)[samples.person]
        folds = []
        for group_index in range(len(self.values)):
            test = sample_groups == group_index
            rng = np.random.default_rng(self.seed)
            training_participants = rng.permutation(np.unique(samples.person[~test]))
            validation = np.isin(samples.person, training_participants[::BLOCK_COUNT])
            folds.append(Fold(~test, validation, test))
        return filter_usable_folds(folds)

    def describe(self, samples: Samples) -> str:
        return (
            f"The participants with each of the {len(self.values)} values of {self.column} "
            f"({format_truncated_list(self.values)}) were left out in turn, and forecast by models "
            "fitted on all others, a random fifth of whom served as the validation set. A held-out "
            "participant's earlier answers served as their history."
        )

    def describe_unscored(self, samples: Samples) -> str:
        return f"no {self.column}, or too few answers elsewhere to fit a model: not scored"


def filter_usable_folds(folds: list[Fold]) -> list[Fold]:
    """Keep the folds that have a test sample and enough training samples."""
    return [
        fold for fold in folds if fold.test.any() and fold.training.sum() >= MIN_TRAINING_SAMPLES
    ]


def make_earlier_folds(samples: Samples, excluded: np.ndarray) -> list[Fold]:
    """Make folds that test each participant's second, third and fourth fifth on the earlier ones.

    No sample in the mask `excluded`, which is the main test set, is in any part of these folds.
    """
    positions, counts = _compute_positions(samples)
    block_indices = positions * BLOCK_COUNT // counts
    folds = []
    for test_block in range(1, BLOCK_COUNT - 1):
        test = (block_indices == test_block) & ~excluded
        training = (block_indices < test_block) & ~excluded & _is_known_before_test(samples, test)
        training_counts = np.bincount(samples.person, training)
        # First answers have no history, so they alone cannot train a model to use one.
        if training.any() and np.median(training_counts[training_counts > 0]) >= 2:
            is_in_last_quarter = positions >= np.ceil(training_counts[samples.person] * 3 / 4)
            folds.append(Fold(training, training & is_in_last_quarter, test))
    return filter_usable_folds(folds)


def make_forward_validation_masks(samples: Samples) -> list[tuple[np.ndarray, np.ndarray]]:
    """Make (training, validation) masks that validate on each participant's last three fifths."""
    positions, counts = _compute_positions(samples)
    block_indices = positions * BLOCK_COUNT // counts
    mask_pairs = [
        (block_indices < block, block_indices == block) for block in range(2, BLOCK_COUNT)
    ]
    return [
        (training, validation)
        for training, validation in mask_pairs
        if training.any() and validation.any()
    ]


def make_latest_dates_mask(day: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Select the samples in `mask` that fall on its latest 20% of distinct days."""
    days = np.unique(day[mask])
    return mask & np.isin(day, days[len(days) * (BLOCK_COUNT - 1) // BLOCK_COUNT :])


def make_fallback_validation_mask(sample_count: int) -> np.ndarray:
    """Select every fifth sample, for use when a split leaves no training or validation sample."""
    return np.arange(sample_count) % BLOCK_COUNT == BLOCK_COUNT - 1


def _is_known_before_test(samples: Samples, test: np.ndarray) -> np.ndarray:
    """Return whether each outcome was known at its participant's first test origin."""
    first_origins = np.full(samples.person.max(initial=0) + 1, np.inf)
    np.minimum.at(first_origins, samples.person[test], samples.origin_day[test])
    return samples.last_day <= first_origins[samples.person]


def _compute_positions(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's position among its participant's samples, and their number.

    All samples of a day get the position of its last one, so that no split divides a day.
    """
    person = samples.person
    first_rows = np.searchsorted(person, person)
    counts = np.searchsorted(person, person, side="right") - first_rows
    starts_new_day = (np.diff(person, prepend=-1) != 0) | (np.diff(samples.day, prepend=0) != 0)
    day_numbers = np.cumsum(starts_new_day)
    last_rows_of_day = np.searchsorted(day_numbers, day_numbers, side="right") - 1
    return last_rows_of_day - first_rows, counts


def _describe_span_rule(samples: Samples) -> str:
    if not isinstance(samples.target, SpanTarget):
        return ""
    return " An outcome over several days counted as known only once its last day had ended."
