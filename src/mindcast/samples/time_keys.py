"""Encode (participant, time) as one sortable integer, so that lookups are binary searches."""

from datetime import date

import numpy as np
import polars as pl

from mindcast.study.cadence import DAYS_PER_WEEK

EPOCH = date(1970, 1, 1)  # Day 0.
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
NANOSECONDS_PER_SECOND = 10**9
# A study day may start at 04:00 and run past midnight, so a key has room for more than 24 hours.
TICKS_PER_DAY = 1 << 18
END_OF_DAY = TICKS_PER_DAY - 1  # The `second` of an answer that has no time of day.
_DAYS_PER_PARTICIPANT = 1 << 23

IS_WEEKEND = np.arange(DAYS_PER_WEEK) >= 5  # Indexed by `compute_weekday`.

# The `second` of each row of a table with the columns `date` and `time`.
SECOND_OF_DAY = (
    (pl.col("time") - pl.col("date").cast(pl.Datetime)).dt.total_seconds().fill_null(END_OF_DAY)
)


def make_day_keys(person: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Encode participant-days. The keys of consecutive days differ by 1."""
    return person.astype(np.int64) * _DAYS_PER_PARTICIPANT + day


def make_timestamp_keys(
    person: np.ndarray, day: np.ndarray, second: np.ndarray | int
) -> np.ndarray:
    """Encode timestamps, so that keys sort by participant and then by time."""
    return make_day_keys(person, day) * TICKS_PER_DAY + second


def compute_weekday(day: np.ndarray) -> np.ndarray:
    """Compute the day of the week, where Monday is 0."""
    return (day + EPOCH.weekday()) % DAYS_PER_WEEK


def compute_origins(
    horizon: int, day: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last day and second whose answers are known when these answers are forecast."""
    # An answer without a time of day may have come at any hour, so no answer of its own day is
    # known to be earlier.
    is_same_day = (second != END_OF_DAY) & (horizon == 0)
    origin_day = np.where(is_same_day, day, day - max(horizon, 1))
    origin_second = np.where(is_same_day, second - 1, END_OF_DAY)
    return origin_day, origin_second


def encode_participants_and_days(
    table: pl.DataFrame, participants: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Convert the columns `participant` and `date` to participant indices and day numbers."""
    # Tables are sorted by participant, so each id is looked up once for its whole run of rows.
    runs = table["participant"].rle().struct.unnest()
    indices = runs["value"].cast(pl.Enum(participants)).to_physical().to_numpy().astype(np.int64)
    return indices.repeat(runs["len"].to_numpy()), table["date"].cast(pl.Int64).to_numpy()


def find_latest_indices(
    sorted_keys: np.ndarray,
    key_groups: np.ndarray,
    query_keys: np.ndarray,
    query_groups: np.ndarray,
) -> np.ndarray:
    """Find the index of the last key at or before each query key, or -1 if its group has none.

    The groups are usually participant indices.
    """
    indices = np.searchsorted(sorted_keys, query_keys, side="right") - 1
    found_groups = np.append(key_groups, -1)[indices]  # Index -1 selects the appended sentinel.
    return np.where(found_groups == query_groups, indices, -1)


def build_key_columns(
    person: np.ndarray, day: np.ndarray, second: np.ndarray, participants: tuple[str, ...]
) -> pl.DataFrame:
    """Build the output columns `participant`, `date` and `time`, which is null for END_OF_DAY."""
    clock_seconds = pl.Series(second).replace(END_OF_DAY, None) % SECONDS_PER_DAY
    return pl.DataFrame(
        {
            "participant": pl.Series(participants).gather(person),
            "date": pl.Series(day).cast(pl.Date),
            "time": (clock_seconds * NANOSECONDS_PER_SECOND).cast(pl.Time),
        }
    )
