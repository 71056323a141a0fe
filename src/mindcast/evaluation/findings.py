"""The four findings of an evaluation. Each estimate is a fractional reduction of an error."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from mindcast.evaluation.scoring import TaskResult
from mindcast.evaluation.skill_gains import (
    SkillGain,
    estimate_gain_from_sensors,
    estimate_gain_over_references,
    get_all_predictions,
)
from mindcast.evaluation.tasks import ForecastTask
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.samples import Samples
from mindcast.statistics.associations import AssociationAnalysis
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.sampling import make_systematic_sample_mask

NO_SENSORS_NOTE = "The study has no sensor columns."
UNDATED_NOTE = "Each person has one outcome."
INSUFFICIENT_DATA_NOTE = "Too few days have both an answer and a reading that varies."
SENSORS_UNUSED_NOTE = "The model kept no sensor for most forecasts."
UNCONFIRMED_GAIN_NOTE = (
    "No sensor is clearly related to the answer, so a gain may be the calendar's."
)
# Beyond MAX_READINGS (answers × sensors), associations use a systematic sample of participants.
MAX_READINGS = 20_000_000
SUBSAMPLE_READINGS = 4_000_000
MIN_SUBSAMPLE_PARTICIPANTS = 250
POWER_FACTOR = 2  # twice the data that give 50% power give about 80%
SELECTION_BIAS_FACTOR = 1.5  # by which the strongest of many terms is assumed to be overstated
MIN_RELATIVE_INCREASE = 0.1  # of the data, that is ever recommended
MIN_CONCEPT_LOSS = 1e-6

type Verdict = Literal["yes", "no", "unclear"]
type Question = Literal["forecastable", "sensors-related", "sensors-help", "people-differ"]

QUESTIONS: tuple[Question, ...] = (
    "forecastable",
    "sensors-related",
    "sensors-help",
    "people-differ",
)


@dataclass(frozen=True)
class Finding:
    """The answer to one question. If it is untestable, `estimate` is NaN and `note` says why."""

    verdict: Verdict = "unclear"
    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    subject: str | None = None  # the name of the model or the sensor
    answer_count: int | None = None
    participant_count: int | None = None
    sample_size_factor: float = np.nan  # times as much data would settle it, if the estimate holds
    note: str | None = None

    @property
    def is_tested(self) -> bool:
        return not np.isnan(self.estimate)


class RequiredData(NamedTuple):
    """Two alternative ways to settle an unclear finding; None where one does not apply."""

    extra_participants: int | None = None
    extra_weeks: int | None = None  # from each current participant


class SubsampleSize(NamedTuple):
    """The number of participants that the associations use, and the number in the task."""

    used_count: int
    total_count: int


@dataclass(frozen=True, eq=False)
class TaskAnalysis:
    """The findings and associations for one target at one horizon."""

    task_result: TaskResult
    smallest_gain: float  # the smallest gain that is of practical interest

    @property
    def task(self) -> ForecastTask:
        return self.task_result.task

    @property
    def sensors(self) -> tuple[str, ...]:
        return self.task.samples.windows.sensors

    @cached_property
    def samples(self) -> Samples:
        """The samples for the associations: non-overlapping, and subsampled in a large study."""
        samples = self.task.samples[self.task.samples.non_overlapping_mask]
        reading_count = len(samples) * len(self.sensors)
        if reading_count <= MAX_READINGS:
            return samples
        participants, participant_indices = np.unique(samples.person, return_inverse=True)
        subsample_count = len(participants) * SUBSAMPLE_READINGS // reading_count
        is_sampled = make_systematic_sample_mask(
            len(participants), max(subsample_count, MIN_SUBSAMPLE_PARTICIPANTS)
        )
        return samples[is_sampled[participant_indices]]

    @property
    def subsample_size(self) -> SubsampleSize | None:
        """The size of the subsample, or None if the associations use all participants."""
        used_count = len(np.unique(self.samples.person))
        total_count = len(np.unique(self.task.samples.person))
        return SubsampleSize(used_count, total_count) if used_count < total_count else None

    @cached_property
    def associations(self) -> AssociationAnalysis | None:
        """The association analysis, or None without sensors or without dated answers."""
        if self._untestable_note:
            return None
        return AssociationAnalysis(self.samples, self.task_result.seed)

    @cached_property
    def findings(self) -> dict[Question, Finding]:
        heterogeneity = self._test_heterogeneity()
        association = self._test_association(heterogeneity)
        return {
            "forecastable": self._test_forecastability(),
            "sensors-related": association,
            "sensors-help": self._test_sensor_gain(association),
            "people-differ": heterogeneity,
        }

    def estimate_required_data(self, finding: Finding) -> RequiredData:
        """Estimate, to two significant digits, the extra data that would settle `finding`."""
        if finding.verdict != "unclear" or not np.isfinite(finding.sample_size_factor):
            return RequiredData()
        samples = self.task.samples
        first_rows = np.flatnonzero(np.diff(samples.person, prepend=-1))
        record_days = (
            np.maximum.reduceat(samples.last_day, first_rows) - samples.day[first_rows] + 1
        )
        relative_increase = max(finding.sample_size_factor - 1, MIN_RELATIVE_INCREASE)
        extra_participants = _round_count(len(first_rows) * relative_increase)
        extra_weeks = _round_count(np.median(record_days) / DAYS_PER_WEEK * relative_increase)
        return RequiredData(
            extra_participants=extra_participants if len(first_rows) > 1 else None,
            extra_weeks=extra_weeks if samples.target.is_dated else None,
        )

    def find_most_helpful_concept(self, model_name: str) -> str | None:
        """Find the concept whose removal raises the model's error most, if it has contributions."""
        concepts = list(self.task.samples.windows.concepts)
        losses = np.zeros(len(concepts))
        for predictions in get_all_predictions(self.task_result, model_name):
            if predictions.forecast.contributions is None:
                return None
            levels = predictions.task.test_samples.level
            losses -= predictions.compute_errors().sum()
            for index in range(len(concepts)):
                probabilities = predictions.forecast.predict_without_concept(index)
                losses[index] += compute_ranked_probability_score(probabilities, levels).sum()
        return concepts[losses.argmax()] if losses.max() > MIN_CONCEPT_LOSS else None

    def find_responsible_concept(self, question: Question) -> str | None:
        """Find the concept behind the finding for `question`, if there is one."""
        subject = self.findings[question].subject
        if question == "forecastable" or subject is None:
            return None
        if question == "sensors-help":
            return self.find_most_helpful_concept(subject)
        concepts = self.samples.windows.concepts
        return next(name for name, columns in concepts.items() if subject in self.sensors[columns])

    @property
    def _untestable_note(self) -> str | None:
        if not self.sensors:
            return NO_SENSORS_NOTE
        return None if self.task.target.is_dated else UNDATED_NOTE

    def _test_forecastability(self) -> Finding:
        gain = estimate_gain_over_references(self.task_result)
        return self._classify_gain(gain) if gain else Finding(note="Only references were run.")

    def _test_sensor_gain(self, association: Finding) -> Finding:
        if not self.sensors:
            return Finding(note=NO_SENSORS_NOTE)
        gain = estimate_gain_from_sensors(self.task_result)
        if not gain:
            return Finding(note="No model saw both answers and sensors.")
        if gain.low > 0:
            if association.verdict == "yes" or not self.associations:
                return self._classify_gain(gain)
            return replace(
                self._classify_gain(replace(gain, low=0)),
                sample_size_factor=association.sample_size_factor,
                note=UNCONFIRMED_GAIN_NOTE,
            )
        if self._compute_sensor_usage(gain.model) >= 0.5:
            return self._classify_gain(gain)
        # The interval is narrow only because the model ignored the sensors, so it does not bound
        # what they could add. The association's upper bound does. That bound is a squared margin,
        # so it shrinks in proportion to the sample size.
        gain = replace(gain, high=float(np.fmax(gain.high, association.high)))
        return replace(
            self._classify_gain(gain),
            sample_size_factor=POWER_FACTOR * gain.high / self.smallest_gain,
            note=SENSORS_UNUSED_NOTE,
        )

    def _compute_sensor_usage(self, model_name: str) -> float:
        """Compute the fraction of forecasts that use a sensor; 1 if the model does not say."""
        uses_sensors = []
        for predictions in get_all_predictions(self.task_result, model_name):
            contributions = predictions.forecast.contributions
            if contributions is None:
                uses_sensors.append(np.ones(len(predictions.predicted)))
            else:
                uses_sensors.append(contributions.any(axis=1))
        return np.concatenate(uses_sensors).mean()

    def _classify_gain(self, gain: SkillGain) -> Finding:
        """Turn `gain` into a finding. A significant gain below `smallest_gain` is a "no"."""
        is_negligible = gain.high < self.smallest_gain
        factor = _estimate_sample_size_factor(
            gain.estimate, gain.low, gain.high, self.smallest_gain
        )
        return Finding(
            verdict="no" if is_negligible else _classify_bounds(gain.low, gain.high, 0),
            estimate=gain.estimate,
            low=gain.low,
            high=gain.high,
            subject=gain.model,
            answer_count=gain.answer_count,
            participant_count=gain.participant_count,
            sample_size_factor=POWER_FACTOR * factor,
        )

    def _test_association(self, heterogeneity: Finding) -> Finding:
        """Estimate the fraction of residual within-participant variance that one term explains."""
        if not self.associations:
            return Finding(note=self._untestable_note)
        test = self.associations.sign_flip_test
        if np.isnan(test.penalized_z_scores).all():
            return Finding(note=INSUFFICIENT_DATA_NOTE)
        term = np.nanargmax(test.ranking_scores)
        # A term that only some participants have explains less of the cohort's variance.
        scales = np.sqrt(test.usable_fractions)
        estimate = (np.abs(test.correlations) * scales)[term]
        low = (test.lower_bounds * scales)[term]
        high = np.nanmax(test.upper_bounds * scales)
        factor = _estimate_factor_after_selection(estimate, low, high, np.sqrt(self.smallest_gain))
        finding = self._classify_term(term, np.clip([estimate, low, high], 0, 1) ** 2, factor)
        # Effects that differ between participants cannot all be zero, even if they cancel out.
        if heterogeneity.verdict == "yes" and finding.verdict != "yes":
            return heterogeneity
        return finding

    def _test_heterogeneity(self) -> Finding:
        """Estimate the further fraction of variance that participant-specific slopes explain."""
        if not self.associations:
            return Finding(note=self._untestable_note)
        if len(self.associations.participant_indices) == 1:
            return Finding(note="The study has one participant.")
        test = self.associations.heterogeneity_test
        if np.isnan(test.p_values).all():
            return Finding(note=INSUFFICIENT_DATA_NOTE)
        # Significant terms rank by their lower bound, and the others by their p value.
        term = np.nanargmax(
            np.where(test.lower_bounds > 0, 1 + test.lower_bounds, -test.unclipped_p_values)
        )
        bounds = test.variances[term], test.lower_bounds[term], np.nanmax(test.upper_bounds)
        factor = _estimate_factor_after_selection(*bounds, self.smallest_gain)
        finding = self._classify_term(term, np.clip(bounds, 0, 1), factor)
        # Even a common effect is smaller near the end of a scale, and a large study detects that.
        return replace(finding, verdict="no") if finding.high < self.smallest_gain else finding

    def _classify_term(
        self, term: np.intp, bounds: np.ndarray, sample_size_factor: float
    ) -> Finding:
        assert self.associations
        estimate, low, high = bounds.tolist()
        return Finding(
            verdict=_classify_bounds(low, high, self.smallest_gain),
            estimate=estimate,
            low=low,
            high=high,
            subject=self.sensors[term % len(self.sensors)],
            answer_count=len(self.samples),
            participant_count=len(self.associations.participant_indices),
            sample_size_factor=sample_size_factor,
        )


def _classify_bounds(low: float, high: float, smallest_effect: float) -> Verdict:
    if low > 0:
        return "yes"
    return "no" if high < smallest_effect else "unclear"


def _round_count(value: float) -> int:
    """Round up to an integer, and then to two significant digits."""
    return int(float(f"{np.ceil(value):.2g}"))


def _estimate_factor_after_selection(
    estimate: float, low: float, high: float, smallest_effect: float
) -> float:
    """Estimate the sample size factor for the strongest of many terms, which is overstated.

    The result is the smaller of two: for a true effect of zero, and for one a third smaller.
    """
    null_factor = (high / smallest_effect) ** 2
    effect_factor = _estimate_sample_size_factor(
        estimate / SELECTION_BIAS_FACTOR, low - estimate / 3, np.inf, smallest_effect
    )
    return POWER_FACTOR * np.fmin(null_factor, effect_factor)


def _estimate_sample_size_factor(
    estimate: float, low: float, high: float, smallest_effect: float
) -> float:
    """Estimate the growth in data at which `low` exceeds 0 or `high` is below `smallest_effect`.

    Margins shrink with the square root of the sample size.

    >>> _estimate_sample_size_factor(0.02, -0.02, 0.06, smallest_effect=0.01)
    4.0
    >>> _estimate_sample_size_factor(0.0, -0.03, 0.03, smallest_effect=0.01)
    9.0
    """
    margins_and_distances = (
        (estimate - low, estimate),
        (high - estimate, smallest_effect - estimate),
    )
    factors = [
        (margin / distance) ** 2 for margin, distance in margins_and_distances if distance > 0
    ]
    return min(factors, default=np.nan)
