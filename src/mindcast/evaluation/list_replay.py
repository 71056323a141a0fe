"""Make, for each model, the one list that `forecast` would have made on each Sunday."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from mindcast.evaluation.scoring import TaskResult
from mindcast.evaluation.weekly_list import WeeklyListPredictions, build_forecast_origins
from mindcast.models import build_pretrained_model
from mindcast.monitoring.forecasts import get_dated_targets, select_ranking_key
from mindcast.monitoring.overall_status import ForecastKey
from mindcast.monitoring.ranking import rank_participants
from mindcast.monitoring.risk_rules import RISK_RULES, USUAL, RiskRule
from mindcast.monitoring.risk_status import compute_risk_status
from mindcast.samples import SampleBuilder, Samples
from mindcast.study import Study, Target
from mindcast.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class ListReplay:
    """The weekly lists of one evaluation. Their rows are those of `origins`."""

    study: Study
    results: dict[ForecastKey, TaskResult]  # of the tasks that have weekly predictions
    ranking_key: ForecastKey
    _labeled_samples: dict[str, Samples] = field(default_factory=dict)  # by target name
    _pretrained_rules: dict[tuple[str, int], list[RiskRule]] = field(default_factory=dict)

    @classmethod
    def from_results(cls, study: Study, task_results: list[TaskResult]) -> Self | None:
        """Return None unless the target and horizon that rank the list have weekly predictions."""
        results = {
            (result.task.target.name, result.task.horizon): result
            for result in task_results
            if result.baseline_predictions.weekly_list is not None
        }
        try:
            return cls(study, results, select_ranking_key(study, results))
        except InputError:
            return None

    @property
    def ranking_result(self) -> TaskResult:
        return self.results[self.ranking_key]

    @property
    def origins(self) -> WeeklyListPredictions:
        """The participants enrolled on each Sunday, with the baseline's predictions."""
        return get_weekly_predictions(self.ranking_result)

    @cached_property
    def scored_results(self) -> list[TaskResult]:
        """The tasks whose answers score the lists, the ranking target's first."""
        _, horizon = self.ranking_key
        return [
            result
            for result in ({self.ranking_key: self.ranking_result} | self.results).values()
            if result.task.horizon == horizon
            and np.isin(get_weekly_predictions(result).days, self.origins.days).any()
        ]

    @cached_property
    def lists(self) -> dict[str, pl.DataFrame]:
        """The result of `rank_participants` for each model, with `participant` and `date`."""
        origins = self.origins
        key_columns = {
            "participant": pl.Series(self.study.participants).gather(origins.participants),
            "date": pl.Series(origins.days).cast(pl.Date),
        }
        return {
            model_name: rank_participants(
                origins.days,
                self._collect_rules(model_name),
                self.ranking_key,
                get_weekly_predictions(self.ranking_result, model_name).risk,
                self.study.spec.review.capacity,
            ).with_columns(**key_columns)
            for model_name in self.ranking_result.predictions
        }

    def _collect_rules(self, model_name: str) -> dict[ForecastKey, list[RiskRule]]:
        """Collect every target's rules. As in `forecast`, `pretrained` replaces a missing fit."""
        _, ranking_horizon = self.ranking_key
        targets = {
            (target.name, ranking_horizon): target
            for target in get_dated_targets(self.study)
            if not target.worse_guessed
        }
        days = self.origins.days
        rules_by_key = {}
        for key in dict.fromkeys([*self.results, *targets]):
            rules = np.full(len(days), USUAL, object)
            has_fit = np.zeros(len(days), bool)
            if key in self.results and model_name in self.results[key].predictions:
                predictions = get_weekly_predictions(self.results[key], model_name)
                has_fit, is_shared = match_origins(self.origins, predictions)
                rules[has_fit] = np.array(RISK_RULES)[predictions.rule_indices[is_shared]]
            if key in targets:
                for day in np.unique(days[~has_fit]).tolist():
                    rules[days == day] = self._get_pretrained_rules(targets[key], day)
            rules_by_key[key] = rules.tolist()
        return rules_by_key

    def _get_pretrained_rules(self, target: Target, day: int) -> list[RiskRule]:
        """Get the rules that `pretrained` gives on one Sunday. All models share the result."""
        _, horizon = self.ranking_key
        name = target.name
        if name not in self._labeled_samples:
            self._labeled_samples[name] = self._builder.build_labeled_samples(target, horizon)
        if (name, day) not in self._pretrained_rules:
            samples = self._labeled_samples[name]
            model = build_pretrained_model(samples[samples.last_day <= day])
            rows = self.origins.days == day
            origins = build_forecast_origins(
                self._builder,
                samples,
                self.origins.participants[rows],
                self.origins.days[rows],
                fit_day=day,
            )
            self._pretrained_rules[name, day] = compute_risk_status(model, origins).rules
        return self._pretrained_rules[name, day]

    @cached_property
    def _builder(self) -> SampleBuilder:
        return SampleBuilder(self.study)


def get_weekly_predictions(
    result: TaskResult, model_name: str | None = None
) -> WeeklyListPredictions:
    """Get the weekly predictions of `model_name`, by default the baseline model."""
    predictions = result.predictions[model_name or result.baseline_model].weekly_list
    assert predictions is not None, "all models of a backtested task make weekly predictions"
    return predictions


def match_origins(
    first: WeeklyListPredictions, second: WeeklyListPredictions
) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks that select the same origins, in the same order, from each argument.

    Each has all enrolled participants on each of its days, sorted by day and then by participant.
    """
    return np.isin(first.days, second.days), np.isin(second.days, first.days)
