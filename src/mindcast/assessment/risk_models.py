"""Two models that map a week to a risk verdict. The evaluation pipeline scores both.

Neither returns validation probabilities. Those only calibrate a range of levels, and a binary
verdict has no range.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit

from mindcast.assessment.calibration import (
    DEFAULT_RISK_THRESHOLD,
    ScoreCalibration,
    compute_clipped_logits,
    compute_risk_threshold,
)
from mindcast.assessment.reasoning import SIGNALS, Signal, WeekAssessor
from mindcast.assessment.risk import get_risk_labels
from mindcast.assessment.signal_weight import SignalWeight
from mindcast.model_selection import MIN_TRAINING_SAMPLES
from mindcast.models import (
    DEFAULT_MODEL,
    MODELS,
    About,
    Forecast,
    TrainedModel,
    build_pretrained_model,
    train_and_validate_model,
)
from mindcast.samples import Samples
from mindcast.study import AdverseOutcome


@dataclass(frozen=True, eq=False)
class FittedStackedRiskModel:
    """A forecast of the outcome, and the weight that each of the LLM's signals has in it."""

    forecaster: TrainedModel | None = None  # None means the pretrained model
    training_week_count: int = 0
    threshold: float = DEFAULT_RISK_THRESHOLD
    signal_weights: dict[Signal, SignalWeight] = field(default_factory=dict)
    rating_calibration: ScoreCalibration | None = None  # from a week's answers to its rating

    @property
    def calibration_week_count(self) -> int:
        """The number of weeks on which the LLM's signals were tested."""
        return max((weight.week_count for weight in self.signal_weights.values()), default=0)

    @property
    def uses_llm(self) -> bool:
        return any(weight.coefficient for weight in self.signal_weights.values())

    @property
    def diagnostics(self) -> dict[str, float]:
        """The columns that this fit adds to `ablation.csv`."""
        coefficients = {
            f"{signal}_weight": weight.coefficient for signal, weight in self.signal_weights.items()
        }
        return {"calibration_weeks": self.calibration_week_count} | coefficients

    def predict_base_probability(self, weeks: Samples) -> np.ndarray:
        """Return the probability of risk without the LLM's signals."""
        if self.rating_calibration:
            return self.rating_calibration.predict_probability(_get_signed_latest_mean(weeks))
        forecaster = self.forecaster or build_pretrained_model(weeks[:0])
        return _compute_risk_probability(weeks, forecaster.forecast(weeks).probabilities)

    def predict_probability(self, weeks: Samples, assessor: WeekAssessor | None) -> np.ndarray:
        """Return the probability of risk. The LLM is queried only if a signal has a weight."""
        base_probabilities = self.predict_base_probability(weeks)
        if not (assessor and self.uses_llm):
            return base_probabilities
        logits = compute_clipped_logits(base_probabilities)
        for signal, weight in self.signal_weights.items():
            logits = weight.adjust_logits(assessor.compute_logits(weeks, signal), logits)
        return expit(logits)


@dataclass(frozen=True, eq=False)
class StackedRiskModel:
    """The default: a forecast, adjusted by the LLM's signals that helped on validation weeks."""

    assessor: WeekAssessor | None = None
    max_calibration_weeks: int = 0  # the number of validation weeks that the LLM may assess
    has_ratings: bool = False  # if so, earlier answers are not earlier values of the outcome

    answers: ClassVar[bool] = True
    sensors: ClassVar[bool] = True
    about: ClassVar[About] = About("Forecast", "a forecast that an LLM may move", portable=False)

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int = 0
    ) -> tuple[FittedStackedRiskModel, None]:
        labels = get_risk_labels(training)
        if len(training) < MIN_TRAINING_SAMPLES or not ScoreCalibration.can_fit(labels):
            return FittedStackedRiskModel(), None

        forecaster = None
        rating_calibration = None
        if self.has_ratings:
            means = _get_signed_latest_mean(training)
            held_out_calibration = ScoreCalibration.fit(means[~validation], labels[~validation])
            held_out_probabilities = held_out_calibration.predict_probability(means[validation])
            rating_calibration = ScoreCalibration.fit(means, labels)
        else:
            forecaster, level_probabilities = train_and_validate_model(
                MODELS[DEFAULT_MODEL], training, validation, seed
            )
            held_out_probabilities = _compute_risk_probability(training, level_probabilities)

        fitted_model = FittedStackedRiskModel(
            forecaster=forecaster,
            training_week_count=len(training),
            threshold=compute_risk_threshold(labels),
            signal_weights=self._fit_signal_weights(training, validation, held_out_probabilities),
            rating_calibration=rating_calibration,
        )
        return fitted_model, None

    def predict(self, weights: FittedStackedRiskModel, samples: Samples) -> Forecast:
        probabilities = weights.predict_probability(samples, self.assessor)
        return _build_forecast(samples, probabilities, probabilities >= weights.threshold)

    def _fit_signal_weights(
        self, weeks: Samples, validation: np.ndarray, held_out_probabilities: np.ndarray
    ) -> dict[Signal, SignalWeight]:
        """Fit the signals in order, each on top of the forecast and the signals before it."""
        if not self.assessor or not MIN_TRAINING_SAMPLES <= (~validation).sum() < len(weeks):
            return {}
        mask = _select_latest_weeks(weeks, validation, self.max_calibration_weeks) & validation
        calibration_weeks = weeks[mask]
        labels = get_risk_labels(calibration_weeks)
        if not ScoreCalibration.can_fit(labels):
            return {}
        logits = compute_clipped_logits(held_out_probabilities[mask[validation]])
        weights = {}
        for signal in SIGNALS:
            scores = self.assessor.compute_logits(calibration_weeks, signal)
            weights[signal] = SignalWeight.fit(scores, logits, labels, calibration_weeks.person)
            logits = weights[signal].adjust_logits(scores, logits)
        return weights


@dataclass(frozen=True, eq=False)
class CalibratedScoreModel:
    """The paper's method: one score, such as the LLM's, calibrated by logistic regression."""

    compute_scores: Callable[[Samples], np.ndarray]
    max_calibration_weeks: int | None = None

    answers: ClassVar[bool] = True
    sensors: ClassVar[bool] = True
    about: ClassVar[About] = replace(
        StackedRiskModel.about, label="Score", description="a calibrated score"
    )

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int = 0
    ) -> tuple[ScoreCalibration, None]:
        weeks = training[_select_latest_weeks(training, validation, self.max_calibration_weeks)]
        labels = get_risk_labels(weeks)
        if not ScoreCalibration.can_fit(labels):
            return ScoreCalibration(), None
        return ScoreCalibration.fit(self.compute_scores(weeks), labels), None

    def predict(self, weights: ScoreCalibration, samples: Samples) -> Forecast:
        """Predict risk. A week without a score gets the threshold, so it is not cleared."""
        scores = self.compute_scores(samples)
        probabilities = np.nan_to_num(weights.predict_probability(scores), nan=weights.threshold)
        is_at_risk = weights.predict_risk(scores) | np.isnan(scores)
        return _build_forecast(samples, probabilities, is_at_risk)


def _get_signed_latest_mean(weeks: Samples) -> np.ndarray:
    """Return the latest week's mean answer, signed so that higher is worse.

    This predicts ratings better than a forecast does. Far from its cutoff, a forecast mostly
    reflects the number of answers.
    """
    return weeks.past.last * weeks.target.adverse_sign


def _select_latest_weeks(
    weeks: Samples, validation: np.ndarray, max_count: int | None
) -> np.ndarray:
    """Return a mask of `max_count` weeks: validation weeks first, then by recency.

    The next week's run selects mostly the same weeks, so it finds their replies in the cache.
    """
    order = np.lexsort((-weeks.day, ~validation))
    return np.isin(np.arange(len(weeks)), order[:max_count])


def _compute_risk_probability(weeks: Samples, level_probabilities: np.ndarray) -> np.ndarray:
    return AdverseOutcome.from_target(weeks.target).compute_adverse_probability(level_probabilities)


def _build_forecast(
    weeks: Samples, risk_probabilities: np.ndarray, is_at_risk: np.ndarray
) -> Forecast:
    """Convert the probability and the verdict of risk to a forecast of the target's two levels."""
    is_adverse_level = AdverseOutcome.from_target(weeks.target).adverse_level_mask  # (2,)
    column = risk_probabilities[:, None]
    level_probabilities = np.where(is_adverse_level, column, 1 - column)
    levels = np.where(is_at_risk, is_adverse_level.argmax(), is_adverse_level.argmin())
    return Forecast(level_probabilities, levels)
