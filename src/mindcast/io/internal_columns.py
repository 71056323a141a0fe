"""The bookkeeping columns that reading adds to a table's own.

Their names start with `INTERNAL_PREFIX`, so they cannot be confused with a sensor or an answer,
and none of them reaches a `Study`.
"""

from enum import StrEnum

import polars as pl

INTERNAL_PREFIX = "__"
INTERNAL_NAME_PATTERN = f"^{INTERNAL_PREFIX}.*$"  # selects them all in a Polars expression
UNNAMED_PREFIX = "__unnamed"  # with its position, the name of a column whose header cell is empty
DUPLICATE_INFIX = "__again"  # follows a name that the header has already used


class InternalColumn(StrEnum):
    """The name of each bookkeeping column, grouped by the stage that adds it."""

    # Added by `formats`.
    ROW = "__row"
    """UInt32: the one-based number of the row's line, record or sheet row in its file."""
    CELL_COUNT = "__cells"
    """UInt32: the number of cells that the line was written with."""
    MALFORMED_REASON = "__broken"
    """String: why the row cannot be split into cells, or null. Only tolerant reading adds it."""
    SPREADSHEET_ERRORS = "__errors"
    """String: the columns in which the row has an error such as #REF!, each written as <name>."""
    FILE_TIMEZONE = "__clock"
    """String: the time zone in which the file says that its times are written."""

    # Added by `sources` and `tables`.
    FILE = "__file"
    """Categorical: the path of the row's file, or the label of its frame."""
    PARTICIPANT = "__participant"
    """String or Categorical: the participant id."""
    TIMEZONE = "__zone"
    """Categorical: a zone's name or its seconds east of UTC. Null means the study's zone."""
    HAS_MISSING_CODE = "__coded"
    """Boolean: whether the row had a cell in a column with declared `missing` codes."""
    HAS_TIMESTAMP = "__dated"
    """Boolean: whether the row's time or end cell is filled. Other rows need not fit a scale."""
    WEAR = "__worn"
    """Float64: the value of the table's `wear` column."""

    # Added by `reshaping`.
    IS_SELECTED = "__selected"
    """Boolean: whether the row passes the table's `where` and `unless`."""
    IS_SECOND_PASS = "__second_pass"
    """Boolean: whether the row is in the second occurrence of the hour that ends summer time."""

    # Added by `row_timestamps` and `sensor_rows`.
    IS_IN_USE = "__in_use"
    """Boolean: whether the row holds a value that the study uses. Others cannot be invalid."""
    SENSED_DATE = "__sensed"
    """Date: in a table with `end`, the day that the row's sensor values describe."""
    COVERS_WHOLE_DAY = "__whole_day"
    """Boolean: in a table with `end`, whether the row spans a device's whole day."""
    SYNC_ORDER = "__synced"
    """Any sortable type: the time or version at which the row was synced."""


SOURCE_LOCATION_COLUMNS = (InternalColumn.FILE, InternalColumn.ROW)


def is_internal_column(name: str) -> bool:
    """Return whether a column is hidden from the study file: internal, or without a name."""
    return name.startswith(INTERNAL_PREFIX)


def select_present_columns(rows: pl.DataFrame, *columns: InternalColumn) -> list[str]:
    """Return those of the optional `columns` that `rows` has."""
    return [column for column in columns if column in rows.columns]
