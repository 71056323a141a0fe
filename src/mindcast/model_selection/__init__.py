"""Divide samples into training, validation and test sets."""

from mindcast.model_selection.splits import (
    MIN_TRAINING_SAMPLES,
    ExpandingWindowSplit,
    Fold,
    LeaveOneGroupOut,
    ParticipantKFold,
    PerParticipantTimeSplit,
    SplitStrategy,
    filter_usable_folds,
    make_earlier_folds,
    make_fallback_validation_mask,
    make_forward_validation_masks,
    make_latest_dates_mask,
)

__all__ = [
    "MIN_TRAINING_SAMPLES",
    "ExpandingWindowSplit",
    "Fold",
    "LeaveOneGroupOut",
    "ParticipantKFold",
    "PerParticipantTimeSplit",
    "SplitStrategy",
    "filter_usable_folds",
    "make_earlier_folds",
    "make_fallback_validation_mask",
    "make_forward_validation_masks",
    "make_latest_dates_mask",
]
