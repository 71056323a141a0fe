"""Parse one file into a frame that has its cells as they were saved, and each row's number."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
lazy import pyreadstat

from mindcast.io.diagnostics import RAISE_ERRORS, ErrorPolicy
from mindcast.io.formats.apple_health import (
    DEFAULT_SHEET,
    SHEET_COLUMNS,
    is_apple_export,
    read_apple_health,
)
from mindcast.io.formats.delimited import read_delimited, sniff_delimited_file
from mindcast.io.formats.json_records import read_json_records
from mindcast.io.formats.vendors import decode_vendor_answers
from mindcast.io.formats.workbook import read_workbook
from mindcast.io.internal_columns import InternalColumn, is_internal_column
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import validate_table_size
from mindcast.utils.errors import InputError, format_error_cause

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SPSS_AND_STATA_SUFFIXES = (".sav", ".zsav", ".dta")
APPLE_HEALTH_SUFFIXES = (".xml", ".zip")
TABLE_SUFFIXES = (
    *DELIMITED_SUFFIXES,
    ".parquet",
    *WORKBOOK_SUFFIXES,
    *JSON_SUFFIXES,
    *SPSS_AND_STATA_SUFFIXES,
)


def read_file(
    path: Path,
    required_column: str | None = None,
    text_columns: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    *,
    error_policy: ErrorPolicy = RAISE_ERRORS,
    cleaning_log: CleaningLog | None = None,
) -> pl.DataFrame:
    """Read a file in the format that its suffix names. An unknown suffix means delimited text.

    Parameters
    ----------
    path
        The file.
    required_column
        A column that the header is known to have, which helps to find the header row.
    text_columns
        Columns that must not be parsed as numbers, so that they keep their leading zeros.
    sheet, encoding
        The table's keys of the same names.
    error_policy
        Handles malformed rows.
    cleaning_log
        Receives the counts of what the format left out, if given.

    Returns
    -------
    polars.DataFrame
        The file's columns, and `InternalColumn.ROW`.
    """
    cleaning_log = cleaning_log or CleaningLog()
    suffix = path.suffix.lower()
    with translate_read_errors(path):
        if path.stat().st_size == 0:
            return pl.DataFrame(schema={InternalColumn.ROW: pl.UInt32})
        if suffix in WORKBOOK_SUFFIXES:
            frame = read_workbook(path, required_column, sheet, error_policy, cleaning_log)
        elif suffix in JSON_SUFFIXES:
            frame = read_json_records(path, error_policy)
        elif suffix in SPSS_AND_STATA_SUFFIXES:
            frame = _read_spss_or_stata(path)
        elif suffix in APPLE_HEALTH_SUFFIXES:
            frame = read_apple_health(path, sheet, cleaning_log)
        elif suffix == ".parquet":
            frame = _read_parquet(path)
        else:
            frame = read_delimited(
                path, required_column, text_columns, encoding, error_policy, cleaning_log
            )
        frame = decode_vendor_answers(frame, cleaning_log)
    if InternalColumn.ROW in frame.columns:
        return frame
    return frame.with_row_index(InternalColumn.ROW, 1)


def read_column_names(
    path: Path, required_column: str | None = None, sheet: str | None = None
) -> list[str]:
    """Return a file's column names, reading as little of it as its format allows."""
    suffix = path.suffix.lower()
    if suffix in APPLE_HEALTH_SUFFIXES:  # its columns are fixed, and parsing it is slow
        return SHEET_COLUMNS.get(sheet or DEFAULT_SHEET, []) if is_apple_export(path) else []
    with translate_read_errors(path):
        if suffix in DELIMITED_SUFFIXES and path.stat().st_size:
            return sniff_delimited_file(path, required_column).header.names
    columns = read_file(path, required_column, sheet=sheet).columns
    return [name for name in columns if not is_internal_column(name)]


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert any failure to read or parse `path` into an `InputError` with a remedy."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    # Each format's library has its own family of errors for a damaged file.
    except (Exception, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{path} cannot be read as a {path.suffix} table ({format_error_cause(error)}). "
            "Export it again, or save it as CSV in UTF-8."
        ) from error


def _read_parquet(path: Path) -> pl.DataFrame:
    scan = pl.scan_parquet(path, glob=False)
    row_count = scan.select(pl.len()).collect().item()
    validate_table_size(row_count, len(scan.collect_schema()), str(path))
    return scan.collect()


def _read_spss_or_stata(path: Path) -> pl.DataFrame:
    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    _, metadata = read(str(path), metadataonly=True, output_format="dict")
    validate_table_size(metadata.number_rows or 0, metadata.number_columns or 0, str(path))
    frame, _ = read(str(path), output_format="polars")
    assert isinstance(frame, pl.DataFrame)
    return frame
