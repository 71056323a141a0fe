"""Build the facts of each participant-week from the data that the time rules allow."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mindcast.assessment.facts import ItemScale, ParticipantWeek, WeekFact, describe_sensor_change
from mindcast.assessment.risk import build_risk_outcome, has_clinician_ratings
from mindcast.concepts import DeviationTeacher
from mindcast.model_selection import (
    MIN_TRAINING_SAMPLES,
    ExpandingWindowSplit,
    make_latest_dates_mask,
)
from mindcast.models import DEFAULT_MODEL, MODELS, train_model
from mindcast.samples import SampleBuilder
from mindcast.samples.weeks import DiaryEntry, WeeklySamples
from mindcast.study import AdverseOutcome, SpanTarget, Study
from mindcast.study.cadence import DAYS_PER_WEEK

MONTH_PATTERN = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DAY_PATTERN = r"\d{1,2}(?:st|nd|rd|th)?"
NUMERIC_DATE_PATTERN = r"\d{1,4}([-/.])\d\d?\1\d{1,4}"
WRITTEN_DATE_PATTERN = (
    rf"(?:{DAY_PATTERN}(?: of)? {MONTH_PATTERN}|{MONTH_PATTERN} {DAY_PATTERN})(?:,? \d{{4}})?"
)
DATE_PATTERN = rf"\b(?:{NUMERIC_DATE_PATTERN}|{WRITTEN_DATE_PATTERN})(?!\w)"
MIN_REDACTED_ID_LENGTH = 3  # a shorter id, such as 7, is usually an ordinary word or number
FORECAST_DECIMALS = 2


@dataclass(frozen=True, eq=False)
class FactRetriever:
    """Converts a study's weeks to facts, and describes its outcome and scales for prompts."""

    study: Study
    is_remote: bool = False  # whether prompts may leave this machine
    include_forecast: bool = False  # whether mindcast's forecast and concept scores are facts

    @cached_property
    def outcome(self) -> AdverseOutcome:
        return build_risk_outcome(self.study)

    @cached_property
    def scales(self) -> list[ItemScale]:
        """The self-report items. The outcome's item is last, next to the prompt's question."""
        targets = [target for target in self.study.targets.values() if target.has_dated_levels]
        # Several targets can share a column. The outcome's target represents it, or else the first.
        name_by_column = {
            target.column: target.name for target in (*reversed(targets), self.outcome.target)
        }
        names = [target.name for target in targets if target.name in name_by_column.values()]
        scales = [self._build_scale(key) for key in (*self.study.history, *names)]
        return sorted(scales, key=lambda scale: scale.key == self.outcome.target.name)

    @property
    def outcome_description(self) -> str:
        """The outcome's quantity in words, such as "next week's mean anxiety"."""
        target = self.outcome.target
        assert isinstance(target, SpanTarget)
        day_count = target.span_days
        period = "next week's" if day_count == DAYS_PER_WEEK else f"the next {day_count} days'"
        return f"{period} {target.span.how} {self._display_names[target.name]}"

    @property
    def verdict_question(self) -> str:
        if has_clinician_ratings(self.study):
            return "Does this person show signs of poor mental health that call for a closer look?"
        return f"Will {self.outcome_description} be in the risk range ({self.outcome})?"

    def build_weeks(
        self, participant_indices: np.ndarray, end_days: np.ndarray
    ) -> list[ParticipantWeek]:
        """Return the week of each participant that ends on the corresponding day."""
        samples = WeeklySamples.from_end_days(self.study, participant_indices, end_days)
        outcome_item = samples.items[self.outcome.target.name]
        summary = samples.windows.summary
        sensor_statistics = np.stack(  # (n_weeks, n_sensors, 4)
            [summary["mean"], summary["base_mean"], summary["z_mean"], samples.baseline_day_counts],
            axis=2,
        )
        daily_values = samples.windows.days()  # (n_weeks, n_days, n_sensors)
        forecast_facts = self._build_forecast_facts(samples) if self.include_forecast else None

        weeks = []
        for row, diary_entries in enumerate(samples.diaries):
            facts = self._build_sensor_facts(
                sensor_statistics[row].tolist(), daily_values[row].T.tolist()
            )
            for scale in self.scales:
                item = samples.items[scale.key]
                fact = self.build_record_fact(
                    scale, item.daily_means[row], item.mean[row], item.baseline_mean[row]
                )
                facts.append(replace(fact, baseline_day_count=int(item.baseline_day_count[row])))
            has_enough_answers = bool(outcome_item.has_enough_answers[row])
            if not has_enough_answers:  # a few good answers must not be described as a good week
                facts[-1] = replace(facts[-1], change="too few answers", text="")

            participant = self.study.participants[participant_indices[row]]
            diary_facts, withheld_facts = self._build_diary_facts(diary_entries, participant)
            facts += diary_facts
            if forecast_facts:
                facts += forecast_facts[row]
            week = ParticipantWeek(
                facts=tuple(facts),
                has_enough_answers=has_enough_answers,
                is_in_risk_range=self.is_in_risk_range(outcome_item.mean[row]),
                withheld_facts=tuple(withheld_facts),
            )
            weeks.append(week)
        return weeks

    def is_in_risk_range(self, mean: float) -> bool:
        return bool(self.outcome.is_adverse(mean))

    def build_record_fact(
        self, scale: ItemScale, daily_values: np.ndarray, mean: float, baseline_mean: float
    ) -> WeekFact:
        is_outcome_item = scale.key == self.outcome.target.name
        defines_risk = is_outcome_item and not has_clinician_ratings(self.study)
        is_in_risk_range = self.is_in_risk_range(mean) if defines_risk else None
        return scale.build_fact(daily_values, float(mean), float(baseline_mean), is_in_risk_range)

    @cached_property
    def _display_names(self) -> dict[str, str]:
        """A unique name for each column: its description and unit, and its key if ambiguous."""
        names = {}
        for key in (*self.study.sensors, *self.study.targets, *self.study.history):
            column = self.study.spec.get_column_spec(key)
            unit = f" ({column.unit})" if column.unit else ""
            names[key] = " ".join(f"{column.description}{unit}".split())
        counts = Counter(names.values())
        return {key: f"{name} ({key})" if counts[name] > 1 else name for key, name in names.items()}

    def _build_scale(self, key: str) -> ItemScale:
        spec = self.study.spec
        meanings = spec.get_column_spec(key).meanings
        target = self.study.targets.get(key)
        if target is None:  # a history column, whose range and direction are unknown
            return ItemScale(key, self._display_names[key], None, None, meanings)
        levels = spec.targets[key].levels
        bounds = (levels[0], levels[-1]) if levels else spec.targets[key].range
        meanings = meanings or spec.get_column_spec(target.column).meanings
        return ItemScale(key, self._display_names[key], target.worse, bounds, meanings)

    def _build_sensor_facts(
        self, statistics: list[list[float]], daily_values: list[list[float]]
    ) -> list[WeekFact]:
        """Return a fact for each sensor. Both arguments have one row for each sensor."""
        sensors = [(concept, key) for concept, keys in self.study.concepts.items() for key in keys]
        facts = []
        for (concept, key), row, values in zip(sensors, statistics, daily_values, strict=True):
            mean, baseline_mean, z_score, baseline_day_count = row
            change, magnitude = describe_sensor_change(mean, z_score)
            fact = WeekFact(
                key,
                "behaviour",
                self._display_names[key],
                mean=mean,
                baseline_mean=baseline_mean,
                change=change,
                daily_values=tuple(values),
                concept=concept,
                concern=magnitude,
                baseline_day_count=int(baseline_day_count),
            )
            facts.append(fact)
        return facts

    def _build_diary_facts(
        self, entries: tuple[DiaryEntry, ...], participant: str
    ) -> tuple[list[WeekFact], list[WeekFact]]:
        """Return the redacted entries that the LLM may be sent, and those that it may not."""
        allowed_facts: list[WeekFact] = []
        withheld_facts: list[WeekFact] = []
        for number, (column, day, text) in enumerate(entries, start=1):
            name = f"diary entry {number}, day {day}"
            fact = WeekFact(
                f"{column}#{number}", "diary", name, text=_redact_identifiers(text, participant)
            )
            if not self.is_remote or self.study.spec.diaries[column].remote:
                allowed_facts.append(fact)
            else:
                withheld_facts.append(fact)
        return allowed_facts, withheld_facts

    def _build_forecast_facts(self, samples: WeeklySamples) -> list[list[WeekFact]]:
        """Return, for each week, the outcome's forecast and each concept's abnormality score."""
        forecast_name = f"forecast chance that {self.outcome_description} is {self.outcome}"
        names = {f"forecast:{self.outcome.target.name}": forecast_name}
        for concept in self.study.concepts:
            names[f"score:{concept}"] = f"how unusual {concept} was, from 0 to 1"
        probabilities = self._backtest_forecasts(samples.person, samples.day)
        concept_scores = DeviationTeacher().annotate(samples.windows, samples.windows[:0]).score
        return [
            [
                WeekFact(key, "forecast", name, round(value, FORECAST_DECIMALS))
                for (key, name), value in zip(names.items(), row, strict=True)
                if not np.isnan(value)
            ]
            for row in np.c_[probabilities, concept_scores].tolist()
        ]

    def _backtest_forecasts(
        self, participant_indices: np.ndarray, end_days: np.ndarray
    ) -> np.ndarray:
        """Return the outcome's probability as of each week's end; NaN before the first fit.

        The model is refitted on fixed calendar days, so that a week's prompt is the same in every
        run, and its reply is found in the cache.
        """
        builder = SampleBuilder(self.study)
        target = self.outcome.target
        labeled_samples = builder.build_labeled_samples(target, 1)
        queries = builder.build_samples(target, 1, participant_indices, end_days + 1)
        refit_days = end_days - end_days % ExpandingWindowSplit.refit_interval_days
        probabilities = np.full(len(end_days), np.nan)
        for refit_day in np.unique(refit_days):
            training = labeled_samples[labeled_samples.last_day <= refit_day]
            if len(training) < MIN_TRAINING_SAMPLES:
                continue
            validation = make_latest_dates_mask(training.day, np.ones(len(training), bool))
            model, _ = train_model(MODELS[DEFAULT_MODEL], training, validation, seed=0)
            mask = refit_days == refit_day
            level_probabilities = model.forecast(queries[mask]).probabilities
            probabilities[mask] = self.outcome.compute_adverse_probability(level_probabilities)
        return probabilities


def _redact_identifiers(text: str, participant: str) -> str:
    """Replace dates and the participant's own id in a diary entry."""
    text = re.sub(DATE_PATTERN, "(a date)", text, flags=re.IGNORECASE)
    if len(participant) < MIN_REDACTED_ID_LENGTH:
        return text
    id_pattern = rf"(?<!\w){re.escape(participant)}(?!\w)"
    return re.sub(id_pattern, "(the writer)", text, flags=re.IGNORECASE)
