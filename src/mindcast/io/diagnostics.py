"""Error policies, which decide what happens to a cell, row or file that cannot be read.

Strict reading passes `RAISE_ERRORS` and stops at the first error. Tolerant reading passes an
`ErrorCollector`, which records each error so that only the affected cell, row or file is lost.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl

from mindcast.io.internal_columns import (
    INTERNAL_NAME_PATTERN,
    SOURCE_LOCATION_COLUMNS,
    InternalColumn,
)
from mindcast.utils.errors import InputError

# The limit is for one problem in one column. The rest become a single error of the file.
MAX_LISTED_ERRORS = 10_000
MAX_SHOWN_VALUE_LENGTH = 80
MAX_RECORDED_ROW_LENGTH = 300
# What a row's number counts in each kind of file. For any other kind, it is "row".
ROW_UNIT_BY_SUFFIX = {
    ".csv": "line",
    ".tsv": "line",
    ".txt": "line",
    ".jsonl": "line",
    ".ndjson": "line",
    ".json": "record",
}


@dataclass(frozen=True)
class ParseErrorRecord:
    """One error that tolerant reading skipped."""

    file: str
    line: int | None  # None if the error is not about one row
    column: str | None  # None if the error is not about one column
    cell: str | None
    message: str
    detail: str  # the message without its leading file and line
    participant: str | None = None

    @property
    def affects_whole_file(self) -> bool:
        """Whether the error is confined to neither a row nor a column."""
        return self.line is None and self.column is None


def format_source_location(file: object, row_number: int) -> str:
    """Name a row as a user would look it up in its file.

    >>> format_source_location("days.csv", 3), format_source_location("days.xlsx", 3)
    ('days.csv, line 3', 'days.xlsx, row 3')
    """
    unit = ROW_UNIT_BY_SUFFIX.get(PurePath(str(file)).suffix.lower(), "row")
    return f"{file}, {unit} {row_number}"


def raise_for_invalid_cells(
    rows: pl.DataFrame, is_invalid: pl.Series, column: str, problem: str
) -> None:
    """Raise `InputError` for the first row of `rows` where `is_invalid` is true, if any.

    The message gives the row's location and its value in `column`, followed by `problem`, such as
    "is not a date."
    """
    indices = _find_invalid_indices(rows, is_invalid)
    if len(indices):
        (first,) = _describe_cells(rows, indices.head(1), column, problem)
        raise InputError(_append_remaining_count(first.message, len(indices) - 1))


class ErrorPolicy(ABC):
    """What to do about input that cannot be read.

    A `report_*` method may return, so its caller must then leave the reported data out.
    """

    @property
    @abstractmethod
    def records(self) -> Sequence[ParseErrorRecord]:
        """The errors that were skipped so far."""

    @abstractmethod
    def create_empty(self) -> ErrorPolicy:
        """Return a policy of the same kind whose records are separate from this one's."""

    @abstractmethod
    def report_file_error(self, file: object, error: InputError, column: str | None = None) -> None:
        """Handle an error of a whole file, or of a whole `column` in it."""

    @abstractmethod
    def report_invalid_cells(
        self, rows: pl.DataFrame, is_invalid: pl.Series, column: str, problem: str
    ) -> None:
        """Handle the cells of `column` where `is_invalid` is true. `problem` describes each."""

    @abstractmethod
    def flag_malformed_rows(
        self, rows: pl.DataFrame, reasons: pl.Series, file: object
    ) -> pl.DataFrame:
        """Handle rows that cannot be split into cells, for which `reasons` is not null.

        A file format calls this before the rows have a participant. Once they have one,
        `drop_malformed_rows` must be called on the result.
        """

    @abstractmethod
    def drop_malformed_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Record and remove the rows that `flag_malformed_rows` flagged."""

    @contextmanager
    def catch_file_error(self, file: object, column: str | None = None) -> Iterator[None]:
        """Pass an `InputError` that ends the block to `report_file_error`."""
        try:
            yield
        except InputError as error:
            self.report_file_error(file, error, column)

    def get_error_mask(self, rows: pl.DataFrame) -> pl.Series:
        """Return which of `rows` have an error recorded so far."""
        locations = {(record.file, record.line) for record in self.records}
        mask = pl.repeat(False, rows.height, eager=True)
        if not locations:
            return mask
        line_numbers = [line for _, line in locations if line]
        candidates = (
            rows.select(SOURCE_LOCATION_COLUMNS)
            .with_row_index()
            .filter(pl.col(InternalColumn.ROW).is_in(line_numbers))
        )
        indices = [
            index for index, file, line in candidates.iter_rows() if (file, line) in locations
        ]
        return mask.scatter(indices, True)


class StrictErrorPolicy(ErrorPolicy):
    """Raise `InputError` at the first error. It has no state, so use `RAISE_ERRORS`."""

    @property
    def records(self) -> Sequence[ParseErrorRecord]:
        return ()

    def create_empty(self) -> ErrorPolicy:
        return self

    def report_file_error(self, file: object, error: InputError, column: str | None = None) -> None:
        raise error

    def report_invalid_cells(
        self, rows: pl.DataFrame, is_invalid: pl.Series, column: str, problem: str
    ) -> None:
        raise_for_invalid_cells(rows, is_invalid, column, problem)

    def flag_malformed_rows(
        self, rows: pl.DataFrame, reasons: pl.Series, file: object
    ) -> pl.DataFrame:
        if not reasons.count():
            return rows
        index = reasons.is_not_null().arg_true()[0]
        location = format_source_location(file, rows[InternalColumn.ROW][index])
        raise InputError(f"{location}: {reasons[index]}")

    def drop_malformed_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows


RAISE_ERRORS = StrictErrorPolicy()


class ErrorCollector(ErrorPolicy):
    """Record every error in `records`, and never raise."""

    def __init__(self) -> None:
        self._records: list[ParseErrorRecord] = []

    @property
    def records(self) -> Sequence[ParseErrorRecord]:
        return self._records

    def create_empty(self) -> ErrorPolicy:
        return ErrorCollector()

    def report_file_error(self, file: object, error: InputError, column: str | None = None) -> None:
        message = str(error)
        self._records.append(
            ParseErrorRecord(
                str(file), line=None, column=column, cell=None, message=message, detail=message
            )
        )

    def report_invalid_cells(
        self, rows: pl.DataFrame, is_invalid: pl.Series, column: str, problem: str
    ) -> None:
        indices = _find_invalid_indices(rows, is_invalid)
        if not len(indices):
            return
        records = list(_describe_cells(rows, indices.head(MAX_LISTED_ERRORS + 1), column, problem))
        self._records += records[:MAX_LISTED_ERRORS]
        if len(records) > MAX_LISTED_ERRORS:
            first_unlisted = records[-1]
            message = _append_remaining_count(first_unlisted.message, len(indices) - len(records))
            self.report_file_error(first_unlisted.file, InputError(message), column)

    def flag_malformed_rows(
        self, rows: pl.DataFrame, reasons: pl.Series, file: object
    ) -> pl.DataFrame:
        if not reasons.count():
            return rows
        return rows.with_columns(reasons.alias(InternalColumn.MALFORMED_REASON))

    def drop_malformed_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        reason_column = InternalColumn.MALFORMED_REASON
        if reason_column not in rows.columns:
            return rows
        data_cells = pl.exclude(INTERNAL_NAME_PATTERN).cast(pl.String)
        malformed_rows = rows.drop_nulls(reason_column).select(
            *SOURCE_LOCATION_COLUMNS,
            InternalColumn.PARTICIPANT,
            reason_column,
            text=pl.concat_str(data_cells, separator=", ", ignore_nulls=True),
        )
        for file, line, participant, reason, text in malformed_rows.iter_rows():
            self._records.append(
                ParseErrorRecord(
                    file,
                    line,
                    column=None,
                    cell=text[:MAX_RECORDED_ROW_LENGTH],
                    message=f"{format_source_location(file, line)}: {reason}",
                    detail=reason,
                    participant=participant,
                )
            )
        return rows.filter(pl.col(reason_column).is_null()).drop(reason_column)


def _find_invalid_indices(rows: pl.DataFrame, is_invalid: pl.Series) -> pl.Series:
    """Return the indices of the invalid rows, ignoring those that the study does not use."""
    if InternalColumn.IS_IN_USE in rows.columns:
        is_invalid = is_invalid & rows[InternalColumn.IS_IN_USE]
    return is_invalid.arg_true() if is_invalid.any() else pl.Series(dtype=pl.UInt32)


def _describe_cells(
    rows: pl.DataFrame, indices: pl.Series, column: str, problem: str
) -> Iterator[ParseErrorRecord]:
    has_participant = InternalColumn.PARTICIPANT in rows.columns
    participants = pl.col(InternalColumn.PARTICIPANT) if has_participant else pl.lit(None)
    cells = rows.select(*SOURCE_LOCATION_COLUMNS, cell=column, participant=participants)[indices]
    for file, line, value, participant in cells.iter_rows():
        if value is None:
            cell = None
            shown_value = "an empty cell"
        else:
            cell = str(value).removesuffix(".0")
            shown_value = repr(value)[:MAX_SHOWN_VALUE_LENGTH].removesuffix(".0")
        detail = f"column {column!r}: {shown_value} {problem}"
        message = f"{format_source_location(file, line)}, {detail}"
        yield ParseErrorRecord(file, line, column, cell, message, detail, participant)


def _append_remaining_count(message: str, remaining_count: int) -> str:
    if not remaining_count:
        return message
    subject = "row is" if remaining_count == 1 else "rows are"
    return f"{message} ({remaining_count:,} more {subject} like it.)"
