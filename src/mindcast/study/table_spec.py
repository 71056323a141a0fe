"""The study file's keys that say where a table is and how it is written."""

import codecs
import re
from typing import Annotated, Any, Literal, Self
lazy from zoneinfo import available_timezones

import polars as pl
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mindcast.study.names import get_column_setting
from mindcast.utils.errors import InputError, format_suggestion

PARTICIPANT_PLACEHOLDER = "{participant}"
TIME_PLACEHOLDER = "{time}"
# The keys of a table whose entries are column names or patterns.
PER_COLUMN_KEYS = (
    "overnight",
    "next_morning",
    "clock_times",
    "durations",
    "daily",
    "missing",
    "words",
    "recode",
    "reverse",
    "multiply",
)

type CellValue = bool | float | str
type DailyRule = Literal["mean", "sum", "min", "max", "median", "first", "last", "increase"]
# "count" is a quantity such as steps, "level" one such as heart rate, and "asleep" is positive
# during sleep.
type RhythmKind = Literal["count", "level", "asleep"]
type DateOrder = Literal["day-first", "month-first", "year-first"]


def validate_timezone(name: str) -> str:
    """Return `name` if it is a known time zone, and raise `InputError` otherwise."""
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(name or "?")
    except pl.exceptions.PolarsError:
        suggestion = format_suggestion(name, sorted(available_timezones()), max_count=3)
        raise InputError(f"{name!r} is not a time zone. {suggestion}") from None
    return name


def _validate_clock(name: str) -> str:
    return name if name == "local" else validate_timezone(name)


def _normalize_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f'{name!r} is not an encoding, as "cp1251" and "shift_jis" are') from None


def _wrap_single_name(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _expand_to_all_columns(value: Any) -> Any:
    """Put a setting that is not keyed by column under the pattern that matches every column."""
    is_keyed_by_column = isinstance(value, dict) and all(
        isinstance(setting, dict | list | tuple) for setting in value.values()
    )
    return value if is_keyed_by_column else {"*": value}


TimezoneName = Annotated[str, AfterValidator(validate_timezone)]
ColumnNames = Annotated[tuple[str, ...], BeforeValidator(_wrap_single_name)]
ALL_COLUMNS_BY_DEFAULT = BeforeValidator(_expand_to_all_columns)


class StrictModel(BaseModel):
    """An immutable section of the study file that rejects unknown keys with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, keys: Any) -> Any:
        for key in keys if isinstance(keys, dict) else ():
            if key not in cls.model_fields:
                suggestion = format_suggestion(str(key), cls.model_fields)
                raise ValueError(f"unknown key {key!r}. {suggestion}")
        return keys


class SourceSpec(StrictModel):
    """The location of a table, and how its rows are assigned to participants."""

    path: Annotated[str, BeforeValidator(str), Field(min_length=1)] | None = None
    """The file, relative to the study file, with `*`, `**` and `?` to match many.

    `{participant}` stands for the id.
    """
    data: Any = Field(None, exclude=True, repr=False)
    """From Python, a Polars or pandas frame in place of `path`."""
    participant: str | None = None
    """The column of participant ids. Ids are text, so 007 and 7 differ without `loose_ids`."""
    participant_id: str | None = None
    """The id, for a file that holds one participant."""
    sheet: str | None = None
    """The sheet of a workbook, or of an Apple Health export: days, hours, sleeps or nights."""
    encoding: Annotated[str, AfterValidator(_normalize_encoding)] | None = None
    """The text encoding, if it is not UTF-8, UTF-16, UTF-32 or Windows-1252."""
    date_order: DateOrder | None = None
    """The order of day, month and year, where no date in the column settles it."""
    clock: Annotated[str, AfterValidator(_validate_clock)] | None = None
    """The time zone of times that carry none, such as "UTC".

    With "local", times are taken as written, whatever zone they carry.
    """

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.path is None) == (self.data is None):
            raise ValueError("give `path` (or, from Python, a frame as `data`)")
        has_id_in_path = PARTICIPANT_PLACEHOLDER in (self.path or "")
        id_source_count = bool(self.participant) + bool(self.participant_id) + has_id_in_path
        if id_source_count != 1:
            raise ValueError(
                "say whose rows these are, in one way: a `participant` column, "
                f"{PARTICIPANT_PLACEHOLDER} in the path, or one `participant_id`"
            )
        return self


class WearSpec(StrictModel):
    """The wear time that a day needs for its sensor values to be kept."""

    column: str | None = None
    """The column of wear time or non-wear time, under the file's own name. It is summed by day."""
    least: float | None = None
    """The minimum daily sum of `column`."""
    most: float | None = None
    """The maximum daily sum of `column`, for a column of non-wear time."""
    hours: int | None = Field(None, ge=1, le=24)
    """The minimum number of clock hours that hold a reading."""

    @model_validator(mode="after")
    def _validate_criterion(self) -> Self:
        has_limit = self.least is not None or self.most is not None
        if has_limit != bool(self.column) or not (has_limit or self.hours):
            raise ValueError("give a `column` with `least` or `most`, or else `hours`")
        return self


class TableSpec(SourceSpec):
    """One entry of `[[tables]]`: a table of dated sensor values, answers or both."""

    time: str
    """The column of dates or times, or a template over several, as in "{year}-{month}-{day}".

    It is omitted where `path` has `{time}`, which stands for a file's time.
    """
    end: str | None = None
    """The column of end times. Each row lasts from `time` until then, and is known at its end."""
    zone: str | None = None
    """The column of each row's time zone or offset from UTC. It overrules the participant's."""
    synced: str | None = None
    """The column of sync times or versions. Of rows about the same time, the latest is kept."""
    wear: WearSpec | None = None
    """The wear time that a day needs for this table's sensor values to be kept."""
    ids: str | None = None
    """The column of `[ids]` that this table's ids come from."""
    time_of_day: str | None = None
    """The column of clock times, if it is separate from the date."""
    overnight: ColumnNames = ()
    """Columns that are known on waking. The rest are known when the day ends."""
    next_morning: ColumnNames = ()
    """Columns about the night that follows their date. They are moved to the next day."""
    answered: Literal["end-of-day"] | None = None
    """Marks answers as given after the day's sensing, which a same-day forecast may then use."""
    columns: dict[str, str] = {}
    """The file's name for each column, keyed by the study's name. No other column is then read."""
    variable: str | None = None
    """For a table in long form, the column of variable names."""
    value: str | None = None
    """For a table in long form, the column of values."""
    where: dict[str, CellValue | tuple[CellValue, ...]] = {}
    """Keep only the rows in which each of these columns has the value, or one in the list."""
    unless: dict[str, CellValue | tuple[CellValue, ...]] = {}
    """Drop the rows in which any of these columns has the value, or one in the list."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where no number in the table settles it."""
    missing: Annotated[dict[str, tuple[float | str, ...]], ALL_COLUMNS_BY_DEFAULT] = {}
    """The codes that mean no value: one list for all columns, or a list for each."""
    words: Annotated[dict[str, dict[str, float]], ALL_COLUMNS_BY_DEFAULT] = {}
    """The number for each worded answer: one table for all columns, or a table for each."""
    recode: dict[str, dict[float, float]] = {}
    """By column, the new value for each old one. It is applied after `missing`."""
    reverse: dict[str, tuple[float, float]] = {}
    """By column, the two ends of a scale to reverse. It is applied after `recode`."""
    multiply: dict[str, float] = {}
    """By column, a factor that converts its unit. It is applied after `reverse`."""
    clock_times: ColumnNames = ()
    """Columns of clock times, such as bedtime.

    They become hours from midnight, and count backwards from 18:00 on, so 23:30 is -0.5.
    """
    durations: ColumnNames = ()
    """Columns of durations that are written as 7:30. They become hours."""
    daily: dict[str, DailyRule] = {}
    """By column, how a day's rows are aggregated.

    The default is "mean", and "increase" is for a cumulative count.
    """
    rhythms: dict[str, RhythmKind] = {}
    """Columns of readings by the minute or hour, from which daily features are derived.

    Each is a "count" such as steps, a "level" such as heart rate, or "asleep".
    """
    sleep_start: str | None = None
    """The column of sleep onsets, where each row is one sleep that ends at `time`.

    It adds the columns `sleep_start_hour`, `sleep_end_hour` and `nap_minutes`.
    """

    @model_validator(mode="before")
    @classmethod
    def _set_default_time_column(cls, keys: Any) -> Any:
        has_time_in_path = isinstance(keys, dict) and TIME_PLACEHOLDER in str(keys.get("path"))
        return {"time": "time"} | keys if has_time_in_path else keys

    @model_validator(mode="after")
    def _validate_row_layout(self) -> Self:
        if (self.variable is None) != (self.value is None):
            raise ValueError("a table in long form needs both `variable` and `value`")
        if self.rhythms and self.sleep_start:
            raise ValueError("`rhythms` needs readings, and `sleep_start` makes each row a sleep")
        if self.end and self.sleep_start:
            raise ValueError("a sleep runs from `sleep_start` to `time`, so remove `end`")
        return self

    def get_daily_rule(self, column: str) -> DailyRule:
        """Return how a day's values of `column` are aggregated."""
        default: DailyRule = "sum" if self.rhythms.get(column) == "count" else "mean"
        return get_column_setting(self.daily, column) or default

    @property
    def time_columns(self) -> list[str]:
        """The column named by `time`, or all the columns in its template."""
        return re.findall(r"\{(.+?)\}", self.time) or [self.time]


class ParticipantsSpec(SourceSpec):
    """The `[participants]` section: a table with one row for each participant."""

    start: str | None = None
    """The column of enrollment dates."""
    end: str | None = None
    """The column of each participant's last day."""
    withdrawn: str | None = None
    """The column of withdrawal dates. Data from that day on is dropped, but still raises alerts."""
    zone: str | None = None
    """The column of each participant's time zone. It overrules the study's `timezone`."""
    groups: ColumnNames = ()
    """Columns by which results are broken down, such as sex or site."""
    covariates: ColumnNames = ()
    """Columns that are constant inputs of the models, such as age."""
