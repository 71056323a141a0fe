"""Find a table's header below any title or preamble, and any header that is repeated below it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import normalize

import polars as pl

from mindcast.io.diagnostics import ErrorPolicy, format_source_location
from mindcast.io.formats.lines import get_date_signatures
from mindcast.io.internal_columns import (
    DUPLICATE_INFIX,
    UNNAMED_PREFIX,
    InternalColumn,
    is_internal_column,
)
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import normalize_column_name
from mindcast.utils.errors import InputError, format_truncated_list

HEADER_SEARCH_ROWS = 100
MAX_COLUMNS_SEARCHED_FOR_NAMES = 8  # when looking for a repeated header
MIN_CELLS_IN_DATA_ROW = 3  # a row above the header with fewer is a title or a note
VALUE_PATTERN = re.compile(r"[\d\s.,:/TZ+-]+")  # a number, a date or a time

type TextRows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class TableHeader:
    """The position and contents of a table's header row."""

    row_index: int
    first_data_index: int  # the first row below the header and any rows of labels
    names: list[str]  # distinct and non-empty, one for each cell of the widest row
    timezone: str | None = None  # in which the file says that its times are written

    def has_column(self, name: str | None) -> bool:
        """Return whether the header has `name`, ignoring letter case and spacing."""
        return normalize_column_name(name or "") in map(normalize_column_name, self.names)


class HeaderSection(NamedTuple):
    """The rows under one header, with that header's column names."""

    rows: pl.DataFrame
    header_width: int


def find_header(rows: TextRows, required_column: str | None) -> TableHeader | None:
    """Find the row that holds `required_column`, or else the first that looks like names."""
    filled_cells = [[cell for cell in row if cell.strip()] for row in rows]
    candidates = [index for index, cells in enumerate(filled_cells) if len(cells) > 1]
    if not candidates:  # a table of one column
        candidates = [
            index for index, cells in enumerate(filled_cells) if cells == [required_column]
        ]
    if not candidates:
        return None
    row_index = _find_row_with_column(filled_cells, candidates, required_column)
    if row_index is None:
        row_index = _find_row_of_names(filled_cells, candidates)
    if row_index is None:
        return None

    max_width = max(len(row) for row in rows[row_index:])
    cells = [*rows[row_index], *[""] * (max_width - len(rows[row_index]))]
    first_data_index = row_index + 1 + _count_label_rows(rows[row_index:])
    # Qualtrics writes times in the zone of the account that exports them, and names that zone.
    zone_match = re.search(r'"timeZone":"([^"]+)"', "".join(rows[first_data_index - 1]))
    timezone = zone_match[1] if zone_match else None
    return TableHeader(row_index, first_data_index, _make_names_distinct(cells), timezone)


def _find_row_with_column(
    filled_cells: TextRows, candidates: list[int], required_column: str | None
) -> int | None:
    required_name = normalize_column_name(required_column or "")
    # Normalizing every cell would be slow, so rows are first screened for the longest word.
    longest_word = max(required_name.split("_"), key=len)
    matches = [
        index
        for index in candidates
        if longest_word
        and longest_word in normalize("NFKC", "".join(filled_cells[index])).casefold()
        and required_name in map(normalize_column_name, filled_cells[index])
    ]
    if not matches:
        return None
    # The widest match may be a second header that was pasted in below the first.
    widest_index = max(matches, key=lambda index: len(filled_cells[index]))
    widest_names = set(map(normalize_column_name, filled_cells[widest_index]))

    def resembles_widest(index: int) -> bool:
        shared_names = widest_names & set(map(normalize_column_name, filled_cells[index]))
        return index == widest_index or 2 * len(shared_names) > len(filled_cells[index])

    return next(filter(resembles_widest, matches))


def _find_row_of_names(filled_cells: TextRows, candidates: list[int]) -> int | None:
    """Find the first row of about the usual width in which most cells are not values."""
    usual_width = Counter(len(filled_cells[index]) for index in candidates).most_common(1)[0][0]
    for index in candidates:
        cells = filled_cells[index]
        if len(cells) >= usual_width - 1 and 2 * sum(map(_is_value, cells)) < len(cells):
            return index
    return None


def report_data_above_header(
    rows: TextRows, header: TableHeader, file: object, error_policy: ErrorPolicy
) -> None:
    """Report the first row of data above the header, which sorting a whole sheet can cause."""
    first_data_row = next((row for row in rows[header.first_data_index :] if any(row)), None)
    min_cell_count = max(MIN_CELLS_IN_DATA_ROW, len(rows[header.row_index]) / 2)
    for row_number, row in enumerate(rows[: header.row_index], 1):
        if sum(map(bool, row)) < min_cell_count:
            continue
        if get_date_signatures(row) & get_date_signatures(first_data_row or row):
            message = (
                f"{format_source_location(file, row_number)}: this row of data lies above the "
                "header, so it would not be read. Move the header to the top."
            )
            error_policy.report_file_error(file, InputError(message))
            return


def find_header_candidates(rows: pl.DataFrame) -> pl.Series:
    """Return which rows have a column's name in one of the first text columns."""
    names = _get_cell_columns(rows)
    variants = (str, str.lower, str.upper, str.title, "\ufeff{}".format, " {}".format)
    spellings = pl.Series([vary(name) for name in names for vary in variants], dtype=pl.String)
    schema = rows.schema
    text_columns = [name for name in names if schema[name] == pl.String]
    # The test of the row number is always false. It keeps the length without text columns.
    holds_name = pl.any_horizontal(
        pl.col(InternalColumn.ROW).is_null(),
        pl.col(text_columns[:MAX_COLUMNS_SEARCHED_FOR_NAMES]).is_in(spellings.implode()),
    )
    return rows.select(holds_name.fill_null(False)).to_series()


def split_at_repeated_headers(
    rows: pl.DataFrame, header_width: int, file: object, error_policy: ErrorPolicy
) -> list[HeaderSection]:
    """Split rows at each further header, as when several exports were pasted into one file."""
    columns = _get_cell_columns(rows)
    original_names = {
        normalize_column_name(name): name for name in columns if not name.startswith(UNNAMED_PREFIX)
    }
    first_two_names = set(list(original_names)[:2])

    def build_section(section_rows: pl.DataFrame, names: list[str], width: int) -> HeaderSection:
        return HeaderSection(section_rows.rename(dict(zip(columns, names, strict=True))), width)

    sections = []
    section_start = 0
    section_names = columns
    for index in find_header_candidates(rows).arg_true():
        # A header may be followed by two rows of labels.
        top_rows = rows.slice(index, 3).select(pl.col(columns).cast(pl.String).fill_null("")).rows()
        cells = [cell.strip('\ufeff" ') for cell in top_rows[0]]
        filled_names = [normalize_column_name(cell) for cell in cells if cell]
        shared_names = original_names.keys() & filled_names
        resembles_header = (
            len(shared_names) > max(len(filled_names) / 2, 1) or first_two_names <= shared_names
        )
        if index < section_start or not resembles_header or any(map(_is_value, filled_names)):
            continue

        sections.append(build_section(rows[section_start:index], section_names, header_width))
        section_names = _make_names_distinct(
            [original_names.get(normalize_column_name(cell), cell) for cell in cells]
        )
        section_start = index + 1 + _count_label_rows([cells, *top_rows[1:]])
        header_width = max(position for position, cell in enumerate(cells, 1) if cell)

        absent_names = [
            name
            for normalized_name, name in original_names.items()
            if normalized_name not in shared_names and DUPLICATE_INFIX not in name
        ]
        new_names = [
            cell for cell in cells if cell and normalize_column_name(cell) not in original_names
        ]
        if absent_names and new_names:  # probably the same columns, renamed
            location = format_source_location(file, rows[InternalColumn.ROW][index])
            message = (
                f"{location}: a second header has {format_truncated_list(new_names)} and not "
                f"{format_truncated_list(absent_names)}. Spell them as the first does, or save "
                "its rows in a new file."
            )
            error_policy.report_file_error(file, InputError(message))
    return [*sections, build_section(rows[section_start:], section_names, header_width)]


def concatenate_sections(sections: list[pl.DataFrame], cleaning_log: CleaningLog) -> pl.DataFrame:
    """Stack the rows under each of a file's headers, aligned by column name."""
    cleaning_log.record("repeats of the header dropped", len(sections) - 1)
    return pl.concat(sections, how="diagonal_relaxed")


def align_to_repeated_headers(
    rows: pl.DataFrame, file: object, error_policy: ErrorPolicy, cleaning_log: CleaningLog
) -> pl.DataFrame:
    """Put each row's cells under the names of the nearest header above it."""
    sections = split_at_repeated_headers(rows, rows.width, file, error_policy)
    return concatenate_sections([section.rows for section in sections], cleaning_log)


def _get_cell_columns(rows: pl.DataFrame) -> list[str]:
    """Return the columns that hold the file's own scalar cells, named or not."""
    return [
        name
        for name, dtype in rows.schema.items()
        if not (dtype.is_nested() or dtype.is_object())
        and (name.startswith(UNNAMED_PREFIX) or not is_internal_column(name))
    ]


def _is_value(cell: str) -> bool:
    return bool(VALUE_PATTERN.fullmatch(cell))


def _count_label_rows(rows: TextRows) -> int:
    """Count the rows of labels below the header, which is `rows[0]`.

    Qualtrics puts each question's text there and, in a CSV file, its import id too.
    """
    first_cells = [row[0] if row else "" for row in rows[:3]] + ["", ""]
    if first_cells[2].startswith('{"ImportId"'):
        return 2
    is_qualtrics = "ResponseId" in rows[0] and first_cells[0] == "StartDate"
    return int(is_qualtrics and first_cells[1][:1].isalpha())


def _make_names_distinct(names: list[str]) -> list[str]:
    distinct_names: dict[str, None] = {}
    for index, name in enumerate(map(str.strip, names)):
        name = re.sub(r"^\*$|^\^", "", name)  # Polars would read these as patterns
        if name in distinct_names:
            name = f"{name}{DUPLICATE_INFIX}{index}"
        elif not name:
            name = f"{UNNAMED_PREFIX}{index}"
        distinct_names[name] = None
    return list(distinct_names)
