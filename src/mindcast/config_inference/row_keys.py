"""Guess the keys that place a table's rows: whose they are, and when."""

from typing import Any

import polars as pl

from mindcast.config_inference import vocabulary
from mindcast.config_inference.partial_config import GuessedValue, OpenQuestion
from mindcast.config_inference.vocabulary import matches_name_pattern, split_name_into_words
from mindcast.io.frames import convert_to_text, get_data_columns
from mindcast.io.internal_columns import SOURCE_LOCATION_COLUMNS
from mindcast.io.timestamps import (
    has_clock_time,
    is_plausible_date,
    parse_clock_hours,
    parse_timestamps,
)
from mindcast.study.table_spec import TableSpec
from mindcast.utils.errors import InputError

SAMPLE = 40  # distinct values by which a column is judged
OFFSET = r"^[+-]?\d+(\.\d+)?$"
ZONE_NAME = r"^(\w+/[\w/+-]+|(UTC|GMT)?Z?([+-]\d\d?(:?\d\d)?)?)$"
DATE_ORDER = OpenQuestion(
    "day-first", 'Dates such as 01/02 could also be "month-first". Say which.'
)


def guess_participant(rows: pl.DataFrame) -> str | None:
    columns = [column for column in get_data_columns(rows) if rows[column].count()]
    named = {split_name_into_words(column): column for column in reversed(columns)}
    likely = [named[name] for name in vocabulary.PARTICIPANT if name in named]
    likely += [
        c
        for c in columns
        if matches_name_pattern(r"(participant|subject|patient|person|user) (id|code|n)", c)
    ]
    # In a dated table, a bare `id` that never repeats numbers the rows, not the people.
    numbers_rows = "id" in named and rows.height >= 5 and rows[named["id"]].is_unique().all()
    if numbers_rows and any(_holds_dates(rows, column) for column in columns):
        likely = [column for column in likely if split_name_into_words(column) != "id"]
    first = [c for c in columns[:2] if _could_be_ids(rows[c]) and not _holds_dates(rows, c)]
    return next(iter(likely + first), None)


def _could_be_ids(cells: pl.Series) -> bool:
    text = convert_to_text(cells).drop_nulls()
    coded = cells.dtype == pl.String and text.str.contains(r"^\S*\p{L}\S*$").all()
    other = matches_name_pattern(
        f"{vocabulary.LONG_NAME}|status|mail", cells.name
    ) or vocabulary.guess_worse_end(cells.name)
    return bool(coded and not other and text.n_unique() <= len(text) / 2)


def guess_time(rows: pl.DataFrame, about_sleep: bool) -> dict[str, Any]:
    """`time`, with the other keys that say when a row is from. Empty without dates."""
    stamps = [column for column in get_data_columns(rows) if _holds_dates(rows, column)]
    dated = [c for c in stamps if not matches_name_pattern(vocabulary.OTHER_TIME, c)] or stamps
    if not dated:
        return _time_in_parts(rows)
    timed = [column for column in dated if has_clock_time(_sample(rows, column)["wall"]).any()]
    ends = [c for c in dated if matches_name_pattern(f"{vocabulary.ENDS}|{vocabulary.SUBMITS}", c)]
    starts = [column for column in dated if matches_name_pattern(vocabulary.BEGINS, column)]
    ends = [column for column in ends if column not in starts]
    nightly = [column for column in dated if matches_name_pattern(vocabulary.OVERNIGHT, column)]
    measures = [column for column in get_data_columns(rows) if column not in stamps]
    concepts = set(map(vocabulary.guess_concept, measures))
    states = [
        c
        for c in measures
        if vocabulary.guess_worse_end(c) and not matches_name_pattern("sleep|quality", c)
    ]
    # Beside other measures of the day, a night's start and end are only two more columns.
    sleep_only = "activity" not in concepts and not states
    sleeps = about_sleep or nightly or concepts - {None, "regularity", "cardiac"} == {"sleep"}
    if sleep_only and sleeps and (span := _sleep_span(rows, starts, ends, timed)):
        return {
            "time": GuessedValue(span[1]),
            "sleep_start": GuessedValue(span[0], "one row a sleep"),
        }

    filled = rows.select(pl.sum_horizontal(0, pl.col(states or measures).is_not_null())).to_series()
    answered = rows.filter(filled >= max(filled) / 2)  # a prompt that was missed has no later time

    def merit(column: str) -> tuple[bool, ...]:
        full = answered[column].count() >= 0.9 * max(answered[c].count() for c in dated)
        submitted = bool(states) and column in ends and column in timed
        plain = matches_name_pattern(r"^(date|day|date ?time|time ?stamp|time)$", column)
        return column not in nightly, full, submitted, plain, column in timed, column in ends

    best = max(dated, key=merit)
    others = [column for column in dated if column != best]
    keys = {"time": GuessedValue(best, f"also dated: {', '.join(others)}" if others else "")}
    begun = [column for column in starts if column not in nightly]
    bucket = best in timed and not (states or matches_name_pattern(vocabulary.SUBMITS, best))
    if best in ends and best not in nightly and (begun or bucket):
        keys = {
            "time": GuessedValue([*begun, best][0]),
            "end": GuessedValue(best, "a row is known at its end"),
        }
    clocks = [
        c for c in get_data_columns(rows) if matches_name_pattern(r"^(time|clock|time of day)$", c)
    ]
    if best not in timed and clocks and contains_clock_times(rows[clocks[0]]):
        keys["time_of_day"] = GuessedValue(clocks[0])
    synced = [
        column
        for column in stamps
        if column != best and matches_name_pattern(vocabulary.SYNCED, column)
    ]
    if synced and not states:
        keys["synced"] = GuessedValue(synced[0], "of two rows about one time, the later one stands")
    return keys


def _sleep_span(
    rows: pl.DataFrame, starts: list[str], ends: list[str], timed: list[str]
) -> tuple[str, str] | None:
    """The first start and the first end. Of two clock columns, values tell which is which."""
    pair = [c for c in starts if c in timed][:1] + [c for c in ends if c in timed][:1]
    if len(pair) < 2 and len(timed) == 2:
        first, second = (_wall(rows.head(SAMPLE), column) for column in timed)
        pair = timed if (first < second).all() else timed[::-1] if (first > second).all() else []
    return (pair[0], pair[1]) if len(pair) == 2 else None


def _time_in_parts(rows: pl.DataFrame) -> dict[str, Any]:
    parts = {split_name_into_words(column): f"{{{column}}}" for column in get_data_columns(rows)}
    if not {"year", "month", "day"} <= parts.keys():
        return {}
    hour = f" {parts['hour']}:00" if "hour" in parts else ""
    return {"time": GuessedValue(f"{parts['year']}-{parts['month']}-{parts['day']}{hour}")}


def is_dated_by_evening(rows: pl.DataFrame, time: str, wall: pl.Series) -> bool:
    """Whether a table's nights end on the day after the date in `time`, which `wall` holds."""
    dates = wall.head(100 * SAMPLE).dt.date()
    for column in get_data_columns(rows):
        if column != time and matches_name_pattern(
            r"wake|(sleep|bed) ?(time )?(end|offset)|out of bed", column
        ):
            cells = rows.head(len(dates))
            if _holds_dates(rows, column):
                later = (_wall(cells, column).dt.date() > dates).drop_nulls()
                return later.sum() > len(later) / 2
            hours = convert_to_text(cells[column]).cast(pl.Float64, strict=False).drop_nulls()
            past_midnight = hours.is_between(26, 37).sum() > 0.9 * len(hours)  # 31 is 07:00
            if past_midnight and matches_name_pattern(
                r"^wake ?up$|(end|offset|^wake ?(up )?time)$", column
            ):
                return True
    at_bedtime = matches_name_pattern(vocabulary.BEGINS, time) and matches_name_pattern(
        vocabulary.OVERNIGHT, time
    )
    return at_bedtime or matches_name_pattern(vocabulary.EVENING_DATE, time)


def guess_zone(rows: pl.DataFrame) -> dict[str, GuessedValue]:
    """The column of time zones or offsets from UTC, if there is one."""
    for column in get_data_columns(rows):
        if matches_name_pattern(vocabulary.ZONE, column) and not vocabulary.guess_concept(column):
            text = convert_to_text(rows[column]).drop_nulls().unique()
            offsets = (
                matches_name_pattern("offset|tz|time ?zone", column)
                and text.str.contains(OFFSET).all()
            )
            if len(text) and (offsets or text.str.contains(ZONE_NAME).all()):
                return {
                    "zone": GuessedValue(
                        column, "check that east of Greenwich is +" if offsets else ""
                    )
                }
    return {}


def guess_long_form(rows: pl.DataFrame) -> dict[str, Any]:
    names = [c for c in get_data_columns(rows) if matches_name_pattern(vocabulary.LONG_NAME, c)]
    names = [column for column in names if not rows[column].dtype.is_numeric()]
    values = [
        column
        for column in get_data_columns(rows)
        if matches_name_pattern(vocabulary.LONG_VALUE, column)
    ]
    if not (names and values):
        return {}
    return {"variable": GuessedValue(names[0], "one row a value"), "value": GuessedValue(values[0])}


def guess_clock(rows: pl.DataFrame, table: TableSpec) -> tuple[dict[str, Any], bool, pl.Series]:
    """The keys that say how times are written, whether they need a time zone, and the times."""
    keys: dict[str, Any] = {}
    try:
        stamps = parse_timestamps(rows, table.time, table.date_order, strict=False)
    except InputError:
        stamps = parse_timestamps(rows, table.time, "day-first", strict=False)
        keys["date_order"] = DATE_ORDER
    offsets = stamps.filter(pl.col("wall").dt.hour() > 0)["offset"].dt.total_minutes().drop_nulls()
    local = table.clock == "local" or (offsets != 0).any()
    in_utc = not local and (len(offsets) > 0 or table.clock == "UTC")
    if not (table.clock or len(offsets)) and matches_name_pattern(r"\b(utc|gmt)\b", table.time):
        keys["clock"], in_utc = GuessedValue("UTC", "as the column's name says"), True
    if in_utc and (zone := guess_zone(rows)):
        return keys | zone, False, stamps["wall"]
    if local and not table.clock:
        keys["clock"] = GuessedValue("local", "the times are on the participant's clock")
    return keys, in_utc, stamps["wall"]


def contains_clock_times(cells: pl.Series) -> bool:
    text = convert_to_text(cells).drop_nulls().unique(maintain_order=True).head(SAMPLE)
    return (
        len(text) > 0
        and pl.select(parse_clock_hours(pl.lit(text)).is_not_null().mean()).item() > 0.8
    )


def _holds_dates(rows: pl.DataFrame, column: str) -> bool:
    """Numbers pass for dates too easily, so a column of them must also be named as a time."""
    text = convert_to_text(rows[column].drop_nulls().head(SAMPLE))
    if (
        not matches_name_pattern(vocabulary.TIME, column)
        and not text.str.contains(r"\w[-/. ]\w+[-/., ]+\d").any()
    ):
        return False
    if matches_name_pattern(
        r"duration|in bed|\bms\b|seconds|sleep time|awake time", column
    ) and not matches_name_pattern("stamp", column):
        return False
    dates = _sample(rows, column)["wall"]
    return len(dates) > 0 and is_plausible_date(dates).sum() >= 0.6 * len(dates)


def _sample(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    sample = rows.select(*SOURCE_LOCATION_COLUMNS, column).drop_nulls(column).head(100 * SAMPLE)
    sample = sample.unique(column, maintain_order=True).head(SAMPLE)
    return _read(sample, column)


def _wall(rows: pl.DataFrame, column: str) -> pl.Series:
    return _read(rows, column)["wall"]


def _read(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    first = parse_timestamps(rows, column, "day-first", strict=False)
    if not first["wall"].has_nulls():
        return first
    second = parse_timestamps(rows, column, "month-first", strict=False)
    return max(first, second, key=lambda reading: reading["wall"].count())
