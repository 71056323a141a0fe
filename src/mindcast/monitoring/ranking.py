"""Rank the check-on list. `forecast`, `assess` and the backtest all call `rank_participants`."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from mindcast.monitoring.overall_status import ForecastKey, combine_target_rules
from mindcast.monitoring.risk_rules import RiskRule

ELEVATED_PRIORITY_OFFSET = 2  # exceeds any risk
PRIORITY_DECIMALS = 12  # risks that differ only by floating-point error must tie


def rank_participants(
    days: np.ndarray,
    rules: Mapping[ForecastKey, Sequence[RiskRule]],
    ranking_key: ForecastKey,
    risk: np.ndarray,
    capacity: int,
    is_exempt: np.ndarray | bool = False,
) -> pl.DataFrame:
    """Make one list for each distinct day: elevated participants first, then each group by risk.

    Every array has one entry per origin, which is one enrolled participant on one day. Ties keep
    the order of the origins.

    Parameters
    ----------
    days : ndarray
        The day number of each origin.
    rules : mapping
        For each target and horizon, the rule that decided each origin's status.
    ranking_key : tuple of (str, int)
        The key in `rules` of the forecast that `risk` comes from.
    risk : ndarray
        The probability of a high answer in the coming week.
    capacity : int
        The number of participants to list on each day.
    is_exempt : ndarray or bool, default=False
        The origins that get no rank, and so use none of `capacity`.

    Returns
    -------
    polars.DataFrame
        One row per origin: the columns of `combine_target_rules`, `risk` (null without enough data
        for the ranking target), `rank` (null if unranked) and `is_listed`.
    """
    table = combine_target_rules(rules, ranking_key)
    has_data = np.array([rule.status != "no-data" for rule in rules[ranking_key]], bool)
    is_elevated = (table["status"] == "elevated").to_numpy()
    is_ranked = (is_elevated | has_data) & np.logical_not(is_exempt)
    priority = risk.round(PRIORITY_DECIMALS) + ELEVATED_PRIORITY_OFFSET * is_elevated
    candidates = pl.DataFrame(
        {"day": days, "priority": np.where(is_ranked, priority, np.nan)}, nan_to_null=True
    )
    rank = candidates.select(pl.col("priority").rank("ordinal", descending=True).over("day"))
    return table.with_columns(
        risk=pl.Series(np.where(has_data, risk, np.nan), nan_to_null=True),
        rank=rank.to_series(),
        is_listed=(rank.to_series() <= capacity).fill_null(False),
    )
