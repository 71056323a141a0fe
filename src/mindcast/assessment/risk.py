"""Express a study's definition of risk as a binary target, and its weeks as samples."""

import math
from dataclasses import replace

import numpy as np

from mindcast.evaluation.tasks import ForecastTask
from mindcast.model_selection import PerParticipantTimeSplit
from mindcast.samples import SampleBuilder, Samples
from mindcast.samples.time_keys import encode_participants_and_days, make_day_keys
from mindcast.samples.weeks import (
    estimate_daily_cadence,
    has_enough_weekly_answers,
    read_item_answers,
)
from mindcast.study import AdverseOutcome, SpanTarget, Study, TargetSpan
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.errors import InputError

FIRST_SUNDAY = 3  # the day number of 4 January 1970
DEFAULT_RATING_CUTOFF = 1


def build_risk_outcome(study: Study) -> AdverseOutcome:
    """Return the outcome that defines risk: the next week's mean, cut into two levels.

    Without a cutoff in the study file, risk is the worse half of the scale. For an item that is
    asked less than weekly, the span has as many weeks as are needed to contain an answer.
    """
    spec = study.spec.assessment
    requested_name = spec.target if spec else None
    eligible_names = [name for name, target in study.targets.items() if target.has_dated_levels]
    if not eligible_names or (requested_name and requested_name not in eligible_names):
        raise InputError(
            "Assessments need a target with dated answers, not a change or one outcome a person. "
            "Add such a target, and name it as `target` under [assessment]."
        )
    name = requested_name or study.spec.review.target
    target = study.targets[name if name and name in eligible_names else eligible_names[0]]
    cutoff = spec.cutoff if spec and requested_name else None
    if cutoff is None:
        cutoff = AdverseOutcome.from_target(target).cutoff

    gap_days = estimate_daily_cadence(read_item_answers(study, target.name)).gap_days
    week_count = max(math.ceil((gap_days - 1) / DAYS_PER_WEEK), 1)
    if not isinstance(target, SpanTarget):
        target = target.with_span(TargetSpan(DAYS_PER_WEEK * week_count))
    binary_target = replace(
        target,
        levels=(0, 1),
        labels=(f"under {cutoff:g}", f"{cutoff:g} or more"),
        edges=(cutoff,),
    )
    return AdverseOutcome.from_target(binary_target)


def has_clinician_ratings(study: Study) -> bool:
    """Return whether clinicians' ratings, and not answers, define which weeks are at risk."""
    return bool(study.spec.assessment and study.spec.assessment.rating)


def build_labeled_weeks(study: Study, reference_day: int = FIRST_SUNDAY) -> Samples:
    """Return the weeks that have enough answers and a known outcome.

    Weeks end on the weekday of `reference_day`. Each sample's origin is the end of its week.
    """
    outcome = build_risk_outcome(study)
    builder = SampleBuilder(study)
    answers = read_item_answers(study, outcome.target.name)
    answer_weeks = np.c_[answers.person, _compute_week_ends(answers.day, reference_day)]
    participant_indices, end_days = np.unique(answer_weeks, axis=0).T
    if has_clinician_ratings(study):
        week_keys = make_day_keys(participant_indices, end_days)
        values = _convert_ratings_to_values(study, outcome, week_keys, reference_day)
    else:
        values = builder.compute_span_outcomes(outcome.target, participant_indices, end_days + 1)
    weeks = builder.build_samples(outcome.target, 1, participant_indices, end_days + 1)
    has_enough_answers = has_enough_weekly_answers(answers, participant_indices, end_days)
    return replace(weeks, value=values)[np.isfinite(values) & has_enough_answers]


def get_risk_labels(weeks: Samples) -> np.ndarray:
    """Return a boolean array: whether each week's outcome is in the risk range."""
    return AdverseOutcome.from_target(weeks.target).is_adverse(weeks.value)


def split_labeled_weeks(study: Study) -> ForecastTask:
    """Divide the labeled calendar weeks by the `future` split."""
    if not study.spec.assessment:
        raise InputError(
            "The study file does not say what counts as risk. Add an [assessment] table with "
            "`target` and `cutoff`, or with `rating`, a column of clinician ratings."
        )
    weeks = build_labeled_weeks(study)
    folds = PerParticipantTimeSplit().make_folds(weeks) if len(weeks) else []
    if not folds:
        raise InputError(
            f"Only {len(weeks)} person-weeks have enough answers and a known outcome, which is too "
            "few for training and testing. Check [assessment], or collect more weeks."
        )
    return ForecastTask(weeks, folds)


def _convert_ratings_to_values(
    study: Study, outcome: AdverseOutcome, week_keys: np.ndarray, reference_day: int
) -> np.ndarray:
    """Return a value for each week on the adverse or the other side of the outcome's cutoff.

    A week is adverse if any of its ratings reaches the rating cutoff, and NaN if it has no rating.
    """
    spec = study.spec.assessment
    cutoff = spec.cutoff if spec and spec.cutoff is not None else DEFAULT_RATING_CUTOFF
    ratings = study.ratings.filter(study.ratings["participant"].is_in(study.participants))
    participant_indices, days = encode_participants_and_days(ratings, study.participants)
    rated_keys = make_day_keys(participant_indices, _compute_week_ends(days, reference_day))
    is_adverse = np.isin(week_keys, rated_keys[ratings["value"].to_numpy() >= cutoff])
    values = outcome.cutoff + outcome.target.adverse_sign * np.where(is_adverse, 0.5, -0.5)
    return np.where(np.isin(week_keys, rated_keys), values, np.nan)


def _compute_week_ends(days: np.ndarray, reference_day: int) -> np.ndarray:
    """Return the first day on or after each of `days` with the weekday of `reference_day`."""
    return days + (reference_day - days) % DAYS_PER_WEEK
