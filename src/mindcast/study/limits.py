"""Size limits on the input. Each is well above what a real study needs."""

from mindcast.utils.errors import InputError

MAX_LEVELS = 30
MAX_COLUMNS = 20_000
MAX_ROWS = 50_000_000
MAX_READINGS = 120_000_000  # rows of a table with `rhythms`, which is read in chunks
MAX_CELLS = 1_000_000_000
MAX_UNPACKED_BYTES = 1_000_000_000  # of a workbook or a JSON file, which is read whole
MAX_STREAMED_BYTES = 50_000_000_000  # of an Apple Health export
MAX_SHEET_CELLS = 50_000_000
MAX_NESTING = 100
MAX_YEARS = 30
MAX_PARTICIPANTS = 250_000
MAX_SENSOR_DAYS = 2_000_000_000  # including the empty days that windows and baselines cover
# A date outside these years is a placeholder, such as 1969-12-31 or 2099-01-01.
PLAUSIBLE_YEARS = (1990, 2069)


def validate_limit(amount: float, limit: int, unit: str, source: str) -> None:
    """Raise `InputError` if `source` has more than `limit` of `unit`, such as "rows"."""
    if amount > limit:
        raise InputError(
            f"{source} has {amount:,.0f} {unit}, and the limit is {limit:,}. "
            "Export only what the study needs, as a plain table."
        )


def validate_table_size(
    row_count: int, column_count: int, source: str, max_rows: int | None = None
) -> None:
    """Raise `InputError` if a table has too many columns, rows or cells."""
    validate_limit(column_count, MAX_COLUMNS, "columns", source)
    validate_limit(row_count, max_rows or MAX_ROWS, "rows", source)
    validate_limit(row_count * column_count, MAX_CELLS, "cells", source)
