"""Reduce sleep episodes to one row for each day of waking, with its night and its nap time."""

import re
from datetime import timedelta

import polars as pl

from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import get_column_setting, match_columns, normalize_column_name
from mindcast.study.study import DAY_KEYS
from mindcast.study.table_spec import TableSpec

NIGHT_COLUMNS = ("sleep_start_hour", "sleep_end_hour")
NAP_COLUMN = "nap_minutes"
# An episode that is shorter than this, and starts in these hours, is never the night's sleep.
MAX_NAP_DURATION = timedelta(hours=3)
NAP_START_HOURS = (9, 19)
MIN_GAP_BETWEEN_SLEEPS = timedelta(hours=1)  # episodes that are closer together are one sleep

# A column's name decides how it is combined over merged episodes, unless `daily` has a rule.
AMOUNT_NAME_PATTERN = re.compile(
    r"minutes|seconds|hours|duration|count|(^|_)(time|mins?|secs?|ms)(_|$)"
)
RATE_NAME_PATTERN = re.compile(
    r"rate|heart|hrv?(_|$)|bpm|rmssd|sdnn|per_|latency|to_?fall|mean|average|avg"
)
WAKE_TIME_NAME_PATTERN = re.compile("end|wake|rise|up|out|final")

# Scratch columns start with two underscores, which no sensor's name does.
START = pl.col("__start")
END = pl.col("time")
DURATION = pl.col("__duration")  # of a merged sleep, without the time awake


def summarize_sleep_episodes(
    rows: pl.DataFrame,
    start_times: pl.Series,
    sensors: list[str],
    table: TableSpec,
    cleaning_log: CleaningLog,
) -> pl.DataFrame:
    """Return each participant-day's night, and the total minutes of its naps.

    Each of `rows` is an episode from its entry in `start_times` to its `time`. A day's night is the
    longest sleep that ends on it, and `NIGHT_COLUMNS` give its start and end as hours from that
    day's midnight. A day with only naps has no night.
    """
    value_columns = [column for column in sensors if column in rows.columns]
    episodes = rows.select("participant", "time", "instant", *value_columns, __start=start_times)
    episodes = episodes.with_columns(__duration=END - START).filter(timedelta(0) < DURATION)
    invalid_count = rows.height - episodes.height
    cleaning_log.record("sleeps without a start before their end dropped", invalid_count)
    episodes = _drop_overlapping_episodes(episodes, value_columns, cleaning_log)
    sleeps = _merge_adjacent_episodes(episodes, value_columns, table, cleaning_log)

    sleeps = sleeps.with_columns(date=END.dt.date())
    sleeps = sleeps.sort(*DAY_KEYS, DURATION, END, descending=True)
    is_daytime_nap = (END - START < MAX_NAP_DURATION) & START.dt.hour().is_between(*NAP_START_HOURS)
    is_longest_candidate = (~is_daytime_nap).cum_sum().over(DAY_KEYS) == 1
    sleeps = sleeps.with_columns(__is_night=~is_daytime_nap & is_longest_candidate)
    cleaning_log.record("naps kept apart from the night", int((~sleeps["__is_night"]).sum()))

    nap_seconds = DURATION.dt.total_seconds().filter(~pl.col("__is_night")).sum()
    naps = sleeps.group_by(DAY_KEYS).agg((nap_seconds / 60).alias(NAP_COLUMN))
    midnight = pl.col("date").cast(pl.Datetime("us"))
    clock_hours = [
        ((timestamp - midnight).dt.total_seconds() / 3600).alias(name)
        for name, timestamp in zip(NIGHT_COLUMNS, (START, END), strict=True)
    ]
    nights = sleeps.filter("__is_night").select(
        *DAY_KEYS, "time", "instant", *value_columns, *clock_hours
    )
    return naps.join(nights, on=DAY_KEYS, how="left")


def _number_episode_groups(min_gap: timedelta) -> pl.Expr:
    """Number each participant's runs of episodes that are less than `min_gap` apart.

    The rows must be sorted by participant and start.
    """
    starts_group = (START - END.cum_max().shift() >= min_gap).fill_null(True)
    return starts_group.cum_sum().over("participant")


def _drop_overlapping_episodes(
    episodes: pl.DataFrame, value_columns: list[str], cleaning_log: CleaningLog
) -> pl.DataFrame:
    """Keep the longest of overlapping episodes. A device may log a sleep again after an edit."""
    longest_first = episodes.sort(DURATION, END, *value_columns, descending=True, nulls_last=True)
    kept_episodes = (
        longest_first.with_row_index("__rank")
        .sort("participant", START, "__rank")
        .with_columns(__group=_number_episode_groups(timedelta(0)))
        .sort("__rank")
        .unique(["participant", "__group"], keep="first", maintain_order=True)
    )
    dropped_count = episodes.height - kept_episodes.height
    cleaning_log.record("sleeps that overlap a longer one dropped", dropped_count)
    return kept_episodes.sort("participant", START)


def _merge_adjacent_episodes(
    episodes: pl.DataFrame, value_columns: list[str], table: TableSpec, cleaning_log: CleaningLog
) -> pl.DataFrame:
    group_number = _number_episode_groups(MIN_GAP_BETWEEN_SLEEPS)
    sleeps = episodes.group_by("participant", __group=group_number, maintain_order=True).agg(
        START.min(),
        pl.max("time", "instant"),
        DURATION.sum(),
        *(_combine_episode_values(column, table) for column in value_columns),
    )
    merged_count = episodes.height - sleeps.height
    cleaning_log.record("sleeps joined to the one before, across a short waking", merged_count)
    return sleeps


def _combine_episode_values(column: str, table: TableSpec) -> pl.Expr:
    """Build the aggregate of a column over the episodes of one sleep.

    Amounts are summed, a clock time is the first or last, and any other column is averaged with
    the episodes' durations as weights.
    """
    name = normalize_column_name(column)
    values = pl.col(column).drop_nulls()
    is_amount = AMOUNT_NAME_PATTERN.search(name) and not RATE_NAME_PATTERN.search(name)
    rule = get_column_setting(table.daily, column) or ("sum" if is_amount else "mean")
    if match_columns(table.clock_times, [column]):
        combined = values.last() if WAKE_TIME_NAME_PATTERN.search(name) else values.first()
    elif rule in ("sum", "min", "max", "first", "last"):
        combined = getattr(values, rule)()
    else:
        weights = DURATION.dt.total_seconds().filter(pl.col(column).is_not_null())
        combined = (values * weights).sum() / weights.sum()
    return pl.when(values.len() > 1).then(combined).otherwise(values.first()).alias(column)
