"""Pair each outcome with all that was known at its origin, and with nothing later."""

import logging
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from mindcast.samples.answers import AnswerSeries
from mindcast.samples.container import Samples
from mindcast.samples.history import AnswerHistory
from mindcast.samples.outcomes import (
    aggregate_span,
    compute_trailing_outcomes,
    compute_worsening,
    is_span_complete,
    make_spacing_mask,
    select_answered_days,
)
from mindcast.samples.participant_attributes import build_undated_answers, encode_covariates
from mindcast.samples.sensor_matrix import DailySensorMatrix
from mindcast.samples.time_keys import (
    END_OF_DAY,
    SECOND_OF_DAY,
    SECONDS_PER_HOUR,
    build_key_columns,
    compute_origins,
    find_latest_indices,
)
from mindcast.samples.windows import SensorWindows
from mindcast.study import ChangeTarget, SpanTarget, Study, Target, UndatedTarget
from mindcast.study.target import PerDayRule
from mindcast.utils.errors import InputError

logger = logging.getLogger(__name__)

DEFAULT_WAKE_SECOND = 4 * SECONDS_PER_HOUR  # Assumed if the study records no time of waking.


class SampleBuilder:
    """Builds a study's samples, caching the work that targets and horizons share."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._sensor_matrices: dict[bool, DailySensorMatrix] = {}
        self._answer_interval_days = 1

    def with_answer_interval(self, days: int) -> Self:
        """Return a builder that drops answers given less than `days` after the last one kept.

        This simulates a study that asks less often. The sensor matrices are shared.
        """
        builder = copy(self)
        builder._answer_interval_days = days
        vars(builder).pop("_answers_by_item", None)  # Resets the cached property.
        return builder

    def get_answers(self, target: Target) -> AnswerSeries:
        """Return the single answers from which the outcomes of `target` are derived."""
        if isinstance(target, UndatedTarget):
            return build_undated_answers(self.study, target)
        return self._answers_by_item[target.column, target.per_day]

    def count_possible_samples(self, target: Target) -> int:
        """Count the samples that `target` would have if no outcome were incomplete."""
        if isinstance(target, UndatedTarget):
            return self.study.participant_attributes[target.column].count()
        answers = self.get_answers(target)
        if isinstance(target, SpanTarget):
            answers = select_answered_days(answers)
        return len(answers.day)

    def build_windows(self, person: np.ndarray, day: np.ndarray) -> SensorWindows:
        """Build the windows that are known at the end of the given participant-days."""
        return SensorWindows.from_end_days(self._get_sensor_matrix(at_waking=False), person, day)

    def compute_span_outcomes(
        self, target: Target, person: np.ndarray, day: np.ndarray
    ) -> np.ndarray:
        """Compute the outcome of the span from each participant-day, or NaN if it is incomplete."""
        answers = self.get_answers(target)
        values = aggregate_span(answers, target, person, day)
        return np.where(is_span_complete(answers, target, person, day), values, np.nan)

    def compute_labels(self, target: Target, horizon: int) -> AnswerSeries:
        """Compute the outcomes to forecast, omitting those that are undefined."""
        answers = self.get_answers(target)
        match target:
            case SpanTarget():
                days = select_answered_days(answers)
                values = self.compute_span_outcomes(target, days.person, days.day)
                return replace(days, value=values)[~np.isnan(values)]
            case ChangeTarget():
                origins = compute_origins(horizon, answers.day, answers.second)
                history = AnswerHistory.from_answers(answers, answers.person, *origins)
                values = compute_worsening(target, answers.value, history.last)
                return replace(answers, value=values)[~np.isnan(values)]
            case _:
                return answers

    def build_labeled_samples(self, target: Target, horizon: int) -> Samples:
        """Build one sample per answer, or per answered day that starts a complete span."""
        labels = self.compute_labels(target, horizon)
        samples = self.build_samples(target, horizon, labels.person, labels.day, labels.second)
        if _is_forecast_at_waking(target, horizon):
            # An answer given before the night ended cannot use that night's columns.
            is_before_waking = labels.first_second < self._get_wake_seconds(labels)
            windows = SensorWindows.from_end_days(
                self._get_sensor_matrix(at_waking=True),
                labels.person,
                labels.day - is_before_waking,
            )
            samples = replace(samples, windows=windows)
        logger.debug("Built %d samples of %r at horizon %d", len(samples), target.name, horizon)
        other_target_levels = self._find_other_target_levels(target, labels)
        return replace(samples, value=labels.value, other_target_levels=other_target_levels)

    def build_samples(
        self,
        target: Target,
        horizon: int,
        person: np.ndarray,
        day: np.ndarray,
        second: np.ndarray | None = None,
    ) -> Samples:
        """Build unlabeled samples for the given participant-days, whether answered or not."""
        if second is None:
            second = np.full(len(day), END_OF_DAY)
        origin_day, origin_second = compute_origins(horizon, day, second)

        def build_history(answers: AnswerSeries) -> AnswerHistory:
            return AnswerHistory.from_answers(answers, person, origin_day, origin_second)

        other_items = {
            column: self._answers_by_item[column, "each"] for column in self.study.history
        }
        for name, other_target in self._input_targets.items():
            if name != target.name:
                other_items[name] = self.get_answers(other_target)

        answers = self.get_answers(target)
        raw_history = None
        match target:
            case UndatedTarget():
                earlier_outcomes = answers[:0]
            case SpanTarget():
                earlier_outcomes = compute_trailing_outcomes(answers, target)
                raw_history = build_history(answers)
            case ChangeTarget():
                earlier_outcomes = self.compute_labels(target, horizon)
                raw_history = build_history(answers)
            case _:
                earlier_outcomes = answers

        sensor_matrix = self._get_sensor_matrix(_is_forecast_at_waking(target, horizon))
        covariates = self._encode_covariates(target)
        return Samples(
            target,
            horizon,
            person,
            day,
            second,
            value=np.full(len(day), np.nan),
            other_target_levels=np.empty((len(day), 0), int),
            windows=SensorWindows.from_end_days(sensor_matrix, person, day - horizon),
            past=build_history(earlier_outcomes),
            others={item: build_history(series) for item, series in other_items.items()},
            raw_history=raw_history,
            covariates={name: values[person] for name, values in covariates.items()},
        )

    @cached_property
    def _input_targets(self) -> dict[str, Target]:
        """The targets whose answers are inputs.

        A derived target is omitted if another target already supplies the same answers.
        """
        dated_targets = [target for target in self.study.targets.values() if target.is_dated]
        # Later entries overwrite earlier ones, so a target that is not derived takes precedence.
        representatives = {
            (target.column, target.per_day): target
            for target in sorted(dated_targets, key=lambda target: not target.is_derived)
        }
        return {
            target.name: target
            for target in dated_targets
            if not target.is_derived or representatives[target.column, target.per_day] is target
        }

    @cached_property
    def _answers_by_item(self) -> dict[tuple[str, PerDayRule], AnswerSeries]:
        """The answers to every history column and dated target, keyed by (column, per_day)."""
        keys: list[tuple[str, PerDayRule]] = [(column, "each") for column in self.study.history]
        keys += [(target.column, target.per_day) for target in self._input_targets.values()]
        answers_by_item = {}
        for column, per_day in dict.fromkeys(keys):
            answers = AnswerSeries.from_study(self.study, column, per_day)
            if self._answer_interval_days != 1:
                mask = make_spacing_mask(answers.person, answers.day, self._answer_interval_days)
                answers = answers[mask]
            answers_by_item[column, per_day] = answers
        return answers_by_item

    def _get_sensor_matrix(self, at_waking: bool) -> DailySensorMatrix:
        if at_waking not in self._sensor_matrices:
            self._sensor_matrices[at_waking] = DailySensorMatrix(self.study, at_waking)
        return self._sensor_matrices[at_waking]

    def _get_wake_seconds(self, answers: AnswerSeries) -> np.ndarray:
        """Return the time of day at which the overnight columns of each answer's day were known."""
        days = build_key_columns(
            answers.person, answers.day, np.zeros_like(answers.day), self.study.participants
        ).drop("time")
        wake_times = self.study.wake_times.drop_nulls("time")
        wake_times = wake_times.select("participant", "date", second=SECOND_OF_DAY)
        days = days.join(wake_times, on=["participant", "date"], how="left", maintain_order="left")
        return days["second"].fill_null(DEFAULT_WAKE_SECOND).to_numpy()

    def _find_other_target_levels(self, target: Target, labels: AnswerSeries) -> np.ndarray:
        """Find the level of each other target's answer with the same timestamp, or else -1."""
        other_targets = [
            other_target
            for name, other_target in self._input_targets.items()
            if name != target.name and other_target.has_dated_levels
        ]
        levels = np.full((len(labels.day), len(other_targets)), -1, np.int8)
        for column, other_target in enumerate(other_targets):
            answers = self.get_answers(other_target)
            # With the keys as their own groups, only exact matches are found.
            indices = find_latest_indices(answers.keys, answers.keys, labels.keys, labels.keys)
            has_match = indices >= 0
            values = answers.value[indices[has_match]]
            levels[has_match, column] = other_target.get_level_indices(values)
        return levels

    def _encode_covariates(self, target: Target) -> dict[str, np.ndarray]:
        participants_spec = self.study.spec.participants
        study_columns = participants_spec.covariates if participants_spec else ()
        columns = dict.fromkeys([*study_columns, *target.covariate_columns])
        if not target.is_dated and target.column in columns:
            raise InputError(
                f"Column {target.column!r} is the outcome of target {target.name!r}, so it cannot "
                "also be its `baseline` or one of the `covariates`. Remove it from those."
            )
        return encode_covariates(self.study, columns)


def _is_forecast_at_waking(target: Target, horizon: int) -> bool:
    """Return whether only the overnight columns of the answer's own day are known."""
    return horizon == 0 and not target.end_of_day
