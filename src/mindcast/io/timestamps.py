"""Parse dates and times in any common notation, and convert them to the local day and clock."""

import re
from datetime import datetime, time, timedelta

import polars as pl

from mindcast.io.diagnostics import RAISE_ERRORS, ErrorPolicy
from mindcast.io.frames import convert_to_text
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.numbers import MISSING_MARKERS
from mindcast.io.timezones import (
    NAIVE_DATETIME,
    compute_utc_offsets,
    convert_to_wall_clock,
    get_row_timezones,
)
from mindcast.study.limits import PLAUSIBLE_YEARS
from mindcast.study.table_spec import SourceSpec

MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
CLOCK_PATTERN = (
    r"(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))?\s*(?<meridiem>[ap]m)?"
)
CLOCK_FIELDS = ("hour", "minute", "second", "meridiem")
# The three parts of the date are named by position, because their order is not yet known.
TIMESTAMP_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    r"(?<left>\d{1,4}|[a-z]{3,9})[-/., ]+(?<middle>\d\d?|[a-z]{3,9})[-/., ]+(?<right>\d{1,4})\.?"
    rf"(?:(?:t|:|,?\s+){CLOCK_PATTERN}\s*(?<zone>z|utc|gmt)?(?<offset>[+-]\d\d(?::?\d\d)?)?)?$"
)
# Replacements that bring other notations into a form that `TIMESTAMP_PATTERN` matches.
TIMESTAMP_REWRITES = {
    # 08_30_00+01_00, as in a file's name
    r"(\d\d)_(\d\d)_(\d\d)(?:([+-]\d\d)_(\d\d))?$": "${1}:${2}:${3}${4}${5}",
    # 20240331t083000z
    r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)(z?)$": "${1}-${2}-${3} ${4}:${5}:${6}${7}",
    # 20240331
    r"^(\d{4})(\d\d)(\d\d)($|[t ])": "${1}-${2}-${3}${4}",
    # 31mar2024
    r"^(\d\d?)([a-z]{3})(\d\d)": "${1}-${2}-${3}",
    # 31st
    r"(\d)(?:st|nd|rd|th)\b": "${1}",
    # Codes for no date become a placeholder date.
    r"^(0|-1|0000-00-00.*)$": "1970-01-01",
}
# A workbook stores a time without a date on a day at the start of its calendar.
SPREADSHEET_EMPTY_DATE_PATTERN = r"^1899-12-3. "
SPREADSHEET_EPOCH = datetime(1899, 12, 30)
SPREADSHEET_SERIAL_RANGE = (32_874, 73_415)  # the years 1990 to 2100, in days from that epoch
UNIX_EPOCH = datetime(1970, 1, 1)
UNIX_SECONDS_RANGE = (1e8, 5e9)  # the years 1973 to 2128
UNIX_UNITS_PER_SECOND = (1, 1000, 1000**2, 1000**3)
TWO_DIGIT_YEAR_PIVOT = 69  # a lower two-digit year is in the 2000s
SECONDS_PER_DAY = 86_400
MAX_MIDNIGHT_FRACTION = 0.6  # in a column with more, midnight means that there is no clock time
ISO_DATE_PATTERN = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}$"
ISO_SAMPLE_SIZE = 100


def parse_local_times(
    rows: pl.DataFrame,
    column: str,
    spec: SourceSpec,
    timezone: str | None,
    day_starts: time = time(0),
    *,
    error_policy: ErrorPolicy = RAISE_ERRORS,
) -> pl.DataFrame:
    """Convert a column of timestamps to the participant's local day and clock.

    Parameters
    ----------
    rows
        The table, with its source locations and optionally `InternalColumn.TIMEZONE`.
    column
        The column to parse.
    spec
        The table's keys, of which `date_order` and `clock` apply.
    timezone
        The zone of the rows that have none of their own.
    day_starts
        The clock time at which a study day starts.
    error_policy
        Handles the cells that cannot be parsed, whose results are null.

    Returns
    -------
    polars.DataFrame
        One row for each of `rows`, with these columns:

        - `date`: the study day.
        - `time`: the local clock time, or null for a date without one.
        - `instant`: tells apart the two hours that share a clock time when summer time ends.
        - `is_day_boundary`: whether the timestamp is exactly at the start of a day, so that as an
          end time it closes the day before.
    """
    parsed = parse_timestamps(rows, column, spec.date_order, error_policy=error_policy)
    if InternalColumn.IS_IN_USE in rows.columns:
        # The other rows were parsed only as evidence for the order of day and month.
        parsed = parsed.with_columns(wall=pl.when(rows[InternalColumn.IS_IN_USE]).then("wall"))
    wall_times = parsed["wall"]
    is_timed = parsed["timed"] & has_clock_time(wall_times)

    offsets = parsed["offset"]
    if spec.clock and spec.clock != "local":
        offsets = offsets.fill_null(compute_utc_offsets(wall_times, spec.clock, "earliest"))
    elif not spec.clock and InternalColumn.FILE_TIMEZONE in rows.columns:
        # Without a zone to convert to, the file's zone is assumed to be the participant's.
        has_no_zone = get_row_timezones(rows, timezone).is_null()
        file_zones = rows[InternalColumn.FILE_TIMEZONE].set(has_no_zone, None)
        offsets = offsets.fill_null(compute_utc_offsets(wall_times, file_zones, "earliest"))
    has_offset = (is_timed & offsets.is_not_null()).fill_null(False)
    instants = (wall_times - offsets).zip_with(has_offset, wall_times)

    if spec.clock != "local" and has_offset.any():
        row_zones = get_row_timezones(rows, timezone)
        local_times = instants + compute_utc_offsets(instants, row_zones, "utc")
        problem = (
            "is not on the participant's clock, so its local day is unknown. Add `timezone = "
            '"Europe/Oslo"`, with your own zone, at the top of the study file. If these times '
            'are local as written, give this table `clock = "local"`.'
        )
        is_unconverted = has_offset & local_times.is_null() & wall_times.is_not_null()
        error_policy.report_invalid_cells(rows, is_unconverted, column, problem)
        wall_times = local_times.zip_with(has_offset, wall_times)

    clock_time = pl.when(is_timed & has_clock_time(wall_times)).then(wall_times)
    day_start = timedelta(hours=day_starts.hour, minutes=day_starts.minute)
    is_at_day_start = (clock_time.dt.time() == day_starts).fill_null(True)
    return pl.select(
        date=pl.coalesce(clock_time - day_start, wall_times).dt.date(),
        time=clock_time,
        instant=instants,
        is_day_boundary=(parsed["timed"] & is_at_day_start).fill_null(False),
    )


def parse_timestamps(
    rows: pl.DataFrame,
    column: str,
    date_order: str | None,
    strict: bool = True,
    *,
    error_policy: ErrorPolicy = RAISE_ERRORS,
) -> pl.DataFrame:
    """Parse a column of timestamps as they are written, without converting between zones.

    If `date_order` is None, it is inferred from the column. Text that is not a date gives null,
    and is also reported to `error_policy` if `strict` is true.

    Returns
    -------
    polars.DataFrame
        For each row, the naive datetime `wall`, its `offset` from UTC if one was written, and
        whether it is `timed`, which a date alone is not.
    """
    cells = rows[column]
    no_offset = pl.lit(None, pl.Duration("us"))
    if cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime):
        timestamp = pl.col(column)
        if zone := getattr(cells.dtype, "time_zone", None):
            wall_time = convert_to_wall_clock(timestamp, zone)
            offset = wall_time - convert_to_wall_clock(timestamp, "UTC")
        else:
            wall_time = timestamp.cast(NAIVE_DATETIME)
            offset = no_offset
        return rows.select(wall=wall_time, offset=offset, timed=cells.dtype != pl.Date)

    # Most tables repeat a few hundred dates, so each distinct text is parsed once.
    texts = convert_to_text(cells).alias("text")
    text = pl.col("text")
    distinct = texts.drop_nulls().unique().to_frame()
    distinct = distinct.filter(~text.str.to_lowercase().is_in(MISSING_MARKERS))
    if iso_format := detect_iso_format(distinct["text"]):
        iso_time = pl.when(text.str.contains(r"^\d{4}-")).then(
            text.str.to_datetime(iso_format, time_unit="us", strict=False)
        )
    else:
        iso_time = pl.when(text.str.contains(ISO_DATE_PATTERN)).then(
            text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        )
    parsed = distinct.with_columns(wall=iso_time, offset=no_offset, timed=bool(iso_format))

    if parsed["wall"].has_nulls():
        fields = _extract_fields(distinct)
        if date_order is None:
            text_rows = rows.with_columns(texts.alias(column))
            date_order, rejected = _infer_date_order(fields, text_rows, column, error_policy)
            fields = fields.filter(~text.is_in(rejected.implode()))
        parsed = _assemble_timestamps(fields, date_order)
    if strict:
        is_unparsed = texts.is_in(parsed.filter(pl.col("wall").is_null())["text"].implode())
        problem = "is not a date. Write it as 2024-03-31 or 2024-03-31 08:30."
        error_policy.report_invalid_cells(rows, is_unparsed, column, problem)
    return texts.to_frame().join(parsed, on="text", how="left", maintain_order="left").drop("text")


def detect_iso_format(texts: pl.Series) -> str | None:
    """Return the format of the first timestamp, if it is plain ISO 8601 with a clock time.

    >>> detect_iso_format(pl.Series(["2024-03-31T08:30"]))
    '%Y-%m-%dT%H:%M'
    """
    first_text = str(texts.head(ISO_SAMPLE_SIZE).drop_nulls().first() or "")
    match = re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d(:\d\d)?(\.\d+)?", first_text)
    if match is None:
        return None
    separator, seconds, fraction = match.groups()
    return f"%Y-%m-%d{separator}%H:%M{':%S' if seconds else ''}{'%.f' if fraction else ''}"


def is_plausible_date(dates: pl.Series) -> pl.Series:
    """Return which dates are real, as opposed to placeholders such as 1900-01-01."""
    return dates.dt.year().is_between(*PLAUSIBLE_YEARS)


def parse_clock_hours(text: pl.Expr) -> pl.Expr:
    """Parse text such as 23:30 or 11:30 PM as hours since midnight, or else null."""
    fields = text.str.to_lowercase().str.extract_groups(f"^{CLOCK_PATTERN}$").struct
    hour, minute, second = _parse_clock_fields(*map(fields.field, CLOCK_FIELDS))
    return pl.when(minute < 60).then(hour + minute / 60 + second / 3600)


def has_clock_time(wall_times: pl.Series) -> pl.Series:
    """Return which datetimes have a real clock time.

    Midnight in most rows is a way of writing dates. Converting it to another zone or start of day
    would put a day's totals on the day before.
    """
    is_midnight = wall_times.dt.time() == time(0)
    are_dates = is_midnight.sum() > MAX_MIDNIGHT_FRACTION * is_midnight.count()
    return ~(is_midnight & are_dates)


def _extract_fields(distinct: pl.DataFrame) -> pl.DataFrame:
    """Add the groups of `TIMESTAMP_PATTERN` to each `text`, and its `date_order` if evident."""
    text = pl.col("text").str.to_lowercase().str.replace_all(r"\s+", " ")
    for pattern, replacement in TIMESTAMP_REWRITES.items():
        text = text.str.replace(pattern, replacement)
    fields = distinct.with_columns(fields=text.str.extract_groups(TIMESTAMP_PATTERN)).unnest(
        "fields"
    )
    month_numbers = {name: str(number) for number, name in enumerate(MONTH_NAMES, 1)}
    evident_order = (
        pl.when(pl.col("left").str.contains(r"\d{4}"))
        .then(pl.lit("year-first"))
        .when(pl.col("left").str.contains("[a-z]"))
        .then(pl.lit("month-first"))
        .when(pl.col("middle").str.contains("[a-z]"))
        .then(pl.lit("day-first"))
    )
    fields = fields.with_columns(
        pl.col("left", "middle").str.replace(r"^([a-z]{3}).*", "${1}").replace(month_numbers),
        has_century=pl.any_horizontal(pl.col("left", "right").str.contains(r"\d{3}")),
        date_order=evident_order,
    )
    return fields.with_columns(pl.col("left", "middle", "right").cast(pl.Int32, strict=False))


def _infer_date_order(
    fields: pl.DataFrame, rows: pl.DataFrame, column: str, error_policy: ErrorPolicy
) -> tuple[str, pl.Series]:
    """Infer whether 01/02/2024 is day-first or month-first, from the other dates in its column.

    Returns the order, and the texts that were reported as ambiguous or inconsistent.
    """
    numeric_dates = fields.filter(pl.col("date_order").is_null() & pl.col("left").is_not_null())
    day_first_dates = numeric_dates.filter(pl.col("left") > 12)
    month_first_dates = numeric_dates.filter(pl.col("middle") > 12)
    if day_first_dates.height and month_first_dates.height:
        is_month_first = month_first_dates.height > day_first_dates.height
        if is_month_first:
            rejected = day_first_dates
            problem = f"has its day first, but {month_first_dates['text'].min()!r} its month."
        else:
            rejected = month_first_dates
            problem = f"has its month first, but {day_first_dates['text'].min()!r} its day."
        problem += " Write all dates in one order."
    else:
        is_month_first = month_first_dates.height > 0
        # In 24-03-31 the year may lead. Then it is the last number that changes from day to day.
        last_numbers = numeric_dates["right"]
        last_varies_most = last_numbers.n_unique() > numeric_dates["left"].n_unique()
        may_be_year_first = (last_numbers <= 31).all() and last_varies_most
        if is_month_first or (day_first_dates.height and not may_be_year_first):
            rejected = numeric_dates.clear()
        else:
            rejected = numeric_dates.filter(
                (pl.col("left") != pl.col("middle")) | may_be_year_first
            )
        problem = (
            "is ambiguous, and no other date in the column settles it. Give this table `date_order "
            '= "day-first"`, "month-first" or "year-first".'
        )
    is_rejected = rows[column].is_in(rejected["text"].implode())
    error_policy.report_invalid_cells(rows, is_rejected, column, problem)
    return "month-first" if is_month_first else "day-first", rejected["text"]


def _parse_clock_fields(
    hour: pl.Expr, minute: pl.Expr, second: pl.Expr, meridiem: pl.Expr
) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """Convert the groups of `CLOCK_PATTERN` to a 24-hour clock's hour, minute and second."""
    hour = hour.cast(pl.Int64)
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    second = second.str.replace(",", ".").cast(pl.Float64).fill_null(0)
    return hour, minute.cast(pl.Int64), second


def _assemble_timestamps(fields: pl.DataFrame, default_order: str) -> pl.DataFrame:
    """Build each `text`'s timestamp from its fields, or else from its value as a number."""
    hour, minute, second = _parse_clock_fields(*map(pl.col, CLOCK_FIELDS))
    seconds = (hour * 3600 + minute * 60 + second).fill_null(0)
    is_valid_clock = (seconds <= SECONDS_PER_DAY) & (minute.fill_null(0) < 60)
    midnight = _assemble_date(default_order).cast(NAIVE_DATETIME)
    calendar_time = pl.when(is_valid_clock).then(midnight + _convert_to_duration(seconds))

    hhmm = pl.col("offset").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64)
    numeric_offset = hhmm.sign() * (hhmm.abs() // 100 * 3600 + hhmm.abs() % 100 * 60)
    offset_seconds = pl.coalesce(numeric_offset, pl.when(pl.col("zone").is_not_null()).then(0))

    number = pl.col("text").str.replace(",", ".").cast(pl.Float64, strict=False)
    spreadsheet_seconds = pl.when(number.is_between(*SPREADSHEET_SERIAL_RANGE)).then(
        (number * SECONDS_PER_DAY).round()
    )
    # The size of a Unix time shows its unit.
    unix_seconds = pl.coalesce(
        pl.when((number / unit).is_between(*UNIX_SECONDS_RANGE)).then(number / unit)
        for unit in UNIX_UNITS_PER_SECOND
    )
    is_unix_time = calendar_time.is_null() & unix_seconds.is_not_null()
    return fields.select(
        "text",
        wall=pl.coalesce(
            calendar_time,
            pl.lit(SPREADSHEET_EPOCH) + _convert_to_duration(spreadsheet_seconds),
            pl.lit(UNIX_EPOCH) + _convert_to_duration(unix_seconds),
        ),
        offset=_convert_to_duration(pl.when(is_unix_time).then(0).otherwise(offset_seconds)),
        timed=hour.is_not_null() | calendar_time.is_null(),
    )


def _assemble_date(default_order: str) -> pl.Expr:
    order = pl.col("date_order").fill_null(default_order)
    year = pl.when(order == "year-first").then("left").otherwise("right")
    century = (
        pl.when("has_century").then(0).when(year < TWO_DIGIT_YEAR_PIVOT).then(2000).otherwise(1900)
    )
    month = pl.when(order == "month-first").then("left").otherwise("middle")
    day = (
        pl.when(order == "day-first")
        .then("left")
        .when(order == "month-first")
        .then("middle")
        .otherwise("right")
    )
    return pl.format("{}-{}-{}", year + century, month, day).str.to_date("%Y-%m-%d", strict=False)


def _convert_to_duration(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
