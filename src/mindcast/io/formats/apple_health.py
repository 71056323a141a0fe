"""Stream Apple Health's export.xml, or the export.zip around it, into four sheets.

Every timestamp is written with the UTC offset that the phone had on the day of export. The sheets
`hours` and `nights` keep that offset, so that the study's time zone can restore the local clock.
`days` and `sleeps` take the clock as written.
"""

import math
import zipfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import IO, NamedTuple
from xml.parsers import expat

import polars as pl

from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import MAX_STREAMED_BYTES, validate_limit
from mindcast.utils.errors import InputError, validate_choices

ROOT_TAG = b"<HealthData"
CHUNK_BYTES = 1 << 20
# Some apps write these bytes, which XML forbids.
CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r"))
SLEEP_RECORD_TYPE = "HKCategoryTypeIdentifierSleepAnalysis"
MAX_WAKING_WITHIN_SLEEP = timedelta(minutes=90)

# The parts of a timestamp, which is written as "2024-03-01 07:30:00 +0100".
DATE_PART = slice(0, 10)
HOUR_PART = slice(11, 13)
OFFSET_PART = slice(20, None)


class HealthQuantity(NamedTuple):
    """The column for one type of record, and the factor for each unit that it may come in."""

    column: str
    unit_factors: dict[str, float]


METRES_PER_UNIT = {"m": 1, "km": 1000, "mi": 1609.344, "ft": 0.3048, "yd": 0.9144}
KILOCALORIES_PER_UNIT = {"kcal": 1, "Cal": 1, "kJ": 1 / 4.184}
SUMMED_QUANTITIES = {
    "StepCount": HealthQuantity("steps", {"count": 1}),
    "DistanceWalkingRunning": HealthQuantity("distance_metres", METRES_PER_UNIT),
    "FlightsClimbed": HealthQuantity("floors", {"count": 1}),
    "ActiveEnergyBurned": HealthQuantity("active_calories", KILOCALORIES_PER_UNIT),
    "AppleExerciseTime": HealthQuantity("exercise_minutes", {"min": 1}),
    "TimeInDaylight": HealthQuantity("daylight_minutes", {"min": 1}),
}
AVERAGED_QUANTITIES = {
    "HeartRate": HealthQuantity("heart_mean", {"count/min": 1}),
    "RestingHeartRate": HealthQuantity("heart_resting", {"count/min": 1}),
    "HeartRateVariabilitySDNN": HealthQuantity("heart_sdnn", {"ms": 1}),
}
QUANTITY_BY_RECORD_TYPE = {
    f"HKQuantityTypeIdentifier{name}": quantity
    for name, quantity in (SUMMED_QUANTITIES | AVERAGED_QUANTITIES).items()
}
QUANTITY_COLUMNS = [quantity.column for quantity in QUANTITY_BY_RECORD_TYPE.values()]
QUANTITY_SHEETS = ("days", "hours")
DEFAULT_SHEET = "days"
SHEET_COLUMNS = {
    "days": ["date", *QUANTITY_COLUMNS],
    "hours": ["time", *QUANTITY_COLUMNS],
    "sleeps": ["start", "end", "sleep_minutes"],
    "nights": ["start", "end", "sleep_minutes", "sleep_in_bed_minutes"],
}

# Keyed by (column, date, offset), then by device. To save memory, each array is a flat sequence
# of (hour, hash of the record's start and end, value) triples.
type QuantityRecords = dict[tuple[str, str, str], dict[str, array]]
type SleepStage = tuple[str, str, bool]  # start, end, and whether asleep rather than in bed


class ParsedHealthExport(NamedTuple):
    """All sheets of one export, with the counts of the records that were left out."""

    sheets: dict[str, pl.DataFrame]
    dropped_counts: Counter[str]


def is_apple_export(path: Path) -> bool:
    """Return whether `path` is an Apple Health export, judging by its first bytes."""
    if path.suffix.lower() not in (".xml", ".zip"):
        return False
    try:
        with _open_export(path) as file:
            return ROOT_TAG in file.read(CHUNK_BYTES)
    except InputError, zipfile.BadZipFile:
        return False


def read_apple_health(path: Path, sheet: str | None, cleaning_log: CleaningLog) -> pl.DataFrame:
    """Return one sheet of an export, with the columns that `SHEET_COLUMNS` lists."""
    sheet = sheet or DEFAULT_SHEET
    validate_choices("sheet of an Apple Health export named", [sheet], SHEET_COLUMNS)
    status = path.stat()
    export = _parse_export(path.resolve(), (status.st_ctime_ns, status.st_size))
    if sheet in QUANTITY_SHEETS:
        for description, count in sorted(export.dropped_counts.items()):
            cleaning_log.record(description, count)
    return export.sheets[sheet]


@contextmanager
def _open_export(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        with path.open("rb") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        # The export is named in the phone's language, beside a clinical copy that ends in _cda.
        members = [
            member
            for member in archive.infolist()
            if member.filename.endswith(".xml") and not member.filename.endswith("_cda.xml")
        ]
        if not members:
            raise InputError(f"{path} is no Apple Health export. Unpack it, and name its tables.")
        export = max(members, key=lambda member: member.file_size)
        validate_limit(export.file_size, MAX_STREAMED_BYTES, "bytes when unpacked", str(path))
        with archive.open(export) as member_file:
            yield member_file


@lru_cache(maxsize=256)  # a study reads two sheets, and one pass over the file takes seconds
def _parse_export(path: Path, _file_version: tuple[int, int]) -> ParsedHealthExport:
    """Parse the whole export. `_file_version` invalidates the cache when the file changes."""
    quantity_records: QuantityRecords = defaultdict(lambda: defaultdict(lambda: array("d")))
    sleep_stages: list[SleepStage] = []
    dropped_counts: Counter[str] = Counter()

    def handle_element(tag: str, record: dict[str, str]) -> None:
        if tag != "Record":
            return
        record_type = record["type"]
        start = record["startDate"]
        end = record["endDate"]
        if record_type in QUANTITY_BY_RECORD_TYPE:
            column, unit_factors = QUANTITY_BY_RECORD_TYPE[record_type]
            unit = record["unit"]
            if unit not in unit_factors:
                raise InputError(
                    f"{path}: {column} is in {unit!r}, not in {' or '.join(unit_factors)}. "
                    "Change its unit in the Health app, and export again."
                )
            value = float(record["value"]) * unit_factors[unit]
            # A record is dated by its end, because it was not known before then.
            by_device = quantity_records[column, end[DATE_PART], end[OFFSET_PART]]
            by_device[record["sourceName"]].extend((int(end[HOUR_PART]), hash(start + end), value))
            return
        stage = record.get("value", "Awake")
        if record_type == SLEEP_RECORD_TYPE and not stage.endswith("Awake"):
            sleep_stages.append((start, end, "Asleep" in stage))
        else:
            dropped_counts["records of other kinds left out"] += 1

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    with _open_export(path) as file:
        # Some iOS versions write a broken DTD. Skipping it also leaves no entity to expand.
        _, root_tag, rest = file.read(CHUNK_BYTES).partition(ROOT_TAG)
        if not root_tag:
            raise InputError(f"{path} is no Apple Health export. Save its data as a table.")
        for chunk in chain([root_tag + rest], iter(lambda: file.read(CHUNK_BYTES), b"")):
            parser.Parse(chunk.translate(None, CONTROL_BYTES))
        parser.Parse(b"", True)
    sheets = _build_quantity_sheets(quantity_records, dropped_counts)
    return ParsedHealthExport(sheets | _build_sleep_sheets(sleep_stages), dropped_counts)


def _build_quantity_sheets(
    records: QuantityRecords, dropped_counts: Counter[str]
) -> dict[str, pl.DataFrame]:
    """Aggregate the records by hour and by day, adding what is left out to `dropped_counts`.

    A phone and a watch count the same steps, so a summed quantity takes each hour from the device
    that counted most.
    """
    summed_columns = {quantity.column for quantity in SUMMED_QUANTITIES.values()}
    cells: dict[str, dict[str, dict[str, float]]] = {  # by sheet, timestamp and column
        sheet: defaultdict(dict) for sheet in QUANTITY_SHEETS
    }
    for (column, day, offset), triples_by_device in sorted(records.items()):
        is_summed = column in summed_columns
        aggregate = math.fsum if is_summed else fmean
        day_values = []
        for hour, by_device in _group_by_hour(triples_by_device, dropped_counts).items():
            all_values = list(chain(*by_device.values()))
            kept_values = max(by_device.values(), key=math.fsum) if is_summed else all_values
            dropped_count = len(all_values) - len(kept_values)
            dropped_counts["records of a second device in the same hour left out"] += dropped_count
            # Half past the hour, because timestamps that are mostly midnight are read as dates.
            cells["hours"][f"{day} {hour:02.0f}:30:00{offset}"][column] = aggregate(kept_values)
            day_values += kept_values
        cells["days"][day][column] = aggregate(day_values)

    sheets = {}
    for sheet in QUANTITY_SHEETS:
        time_column, *value_columns = SHEET_COLUMNS[sheet]
        rows = [{time_column: stamp} | values for stamp, values in sorted(cells[sheet].items())]
        schema = {time_column: pl.String} | dict.fromkeys(value_columns, pl.Float64)
        sheets[sheet] = pl.DataFrame(rows, schema)
    return sheets


def _group_by_hour(
    triples_by_device: dict[str, array], dropped_counts: Counter[str]
) -> dict[float, dict[str, list[float]]]:
    """Return the values of one day's distinct records, by hour and then by device."""
    values: dict[float, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for device, triples in sorted(triples_by_device.items()):
        distinct = set(zip(triples[::3], triples[1::3], triples[2::3], strict=True))
        dropped_counts["exact duplicate records counted once"] += len(triples) // 3 - len(distinct)
        for hour, _, value in distinct:
            values[hour][device].append(value)
    return values


def _build_sleep_sheets(sleep_stages: list[SleepStage]) -> dict[str, pl.DataFrame]:
    """Build `sleeps` from the asleep stages, and `nights` from those and the time in bed.

    Without a watch, time in bed is all that is known about a night.
    """
    schema = {"start": pl.String, "end": pl.String, "asleep": pl.Boolean}
    start = pl.col("start")
    end = pl.col("end")
    stages = pl.DataFrame(sleep_stages, schema, orient="row").with_columns(
        pl.col("start", "end").str.head(OFFSET_PART.start - 1).str.to_datetime("%Y-%m-%d %H:%M:%S"),
        offset=end.str.slice(OFFSET_PART.start),
    )
    sleeps = _merge_stages(stages.filter("asleep")).rename({"minutes": "sleep_minutes"})
    bed_periods = _merge_stages(stages.filter(~pl.col("asleep"))).with_row_index("bed_index")
    overlaps = sleeps.join_where(
        bed_periods, start < pl.col("end_right"), end > pl.col("start_right")
    )
    # Time in bed after waking is left out, because it was not known on waking.
    minutes_after_waking = (pl.col("end_right") - end).dt.total_seconds().clip(0) / 60
    minutes_in_bed = overlaps.group_by("start").agg(
        sleep_in_bed_minutes=(pl.col("minutes") - minutes_after_waking).clip(0).sum()
    )
    nights_with_sleep = sleeps.join(minutes_in_bed, "start", "left")
    nights_in_bed_only = bed_periods.join(overlaps, "bed_index", "anti").rename(
        {"minutes": "sleep_in_bed_minutes"}
    )
    nights = pl.concat([nights_with_sleep, nights_in_bed_only], how="diagonal").sort("start")
    nights = nights.with_columns(pl.col("start", "end").dt.to_string("%F %T") + pl.col("offset"))
    return {
        "sleeps": sleeps.select(SHEET_COLUMNS["sleeps"]),
        "nights": nights.select(SHEET_COLUMNS["nights"]),
    }


def _merge_stages(stages: pl.DataFrame) -> pl.DataFrame:
    """Merge stages into episodes. A minute that two devices both recorded counts once."""
    start = pl.col("start")
    end = pl.col("end")
    covered_until = end.cum_max().shift()
    stages = stages.sort("start", "end").with_columns(
        episode=(start - covered_until > MAX_WAKING_WITHIN_SLEEP).fill_null(True).cum_sum(),
        seconds=(end - pl.max_horizontal(start, covered_until)).dt.total_seconds().clip(0),
    )
    return (
        stages.group_by("episode", maintain_order=True)
        .agg(start.min(), end.max(), pl.last("offset"), minutes=pl.sum("seconds") / 60)
        .drop("episode")
    )
