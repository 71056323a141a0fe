"""Find values that a device or an export wrote in place of a missing one."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from mindcast.io.checks.messages import format_column_sources
from mindcast.sensing.sleep import NAP_COLUMN
from mindcast.study.study import DAY_KEYS, Study
from mindcast.utils.errors import format_truncated_list

FILL_VALUES = (1440, 0)  # a whole day in minutes, as of sedentary time, and zero

# A sensor's fill values are reported only if there are enough of them, and of other values.
MIN_FILL_COUNT = 5
MIN_FILL_PERCENT = 1
MIN_OTHER_VALUE_COUNT = 20
# Zeros stand apart if the median of the other values is less than this many times their 5th
# percentile.
MAX_MEDIAN_TO_LOW_RATIO = 6
# Another column shares the cause if it is filled on this fraction of the same days...
MIN_SHARED_FRACTION = 0.8
# ...and its fraction of zeros over all days is lower than that by this margin.
ZERO_FRACTION_MARGIN = 0.2
MAX_SUGGESTED_COLUMNS = 8

# An item is zero-filled if it has a long scale and many answers, but is nearly always 0.
MIN_ITEM_ZERO_FRACTION = 0.8
MAX_SHORT_SCALE_VALUE = 10
MIN_ITEM_ANSWERS = 50

# Surveys are zero-filled if enough of them have 0 in all of several items.
MIN_SURVEY_ITEMS = 3
MIN_FILLED_SURVEYS = 10
FILLED_SURVEY_PERIOD = 20  # at least one survey in this many


def check_zero_filled_sensors(study: Study) -> Iterator[str]:
    """Find sensors with a spike at a fill value that is far from their other values."""
    day_counts = {
        (sensor, fill_value): count
        for fill_value, sensor in product(FILL_VALUES, study.sensors)
        if sensor != NAP_COLUMN and (count := _count_fill_values(study.days[sensor], fill_value))
    }
    isolated_zeros: dict[str, list[tuple[str, int]]] = {}  # sensors and day counts, by source
    while day_counts:
        # Whole days of minutes are the clearest sign, so they come first.
        sensor, fill_value = max(day_counts, key=lambda key: (key[1], day_counts[key]))
        del day_counts[sensor, fill_value]
        filled_days = study.days.filter(pl.col(sensor) == fill_value)
        source = format_column_sources(study, sensor)
        siblings = _find_recorded_siblings(study, sensor, filled_days)
        cofilled = [column for column in siblings if _is_cofilled(column, filled_days, study.days)]
        if fill_value == 0 and siblings and not cofilled:
            isolated_zeros.setdefault(source, []).append((sensor, filled_days.height))
            continue
        # Other spikes that lie mostly on the same days need no warning of their own.
        day_counts = {
            (column, value): count
            for (column, value), count in day_counts.items()
            if (filled_days[column] == value).sum() < MIN_SHARED_FRACTION * count
        }
        yield _describe_filled_days(source, sensor, fill_value, filled_days, cofilled)

    for source, sensor_counts in isolated_zeros.items():
        counts = [f"{sensor} on {count:,} days" for sensor, count in sensor_counts]
        first_sensor = sensor_counts[0][0]
        yield (
            f"In {source}, exactly 0, far from their other values: "
            f"{format_truncated_list(counts)}. Other columns have readings on those days, so these "
            "zeros may be real. Where one means that it was not measured, give the table "
            f'missing = {{ "{first_sensor}" = [0] }}.'
        )


def check_zero_filled_items(study: Study) -> Iterator[str]:
    """Find self-report items on a long scale that are nearly always 0."""
    value = pl.col("value")
    filled_items = (
        study.answers.group_by("item")
        .agg(zero_fraction=(value == 0).mean(), max_value=value.max(), answer_count=pl.len())
        .filter(
            pl.col("zero_fraction") > MIN_ITEM_ZERO_FRACTION,
            pl.col("max_value") > MAX_SHORT_SCALE_VALUE,
            pl.col("answer_count") >= MIN_ITEM_ANSWERS,
        )
        .sort("item")
    )
    if filled_items.is_empty():
        return
    items = filled_items["item"]
    fractions = [
        f"{item} ({fraction:.0%})"
        for item, fraction in filled_items.select("item", "zero_fraction").rows()
    ]
    yield (
        f"In {format_column_sources(study, *items)}, nearly always 0, although their scales are "
        f'long: {format_truncated_list(fractions, 12)}. If 0 means "not asked", give their table '
        f'missing = {{ "{items[0]}" = [0] }}, and so on.'
    )


def check_zero_filled_surveys(study: Study) -> Iterator[str]:
    """Find surveys in which every item is 0, although 0 is best for some and worst for others."""
    zero_is_best = {
        target.column: (target.levels[0] == 0) == (target.worse == "high")
        for target in study.targets.values()
        if len(target.levels) > 2
        and study.spec.targets[target.name].levels
        and 0 in (target.levels[0], target.levels[-1])
    }
    if len(zero_is_best) < MIN_SURVEY_ITEMS or len(set(zero_is_best.values())) < 2:
        return
    items = list(zero_is_best)
    zero_counts = (
        study.answers.filter(pl.col("item").is_in(items))
        .group_by(*DAY_KEYS, "time")
        .agg(zero_count=pl.col("item").filter(pl.col("value") == 0).n_unique())["zero_count"]
    )
    survey_count = len(zero_counts)
    filled_count = int((zero_counts == len(items)).sum())
    if filled_count >= max(MIN_FILLED_SURVEYS, survey_count / FILLED_SURVEY_PERIOD):
        conditions = ", ".join(f'"{item}" = 0' for item in items)
        yield (
            f"On {filled_count:,} of {survey_count:,} surveys in "
            f"{format_column_sources(study, *items)}, {len(items)} items are all 0, the pleasant "
            "and the unpleasant alike. If those surveys were not answered, add [[not_recorded]] "
            f"with when = {{ {conditions} }}."
        )


def _count_fill_values(column: pl.Series, fill_value: int) -> int:
    """Count the occurrences of `fill_value` if they look artificial, and return 0 otherwise."""
    values = column.drop_nulls().to_numpy()
    other_values = values[values != fill_value]
    fill_count = len(values) - len(other_values)
    is_rare = fill_count < max(MIN_FILL_COUNT, len(values) * MIN_FILL_PERCENT / 100)
    if is_rare or len(other_values) < MIN_OTHER_VALUE_COUNT or np.ptp(other_values) == 0:
        return 0
    if fill_value != 0:
        return fill_count
    fifth_percentile, median = np.percentile(other_values, [5, 50])
    stands_apart = fifth_percentile > median / MAX_MEDIAN_TO_LOW_RATIO > 0
    is_event_count = other_values.min() <= 1 and (other_values % 1 == 0).all()
    return fill_count if stands_apart and not is_event_count else 0


def _find_recorded_siblings(study: Study, sensor: str, days: pl.DataFrame) -> list[str]:
    """Return the other sensors of `sensor`'s tables that have any value on `days`."""
    table_columns = {
        column for table in study.tables if sensor in table.columns for column in table.columns
    }
    return [
        column
        for column in study.sensors
        if column in table_columns and column != sensor and days[column].count()
    ]


def _is_cofilled(column: str, filled_days: pl.DataFrame, all_days: pl.DataFrame) -> bool:
    """Return whether `column` is 0 on most of `filled_days`, but clearly less often overall."""
    return (
        _compute_zero_fraction(filled_days[column])
        >= MIN_SHARED_FRACTION
        > _compute_zero_fraction(all_days[column]) + ZERO_FRACTION_MARGIN
    )


def _compute_zero_fraction(values: pl.Series) -> float:
    return int((values == 0).sum()) / max(values.count(), 1)


def _describe_filled_days(
    source: str, sensor: str, fill_value: int, filled_days: pl.DataFrame, cofilled: list[str]
) -> str:
    cofilled_sentence = ""
    if cofilled:
        verb = "are" if len(cofilled) > 1 else "is"
        cofilled_sentence = f" Then {format_truncated_list(cofilled, 4)} {verb} 0 too."
    if 0 < len(cofilled) <= MAX_SUGGESTED_COLUMNS:
        columns_advice = f" and columns = {json.dumps(cofilled, ensure_ascii=False)}"
    else:
        columns_advice = ", and the other `columns` to blank"
    participant, date = filled_days.select(DAY_KEYS).row(0)
    return (
        f"In {source}, exactly {fill_value}, far from its other values: {sensor} on "
        f"{filled_days.height:,} days, such as {participant} on {date}.{cofilled_sentence} "
        f'If nothing was recorded then, add [[not_recorded]] with when = {{ "{sensor}" = '
        f"{fill_value} }}{columns_advice}."
    )
