"""Read CSV and TSV files in any common dialect and encoding.

Polars parses a regular file in one pass. An irregular one is split line by line in Python, which
is slower but can say which row is malformed and why.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import polars as pl

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.io.formats.header import (
    HEADER_SEARCH_ROWS,
    TableHeader,
    concatenate_sections,
    find_header,
    find_header_candidates,
    report_data_above_header,
    split_at_repeated_headers,
)
from mindcast.io.formats.lines import (
    SEPARATORS,
    explain_malformed_rows,
    is_unsplit_row,
    short_rows_are_rare,
    split_records,
)
from mindcast.io.formats.text import decode_text
from mindcast.io.internal_columns import UNNAMED_PREFIX, InternalColumn
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import MAX_READINGS, validate_table_size
from mindcast.study.names import normalize_column_name
from mindcast.utils.errors import InputError

SAMPLE_BYTES = 1 << 24  # decoded to detect the encoding
MAX_DIALECT_CHARACTERS = 1 << 21  # searched to detect the dialect
MAX_DIALECT_LINES = 5000
NUMBER_PATTERN = re.compile(r"-?\d*\.?\d*(e[+-]?\d+)?|NA", re.IGNORECASE)
DECIMAL_COMMA_PATTERN = re.compile(r"-?[\d.]+,\d+")


class _Dialect(NamedTuple):
    separator: str
    first_rows: list[list[str]]
    header: TableHeader
    skipped_line_count: int


@dataclass(frozen=True)
class DelimitedFileSample:
    """What the start of a delimited file shows about how it is written."""

    encoding: str
    separator: str
    first_rows: list[list[str]]
    header: TableHeader
    skipped_line_count: int  # the lines above the first row of data
    text: str  # the decoded sample
    is_truncated: bool  # whether the file is longer than the sample
    estimated_line_count: int  # of the whole file

    @property
    def header_width(self) -> int:
        """The number of cells in the header row. `header.names` may have more, for wider rows."""
        return len(self.first_rows[self.header.row_index])

    @property
    def is_plain_utf8(self) -> bool:
        """Whether Polars can read the file's bytes without their being decoded first."""
        return self.encoding == "utf_8" and "\n" in self.text


def sniff_delimited_file(
    path: Path, required_column: str | None, encoding: str | None = None
) -> DelimitedFileSample:
    """Detect the encoding, separator and header from the start of a non-empty file."""
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
    is_truncated = len(sample) == SAMPLE_BYTES
    if is_truncated:
        sample = sample.rpartition(b"\n")[0]
    text, encoding = decode_text(sample, str(path), encoding)
    first_bytes = sample[:MAX_DIALECT_CHARACTERS]
    line_count = max(first_bytes.count(b"\n"), 1) * path.stat().st_size // len(first_bytes)
    first_lines = text[:MAX_DIALECT_CHARACTERS].split("\n", MAX_DIALECT_LINES)[:MAX_DIALECT_LINES]
    dialect = _detect_dialect("\n".join(first_lines), required_column, path)
    validate_table_size(0, len(dialect.header.names), str(path))
    return DelimitedFileSample(
        encoding=encoding,
        separator=dialect.separator,
        first_rows=dialect.first_rows,
        header=dialect.header,
        skipped_line_count=dialect.skipped_line_count,
        text=text,
        is_truncated=is_truncated,
        estimated_line_count=line_count,
    )


def read_delimited(
    path: Path,
    required_column: str | None,
    text_columns: Collection[str],
    encoding: str | None,
    error_policy: ErrorPolicy,
    cleaning_log: CleaningLog,
) -> pl.DataFrame:
    """Read a whole delimited file. The parameters are those of `read_file`."""
    sample = sniff_delimited_file(path, required_column, encoding)
    validate_table_size(sample.estimated_line_count, len(sample.header.names), str(path))
    report_data_above_header(sample.first_rows, sample.header, path, error_policy)
    frame = _parse_regular_rows(
        path if sample.is_plain_utf8 else path.read_text(sample.encoding).encode(),
        sample,
        text_columns,
    )
    if frame is None:
        frame = _parse_line_by_line(path, sample, error_policy, cleaning_log)
    if timezone := sample.header.timezone:
        frame = frame.with_columns(pl.lit(timezone).alias(InternalColumn.FILE_TIMEZONE))
    return frame


def read_delimited_batches(
    path: Path,
    required_column: str | None,
    text_columns: Collection[str],
    encoding: str | None,
    batch_bytes: int,
) -> Iterator[pl.DataFrame | None]:
    """Yield the rows of about `batch_bytes` at a time.

    If the file turns out to be irregular, yield None and stop. It must then be read whole.
    """
    sample = sniff_delimited_file(path, required_column, encoding)
    column_count = len(sample.header.names)
    validate_table_size(sample.estimated_line_count, column_count, str(path), MAX_READINGS)
    if not sample.is_plain_utf8 or sample.header.timezone:
        yield None
        return
    line_offset = 0
    with path.open("rb") as file:
        while chunk := file.read(batch_bytes) + file.readline():
            # Only the first chunk has a header to skip.
            chunk_sample = replace(sample, skipped_line_count=0) if line_offset else sample
            batch = _parse_regular_rows(chunk, chunk_sample, text_columns)
            if batch is None:
                yield None
                return
            yield batch.with_columns(pl.col(InternalColumn.ROW) + line_offset)
            line_offset += chunk_sample.skipped_line_count + batch.height  # one row is one line


def _parse_regular_rows(
    source: Path | bytes, sample: DelimitedFileSample, text_columns: Collection[str]
) -> pl.DataFrame | None:
    """Parse UTF-8 text with Polars. Return None unless each line is one whole row."""

    def parse(numeric_columns: Collection[str]) -> pl.DataFrame:
        schema = {
            name: pl.Float64 if name in numeric_columns else pl.String
            for name in sample.header.names
        }
        return pl.read_csv(
            source,
            has_header=False,
            separator=sample.separator,
            skip_lines=sample.skipped_line_count,
            schema=schema,
            null_values=["NA"] if numeric_columns else None,
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        ).with_row_index(InternalColumn.ROW, sample.skipped_line_count + 1)

    # Text takes twice the memory of numbers, so numbers are tried first. With another separator
    # than the comma, though, 8.833 may mean thousands, so a small file is kept as text.
    attempts: list[set[str]] = [set()]
    if sample.separator == "," or sample.is_truncated:
        numeric_columns = _find_numeric_columns(sample, text_columns)
        attempts = [numeric_columns, set()] if numeric_columns else attempts
    for columns in attempts:
        with suppress(pl.exceptions.PolarsError):
            frame = parse(columns)
            return frame if _is_regular(frame, sample, source) else None
    return None


def _is_regular(frame: pl.DataFrame, sample: DelimitedFileSample, source: Path | bytes) -> bool:
    """Return whether each line is one whole row, so that the result of Polars can be trusted."""
    names = sample.header.names
    width = sample.header_width
    if any(frame[name].count() for name in names[width:]) or find_header_candidates(frame).any():
        return False

    lines = pl.scan_lines(source, name="line", glob=False).slice(sample.skipped_line_count)
    may_have_quotes = sample.is_truncated or '"' in sample.text
    if may_have_quotes and lines.select(pl.len()).collect().item() != len(frame):
        return False

    lacks_last_cell = frame[names[width - 1]].is_null()
    if not lacks_last_cell.any():
        return True
    unquoted_line = pl.col("line").str.replace_all('"[^"]*"', "")
    cell_count = pl.col("cell_count")
    short_row_count, has_unsplit_row = (
        lines.with_row_index()
        .filter(pl.col("index").is_in(lacks_last_cell.arg_true().implode()))
        .with_columns(
            cell_count=unquoted_line.str.count_matches(sample.separator, literal=True) + 1
        )
        .filter(cell_count < width)
        .select(
            short_row_count=(cell_count > 1).sum(),
            has_unsplit_row=is_unsplit_row(pl.col("line"), width).filter(cell_count == 1).any(),
        )
        .collect(engine="streaming")
        .row(0)
    )
    return not (has_unsplit_row or short_rows_are_rare(short_row_count, frame.height))


def _parse_line_by_line(
    path: Path, sample: DelimitedFileSample, error_policy: ErrorPolicy, cleaning_log: CleaningLog
) -> pl.DataFrame:
    """Parse an irregular file, and pass its malformed rows to `error_policy`."""
    lines = _split_lines(path.read_text(sample.encoding))
    # The records are written again with valid quoting, each after its line number and its number
    # of cells, so that Polars can build the frame.
    requoted_text = io.StringIO()
    writer = csv.writer(requoted_text)
    named_count = len(sample.header.names)
    max_width = named_count
    stray_quote_count = 0
    for record in split_records(lines[sample.skipped_line_count :], sample.separator):
        line_number = sample.skipped_line_count + record.line_number
        writer.writerow([line_number, len(record.cells), *record.cells])
        max_width = max(max_width, len(record.cells))
        stray_quote_count += record.has_stray_quote
    validate_table_size(len(lines), max_width, str(path))

    extra_names = [f"{UNNAMED_PREFIX}{index}" for index in range(named_count, max_width)]
    schema = {
        InternalColumn.ROW: pl.UInt32,
        InternalColumn.CELL_COUNT: pl.UInt32,
        **dict.fromkeys([*sample.header.names, *extra_names], pl.String),
    }
    frame = pl.read_csv(
        requoted_text.getvalue().encode(),
        has_header=False,
        schema=schema,
        missing_columns="insert",
        raise_if_empty=False,
    )

    sections = split_at_repeated_headers(frame, sample.header_width, path, error_policy)
    checked_sections = []
    for section in sections:
        may_be_cut_off = section is sections[-1] and not lines[-1].endswith("\n")
        reasons = explain_malformed_rows(
            section.rows, section.header_width, sample.separator, may_be_cut_off
        )
        rows = section.rows.drop(InternalColumn.CELL_COUNT)
        checked_sections.append(error_policy.flag_malformed_rows(rows, reasons, path))
    frame = concatenate_sections(checked_sections, cleaning_log)
    cleaning_log.record("stray quotes read as text", stray_quote_count)
    return frame


def _split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline=None).readlines()


def _detect_dialect(text: str, required_column: str | None, path: Path) -> _Dialect:
    """Choose the separator whose header has `required_column`, or else has the most cells."""
    lines = _split_lines(text)
    dialects = []
    for separator in [mark for mark in SEPARATORS if mark in text] or [","]:
        records = list(islice(split_records(lines, separator), HEADER_SEARCH_ROWS))
        rows = [record.cells for record in records]
        header = find_header(rows, required_column)
        if header is None:
            continue
        if header.first_data_index < len(records):
            skipped_line_count = records[header.first_data_index].line_number - 1
        else:
            skipped_line_count = len(lines)
        dialects.append(_Dialect(separator, rows, header, skipped_line_count))
    if not dialects:
        raise InputError(
            f"{path} has no header in its first {HEADER_SEARCH_ROWS} rows. A table needs a row of "
            "column names, separated by commas, semicolons, tabs or bars."
        )

    def rank_dialect(dialect: _Dialect) -> tuple[bool, int]:
        header = dialect.header
        return header.has_column(required_column), len(dialect.first_rows[header.row_index])

    return max(dialects, key=rank_dialect)


def _find_numeric_columns(sample: DelimitedFileSample, text_columns: Collection[str]) -> set[str]:
    """Return the columns whose first rows hold only numbers with a decimal point."""
    data_rows = sample.first_rows[sample.header.first_data_index :]
    cells = (cell for row in data_rows for cell in row)
    if any("," in cell and DECIMAL_COMMA_PATTERN.fullmatch(cell) for cell in cells):
        return set()
    text_names = set(map(normalize_column_name, text_columns))
    columns = zip(sample.header.names, zip_longest(*data_rows, fillvalue=""), strict=False)
    return {
        name
        for name, column_cells in columns
        if normalize_column_name(name) not in text_names
        and all(map(NUMBER_PATTERN.fullmatch, set(column_cells)))
    }
