"""Read Excel and OpenDocument workbooks."""

import logging
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import polars as pl
lazy import fastexcel

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.io.formats.header import (
    HEADER_SEARCH_ROWS,
    TableHeader,
    TextRows,
    align_to_repeated_headers,
    find_header,
    report_data_above_header,
)
from mindcast.io.internal_columns import InternalColumn
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, validate_limit
from mindcast.study.names import normalize_column_name
from mindcast.utils.errors import InputError, validate_choices


class _SheetPreview(NamedTuple):
    name: str
    first_rows: TextRows
    header: TableHeader


def read_workbook(
    path: Path,
    required_column: str | None,
    sheet: str | None,
    error_policy: ErrorPolicy,
    cleaning_log: CleaningLog,
) -> pl.DataFrame:
    """Read one sheet of a workbook. The parameters are those of `read_file`."""
    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns about every empty column
    if zipfile.is_zipfile(path):
        _validate_workbook_size(path)
    workbook = fastexcel.read_excel(path)
    sheet_name, first_rows, header = _choose_sheet(workbook, path, required_column, sheet)
    report_data_above_header(first_rows, header, path, error_policy)

    body = workbook.load_sheet(
        sheet_name, header_row=header.first_data_index - 1, schema_sample_rows=None
    )
    cells, cell_errors = body.to_arrow_with_errors()
    frame = pl.DataFrame(cells)
    frame = frame.rename(dict(zip(frame.columns, header.names, strict=False)))
    frame = frame.with_row_index(InternalColumn.ROW, header.first_data_index + 1)
    if not cell_errors:
        return align_to_repeated_headers(frame, path, error_policy, cleaning_log)

    error_tags = [""] * frame.height
    for error in cell_errors.errors:
        row_index, column_index = error.offset_position
        error_tags[row_index] += _format_error_tag(frame.columns[column_index + 1])  # after ROW
    frame = frame.with_columns(pl.Series(InternalColumn.SPREADSHEET_ERRORS, error_tags))
    frame = align_to_repeated_headers(frame, path, error_policy, cleaning_log)
    cleaning_log.record("cells with a spreadsheet error blanked", len(cell_errors.errors))
    return frame


def find_spreadsheet_errors(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return which rows had an error such as #REF! in `column`, which is read as a null."""
    if InternalColumn.SPREADSHEET_ERRORS not in rows.columns:
        return pl.repeat(False, rows.height, eager=True)
    error_tags = rows[InternalColumn.SPREADSHEET_ERRORS]
    return error_tags.str.contains(_format_error_tag(column), literal=True)


def read_sheet_names(path: Path) -> list[str]:
    """Return the names of a workbook's sheets."""
    return fastexcel.read_excel(path).sheet_names


def _format_error_tag(column: str) -> str:
    return f"<{normalize_column_name(column)}>"


def _choose_sheet(
    workbook: fastexcel.ExcelReader, path: Path, required_column: str | None, sheet: str | None
) -> _SheetPreview:
    """Choose `sheet`, or else the one with `required_column`, or else the first with a header."""
    validate_choices(f"sheet of {path} named", [sheet] if sheet else [], workbook.sheet_names)
    previews = []
    for name in [sheet] if sheet else workbook.sheet_names:
        top = workbook.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=HEADER_SEARCH_ROWS, dtypes="string"
        )
        first_rows = top.to_polars().fill_null("").rows()
        if header := find_header(first_rows, required_column):
            previews.append(_SheetPreview(name, first_rows, header))
    if not previews:
        raise InputError(f"{path} has no sheet with a row of column names. Add one.")
    matches = [preview for preview in previews if preview.header.has_column(required_column)]
    if len(matches) > 1:
        names = ", ".join(preview.name for preview in matches)
        raise InputError(
            f"{path} has {len(matches)} sheets with a column {required_column!r}: {names}. "
            "Say which to read with `sheet`, in a [[tables]] entry for each."
        )
    return (matches or previews)[0]


def _validate_workbook_size(path: Path) -> None:
    """Check the unpacked size, and the extent of each sheet.

    A sheet is read as one rectangle, so a stray cell in a far corner would exhaust memory.
    """
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        validate_limit(unpacked_bytes, MAX_UNPACKED_BYTES, "bytes when unpacked", str(path))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                cell_count = _measure_sheet_extent(archive.read(name))
                unit = "cells up to its farthest value"
                validate_limit(cell_count, MAX_SHEET_CELLS, unit, str(path))


def _measure_sheet_extent(sheet_xml: bytes) -> int:
    """Return the number of cells in the rectangle, at least 26 wide, that holds every value."""
    column_letters = set(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', sheet_xml)) | {b"Z"}
    width = max(map(_parse_column_letters, column_letters))
    last_cell_start = sheet_xml.rfind(b"<c ", 0, sheet_xml.rfind(b"</c>"))
    last_row = re.match(rb'<c r="[A-Z]+(\d+)', sheet_xml[last_cell_start:])
    return width * int(last_row[1]) if last_row else 0


def _parse_column_letters(letters: bytes) -> int:
    """Convert a spreadsheet's column name to its number.

    >>> _parse_column_letters(b"Z"), _parse_column_letters(b"AB")
    (26, 28)
    """
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number
