"""Participants' answers, forecasts and concept scores over the last weeks."""

from dataclasses import dataclass

import numpy as np

from mindcast.concepts.deviation import compute_deviation_scores
from mindcast.monitoring.data_sufficiency import compute_staleness_threshold
from mindcast.monitoring.forecasts import CohortForecasts
from mindcast.monitoring.overall_status import ForecastKey
from mindcast.monitoring.risk_status import has_recent_inputs
from mindcast.monitoring.snapshot import StudySnapshot
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.threads import limit_blas_threads

TIMELINE_WEEKS = 8


@dataclass(frozen=True, eq=False)
class TargetTimelines:
    """The timelines of one target, for some participants. Levels are indices from 0."""

    # Per participant, (2, n_answers): the days since the first origin, and the levels.
    answers: list[np.ndarray]
    # (n_participants, 3, n_days): the forecast's mean level, and the two ends of its range.
    forecasts: np.ndarray
    usual_levels: np.ndarray  # (n_participants,)


def get_origin_days(snapshot: StudySnapshot) -> np.ndarray:
    """Get the days of the last `TIMELINE_WEEKS` weeks, oldest first, as days since `EPOCH`."""
    return snapshot.day_number - np.arange(TIMELINE_WEEKS * DAYS_PER_WEEK)[::-1]


def compute_target_timelines(
    forecasts: CohortForecasts, key: ForecastKey, rows: list[int]
) -> TargetTimelines:
    """Rerun the model of `key` from each origin day, for the given `rows` of `forecasts`."""
    snapshot = forecasts.snapshot
    builder = forecasts.get_builder(key)
    trained_model = forecasts.get_model(key)
    target_name, horizon = key
    target = builder.study.targets[target_name]
    participants = snapshot.enrolled_indices[rows]
    origin_days = get_origin_days(snapshot)
    samples = builder.build_samples(
        target,
        horizon,
        participants.repeat(len(origin_days)),
        np.tile(origin_days + horizon, len(rows)),
    )

    # A flat forecast through weeks without data would wrongly suggest that all is well.
    staleness_days = compute_staleness_threshold(snapshot.study, target)
    has_inputs = has_recent_inputs(trained_model.model, samples, staleness_days)
    levels = np.arange(samples.level_count)
    daily_forecasts = np.full((len(samples), 3), np.nan)
    if has_inputs.any():
        with limit_blas_threads():
            probabilities = trained_model.forecast(samples[has_inputs]).probabilities
        ranges = trained_model.predict_range(probabilities)
        daily_forecasts[has_inputs] = np.c_[probabilities @ levels, ranges]

    labels = builder.compute_labels(target, horizon)
    labels = labels[labels.day >= origin_days[0]]
    answers = np.array([labels.day - origin_days[0], target.get_level_indices(labels.value)])
    answer_ranges = np.searchsorted(labels.person, participants[:, None] + [0, 1])
    return TargetTimelines(
        answers=[answers[:, start:stop] for start, stop in answer_ranges],
        forecasts=daily_forecasts.reshape(len(rows), -1, 3).transpose(0, 2, 1),
        usual_levels=forecasts.risk_statuses[key].usual_probabilities[rows] @ levels,
    )


def compute_weekly_concept_scores(forecasts: CohortForecasts) -> np.ndarray:
    """Score each week's concepts from 0 to 1, shape (n_participants, n_weeks, n_concepts)."""
    enrolled = forecasts.snapshot.enrolled_indices
    week_ends = get_origin_days(forecasts.snapshot)[DAYS_PER_WEEK - 1 :: DAYS_PER_WEEK]
    windows = forecasts.builder.build_windows(
        enrolled.repeat(TIMELINE_WEEKS), np.tile(week_ends, len(enrolled))
    )
    scores = [compute_deviation_scores(batch) for batch in windows.iterate_batches()]
    return np.concatenate(scores).reshape(len(enrolled), TIMELINE_WEEKS, len(windows.concepts))
