"""Parse each row's time zone, which is a name or a fixed offset, and compute UTC offsets.

A zone is represented as text: an IANA name, or a whole number of seconds east of UTC.
"""

import re
from datetime import timedelta
from typing import Literal

import polars as pl

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.io.frames import convert_to_text
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.numbers import MISSING_MARKERS
from mindcast.study.table_spec import validate_timezone
from mindcast.utils.errors import InputError

NAIVE_DATETIME = pl.Datetime("us")
OFFSET_PATTERN = re.compile(
    r"\(?(?:utc|gmt)? ?(?:z|([+-]?)(\d\d?)(?::?(\d\d))?(?::00)?)?(?:\).*)?", re.IGNORECASE
)
MAX_OFFSET_SECONDS = 14 * 3600
OFFSET_STEP_MINUTES = 15  # every real offset is a multiple of this
# An offset that is a plain number may be in hours, minutes, seconds or milliseconds.
SECONDS_PER_OFFSET_UNIT = (3600, 60, 1, 0.001)


def parse_timezones(rows: pl.DataFrame, column: str, error_policy: ErrorPolicy) -> pl.Series:
    """Parse a column of zone names or UTC offsets. An empty or invalid cell becomes null."""
    cells = convert_to_text(rows[column]).str.replace("−", "-")
    texts = [text for text in cells.drop_nulls().unique() if text.lower() not in MISSING_MARKERS]
    numbers = [text for text in texts if re.fullmatch(r"[+-]?\d+(\.\d+)?", text)]
    if _are_hhmm_offsets(numbers):
        numbers = []
    largest = max((abs(float(text)) for text in numbers), default=0)
    unit_seconds = next(
        (unit for unit in SECONDS_PER_OFFSET_UNIT if largest * unit <= MAX_OFFSET_SECONDS), None
    )

    zones: dict[str, str | None] = {}
    for text in texts:
        if text not in numbers:
            zones[text] = _parse_zone_text(text)
        else:
            zones[text] = _format_offset(float(text) * unit_seconds) if unit_seconds else None
    invalid_texts = [text for text, zone in zones.items() if zone is None]
    problem = "is no time zone. Write a name such as Europe/Oslo, or an offset such as +01:00."
    error_policy.report_invalid_cells(rows, cells.is_in(invalid_texts), column, problem)
    parsed = cells.replace_strict(zones, default=None, return_dtype=pl.String)
    return parsed.alias(InternalColumn.TIMEZONE)


def _are_hhmm_offsets(numbers: list[str]) -> bool:
    """Return whether numbers are hours and minutes, as +0530 is, rather than minutes, as 330 is.

    -1000 is hours and minutes too, because 1000 minutes is not a valid offset.
    """
    could_be_hhmm = all(re.fullmatch(r"[+-]?(0?\d|1[0-4])(00|30|45)|0", text) for text in numbers)
    return could_be_hhmm and any(
        re.match(r"\+|-?0\d", text) or abs(float(text)) % OFFSET_STEP_MINUTES for text in numbers
    )


def _parse_zone_text(text: str) -> str | None:
    if match := OFFSET_PATTERN.fullmatch(text):
        sign, hours, minutes = match.groups("0")
        return _format_offset((int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1))
    try:
        return validate_timezone(text)
    except InputError:
        return None


def _format_offset(seconds: float) -> str | None:
    is_valid = abs(seconds) <= MAX_OFFSET_SECONDS and not seconds % (OFFSET_STEP_MINUTES * 60)
    return str(int(seconds)) if is_valid else None


def get_row_timezones(rows: pl.DataFrame, default_zone: str | None) -> pl.Series:
    """Return each row's own zone, or else `default_zone`."""
    column = InternalColumn.TIMEZONE
    zones = pl.col(column).cast(pl.String) if column in rows.columns else pl.lit(None, pl.String)
    return rows.with_columns(zones.fill_null(pl.lit(default_zone, pl.String)).alias(column))[column]


def compute_utc_offsets(
    timestamps: pl.Series,
    zones: pl.Series | str,
    interpretation: Literal["utc", "earliest", "latest"],
) -> pl.Series:
    """Compute the offset from UTC that each naive timestamp has in its zone.

    Parameters
    ----------
    timestamps
        Naive datetimes.
    zones
        One zone for all of them, or a zone for each. The offset is null where the zone is.
    interpretation
        "utc" if the timestamps are in UTC. Otherwise they are on the zone's clock, and this
        chooses between the two occurrences of the hour that repeats when summer time ends.
    """
    if isinstance(zones, str):
        return _compute_offsets_in_zone(timestamps, zones, interpretation)
    if zones.n_unique() == 1 and zones[0]:
        return _compute_offsets_in_zone(timestamps, zones[0], interpretation)
    offsets = pl.repeat(None, len(timestamps), dtype=pl.Duration("us"), eager=True)
    groups = zones.to_frame("zone").with_row_index().drop_nulls().group_by("zone").agg("index")
    for zone, indices in zip(groups["zone"], groups["index"], strict=True):
        zone_offsets = _compute_offsets_in_zone(timestamps.gather(indices), zone, interpretation)
        offsets.scatter(indices, zone_offsets)
    return offsets


def _compute_offsets_in_zone(
    timestamps: pl.Series, zone: str, interpretation: Literal["utc", "earliest", "latest"]
) -> pl.Series:
    timestamp = pl.col("timestamp")
    offset: pl.Expr
    if re.fullmatch(r"-?\d+", zone):
        offset = pl.when(timestamp.is_not_null()).then(timedelta(seconds=int(zone)))
    elif interpretation == "utc":
        offset = convert_to_wall_clock(timestamp.dt.replace_time_zone("UTC"), zone) - timestamp
    else:
        # A time that is skipped when summer time starts is read as the hour after.
        instant, instant_an_hour_later = (
            wall_time.dt.replace_time_zone(zone, ambiguous=interpretation, non_existent="null")
            for wall_time in (timestamp, timestamp + timedelta(hours=1))
        )
        offset = timestamp - convert_to_wall_clock(instant.fill_null(instant_an_hour_later), "UTC")
    return timestamps.to_frame("timestamp").select(offset).to_series()


def convert_to_wall_clock(instant: pl.Expr, zone: str) -> pl.Expr:
    """Convert a zone-aware datetime to the naive datetime that a clock in `zone` shows."""
    return instant.dt.convert_time_zone(zone).dt.replace_time_zone(None).cast(NAIVE_DATETIME)
