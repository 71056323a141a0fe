"""Split delimited text line by line, where Polars would lose rows or not say which one failed."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from mindcast.io.internal_columns import InternalColumn

SEPARATORS = ",;\t|"
DATE_LIKE_PATTERN = re.compile(r"(?:\D*\d){4}")  # enough digits for a year or an epoch
# Short rows are errors if at most one row in this many is short, and otherwise a habit.
RARE_SHORT_ROW_PERIOD = 20
MIN_FULL_ROWS = 20  # to show that a file always writes every cell
MIN_CELLS_IN_UNSPLIT_ROW = 3


class DelimitedRecord(NamedTuple):
    """The cells of one row, which may span several lines."""

    line_number: int  # on which it starts, from 1
    cells: list[str]
    has_stray_quote: bool  # whether a quote that opens a cell was read as text


def split_records(lines: Sequence[str], separator: str) -> Iterator[DelimitedRecord]:
    """Split lines into records. A quoted cell may span lines, unless those are rows themselves."""
    index = 0
    while index < len(lines):
        line_count = 1
        has_stray_quote = False
        if '"' not in lines[index]:
            cells = lines[index].rstrip("\n").split(separator)
        else:
            remaining_lines = map(lines.__getitem__, range(index, len(lines)))  # without a copy
            reader = csv.reader(remaining_lines, delimiter=separator, strict=True)
            try:
                cells = next(reader)
                line_count = reader.line_num
                has_stray_quote = line_count > 1 and _contains_further_rows(
                    lines[index : index + line_count], separator
                )
            except csv.Error:
                has_stray_quote = True
            if has_stray_quote:
                cells = _split_single_line(lines[index], separator)
                line_count = 1
        yield DelimitedRecord(index + 1, cells, has_stray_quote)
        index += line_count


def _split_single_line(line: str, separator: str) -> list[str]:
    """Split one line into cells. A quote that does not enclose a whole cell is text."""
    escaped = re.escape(separator)
    cell_pattern = f'(?:"((?:[^"]|"")*+)" *|([^{escaped}]*)){escaped}'
    cells = re.findall(cell_pattern, line.rstrip("\n") + separator)
    return [quoted.replace('""', '"') or unquoted for quoted, unquoted in cells]


def _contains_further_rows(lines: Sequence[str], separator: str) -> bool:
    """Return whether a later line looks like a row of the same table as the first.

    It does if it has a date where the first line has one. If the first has none, it must have a
    date and the same number of cells.
    """
    first_row, *later_rows = (_split_single_line(line, separator) for line in lines)
    if signatures := get_date_signatures(first_row):
        return any(signatures & get_date_signatures(row) for row in later_rows)
    return any(len(row) == len(first_row) > 2 and get_date_signatures(row) for row in later_rows)


def get_date_signatures(cells: Sequence[str]) -> set[tuple[int, str]]:
    """Return the index and the punctuation of each cell that may hold a date.

    >>> get_date_signatures(["p1", "2024-03-01", "7"])
    {(1, '0-0-0')}
    """
    return {
        (index, re.sub(r"[^\W_]+", "0", cell))
        for index, cell in enumerate(cells)
        if DATE_LIKE_PATTERN.match(cell)
    }


def short_rows_are_rare(short_row_count: int, row_count: int) -> bool:
    """Return whether there are short rows, and few enough of them to be errors.

    Some exports, such as m-Path's, routinely leave out a row's empty last cells.
    """
    return 0 < short_row_count <= max(row_count // RARE_SHORT_ROW_PERIOD, 1)


def is_unsplit_row(cell: pl.Expr, header_width: int) -> pl.Expr:
    """Test whether a line's only cell is a whole row, with another separator or in quotes."""
    separator_counts = (cell.str.count_matches(mark, literal=True) for mark in SEPARATORS)
    cell_count = pl.max_horizontal(separator_counts) + 1
    has_year = cell.str.contains(r"\d{4}")
    return (cell_count >= max(header_width, MIN_CELLS_IN_UNSPLIT_ROW)) & has_year


def explain_malformed_rows(
    rows: pl.DataFrame, header_width: int, separator: str, may_be_cut_off: bool
) -> pl.Series:
    """Return why each row does not fit its header, or null where it does.

    `rows` needs `InternalColumn.CELL_COUNT`. `may_be_cut_off` says that the last row is the end
    of the file, and has no line ending.
    """
    bookkeeping_columns = (InternalColumn.CELL_COUNT, InternalColumn.ROW)
    names = [name for name in rows.columns if name not in bookkeeping_columns]
    cell_count = pl.col(InternalColumn.CELL_COUNT)
    filled_count = pl.sum_horizontal(pl.col(names).is_not_null())
    is_short = (cell_count < header_width) & (filled_count > 1)
    is_full = (cell_count >= header_width) & (filled_count > 1)
    short_count, full_count, writes_empty_last_cells = rows.select(
        short_count=is_short.sum(),
        full_count=is_full.sum(),
        writes_empty_last_cells=(is_full & pl.col(names[header_width - 1]).is_null()).any(),
    ).row(0)

    has_extra_cells = pl.any_horizontal(False, pl.col(names[header_width:]).is_not_null())
    is_last = pl.int_range(pl.len()) == pl.len() - 1
    is_cut_off = is_short & is_last & (may_be_cut_off and short_count == 1 and full_count > 0)
    # A file that writes its empty last cells, or has many full rows, never ends a row early.
    has_date = pl.any_horizontal(pl.col(names).str.contains(DATE_LIKE_PATTERN.pattern))
    should_be_full = pl.lit(writes_empty_last_cells) | (has_date & (full_count >= MIN_FULL_ROWS))
    has_lost_cell = is_short & short_rows_are_rare(short_count, rows.height) & should_be_full
    is_unsplit = (filled_count == 1) & is_unsplit_row(pl.col(names[0]), header_width)

    width_mismatch = pl.format(f"{{}} cells under a header of {header_width}", cell_count)
    reasons = (
        pl.when(has_extra_cells)
        .then(width_mismatch + f". Put quotes around any value that holds {separator!r}.")
        .when(is_cut_off)
        .then(pl.lit("the file ends in the middle of a row. Copy it again."))
        .when(has_lost_cell)
        .then(
            width_mismatch + ", so its values may lie in the wrong columns. Put back the missing "
            "cell, even if empty."
        )
        .when(is_unsplit)
        .then(pl.lit(f"this row's cells are not separated by {separator!r}, as the header's are."))
    )
    return rows.select(reasons).to_series()
