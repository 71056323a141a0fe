"""Combine the statuses of all targets into one status per participant."""

from collections.abc import Mapping, Sequence

import polars as pl

from mindcast.monitoring.risk_rules import HIGH_THEN_SILENT, RiskRule
from mindcast.monitoring.risk_status import RiskStatus

type ForecastKey = tuple[str, int]  # a target's name and a horizon

OVERALL_STATUS_SCHEMA = {"status": pl.String, "reason": pl.String, "fell_silent": pl.Boolean}


def combine_target_statuses(
    statuses: dict[ForecastKey, RiskStatus], ranking_key: ForecastKey
) -> pl.DataFrame:
    """Apply `combine_target_rules` to the rules of `statuses`."""
    return combine_target_rules(get_rules_by_key(statuses), ranking_key)


def get_rules_by_key(statuses: dict[ForecastKey, RiskStatus]) -> dict[ForecastKey, list[RiskRule]]:
    """Get the deciding rules of each target and horizon."""
    return {key: status.rules for key, status in statuses.items()}


def combine_target_rules(
    rules: Mapping[ForecastKey, Sequence[RiskRule]], ranking_key: ForecastKey
) -> pl.DataFrame:
    """Compute each origin's `status`, `reason` and `fell_silent`.

    Any elevated target makes the participant elevated. Otherwise `ranking_key` decides.
    """
    ordered_rules = {ranking_key: rules[ranking_key], **rules}
    target_names = [name for name, _ in ordered_rules]
    rows = [
        _combine_rules(list(zip(target_names, origin_rules, strict=True)))
        for origin_rules in zip(*ordered_rules.values(), strict=True)
    ]
    return pl.DataFrame(rows, OVERALL_STATUS_SCHEMA, orient="row")


def _combine_rules(target_rules: list[tuple[str, RiskRule]]) -> tuple[str, str | None, bool]:
    """Combine one origin's (target name, rule) pairs, of which the ranking target's is first."""
    elevated = [(name, rule.reason) for name, rule in target_rules if rule.status == "elevated"]
    if elevated:
        return "elevated", _format_reasons(elevated), False
    _, ranking_rule = target_rules[0]
    silent = [(name, rule.reason) for name, rule in target_rules if rule is HIGH_THEN_SILENT]
    if silent and ranking_rule.status == "no-data":
        return ranking_rule.status, _format_reasons(silent), True
    return ranking_rule.status, ranking_rule.reason, False


def _format_reasons(target_reasons: list[tuple[str, str | None]]) -> str:
    """Group the targets by reason. A target with several horizons keeps its first reason.

    >>> reasons = [("mood", "worsening"), ("sleep", "high"), ("mood", "high"), ("pain", "high")]
    >>> _format_reasons(reasons)
    'mood: worsening; sleep, pain: high'
    """
    first_reasons: dict[str, str | None] = {}
    for name, reason in target_reasons:
        first_reasons.setdefault(name, reason)
    names_by_reason: dict[str | None, list[str]] = {}
    for name, reason in first_reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items())
