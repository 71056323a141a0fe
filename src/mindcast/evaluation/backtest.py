"""Backtest of the weekly list: how well would it have done, had it been made every Sunday night?"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from mindcast.evaluation.list_replay import ListReplay, get_weekly_predictions, match_origins
from mindcast.evaluation.scoring import ESTIMATE_SCHEMA, KEY_SCHEMA, TaskResult, build_table
from mindcast.evaluation.weekly_list import WeeklyListPredictions
from mindcast.statistics.bootstrap import ClusterBootstrap
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.arrays import divide_or_nan

RISK_THRESHOLDS = np.arange(1, 17) / 20
RANDOM_LIST_NAME = "at random"
CONTACT_EVERYONE_NAME = "contact everyone"
BACKTEST_SCHEMA = (
    KEY_SCHEMA
    | ESTIMATE_SCHEMA
    | dict.fromkeys(("capacity", "weeks", "person_weeks", "high_answers"), pl.Int64)
)


def build_backtest_table(replay: ListReplay | None) -> pl.DataFrame:
    """Score each model's weekly list, and a random list, against the answers to each target."""
    if replay is None:
        return build_table([], BACKTEST_SCHEMA)
    origins = replay.origins
    capacity = replay.study.spec.review.capacity
    # The random list draws among participants with recent data. One that also drew dropouts would
    # be too easy to beat.
    contact_probabilities = {
        RANDOM_LIST_NAME: compute_random_contact_probability(
            origins.days, origins.has_data, capacity
        ),
        **{name: table["is_listed"].to_numpy() for name, table in replay.lists.items()},
    }
    rows = [
        *_generate_backtest_rows(result, origins, contact_probabilities, capacity)
        for result in replay.scored_results
    ]
    return build_table(rows, BACKTEST_SCHEMA)


def compute_random_contact_probability(
    days: np.ndarray, is_candidate: np.ndarray, capacity: int
) -> np.ndarray:
    """Compute each row's probability of being among `capacity` candidates drawn on its day."""
    _, day_indices = np.unique(days, return_inverse=True)
    candidate_counts = np.bincount(day_indices, is_candidate)[day_indices]
    return is_candidate * capacity / np.maximum(candidate_counts, capacity)


def build_decision_curves(result: TaskResult) -> pl.DataFrame:
    """Tabulate the net benefit of the featured model, the baseline and contacting everyone."""
    curves = {
        name: compute_decision_curve(get_weekly_predictions(result, name))
        for name in (result.featured_model, result.baseline_model)
    }
    weekly_list = get_weekly_predictions(result)
    is_adverse = weekly_list.is_adverse[weekly_list.is_answered]
    curves[CONTACT_EVERYONE_NAME] = compute_net_benefit(np.ones(len(is_adverse)), is_adverse)
    return pl.concat(
        pl.DataFrame({"model": name, "threshold": RISK_THRESHOLDS, "benefit": net_benefit})
        for name, net_benefit in curves.items()
    )


def compute_decision_curve(weekly_list: WeeklyListPredictions) -> np.ndarray:
    """Compute the net benefit at each of `RISK_THRESHOLDS`, over the weeks with an answer."""
    is_answered = weekly_list.is_answered
    risk = np.where(weekly_list.has_data, weekly_list.risk, 0)
    return compute_net_benefit(risk[is_answered], weekly_list.is_adverse[is_answered])


def compute_net_benefit(risk: np.ndarray, is_adverse: np.ndarray) -> np.ndarray:
    """Compute the net benefit (Vickers and Elkin, 2006) at each of `RISK_THRESHOLDS`.

    It is the true positives minus the false positives weighted by the threshold's odds, per row.
    """
    is_contacted = risk >= RISK_THRESHOLDS[:, None]
    true_positives = (is_contacted & is_adverse).sum(axis=1)
    false_positives = (is_contacted & ~is_adverse).sum(axis=1)
    false_positive_cost = false_positives * RISK_THRESHOLDS / (1 - RISK_THRESHOLDS)
    return (true_positives - false_positive_cost) / max(len(risk), 1)


def _generate_backtest_rows(
    result: TaskResult,
    origins: WeeklyListPredictions,
    contact_probabilities: dict[str, np.ndarray],
    capacity: int,
) -> Iterator[tuple]:
    """Score the lists against one target's answers, on the Sundays that both have."""
    outcomes = get_weekly_predictions(result)
    list_rows, outcome_rows = match_origins(origins, outcomes)
    days = outcomes.days[outcome_rows]
    is_adverse = outcomes.is_adverse[outcome_rows]
    is_answered = outcomes.is_answered[outcome_rows]
    bootstrap = ClusterBootstrap.from_participants(
        outcomes.participants[outcome_rows], result.seed, days=days, span_days=DAYS_PER_WEEK
    )
    counts = capacity, len(np.unique(days)), len(days), int(is_adverse.sum())
    for name, probabilities in contact_probabilities.items():
        contact_probability = probabilities[list_rows].astype(float)
        contacts = bootstrap.compute_sums(contact_probability)
        true_positives = bootstrap.compute_sums(contact_probability * is_adverse)
        unanswered = bootstrap.compute_sums(contact_probability * ~is_answered)
        metric_draws = {
            "precision": divide_or_nan(true_positives, contacts),
            "recall": divide_or_nan(true_positives, bootstrap.compute_sums(is_adverse)),
            "unanswered": divide_or_nan(unanswered, contacts),
        }
        for metric, draws in metric_draws.items():
            interval = bootstrap.compute_bounded_interval(draws[:, 0])
            yield *result.task.key.values(), name, metric, *interval, *counts
