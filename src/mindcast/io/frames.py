"""Standardize the column names and cell text of frames that have been read, and stack them."""

from collections.abc import Collection

import polars as pl
import polars.selectors as cs

from mindcast.io.internal_columns import (
    DUPLICATE_INFIX,
    SOURCE_LOCATION_COLUMNS,
    is_internal_column,
)
from mindcast.study.names import normalize_column_name
from mindcast.utils.errors import InputError, format_suggestion


def get_data_columns(rows: pl.DataFrame) -> list[str]:
    """Return the table's own columns, without the internal ones that reading added."""
    return [column for column in rows.columns if not is_internal_column(column)]


def convert_to_text(cells: pl.Series) -> pl.Series:
    """Convert cells to trimmed text, with null for an empty one.

    A workbook or an SPSS file stores the 7 that its user typed as 7.0, which becomes "7" again.
    """
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Duration:
        cells = cells.dt.to_string("polars")
    text = cells.cast(pl.String).str.strip_chars().replace("", None)
    # macOS stores an accent apart from its letter. Composing them is slow, and ASCII has none.
    is_ascii = text.str.len_bytes().equals(text.str.len_chars())
    return text if is_ascii else text.str.normalize("NFC")


def standardize_column_names(
    frame: pl.DataFrame, spellings: dict[str, str], required_columns: Collection[str], source: str
) -> pl.DataFrame:
    """Rename columns to their entry in `spellings`, and drop those that are not scalar.

    `spellings` maps a normalized name to its spelling. A new name is added to it, so that later
    files are spelled like the first. Raises `InputError` if one of `required_columns` is absent.
    """
    frame = frame.select(~(cs.nested() | cs.object() | cs.binary()))
    columns_by_normalized_name: dict[str, list[str]] = {}
    for column in frame.columns:
        columns_by_normalized_name.setdefault(normalize_column_name(column), []).append(column)
    new_names = {}
    for normalized_name, columns in columns_by_normalized_name.items():
        if len(columns) == 1:  # otherwise, only their spelling tells them apart
            new_names[columns[0]] = spellings.setdefault(normalized_name, columns[0])
    for column in frame.columns:
        original, infix, _ = column.partition(DUPLICATE_INFIX)
        if infix and original in frame.columns:
            new_names[column] = new_names.get(original, original) + column.removeprefix(original)
    frame = frame.rename({old: new for old, new in new_names.items() if old != new})
    for name in required_columns:
        if name not in frame.columns:
            suggestion = format_suggestion(name, get_data_columns(frame))
            raise InputError(f"{source}: there is no column {name!r}. {suggestion}")
    return frame


def concatenate_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Stack frames by column name. A column whose type differs between them becomes text."""
    dtypes: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for column, dtype in frame.schema.items():
            dtypes.setdefault(column, set()).add(dtype)
    mixed_columns = {
        column
        for column, column_dtypes in dtypes.items()
        if len(column_dtypes) > 1 and column not in SOURCE_LOCATION_COLUMNS
    }
    frames = [
        frame.with_columns(
            convert_to_text(frame[column]) for column in mixed_columns & set(frame.columns)
        )
        for frame in frames
    ]
    return pl.concat(frames, how="diagonal")
