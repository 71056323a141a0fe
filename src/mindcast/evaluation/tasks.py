"""A forecast task: one target at one horizon, with its samples divided into folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mindcast.evaluation.weekly_list import WeeklyListProbe
from mindcast.model_selection import (
    MIN_TRAINING_SAMPLES,
    Fold,
    PerParticipantTimeSplit,
    SplitStrategy,
)
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.samples import Samples
from mindcast.study import AdverseOutcome, Target
from mindcast.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class ForecastTask:
    """The samples and folds on which every model of an evaluation is fitted and scored."""

    samples: Samples
    folds: list[Fold]
    split: SplitStrategy = PerParticipantTimeSplit()  # noqa: RUF009 (frozen)
    unlabelled_count: int = 0  # answers without an outcome, or that a recipe's labels exclude
    weekly_list_probes: Sequence[WeeklyListProbe] = ()  # one per fold, if the list is backtested
    source_target_name: str | None = None  # set where a recipe derives a target under a new name

    @property
    def target(self) -> Target:
        return self.samples.target

    @property
    def horizon(self) -> int:
        return self.samples.horizon

    @property
    def item_name(self) -> str:
        """The name of the study's target from which this task's target is derived."""
        return self.source_target_name or self.target.name

    @property
    def key(self) -> dict[str, str | int]:
        """The columns that identify this task in the result tables."""
        return {"target": self.target.name, "horizon": self.horizon}

    @cached_property
    def test_mask(self) -> np.ndarray:
        """Whether each sample is in the test set of some fold."""
        return np.any([fold.test for fold in self.folds], axis=0)

    @cached_property
    def test_samples(self) -> Samples:
        return self.samples[self.test_mask]

    @cached_property
    def level_frequencies(self) -> np.ndarray:
        """The frequencies of the levels in the last fold's training answers."""
        return compute_cohort_frequencies(self.samples[self.folds[-1].training])

    @cached_property
    def outcome(self) -> AdverseOutcome:
        return AdverseOutcome.from_target(self.target, self.level_frequencies)

    @property
    def is_adverse(self) -> np.ndarray:
        """Whether each test answer is adverse."""
        return self.outcome.adverse_level_mask[self.test_samples.level]


def create_task(samples: Samples, split: SplitStrategy) -> ForecastTask:
    """Split `samples` into folds. Raise `InputError` if they are too few or have one level only."""
    target = samples.target
    folds = split.make_folds(samples) if len(samples) else []
    if not folds and not target.is_dated:
        raise InputError(
            f"Target {target.name!r} has too few outcomes to evaluate: {len(samples)} people have "
            f"both an outcome and data, and a model needs {MIN_TRAINING_SAMPLES} for training "
            f"besides those held out. Check column {target.column!r} of [participants], and its "
            "ids."
        )
    if not folds:
        noun = f"values of {target.description}" if target.is_derived else "answers"
        max_per_participant = np.bincount(samples.person, minlength=1).max()
        raise InputError(
            f"Target {target.name!r} has too few {noun} to evaluate: {len(samples)} in all, and "
            f"at most {max_per_participant} from one person. A model needs {MIN_TRAINING_SAMPLES} "
            "for training, and the split excludes people from the test set "
            f"({split.describe_unscored(samples)}). Collect more, lower `min_answers` in the "
            "study file, or try another `split`."
        )
    observed_levels = np.unique(samples.level)
    if len(observed_levels) == 1:
        raise InputError(
            f"Every answer to target {target.name!r} (column {target.column!r}) is at one level, "
            f"{target.labels[observed_levels[0]]}, so there is nothing to forecast. Check its "
            "levels or cutoff in the study file, or leave it out with the option `targets`."
        )
    return ForecastTask(samples, folds, split)
