"""Guess how a table's sensor rows become days, and which days do not count."""

from typing import Any

import polars as pl

from mindcast.config_inference import vocabulary
from mindcast.config_inference.column_profile import ColumnProfile
from mindcast.config_inference.partial_config import GuessedValue
from mindcast.config_inference.vocabulary import guess_concept, matches_name_pattern
from mindcast.io.internal_columns import InternalColumn
from mindcast.sensing.sleep import NIGHT_COLUMNS

MINUTES_A_DAY = 1440
MIN_WEAR = 10  # hours, the usual rule for a valid day in studies of activity
# A whole day in each unit of wear time, and the words for the unit.
WHOLE_DAY = {
    1: r"fraction|share|proportion",
    24: r"hours|\bh(rs?)?\b",
    100: r"percent|pct",
    1440: r"min(ute)?s?\b",
    86_400: r"sec(ond)?s?\b|\bs$",
    86_400_000: r"\bms\b|millis",
}
DAY = [InternalColumn.PARTICIPANT, "day"]


def guess_sensor_keys(
    sensors: dict[str, ColumnProfile], moments: pl.DataFrame, *, episodes: bool, by_evening: bool
) -> dict[str, Any]:
    """A table's keys for its sensor columns. `moments` has each row's person, `day` and `wall`."""
    nightly = [c for c in sensors if matches_name_pattern(vocabulary.OVERNIGHT, c) or episodes]
    if by_evening and set(map(guess_concept, sensors)) <= {"sleep", "regularity", "cardiac", None}:
        nightly = list(sensors)
    nightly = [
        column for column in nightly if not matches_name_pattern(vocabulary.NOT_OVERNIGHT, column)
    ]
    timed = [column for column, found in sensors.items() if found.clock]
    lengths = [c for c in timed if guess_concept(c) != "regularity"]
    # A bedtime in hours of the clock has values on both sides of midnight, and none near noon.
    hours = [c for c, p in sensors.items() if guess_concept(c) == "regularity" and _wraps(p.values)]
    dating = "true only if a night is dated by its morning; if not, add `next_morning` too"
    keys = {
        "overnight": GuessedValue([*nightly, *NIGHT_COLUMNS] if episodes else nightly)
        if episodes or by_evening
        else GuessedValue(nightly, dating),
        "next_morning": GuessedValue(
            nightly if by_evening else [], "a night is dated by its evening"
        ),
        "clock_times": GuessedValue(
            list(dict.fromkeys(c for c in timed + hours if c not in lengths))
        ),
        "durations": GuessedValue(lengths),
        "daily": GuessedValue(
            {} if episodes else _daily_rules(sensors, moments), "other columns are averaged"
        ),
    }
    return {key: guess for key, guess in keys.items() if guess.value}


def _wraps(values: pl.Series) -> bool:
    on_clock = values.is_between(0, 24).all() and values.is_between(8, 18).sum() < len(values) / 20
    return bool(on_clock and (values > 21).any() and (values < 3).any())


def _daily_rules(sensors: dict[str, ColumnProfile], moments: pl.DataFrame) -> dict[str, str]:
    rules = {}
    for column, found in sensors.items():
        summed = matches_name_pattern(vocabulary.SUMMED, column) and not matches_name_pattern(
            vocabulary.NOT_SUMMED, column
        )
        if not (summed or matches_name_pattern(r"\bmax", column)):
            continue
        readings = moments.with_columns(value=found.values).drop_nulls("value")
        if has_multiple_rows_per_day(readings):
            rules[column] = "max" if not summed else "increase" if _runs(readings, DAY) else "sum"
        elif summed and _runs(readings, [InternalColumn.PARTICIPANT]):
            rules[column] = "increase"
        elif readings.unique([*DAY, "value"]).select(DAY).is_duplicated().any():
            rules[column] = "max"  # a day's total, synced before the day was over and again after
    return rules


def _runs(readings: pl.DataFrame, within: list[str]) -> bool:
    """Whether a count goes on rising. Separate counts fall as often as they rise."""
    rise = pl.col("value").diff().over(within)
    changes = (
        readings.head(100_000).sort(InternalColumn.PARTICIPANT, "wall").select(rise).to_series()
    )
    rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
    return rises >= 10 and falls < (0.15 if within == DAY else 0.05) * rises


def has_multiple_rows_per_day(moments: pl.DataFrame) -> bool:
    return moments.height > 1.5 * moments.select(DAY).n_unique()


def guess_wear(
    columns: dict[str, ColumnProfile], rules: dict[str, str], moments: pl.DataFrame
) -> dict[str, GuessedValue]:
    """`wear`, from a column of wear time, or else for sums that most days have all hours of."""
    why = f"a day needs {MIN_WEAR} hours to count"
    for column in sorted(
        columns, key=lambda column: matches_name_pattern(vocabulary.NOT_WEAR, column)
    ):
        if matches_name_pattern(vocabulary.WEAR, column) and (
            day := _whole_day(column, columns[column], moments)
        ):
            least = round(day * MIN_WEAR / 24, 2)
            limit = (
                {"most": day - least}
                if matches_name_pattern(vocabulary.NOT_WEAR, column)
                else {"least": least}
            )
            return {"wear": GuessedValue({"column": column} | limit, why)}
    if "sum" not in rules.values():
        return {}
    hours = moments.group_by(DAY).agg(hours=pl.col("wall").dt.hour().n_unique())["hours"]
    whole = (hours >= 20).sum() > len(hours) / 2
    return {"wear": GuessedValue({"hours": MIN_WEAR}, why)} if whole else {}


def _whole_day(column: str, found: ColumnProfile, moments: pl.DataFrame) -> int | None:
    """A day in the column's unit, which its name gives, or else its largest total."""
    if found.clock:
        return None
    if named := [day for day, unit in WHOLE_DAY.items() if matches_name_pattern(unit, column)]:
        return named[-1]
    total = pl.sum("value") if has_multiple_rows_per_day(moments) else pl.max("value")
    most = (
        moments.with_columns(value=found.values).group_by(DAY).agg(total)["value"].to_numpy().max()
    )
    day = next((day for day in WHOLE_DAY if most <= 1.05 * day), None)
    return day if day and most >= day / 2 else None


def guess_not_recorded(
    sensors: dict[str, ColumnProfile], roles: dict[str, str]
) -> list[dict[str, Any]]:
    """Rules for the values that devices write on days when they were not worn."""
    rules = []
    for column, found in sensors.items():
        if matches_name_pattern("sedentary", column):
            value, others = MINUTES_A_DAY, [c for c in sensors if roles[c] == "activity"]
        elif matches_name_pattern(r"^((total|daily) )?steps?( (count|total|mean))?$", column):
            value, others = (
                0,
                [c for c in sensors if matches_name_pattern("step|distance|active min", c)],
            )
        elif matches_name_pattern(vocabulary.SLEEP_LENGTH, column):
            value, others = 0, [c for c in sensors if matches_name_pattern(vocabulary.OVERNIGHT, c)]
        elif matches_name_pattern(
            r"heart rate|^(resting|mean) hr$|^hr( mean)?$|\b(rhr|bpm)\b", column
        ):
            value, others = 0, []
        else:
            continue
        if (found.values == value).any():
            others = [other for other in others if other != column]
            rule = {"when": GuessedValue({column: value}, "the device was not worn")}
            rules.append(rule | ({"columns": others} if others else {}))
    return rules
