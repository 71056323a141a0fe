"""Guess the targets among a table's self-report columns."""

import math
from typing import Any

import numpy as np
import polars as pl

from mindcast.config_inference import vocabulary
from mindcast.config_inference.column_profile import ColumnProfile
from mindcast.config_inference.partial_config import GuessedValue
from mindcast.study.questionnaires import QUESTIONNAIRES

UNRECOGNIZED_NAME_REASON = "its name does not say what it measures"
MAX_TARGETS = 10
MIN_ANSWERS = 5  # a person, for an item to be worth forecasting


def is_weighted_total(values: pl.Series, items: list[pl.Series]) -> bool:
    """Whether a column is, but for rounding, a weighted sum of the items."""
    rows = pl.DataFrame([v.alias(str(i)) for i, v in enumerate([values, *items])]).drop_nulls()
    if not items or rows.height < 3 * len(items) + 10:
        return False
    table = rows.gather_every(rows.height // 1000 + 1).to_numpy()
    table = table - table.mean(0)
    products = np.einsum("ri,rj->ij", table, table)
    explained = products[0, 1:] @ np.linalg.lstsq(products[1:, 1:], products[1:, 0])[0]
    return bool(explained > 0.9995 * products[0, 0])


def guess_targets(
    columns: dict[str, ColumnProfile], people: pl.Series, often: bool
) -> dict[str, GuessedValue]:
    """Items with the names of mental states, and enough answers. `often` is several a day."""

    def usable(column: str) -> bool:
        found = columns[column]
        answers = people.filter(found.values.is_not_null()).value_counts()["count"].to_numpy()
        # A sum score that is nearly always 0 was filled with zeros on days when it was not asked.
        filled = not found.short_scale and (found.values == 0).sum() > 0.8 * answers.sum()
        varies = found.values.drop_nulls().n_unique() > 1
        return varies and not filled and bool(np.median(answers) >= MIN_ANSWERS)

    varying = [c for c, found in columns.items() if found.span[0] < found.span[1]]
    likely = [column for column in varying if usable(column)] or varying
    named = [column for column in likely if vocabulary.guess_worse_end(column)]
    return {c: _target(c, columns[c], often) for c in (named or likely)[:MAX_TARGETS]}


def _target(column: str, found: ColumnProfile, often: bool) -> GuessedValue:
    low, high = found.span
    per_day = {"per_day": "mean"} if often else {}
    for name, form in QUESTIONNAIRES.items():
        is_sum = vocabulary.matches_name_pattern(
            rf"\b{name.lower().replace('-', ' ')}( (total|sum|score))*$", column
        )
        if (
            is_sum
            and form.score_range[0] <= low
            and len(form.responses) < high <= form.score_range[1]
        ):
            return GuessedValue(
                {"questionnaire": name} | per_day, "taken for the questionnaire's sum"
            )
    scale: dict[str, Any]
    if found.short_scale:
        scale = {"levels": list(range(min(int(low), 1), int(high) + 1))}
    else:
        usual = ((0, 1), (1, 5), (1, 7), (0, 10), (0, 100), (-50, 50), (-100, 100))
        fitting = [(a, b) for a, b in usual if a <= low and high <= b and high - low > (b - a) / 2]
        scale = {"range": list((*fitting, (math.floor(low), math.ceil(high)))[0]), "bins": 5}
    worse = vocabulary.guess_worse_end(column) or "high"
    if high <= 0:  # a scale such as -3 to 0, on which lower is more
        worse = "low" if worse == "high" else "high"
    keys = scale | {"worse": worse, "worse_guessed": True} | per_day
    if vocabulary.guess_worse_end(column):
        return GuessedValue(keys)
    return GuessedValue(keys, UNRECOGNIZED_NAME_REASON, has_unrecognized_name=True)
