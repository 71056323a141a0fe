"""Turn a model's probabilities into a risk status and a weekly risk."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mindcast.models import Forecast, Model, TrainedModel
from mindcast.models.baselines import PRIOR_ANSWER_COUNT, compute_participant_frequencies
from mindcast.monitoring.data_sufficiency import (
    MIN_ANSWERS,
    has_baseline,
    has_recent_answer,
    has_recent_sensing,
)
from mindcast.monitoring.indicators import LOOKBACK_WEEKS, TrendIndicators
from mindcast.monitoring.risk_rules import (
    HIGH_THEN_SILENT,
    RiskRule,
    RiskSignals,
    select_risk_rules,
)
from mindcast.samples import AnswerHistory, SampleBuilder, Samples
from mindcast.study import AdverseOutcome, SpanTarget, Target
from mindcast.study.cadence import DAYS_PER_WEEK

# A forecast is high for a participant if it is worse than their usual by both of these margins.
# The second is needed because a participant whose answers never vary has an SD near 0.
MIN_FORECAST_RISE_SDS = 0.5
MIN_FORECAST_RISE_LEVELS = 0.25
MIN_ANSWER_RISE_SDS = 2.0  # the margin by which a high latest answer is high for the participant
HIGH_RISK_THRESHOLD = 0.5
USUAL_FORECAST_WEEKS = 4  # earlier weeks whose forecasts give a sensor-only model's usual level
SILENT_WEEKS = 5  # for which a participant who stopped answering while high stays on the list


@dataclass(frozen=True, eq=False)
class ForecastOrigins:
    """The participant-days at whose end a forecast is made."""

    samples: Samples
    # The same origins 1 to `USUAL_FORECAST_WEEKS` weeks earlier, one week after another.
    earlier_samples: Samples
    earlier_histories: dict[int, AnswerHistory]  # by number of weeks earlier
    staleness_days: int  # the age at which an answer is no longer recent

    @classmethod
    def from_builder(
        cls,
        builder: SampleBuilder,
        target: Target,
        horizon: int,
        participants: np.ndarray,
        days: np.ndarray,
        staleness_days: int,
    ) -> Self:
        """Build the origins for the pairs of `participants` and `days`."""

        def build_shifted_samples(*weeks_earlier: int) -> Samples:
            forecast_days = days + horizon - DAYS_PER_WEEK * np.array(weeks_earlier)[:, None]
            repeated_participants = np.tile(participants, len(weeks_earlier))
            return builder.build_samples(
                target, horizon, repeated_participants, forecast_days.ravel()
            )

        return cls(
            samples=build_shifted_samples(0),
            earlier_samples=build_shifted_samples(*range(1, USUAL_FORECAST_WEEKS + 1)),
            earlier_histories={
                weeks: get_answer_history(build_shifted_samples(weeks)) for weeks in LOOKBACK_WEEKS
            },
            staleness_days=staleness_days,
        )


@dataclass(frozen=True, eq=False)
class RiskStatus:
    """One target's forecast and status at each origin."""

    forecast: Forecast
    usual_probabilities: np.ndarray  # (n_origins, n_levels)
    outcome: AdverseOutcome  # defines a high answer
    rules: list[RiskRule]  # the rule that decided each origin's status
    recent_severity: np.ndarray  # of the last few answers, from 0 (best) to 1
    silence_flag_days: np.ndarray  # the first day on which `HIGH_THEN_SILENT` held, or NaN

    def __getitem__(self, rows: slice) -> Self:
        forecast_arrays = {
            name: values[rows] for name, values in vars(self.forecast).items() if values is not None
        }
        return replace(
            self,
            forecast=Forecast(**forecast_arrays),
            usual_probabilities=self.usual_probabilities[rows],
            rules=self.rules[rows],
            recent_severity=self.recent_severity[rows],
            silence_flag_days=self.silence_flag_days[rows],
        )

    @property
    def status(self) -> np.ndarray:
        """The status at each origin: "elevated", "usual" or "no-data"."""
        return np.array([rule.status for rule in self.rules], str)

    @property
    def risk(self) -> np.ndarray:
        """The probability of a high answer."""
        return self.outcome.compute_adverse_probability(self.forecast.probabilities)


@dataclass(frozen=True, eq=False)
class WeeklyRisk:
    """The probability that an answer in the week from the forecast day is high."""

    risk: np.ndarray  # (n_origins,)
    risk_without_concept: np.ndarray  # (n_origins, n_concepts): with the concept at its baseline


def compute_risk_status(
    trained_model: TrainedModel,
    origins: ForecastOrigins,
    is_implausible: np.ndarray | bool = False,
) -> RiskStatus:
    """Forecast at each origin, and apply the risk rules."""
    samples = origins.samples
    target = samples.target
    model = trained_model.model
    frequencies = trained_model.level_frequencies
    staleness_days = origins.staleness_days
    history = get_answer_history(samples)
    outcome = AdverseOutcome.from_target(target, frequencies)
    indicators = TrendIndicators.from_history(
        history, origins.earlier_histories, outcome, staleness_days
    )
    answered_recently = has_recent_answer(history, staleness_days)
    has_inputs = has_recent_inputs(model, samples, staleness_days)

    forecast = trained_model.forecast(samples)
    probabilities = forecast.probabilities
    if model.answers:
        usual = compute_participant_frequencies(samples, frequencies, PRIOR_ANSWER_COUNT)
    else:  # a model that sees no answers can only be compared with its own earlier forecasts
        usual = _compute_usual_forecast(trained_model, origins.earlier_samples, probabilities)
    forecast_rise, usual_sd = _compute_worsening(target, probabilities, usual)
    min_forecast_rise = np.maximum(MIN_FORECAST_RISE_SDS * usual_sd, MIN_FORECAST_RISE_LEVELS)
    is_forecast_unusual = has_inputs & (forecast_rise >= min_forecast_rise)
    is_answer_unusual = answered_recently & _is_latest_answer_unusual(
        replace(samples, past=history), frequencies, outcome
    )

    uses_sensors_only = _uses_sensors_only(model)
    if uses_sensors_only:
        has_usual_level = has_baseline(samples.windows)
    else:
        has_usual_level = indicators.answer_count >= MIN_ANSWERS
    max_silence_days = staleness_days + SILENT_WEEKS * DAYS_PER_WEEK
    risk = outcome.compute_adverse_probability(probabilities)
    signals = RiskSignals(
        indicators=indicators,
        uses_sensors_only=uses_sensors_only,
        has_recent_answer=answered_recently,
        has_recent_inputs=has_inputs,
        has_usual_level=has_usual_level,
        has_implausible_readings=np.broadcast_to(is_implausible, len(samples)),
        has_recently_stopped=~answered_recently & has_recent_answer(history, max_silence_days),
        is_high_forecast=has_inputs & (risk >= HIGH_RISK_THRESHOLD),
        is_worse_than_usual=is_forecast_unusual | is_answer_unusual,
    )
    rules = select_risk_rules(signals)
    # During a silence, the rule's only input that changes is the age of the latest answer. The
    # origin of day d is at time d + 1.
    first_stale_days = np.ceil(history.latest_time + staleness_days) - 1
    is_silent = [rule is HIGH_THEN_SILENT for rule in rules]
    silence_flag_days = np.where(is_silent, first_stale_days, np.nan)
    return RiskStatus(
        forecast, usual, outcome, rules, indicators.recent_severity, silence_flag_days
    )


def forecast_weekly_risk(trained_model: TrainedModel, samples: Samples) -> WeeklyRisk:
    """Average the model's risk over the seven days from the forecast day, all from one origin.

    A model of the weekly mean ranks participants less well, because it has far fewer outcomes to
    learn from.
    """
    day_count = get_ranked_day_count(samples.target, samples.horizon)
    origin_count = len(samples)
    concept_count = len(samples.windows.concepts)
    repeated = samples[np.tile(np.arange(origin_count), day_count)]
    day_offsets = np.arange(day_count).repeat(origin_count)
    forecast = trained_model.forecast(replace(repeated, day=repeated.day + day_offsets))
    if forecast.contributions is not None and forecast.contributions.size:
        without_concept = [forecast.predict_without_concept(i) for i in range(concept_count)]
    else:
        without_concept = [forecast.probabilities] * concept_count
    outcome = AdverseOutcome.from_target(samples.target, trained_model.level_frequencies)
    probabilities = np.stack([forecast.probabilities, *without_concept], axis=1)
    daily_risks = outcome.compute_adverse_probability(probabilities)
    risks = daily_risks.reshape(day_count, origin_count, -1).mean(axis=0)
    return WeeklyRisk(risks[:, 0], risks[:, 1:])


def get_ranked_day_count(target: Target, horizon: int) -> int:
    """Get the number of days that the list's risk averages.

    A span already covers several days, and a same-day forecast cannot look further ahead.
    """
    return 1 if isinstance(target, SpanTarget) or horizon == 0 else DAYS_PER_WEEK


def get_answer_history(samples: Samples) -> AnswerHistory:
    """Get the history whose values lie on the target's levels: for a span, the single answers."""
    if samples.raw_history and isinstance(samples.target, SpanTarget):
        return samples.raw_history
    return samples.past


def has_recent_inputs(model: Model, samples: Samples, staleness_days: int) -> np.ndarray:
    """Check whether each forecast is based on recent data."""
    if _uses_sensors_only(model):
        return has_recent_sensing(samples.windows)
    return has_recent_answer(get_answer_history(samples), staleness_days)


def _uses_sensors_only(model: Model) -> bool:
    return model.sensors and not model.answers


def _is_latest_answer_unusual(
    samples: Samples, level_frequencies: np.ndarray, outcome: AdverseOutcome
) -> np.ndarray:
    """Check whether the latest answer is high, and far worse than the participant's usual."""
    target = samples.target
    usual = compute_participant_frequencies(samples, level_frequencies, PRIOR_ANSWER_COUNT)
    latest_levels = target.get_level_indices(samples.past.last)
    rise, usual_sd = _compute_worsening(target, np.eye(samples.level_count)[latest_levels], usual)
    return outcome.adverse_level_mask[latest_levels] & (rise >= MIN_ANSWER_RISE_SDS * usual_sd)


def _compute_worsening(
    target: Target, probabilities: np.ndarray, usual_probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the shift of the mean level towards the worse end, and the SD of the usual level."""
    signed_levels = np.arange(probabilities.shape[1]) * target.adverse_sign
    usual_mean = usual_probabilities @ signed_levels
    usual_variance = usual_probabilities @ signed_levels**2 - usual_mean**2
    shift = (probabilities - usual_probabilities) @ signed_levels
    return shift, np.sqrt(np.maximum(usual_variance, 0))


def _compute_usual_forecast(
    trained_model: TrainedModel, earlier_samples: Samples, current: np.ndarray
) -> np.ndarray:
    """Average the forecasts of the earlier weeks with sensing. Without any, return `current`."""
    probabilities = trained_model.forecast(earlier_samples).probabilities
    probabilities = probabilities.reshape(USUAL_FORECAST_WEEKS, *current.shape)
    has_sensing = has_recent_sensing(earlier_samples.windows)
    has_sensing = has_sensing.reshape(USUAL_FORECAST_WEEKS, len(current), 1)
    week_counts = has_sensing.sum(axis=0)
    mean = (probabilities * has_sensing).sum(axis=0) / np.maximum(week_counts, 1)
    return np.where(week_counts > 0, mean, current)
